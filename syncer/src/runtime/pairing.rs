//! Makes sure that these two clusters belong together.
//!
//! An empty or wrong cluster looks just like one whose pods were all deleted. So each side records both
//! identities: the UID of the host namespace, and the UID of the virtual `kube-system`.

use std::{convert::Infallible, sync::Arc};

use serde_json::{Value, json};
use tokio::{
    sync::watch::{Receiver, Sender},
    time::sleep,
};

use super::{
    health::Health,
    owner::{self, Owner, lacks_owner},
    watch::Watch,
};
use crate::{
    Action, Options, Permission, Planner, Purpose,
    api::{
        Address, Key, Resource, Side,
        json::{Json, digest},
    },
    client::{Backoff, Clients, Pool, RequestError, serialized},
    object::{Names, Strategy},
    plan::Write,
};

const CHECK: &str = "pairing";
/// This namespace identifies the virtual cluster, and holds the pairing ConfigMap `VIRTUAL_RECORD`.
const SYSTEM_NAMESPACE: &str = "kube-system";
const VIRTUAL_RECORD: &str = "pod-syncer";

/// A namespace's UID identifies a cluster. It is `None` until it has been read.
pub(super) type Identity = Option<Box<str>>;

pub(super) struct Pairing {
    names: Names,
    options: Options,
    clients: Arc<Clients>,
    health: Arc<Health>,
    owner: Arc<Owner>,
    watched: Vec<(Side, Resource)>,
    identities: [Sender<Identity>; 2],
}

impl Pairing {
    /// Holds the writes until both sides are listed and the pairing is checked.
    pub fn new(
        planner: &Planner,
        watches: &[Watch],
        clients: Arc<Clients>,
        health: Arc<Health>,
        owner: Arc<Owner>,
    ) -> Self {
        let pairing = Self {
            names: planner.names.clone(),
            options: planner.options.clone(),
            clients,
            health,
            owner,
            watched: watches
                .iter()
                .map(|watch| (watch.side, watch.resource))
                .collect(),
            identities: Default::default(),
        };
        pairing.start_over(Side::Host);
        pairing.start_over(Side::Virtual);
        pairing
    }

    pub fn permissions(names: &Names) -> Vec<Permission> {
        let host_namespace = &names.host_namespace;
        let record = |verbs| Permission::new(Side::Virtual, Resource::CONFIG_MAP, verbs);
        vec![
            (Permission::new(Side::Host, Resource::NAMESPACE, &["get"]))
                .in_namespace(host_namespace)
                .for_name(host_namespace),
            Permission::new(
                Side::Host,
                Resource::CONFIG_MAP,
                &["get", "create", "update"],
            ),
            Permission::new(Side::Virtual, Resource::NAMESPACE, &["get"]),
            record(&["get"]),
            record(&["create"]).in_namespace(SYSTEM_NAMESPACE),
            record(&["update"])
                .in_namespace(SYSTEM_NAMESPACE)
                .for_name(VIRTUAL_RECORD),
        ]
    }

    /// Subscribes to the identity of the cluster on this side.
    pub fn identity(&self, side: Side) -> Receiver<Identity> {
        self.sender(side).subscribe()
    }

    fn sender(&self, side: Side) -> &Sender<Identity> {
        &self.identities[usize::from(side == Side::Virtual)]
    }

    fn start_over(&self, side: Side) {
        for (_, resource) in self.watched.iter().filter(|(watched, _)| *watched == side) {
            (self.health).pending(side.as_str(), resource.label(), "not listed yet");
        }
        self.health.pending(CHECK, "", "not checked yet");
    }

    /// Reads a server's identity. If it has changed, writes are held until a new list and pairing check.
    pub async fn identify(&self, side: Side, pool: Pool) -> Result<(), RequestError> {
        let name = match side {
            Side::Host => &self.names.host_namespace,
            Side::Virtual => SYSTEM_NAMESPACE,
        };
        let address = Address {
            side,
            resource: Resource::NAMESPACE,
            key: Key::named(name),
        };
        let namespace = self
            .clients
            .get_through(pool, &address, Strategy::PLAIN)
            .await
            .map_err(|mut error| {
                // A Role is deleted with its namespace, so a missing namespace gives a 403 and not a 404.
                if side == Side::Host && error.missing_permission().is_some() {
                    error.message += ", or that namespace does not exist";
                }
                error
            })?;
        let missing =
            || RequestError::with_code(404, format!("the namespace {name:?} does not exist"));
        let identity = Some(namespace.ok_or_else(missing)?.uid);
        if *self.sender(side).borrow() != identity {
            self.start_over(side);
            self.sender(side).send_replace(identity);
        }
        Ok(())
    }

    /// Checks the pairing whenever either identity or the owner changes. For two clusters that have no record
    /// yet, `look_unrelated` decides from their objects.
    pub async fn run(&self, look_unrelated: impl Fn() -> bool) -> Infallible {
        let mut identities = [Side::Host, Side::Virtual].map(|side| self.identity(side));
        let (mut owner, mut failures) = (self.owner.subscribe(), 0);
        loop {
            self.health.cleared(CHECK).await;
            let seen = identities
                .each_mut()
                .map(|identity| identity.borrow_and_update().clone().unwrap_or_default());
            let reference = owner.borrow_and_update().clone();
            let result = self.pair(&seen, reference.as_ref(), &look_unrelated).await;
            let has_changed = |identity: &Receiver<_>| identity.has_changed().unwrap_or(false);
            match result {
                _ if identities.iter().any(has_changed) => {}
                Ok(()) => {
                    failures = 0;
                    self.health.pass(CHECK, "");
                    let [host, virtual_cluster] = &mut identities;
                    tokio::select! { biased; _ = host.changed() => {}, _ = virtual_cluster.changed() => {}, _ = owner.changed() => {} }
                }
                Err(Unpaired { why, retry_after }) => {
                    failures += 1;
                    self.health.fail(CHECK, "", why, true);
                    sleep(Backoff::of_connection(Side::Host).pause(failures, retry_after)).await;
                }
            }
        }
    }

    async fn pair(
        &self,
        [host_uid, virtual_uid]: &[Box<str>; 2],
        owner: Option<&Value>,
        look_unrelated: impl Fn() -> bool,
    ) -> Result<(), Unpaired> {
        let on = |side| {
            move |error: RequestError| Unpaired {
                why: format!("{side}: {error}"),
                retry_after: error.retry_after,
            }
        };
        let mut records = Vec::new();
        for address in [
            Address::on_host(Resource::CONFIG_MAP, &self.names.record_name()),
            Address::in_virtual(
                Resource::CONFIG_MAP,
                Key::new(SYSTEM_NAMESPACE, VIRTUAL_RECORD),
            ),
        ] {
            let record = self.clients.get(&address).await.map_err(on(address.side))?;
            records.push((address, record.map(|record| record.value())));
        }
        let accepted = Accepted {
            token: self.options.accept_pairing.as_deref(),
            new_cluster: self.options.accept_new_cluster
                && !self.is_host(host_uid).await.map_err(on(Side::Virtual))?,
        };
        let refused = |why| Unpaired {
            why,
            retry_after: None,
        };
        let is_first = records.iter().all(|(_, record)| record.is_none());
        if is_first && !accepted.new_cluster && look_unrelated() {
            let wrong = "these two were never paired, and have no pod in common although one has \
                running pods: a kubeconfig or the host namespace may be wrong";
            let token = token(&self.names, host_uid, virtual_uid);
            accepted.check(wrong, &token).map_err(refused)?;
        }
        let actions = plan(
            &self.names,
            host_uid,
            virtual_uid,
            &records,
            accepted,
            owner,
        )
        .map_err(refused)?;
        for action in actions.iter().filter(|_| !self.options.dry_run) {
            let write = self
                .clients
                .of(action.side())
                .write(action, serialized(&action.body));
            write.await.map_err(on(action.side()))?;
        }
        Ok(())
    }

    /// Says whether the virtual kubeconfig leads to the host, which has no record and so would look new.
    async fn is_host(&self, host_uid: &str) -> Result<bool, RequestError> {
        let key = Key::named(&self.names.host_namespace);
        let address = Address::in_virtual(Resource::NAMESPACE, key);
        let namespace = self.clients.get(&address).await?;
        Ok(namespace.is_some_and(|namespace| *namespace.uid == *host_uid))
    }
}

/// Says which pair the operator has accepted besides the recorded one.
#[derive(Clone, Copy, Default)]
struct Accepted<'a> {
    token: Option<&'a str>,
    /// Any virtual cluster is accepted, unless it is paired with another host namespace or name.
    new_cluster: bool,
}

impl Accepted<'_> {
    /// Fails with the message `wrong`, unless the operator has passed this pair's token.
    fn check(self, wrong: &str, token: &str) -> Result<(), String> {
        if self.token == Some(token) {
            return Ok(());
        }
        Err(format!(
            "{wrong}. To pair these two, and so end every pod that only one of them has, pass --accept-pairing {token}"
        ))
    }
}

fn token(names: &Names, host_uid: &str, virtual_uid: &str) -> String {
    digest(&format!("{}/{host_uid}/{virtual_uid}", names.cluster), 12)
}

struct Unpaired {
    why: String,
    retry_after: Option<std::time::Duration>,
}

/// Returns the writes that make both records name this pair, or the reason why pairing is refused.
fn plan(
    names: &Names,
    host_uid: &str,
    virtual_uid: &str,
    records: &[(Address, Option<Value>)],
    accepted: Accepted,
    owner: Option<&Value>,
) -> Result<Vec<Action>, String> {
    let pair = json!({"name": names.cluster, "hostNamespace": names.host_namespace, "hostUID": host_uid, "virtualUID": virtual_uid});
    let mut actions = Vec::new();
    for (address, record) in records {
        let mut desired = Resource::CONFIG_MAP.named(address.key.name());
        desired.put("data", pair.clone());
        owner::own(owner.filter(|_| address.side == Side::Host), &mut desired);
        let Some(record) = record else {
            actions.push(Action::create(address.clone(), desired).with_purpose(Purpose::Record));
            continue;
        };
        let recorded = &record["data"];
        let is_new = recorded["virtualUID"] != virtual_uid;
        let wrong = if is_new && !accepted.new_cluster {
            Some("this is not the virtual cluster that the host namespace was paired with: its etcd was lost, or the kubeconfig is another's".to_owned())
        } else if recorded["hostUID"] != host_uid || recorded["name"] != names.cluster {
            Some(format!(
                "the virtual cluster was paired with another host namespace or name: {} as {}",
                recorded["hostNamespace"], recorded["name"]
            ))
        } else if is_new || lacks_owner(record, &desired) {
            None
        } else {
            continue;
        };
        if let Some(wrong) = wrong {
            accepted.check(&wrong, &token(names, host_uid, virtual_uid))?;
        }
        // The labels and annotations hold the tenant's summary.
        for field in ["labels", "annotations"] {
            (desired.at("metadata")).put(field, record["metadata"][field].clone());
        }
        actions.push(Action::guarded(
            Purpose::Record,
            address.clone(),
            Write::Replace,
            record,
            desired,
        ));
    }
    Ok(actions)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decide(
        on_host: Option<(&str, &str)>,
        on_virtual: Option<(&str, &str)>,
        accepted: Accepted,
    ) -> Result<usize, String> {
        let record = |uids: Option<(&str, &str)>| {
            (Address::on_host(Resource::CONFIG_MAP, "record"), uids.map(|(host, virtual_uid)| json!({"data": {"name": "vc", "hostUID": host, "virtualUID": virtual_uid}})))
        };
        plan(
            &Names::new("vc", "host"),
            "h",
            "v",
            &[record(on_host), record(on_virtual)],
            accepted,
            None,
        )
        .map(|actions| actions.len())
    }

    fn by_token(token: &str) -> Accepted<'_> {
        Accepted {
            token: Some(token),
            new_cluster: false,
        }
    }

    #[test]
    fn missing_records_are_written_and_matching_ones_left() {
        let (same, nothing) = (Some(("h", "v")), Accepted::default());
        assert_eq!(
            [
                decide(None, None, nothing),
                decide(same, None, nothing),
                decide(same, same, nothing)
            ],
            [Ok(2), Ok(1), Ok(0)]
        );
    }

    #[test]
    fn another_cluster_needs_the_token_of_this_very_pair() {
        for (on_host, on_virtual) in [(Some(("h", "lost")), None), (None, Some(("other", "v")))] {
            let why = decide(on_host, on_virtual, by_token("stale")).unwrap_err();
            let (_, token) = why.split_once("--accept-pairing ").unwrap();
            assert_eq!(decide(on_host, on_virtual, by_token(token)), Ok(2));
        }
    }

    #[test]
    fn a_new_cluster_is_accepted_only_if_it_is_nobody_elses() {
        let accepted = Accepted {
            token: None,
            new_cluster: true,
        };
        let lost = Some(("h", "lost"));
        for (on_host, on_virtual, writes) in [
            (lost, None, Some(2)),
            (lost, lost, Some(2)),
            (lost, Some(("h", "v")), Some(1)),
            (lost, Some(("other", "v")), None),
            (None, Some(("other", "restored")), None),
            (Some(("other", "lost")), None, None),
        ] {
            let found = decide(on_host, on_virtual, accepted).ok();
            assert_eq!(found, writes, "{on_host:?} {on_virtual:?}");
        }
    }
}
