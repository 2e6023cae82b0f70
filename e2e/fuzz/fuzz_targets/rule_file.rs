//! This target checks that a rule file is either refused with a line and a column, or has rules
//! that can be applied to objects.

#![no_main]

use libfuzzer_sys::fuzz_target;
use patch_rules::{Desired, Inputs, Kind, Rules, Side, Target, Version, json_patch};
use serde_json::{Value, json};

fn object(containers: [&str; 2], team: &str) -> Value {
    let container = |name| json!({"name": name, "image": format!("docker.io/{team}:latest")});
    json!({
        "metadata": {"name": "web", "namespace": team, "labels": {"team": team}},
        "spec": {"containers": containers.map(container), "unschedulable": true},
        "status": {"phase": "Running", "containerStatuses": containers.map(container)},
    })
}

fuzz_target!(|text: &str| {
    let rules = match Rules::parse("fuzzed.yaml", text) {
        Ok(rules) => rules,
        Err(error) => {
            assert!(error.line() > 0 && error.column() > 0, "{error}");
            assert!(text.contains(error.source_line()), "{error}");
            return;
        }
    };
    for test in rules.tests() {
        let _ = test.run(&rules);
    }
    let current = object(["proxy", "app"], "ml");
    let desired = object(["app", "log"], "data");
    for kind in [Kind::Pod, Kind::Node] {
        rules.expiry(kind, &current);
        for side in [Side::Host, Side::Virtual] {
            let target = Target::new(kind, side).server(Version::new(1, 33, 0));
            let mut created = desired.clone();
            rules.apply_with(&target, Inputs::default(), None, &mut created);
            assert_eq!(created["metadata"]["name"], "web");

            for target in [target, target.subresource("status")] {
                let inputs = Inputs::default().source(&desired).namespace(&current);
                let whole = Desired::Object(desired.clone());
                let Ok(plan) = rules.plan_with(&target, inputs, &current, whole) else {
                    continue;
                };
                let mut patched = current.clone();
                json_patch::patch(&mut patched, &plan.json_patch().unwrap_or_default())
                    .expect("a plan's patch applies to the object that it was made for");
            }
        }
    }
});
