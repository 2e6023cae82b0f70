//! Keeps the MutatingWebhookConfiguration by which the virtual API server calls the syncer.
//!
//! The token in its URL is its own UID. The server chooses that at random, and every replica can read it.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{
    Action, Permission, Planner, Purpose,
    api::{json::Json, *},
    cluster::Setup,
    object::marks,
    plan::{Notice, Plan},
    runtime::*,
};

const CONFIGURATION: Resource = Resource(&ApiResource::cluster_wide(
    "admissionregistration.k8s.io/v1",
    "MutatingWebhookConfiguration",
    "mutatingwebhookconfigurations",
));
const NAME: &str = "pod-syncer";
const WEBHOOK: &str = "services.pod-syncer.internal";

/// A request that needs no address passes even while the syncer is down.
const CONDITIONS: [(&str, &str); 3] = [
    (
        "has-a-cluster-ip",
        "object.spec.type != 'ExternalName' && !(has(object.spec.clusterIP) && object.spec.clusterIP == 'None')",
    ),
    (
        "changes-the-spec",
        "oldObject == null || object.spec != oldObject.spec",
    ),
    (
        "is-not-the-api-server",
        "request.namespace != 'default' || !has(object.metadata.name) || object.metadata.name != 'kubernetes'",
    ),
];

pub(crate) fn register(setup: &mut Setup) {
    setup.watch(Watch {
        selector: Some(Selector::Field("metadata.name", NAME.into())),
        may_abridge: false,
        ..Watch::new(Side::Virtual, CONFIGURATION)
    });
    setup.allow(Side::Virtual, CONFIGURATION, &["create"]);
    setup.allow_only(Permission::new(Side::Virtual, CONFIGURATION, &["patch"]).for_name(NAME));
    setup.add(
        ControllerOptions::new("service-webhook"),
        ConfigurationController,
    );
}

fn address() -> Address {
    Address::in_virtual(CONFIGURATION, Key::named(NAME))
}

pub(crate) fn knows_token(runtime: &Runtime, token: &str) -> bool {
    // Digests are compared, so that the time of a comparison says nothing about the token.
    let is_same = |uid: &str| json::digest(uid, 64) == json::digest(token, 64);
    runtime.inspect(|context| context.find(&address()).is_some_and(|it| is_same(&it.uid)))
}

/// Says whether the stored configuration has exactly this PEM text as its `caBundle`.
pub(crate) fn trusts(runtime: &Runtime, pem: &str) -> bool {
    let bundle = format!("\"{}\"", BASE64_STANDARD.encode(pem));
    runtime.inspect(|context| {
        context
            .find(&address())
            .is_some_and(|it| it.mentions(&bundle))
    })
}

fn plan(planner: &Planner, current: Option<&Value>) -> Plan {
    let (mut plan, options) = (Plan::default(), &planner.options);
    let Some((server, authority)) = options
        .kubelet_endpoint()
        .zip(planner.serving_authority.as_ref())
    else {
        return plan;
    };
    // Until the UID is known the URL leads nowhere, and Services are refused.
    let token = current.map_or("pending", Json::uid);
    let mut desired = WebhookConfiguration::from_json(
        current
            .cloned()
            .unwrap_or_else(|| CONFIGURATION.named(NAME)),
    );
    (desired.metadata_mut().labels_mut()).insert(marks::OWNER, planner.names.cluster.as_str());
    // The fields that the server would default are all given, so that a stored configuration equals this one.
    desired.set_webhooks([Webhook::from_json(json!({
        "name": WEBHOOK,
        "admissionReviewVersions": ["v1"],
        "clientConfig": {
            "url": format!("https://{server}/admit/{token}"),
            "caBundle": BASE64_STANDARD.encode(authority.as_bytes()),
        },
        "rules": [{
            "apiGroups": [""],
            "apiVersions": ["v1"],
            "resources": ["services"],
            "operations": ["CREATE", "UPDATE"],
            "scope": "Namespaced",
        }],
        "matchConditions": CONDITIONS.map(|(name, expression)| json!({"name": name, "expression": expression})),
        "matchPolicy": "Equivalent",
        "namespaceSelector": {},
        "objectSelector": {},
        "failurePolicy": "Fail",
        // A later webhook may add a port, which then needs a node port too.
        "reinvocationPolicy": "IfNeeded",
        "sideEffects": "NoneOnDryRun",
        "timeoutSeconds": 30,
    }))]);
    let desired = desired.into_json();
    let is_ours = |it: &Value| {
        let it = WebhookConfiguration::of(it);
        it.label(marks::OWNER).is_some() || it.webhooks().find(Webhook::NAME, WEBHOOK).is_some()
    };
    match current {
        None => plan.push(Action::create(address(), desired).with_purpose(Purpose::Record)),
        Some(current) if is_ours(current) => {
            plan.actions
                .extend(Action::update(address(), current, &desired))
        }
        Some(_) => {
            let why = "The syncer needs this name for its webhook. Until it has that, a new Service may get no address.";
            plan.warn(Notice::SYNC_REFUSED, why.into());
        }
    }
    plan
}

struct ConfigurationController;

impl Controller for ConfigurationController {
    fn on_change(&mut self, change: &Change, _: &Context, effects: &mut Effects) {
        if change.kind() == (Side::Virtual, CONFIGURATION) {
            effects.enqueue(address());
        }
    }

    fn on_signal(&mut self, signal: Signal, _: &Context, effects: &mut Effects) {
        if let Signal::SettingsChanged = signal {
            effects.enqueue(address());
        }
    }

    fn lane(&self, key: &Address, _: &Context) -> Option<Lane> {
        Some(Lane::on(Priority::Edit, key, "create"))
    }

    fn targets(&self, key: &Address, _: &Context) -> Vec<Address> {
        vec![key.clone()]
    }

    fn reconcile(&mut self, request: &Request, context: &Context, _: &mut Effects) -> Step {
        let current = context.find(request.key).map(|it| it.value());
        Step::Apply(plan(context.planner, current.as_ref()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{planner, summary, with};

    #[test]
    fn the_configuration_is_put_back_unless_it_is_the_tenants_own() {
        let mut planner = planner();
        planner.options.tls_listen = Some("[fd00::1]:10250".parse().unwrap());
        assert_eq!(summary(&plan(&planner, None)), "");
        planner.serving_authority = Some("pem".into());
        let created = with(
            plan(&planner, None).actions.remove(0).body,
            json!({"metadata": {"uid": "u1"}}),
        );
        let stored = with(
            created.clone(),
            plan(&planner, Some(&created)).actions.remove(0).body,
        );
        assert_eq!(
            stored["webhooks"][0]["clientConfig"]["url"],
            "https://[fd00::1]:10250/admit/u1"
        );

        for (edit, expected) in [
            (json!({}), ""),
            (json!({"webhooks": null}), "Update virtual"),
            (json!({"metadata": {"labels": null}}), "Update virtual"),
            (
                json!({"metadata": {"labels": null}, "webhooks": [{"name": "theirs"}]}),
                "SyncRefused",
            ),
        ] {
            assert_eq!(
                summary(&plan(&planner, Some(&with(stored.clone(), edit)))),
                expected
            );
        }
    }
}
