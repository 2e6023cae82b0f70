//! Service account tokens: issued by the virtual server, and mounted from a Secret on the host.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    Action, Purpose,
    controllers::{mount::marked, pod::Snapshot},
    object::{
        address::{Address, Key, Resource},
        json::{Json, stamp},
        marks::{
            Names, {self},
        },
    },
    plan::{Plan, TokenOrder, Verb},
};

/// All that [`plan`] reads of either pod's spec.
pub(crate) const SPEC_FIELDS: [&str; 2] = ["serviceAccountName", "volumes"];

/// The sources of a spec's projected volumes.
fn sources(spec: &Value) -> impl Iterator<Item = &Value> {
    spec["volumes"]
        .items()
        .iter()
        .flat_map(|volume| volume["projected"]["sources"].items())
}

fn secret_key(index: usize) -> String {
    format!("token-{index}")
}

/// Makes each token projection read the pod's token Secret, since the host would issue its own.
pub(crate) fn project_from_secret(names: &Names, tenant: &Value, spec: &mut Value) {
    let mut index = 0;
    spec.each("volumes/*/projected/sources/*", &mut |source| {
        let token = source.unset("serviceAccountToken");
        if !token.is_null() {
            source.put("secret", json!({"name": names.token_secret_name(tenant.uid()), "items": [{"key": secret_key(index), "path": token["path"]}]}));
            index += 1;
        }
    });
}

/// How long this host pod's tokens need no renewal, by the metadata of their Secret.
pub(crate) fn fresh_for(secret: &Value, host_uid: &str, now: Timestamp) -> Option<Duration> {
    let metadata = &secret["metadata"];
    metadata["ownerReferences"].item("uid", host_uid)?;
    let renew_at = metadata["annotations"][marks::RENEW_AT].time()?;
    (renew_at > now).then(|| renew_at.duration_since(now).unsigned_abs())
}

/// Issues the pod's tokens. `secret` is the metadata of a Secret that is no longer [fresh](fresh_for).
pub(crate) fn plan(snapshot: &Snapshot, secret: Option<&Value>, plan: &mut Plan) {
    let names = &snapshot.planner.names;
    let Some((tenant, host)) = snapshot.running_pair() else {
        return;
    };
    let name = names.token_secret_name(tenant.uid());
    // A pod that vcluster made has tokens of its own.
    if !sources(&host["spec"]).any(|source| source["secret"]["name"] == name) {
        return;
    }
    let address = Address::on_host(Resource::SECRET, &name);
    let mut desired = marked(names, &address, snapshot.key);
    desired.at("metadata").put(
        "ownerReferences",
        json!([{"apiVersion": "v1", "kind": "Pod", "name": host.name(), "uid": host.uid()}]),
    );
    let mut action = match secret {
        Some(secret) => Action::guarded(Purpose::Tokens, address, Verb::Replace, secret, desired),
        None => Action::create(Purpose::Tokens, address, desired),
    };
    // A renewal aims at a new state although its body, which has no token yet, is the same.
    action.intent = action.intent.wrapping_add(action.seen);
    let account = tenant["spec"]["serviceAccountName"]
        .as_str()
        .unwrap_or("default");
    let projections =
        sources(&tenant["spec"]).filter_map(|source| source.get("serviceAccountToken"));
    action.tokens.extend(projections.enumerate().map(|(index, projection)| {
        let mut spec = json!({"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": tenant.name(), "uid": tenant.uid()}});
        spec.put("audiences", Value::from_iter(projection["audience"].as_str().filter(|audience| !audience.is_empty())));
        spec.put("expirationSeconds", projection["expirationSeconds"].clone());
        TokenOrder {
            account: Address::in_virtual(Resource::SERVICE_ACCOUNT, Key::new(tenant.namespace(), account)),
            request: json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": spec}),
            secret_key: secret_key(index),
        }
    }));
    plan.actions.push(action);
}

/// Puts an issued token into its Secret, and brings the Secret's renewal forward to 80% of its life.
pub(crate) fn store(secret: &mut Value, order: &TokenOrder, reply: &Value, now: Timestamp) {
    secret.at("data").put(
        &order.secret_key,
        BASE64_STANDARD.encode(reply["status"]["token"].text()),
    );
    // The server may grant a shorter life than was asked for.
    let expires = reply["status"]["expirationTimestamp"].time().unwrap_or(now);
    let renew_at = now
        .checked_add(expires.duration_since(now) / 5 * 4)
        .unwrap_or(now);
    let earliest = secret["metadata"]["annotations"][marks::RENEW_AT]
        .time()
        .map_or(renew_at, |known| known.min(renew_at));
    secret.annotate(marks::RENEW_AT, stamp(earliest));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::controllers::pod::fixtures::{Story, now, tenant, with};

    #[test]
    fn tokens_are_bound_to_the_pod_and_renewed_at_four_fifths_of_their_life() {
        let projection = json!({"serviceAccountToken": {"path": "token", "audience": "vault", "expirationSeconds": 1000}});
        let story = Story::sent(with(
            tenant(),
            json!({"spec": {"volumes": [{"name": "t", "projected": {"sources": [projection]}}]}}),
        ));
        let tokens =
            |secret: Option<&Value>| story.plan(|snapshot, made| plan(snapshot, secret, made));

        let Action {
            body: mut secret,
            tokens: orders,
            ..
        } = tokens(None).actions.remove(0);
        let asked = &orders[0].request["spec"];
        assert_eq!(
            (
                &asked["audiences"],
                &asked["expirationSeconds"],
                &asked["boundObjectRef"]["uid"]
            ),
            (&json!(["vault"]), &json!(1000), &json!("v1"))
        );

        let reply = json!({"status": {"token": "t", "expirationTimestamp": stamp(now() + Duration::from_secs(1000))}});
        store(&mut secret, &orders[0], &reply, now());
        for (host_uid, age, left) in [("h1", 799, Some(1)), ("h1", 800, None), ("h2", 0, None)] {
            assert_eq!(
                fresh_for(&secret, host_uid, now() + Duration::from_secs(age)),
                left.map(Duration::from_secs)
            );
        }
        assert!(tokens(Some(&secret)).actions[0].verb == Verb::Replace);
    }
}
