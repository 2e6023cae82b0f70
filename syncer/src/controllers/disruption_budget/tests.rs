//! Checks what the host gets for each kind of budget.

use serde_json::{Value, json};

use super::*;
use crate::{
    api::{Matcher, view::tests::assert_in_schema},
    fixtures::{planner, with},
};

fn host_spec(spec: Value, status: Value) -> BudgetSpec {
    let source =
        json!({"metadata": {"namespace": "shop", "generation": 2}, "spec": spec, "status": status});
    let mut copy = Budget::default();
    let translation = Translation {
        planner: &planner(),
        api_service: Service::absent(),
        plan: &mut Default::default(),
    };
    translate(translation, Budget::of(&source), &mut copy).unwrap();
    copy.take(Budget::SPEC)
}

#[test]
fn the_host_gets_the_number_of_pods_that_must_stay() {
    let counted = json!({"observedGeneration": 2, "expectedPods": 4, "desiredHealthy": 3, "currentHealthy": 4});
    let one = json!({"maxUnavailable": 1});
    let failed = json!({"conditions": [{"type": "DisruptionAllowed", "reason": "SyncFailed"}]});
    for (what, spec, status, expected) in [
        (
            "a number",
            json!({"minAvailable": 2}),
            json!({"observedGeneration": null}),
            2,
        ),
        ("a percentage", json!({"minAvailable": "70%"}), json!({}), 3),
        ("maxUnavailable", one.clone(), json!({}), 3),
        (
            "a replacement starts",
            one.clone(),
            json!({"currentHealthy": 3}),
            3,
        ),
        (
            "not counted yet",
            one.clone(),
            json!({"observedGeneration": null}),
            ALL_PODS,
        ),
        (
            "edited since",
            one.clone(),
            json!({"observedGeneration": 1}),
            ALL_PODS,
        ),
        ("an owner with no scale", one.clone(), failed, ALL_PODS),
        (
            "bare pods",
            one.clone(),
            json!({"expectedPods": 0, "desiredHealthy": 0}),
            ALL_PODS,
        ),
        (
            "no pods",
            one,
            json!({"expectedPods": 0, "desiredHealthy": 0, "currentHealthy": 0}),
            0,
        ),
    ] {
        let spec = with(spec, json!({"unhealthyPodEvictionPolicy": "AlwaysAllow"}));
        assert_eq!(
            host_spec(spec, with(counted.clone(), status)).into_json(),
            json!({"minAvailable": expected, "unhealthyPodEvictionPolicy": "AlwaysAllow"}),
            "{what}"
        );
    }
}

#[test]
fn it_selects_only_the_pods_of_its_own_namespace_and_cluster() {
    let release = planner().names.host_label("release").to_owned();
    let own = json!({marks::MANAGED_BY: "vc", marks::NAMESPACE: "shop", &release: "web"});
    let of_release = json!({"matchLabels": {"release": "web"}});
    for (selector, labels, expected) in [
        (&of_release, json!({}), true),
        (
            &of_release,
            json!({&release: "db", "release": "web"}),
            false,
        ),
        (&json!({}), json!({}), true),
        (&json!({}), json!({marks::NAMESPACE: "other"}), false),
        (&json!({}), json!({marks::MANAGED_BY: "other"}), false),
        (
            &json!({"matchLabels": {marks::NAMESPACE: "other"}}),
            json!({marks::NAMESPACE: "other"}),
            false,
        ),
    ] {
        let spec = host_spec(json!({"selector": selector}), Value::Null);
        let labels = with(own.clone(), labels);
        let matcher = Matcher::new(&requirements(spec.selector()));
        assert_eq!(
            matcher.matches(Map::of(&labels)),
            expected,
            "{selector} {labels}"
        );
    }
}

#[test]
fn its_fields_are_in_the_apis_schema() {
    assert_in_schema::<k8s_openapi::api::policy::v1::PodDisruptionBudget>(
        &Budget::shape(),
        DECLARED,
    );
}
