//! A webhook's denial can look like the server's own validation. Nothing is learned from it.

use std::time::Duration;

use e2e::object::exit_code;
use e2e::{Admission, Request, Tenant, Verdict, Webhook, eventually};
use serde_json::json;

/// Denies each status in the namespace with what the validation would say of the nth field.
async fn calling_immutable(tenant: &Tenant, pod: &str, field: fn(usize) -> String) -> Webhook {
    let (pod, mut count) = (pod.to_owned(), 0);
    let deny = move || {
        count += 1;
        let (field, why) = (field(count), "Invalid value: \"\": field is immutable");
        let cause = json!({"reason": "FieldValueInvalid", "field": field, "message": why});
        Verdict::Deny(json!({
            "code": 422,
            "reason": "Invalid",
            "message": format!("Pod \"{pod}\" is invalid: {field}: {why}"),
            "details": {"name": pod, "kind": "Pod", "causes": [cause]},
        }))
    };
    let statuses = Admission::of("UPDATE", "pods/status", tenant.namespace());
    Webhook::start(tenant.api(), statuses, deny).await.unwrap()
}

async fn denied_statuses(tenant: &Tenant, at_least: usize) -> Vec<Request> {
    eventually("the status has been denied often enough", async || {
        let mut tries = tenant.writes();
        tries.retain(|write| write.resource == "pods/status" && write.code == 422);
        (tries.len() >= at_least).then_some(tries)
    })
    .await
}

#[tokio::test]
async fn a_new_field_in_each_denial_earns_no_quick_retry_and_no_series() {
    let tenant = Tenant::new().await;
    let pod = tenant.running_pod("web").await;
    pod.is_ready().await;
    let webhook = calling_immutable(&tenant, pod.name(), |n| format!("status.madeUp{n}")).await;

    pod.exit(7).await;

    // A new status on the host is worth a try at once, and the exit makes two.
    let tries = denied_statuses(&tenant, 5).await;
    assert!(
        tries[4].at >= tries[0].at + Duration::from_secs(1 + 2 + 4),
        "{tries:#?}"
    );
    let metrics = tenant.syncer().metrics().await;
    assert!(!metrics.0.contains("madeUp"), "{}", metrics.0);
    webhook.remove().await;
    assert_eq!(exit_code(&pod.finishes().await), Some(7));
}

#[tokio::test]
async fn calling_container_statuses_immutable_drops_no_exit_code() {
    let (tenant, other) = (Tenant::new().await, Tenant::new().await);
    let pod = tenant.running_pod("web").await;
    let bystander = other.running_pod("bystander").await;
    let field = |_| "status.containerStatuses".into();
    let webhook = calling_immutable(&tenant, pod.name(), field).await;

    pod.exit(7).await;
    denied_statuses(&tenant, 2).await;
    bystander.exit(8).await;

    assert_eq!(exit_code(&bystander.finishes().await), Some(8));
    webhook.remove().await;
    assert_eq!(exit_code(&pod.finishes().await), Some(7));
}
