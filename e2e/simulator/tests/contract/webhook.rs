//! This test checks that the model calls the syncer's webhook when a real server does, and with the
//! same Service.

use e2e::{
    Admission, ControlPlane, PlaneOptions, Verdict, Version, Webhook, eventually, object::path,
};
use serde_json::{Value, json};
use simulator::{Request, Side, Verb};

use crate::{
    comparison::difference,
    copied_kinds::{SERVICES, on, service},
    server_pair::ServerPair,
};

const CONFIGURATIONS: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";

/// Returns the configuration that the syncer creates in the first schedule that syncs Services.
fn syncers_configuration() -> Request {
    let mut traffic = (0..crate::SCHEDULES).flat_map(|seed| simulator::record(seed).traffic);
    let is_it =
        |request: &Request| request.verb == Verb::Post && request.path.starts_with(CONFIGURATIONS);
    traffic.find(|(_, request)| is_it(request)).unwrap().1
}

#[tokio::test]
async fn the_model_asks_the_webhook_what_a_real_server_does() {
    let real = ControlPlane::start(PlaneOptions::bare(Version::oldest()))
        .await
        .unwrap();
    let mut servers = ServerPair::new(&real, Side::Virtual, "the webhook".into()).await;
    for name in ["default", "edge"] {
        let namespace = json!({"metadata": {"name": name}});
        servers
            .send(&Request::new(Verb::Post, "/api/v1/namespaces", namespace))
            .await;
    }
    let create = tokio::task::spawn_blocking(syncers_configuration)
        .await
        .unwrap();
    servers.model.handle(&create);

    // The real server gets the syncer's rules and conditions, and the address of this test's own webhook.
    let admission = Admission::of("CREATE", "services", "edge");
    let webhook = Webhook::start(&real, admission, || Verdict::Allow)
        .await
        .unwrap();
    let configuration = path(&json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": real.list(CONFIGURATIONS).await[0]["metadata"],
    }));
    let adopt = |ours: &mut Value| {
        for field in ["rules", "matchConditions", "namespaceSelector"] {
            ours["webhooks"][0][field] = create.body["webhooks"][0][field].clone();
        }
    };
    real.update(&configuration, adopt).await;
    let headless = service("headless", json!({"clusterIP": "None"}));
    eventually("the server has the conditions", async || {
        let (before, dry_run) = (webhook.begun(), format!("{SERVICES}?dryRun=All"));
        real.try_post(&dry_run, &headless.body).await.unwrap();
        (webhook.begun() == before).then_some(())
    })
    .await;

    let of_api = Request {
        path: "/api/v1/namespaces/default/services?dryRun=All".into(),
        ..service("kubernetes", json!({"clusterIP": "198.51.100.77"}))
    };
    let edit = |name, spec: Value| on(Verb::Merge, name, json!({"spec": spec}));
    let mut calls = 0;
    for request in [
        headless.clone(),
        of_api,
        service("a", json!({"clusterIP": "10.96.0.10"})),
        service("kubernetes", json!({"clusterIP": "10.96.0.11"})),
        on(
            Verb::Merge,
            "a",
            json!({"metadata": {"labels": {"a": "b"}}}),
        ),
        edit("a", json!({"ports": [{"port": 80}]})),
        edit(
            "a",
            json!({"type": "LoadBalancer", "ports": [{"port": 81, "nodePort": 30000}]}),
        ),
        edit("a", json!({"type": "ClusterIP", "ports": [{"port": 80}]})),
        edit("headless", json!({"ports": [{"port": 81}]})),
    ] {
        let (review, before) = (servers.model.review(&request), webhook.begun());
        servers.compare(&request).await;
        assert_eq!(review.is_some(), webhook.begun() > before, "{request:?}");
        let Some(review) = review else { continue };
        let (model, real) = (&review.body["request"], webhook.last_request());
        assert_eq!(
            model["object"]["spec"], real["object"]["spec"],
            "{request:?}"
        );
        assert_eq!(
            difference(&model["oldObject"], &real["oldObject"]),
            None,
            "{request:?}"
        );
        assert_eq!(
            [&model["namespace"], &model["dryRun"]],
            [&real["namespace"], &real["dryRun"]]
        );
        calls += 1;
    }
    assert_eq!(calls, 4);
}
