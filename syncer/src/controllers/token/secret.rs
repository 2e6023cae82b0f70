//! Gets service account tokens from the virtual server, and stores them in a host Secret that the pod mounts.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::{
    Action, Purpose,
    api::{json::stamp, *},
    cluster::{
        copies::marked,
        pods::{
            are_running_pair,
            tokens::{projections, secret_key, sources},
        },
    },
    object::{Names, marks},
    plan::{Input, Plan, Write},
};

/// [`plan`] reads only these fields of either pod's spec.
pub(crate) const SPEC_FIELDS: [&str; 2] = [
    PodSpec::SERVICE_ACCOUNT_NAME.name(),
    PodSpec::VOLUMES.name(),
];

/// A kubelet also renews this often, so that no token depends on an old signing key.
const RENEW_AT_LEAST_EVERY: SignedDuration = SignedDuration::from_hours(24);

fn renew_at(secret: &Secret) -> Option<Timestamp> {
    secret.annotation(marks::RENEW_AT)?.parse().ok()
}

/// Returns how long this host pod's tokens need no renewal, according to their Secret's metadata.
pub(crate) fn fresh_for(secret: &Value, host_uid: &str, now: Timestamp) -> Option<Duration> {
    let secret = Secret::of(secret);
    (secret.metadata().owner_references()).find(OwnerReference::UID, host_uid)?;
    let renew_at = renew_at(secret)?;
    (renew_at > now).then(|| renew_at.duration_since(now).unsigned_abs())
}

/// Issues the pod's tokens. `secret` is the metadata of a Secret that is no longer [fresh](fresh_for).
pub(crate) fn plan(
    names: &Names,
    [virtual_pod, host_pod]: [&Pod; 2],
    secret: Option<&Value>,
    plan: &mut Plan,
) {
    if !are_running_pair(names, virtual_pod, host_pod) {
        return;
    }
    let name = names.token_secret_name(virtual_pod.uid());
    // A pod that vcluster made has tokens of its own.
    if !sources(host_pod.spec()).any(|source| source.secret().name() == name) {
        return;
    }
    let address = Address::on_host(Resource::SECRET, &name);
    let mut desired = marked(names, &address, &virtual_pod.key());
    let owner = build!(OwnerReference {
        api_version: Resource::POD.api_version(),
        kind: Resource::POD.kind(),
        name: host_pod.name(),
        uid: host_pod.uid(),
    });
    (Secret::of_mut(&mut desired).metadata_mut()).set_owner_references([owner]);
    let mut action = match secret {
        Some(secret) => Action::guarded(Purpose::Tokens, address, Write::Replace, secret, desired),
        None => Action::create(address, desired).with_purpose(Purpose::Tokens),
    };
    // A renewal needs a new intent, since its body has no token yet and so equals the last body.
    action.intent = action.intent.wrapping_add(action.seen);
    let account = virtual_pod.spec()[PodSpec::SERVICE_ACCOUNT_NAME].non_empty();
    let account = Key::new(virtual_pod.namespace(), account.unwrap_or("default"));
    action
        .inputs
        .extend(projections(virtual_pod.spec()).map(|projection| Input {
            target: Address::in_virtual(Resource::SERVICE_ACCOUNT, account.clone()),
            subresource: "token",
            body: token_request(virtual_pod, projection).into_json(),
            store,
        }));
    plan.push(action);
}

fn token_request(virtual_pod: &Pod, projection: &TokenProjection) -> TokenRequest {
    let audience = projection[TokenProjection::AUDIENCE].non_empty();
    build!(TokenRequest {
        api_version: "authentication.k8s.io/v1",
        kind: "TokenRequest",
        spec: build!(TokenRequestSpec {
            audiences: audience.map(|audience| [audience]),
            expiration_seconds: projection.expiration_seconds(),
            bound_object_ref: build!(BoundObjectReference {
                api_version: Resource::POD.api_version(),
                kind: Resource::POD.kind(),
                name: virtual_pod.name(),
                uid: virtual_pod.uid(),
            }),
        }),
    })
}

/// Puts an issued token into its Secret, and schedules the renewal by 80% of the token's life.
fn store(
    secret: &mut Value,
    index: usize,
    issued: &Value,
    now: Timestamp,
) -> Result<(), &'static str> {
    let (secret, issued) = (Secret::of_mut(secret), TokenRequestStatus::of(issued));
    let token = issued[TokenRequestStatus::TOKEN]
        .non_empty()
        .ok_or("the reply has no token")?;
    (secret.data_mut()).insert(&secret_key(index), BASE64_STANDARD.encode(token));
    // The server may grant a shorter life than was asked for.
    let expires = issued.expiration_timestamp().unwrap_or(now);
    let due = now
        .checked_add((expires.duration_since(now) / 5 * 4).min(RENEW_AT_LEAST_EVERY))
        .unwrap_or(now);
    let earliest = renew_at(secret).map_or(due, |known| known.min(due));
    secret.annotate(marks::RENEW_AT, Text::from_json(stamp(earliest)));
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{now, planner, tenant, with};

    #[test]
    fn tokens_are_bound_to_the_pod_and_renewed_at_four_fifths_of_their_life() {
        let projection = json!({"serviceAccountToken": {"path": "token", "audience": "vault", "expirationSeconds": 1000}});
        let names = planner().names;
        let mounting = |source: Value| json!({"spec": {"volumes": [{"name": "t", "projected": {"sources": [source]}}]}});
        let virtual_pod = with(tenant(), mounting(projection));
        let mut host_pod = mounting(json!({"secret": {"name": names.token_secret_name("v1")}}));
        names.mark_as_copy(Resource::POD, &virtual_pod, &mut host_pod);
        host_pod["metadata"]["uid"] = "h1".into();
        let tokens = |secret: Option<&Value>| {
            let [whole, parsed] = [false, true].map(|is_cut| {
                let mut pods = [virtual_pod.clone(), host_pod.clone()];
                for pod in pods.iter_mut().filter(|_| is_cut) {
                    (pod["spec"].as_object_mut().unwrap())
                        .retain(|field, _| SPEC_FIELDS.contains(&&**field));
                }
                let mut made = Plan::default();
                plan(&names, pods.each_ref().map(Pod::of), secret, &mut made);
                made
            });
            assert!(
                whole.actions == parsed.actions,
                "it reads a field that is not parsed for it"
            );
            parsed
        };

        let Action {
            body: mut secret,
            inputs,
            ..
        } = tokens(None).actions.remove(0);
        let asked = &inputs[0].body["spec"];
        assert_eq!(
            (
                &asked["audiences"],
                &asked["expirationSeconds"],
                &asked["boundObjectRef"]["uid"]
            ),
            (&json!(["vault"]), &json!(1000), &json!("v1"))
        );

        let reply = json!({"status": {"token": "t", "expirationTimestamp": stamp(now() + Duration::from_secs(1000))}});
        assert!(store(&mut secret, 0, &Value::Null, now()).is_err());
        store(&mut secret, 0, &reply["status"], now()).unwrap();
        for (host_uid, age, left) in [("h1", 799, Some(1)), ("h1", 800, None), ("h2", 0, None)] {
            assert_eq!(
                fresh_for(&secret, host_uid, now() + Duration::from_secs(age)),
                left.map(Duration::from_secs)
            );
        }
        assert!(tokens(Some(&secret)).actions[0].verb == Write::Replace);
    }

    #[test]
    fn a_long_lived_token_is_renewed_daily() {
        let day = Duration::from_secs(24 * 3600);
        let issued = json!({"token": "t", "expirationTimestamp": stamp(now() + 30 * day)});
        let mut secret = json!({});
        store(&mut secret, 0, &issued, now()).unwrap();
        assert_eq!(renew_at(Secret::of(&secret)), Some(now() + day));
    }
}
