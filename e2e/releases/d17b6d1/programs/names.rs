//! Uses each name that `docs/library.md` and `patch-rules/README.md` showed, so that the build fails
//! if one goes. The changelog's upgrade steps have been applied to it.

use std::{error::Error, time::SystemTime};

use pod_syncer::patch_rules::{Desired, Inputs, JSON_SCHEMA, Kind, Rules, Side, Target};
use pod_syncer::{Options, Planner, Syncer, prometheus::Registry};
use serde_json::Value;

async fn syncer(client: kube::Client, rules: Rules) -> Result<(), Box<dyn Error>> {
    let syncer = Syncer::builder(client.clone(), client.clone(), "shop", "tenant-shop")
        .options(Options::default())
        .rules(rules.clone())
        .registry(&Registry::new())
        .pinging_host_client(client)
        .filter(|_pod| true)
        .hook(|_virtual_pod, _host_pod| Ok(()))
        .build()?;
    let handle = syncer.handle();
    handle.set_rules(rules);
    handle.ready().await;
    handle.failing_checks();
    handle.subscribe().recv().await?;
    handle.explain("default", "web").await?;
    handle.impact().await;
    handle.virtual_name("web-x-default-x-shop");
    handle.hold("backup", "A backup is running.");
    handle.release("backup");
    syncer.run(async {}).await;
    Ok(())
}

fn planner(pod: &Value) -> Result<(), Box<dyn Error>> {
    let planner = Planner::new("shop", "tenant-shop", Options::default())?;
    for action in planner.plan(Some(pod), None, SystemTime::now()) {
        let _ = (action.verb(), action.subresource(), action.body());
    }
    planner.permissions();
    planner.preview(pod, None)?;
    Ok(())
}

fn rules(text: &str, current: &Value, desired: &mut Value) -> Result<(), Box<dyn Error>> {
    let rules = Rules::parse("a.yaml", text)?.with("b.yaml", text)?;
    let target = Target::new(Kind::Pod, Side::Virtual).subresource("status");
    let inputs = Inputs::default().source(current).namespace(current);
    let trace = rules.apply_with(&target, inputs, Some(current), desired);
    trace.refusal();
    rules.shape(&target, inputs, None, desired);
    rules.judge(&target, inputs, Some(current), desired);
    rules.looks_into(Kind::Pod, Side::Host, "spec");
    rules.lint(Kind::Pod, current);
    for test in rules.tests() {
        let _ = test.run(&rules);
    }
    let plan = rules.plan_with(&target, inputs, current, Desired::MergePatch(desired))?;
    let _ = (plan.merge_patch(), plan.json_patch(), plan.trace().rules());
    let _: &str = JSON_SCHEMA;
    Ok(())
}
