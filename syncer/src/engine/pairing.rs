//! Makes sure that these two clusters belong together.
//!
//! An empty or a wrong cluster looks just like one whose pods were all deleted. So each side
//! records the other's identity: the UID of the host namespace, and of the virtual `kube-system`.

use std::{convert::Infallible, time::Duration};

use patch_rules::Side;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{Engine, failure::Failure};
use crate::{
    Action, Purpose,
    object::{
        address::{Address, Key, Resource},
        json::{Json, digest},
        marks::Names,
    },
    plan::Verb,
};

pub(super) const CHECK: &str = "pairing";
const RETRY: Duration = Duration::from_secs(2);

impl Engine {
    /// Asks a server who it is. If it is another than before, nothing is written until all is checked again.
    pub(super) async fn identify(&self, side: Side) -> Result<(), Failure> {
        let name = if side == Side::Host {
            &self.names.host_namespace
        } else {
            "kube-system"
        };
        let namespace = self
            .server(side)
            .get(&Address {
                side,
                resource: Resource::NAMESPACE,
                key: Key::named(name),
            })
            .await;
        let missing = || Failure {
            code: 404,
            message: format!("the namespace {name:?} does not exist"),
            ..Failure::default()
        };
        let namespace = namespace.map_err(|mut failure| {
            // A Role goes with its namespace, and the server checks the permission first.
            if side == Side::Host && failure.missing_permission().is_some() {
                failure.message += ", or that namespace does not exist";
            }
            failure
        });
        let uid = Some(namespace?.ok_or_else(missing)?.uid().to_owned());
        if *self.identity(side).borrow() != uid {
            self.await_lists(side);
            self.identity(side).send_replace(uid);
        }
        Ok(())
    }

    pub(super) async fn keep_paired(&self) -> Infallible {
        let mut identities =
            [Side::Host, Side::Virtual].map(|side| self.identity(side).subscribe());
        loop {
            self.checks.cleared(CHECK).await;
            let seen = identities
                .each_mut()
                .map(|identity| identity.borrow_and_update().clone().unwrap_or_default());
            let result = self.pair(&seen).await;
            let [host, tenant] = &mut identities;
            match result {
                _ if [&host, &tenant]
                    .iter()
                    .any(|identity| identity.has_changed().unwrap_or(false)) => {}
                Ok(()) => {
                    self.checks.pass(CHECK, "");
                    tokio::select! { biased; _ = host.changed() => {}, _ = tenant.changed() => {} }
                }
                Err(why) => {
                    self.checks.fail(CHECK, "", why, true);
                    sleep(RETRY).await;
                }
            }
        }
    }

    async fn pair(&self, [host_uid, virtual_uid]: &[String; 2]) -> Result<(), String> {
        let failed = |side, failure| format!("{side}: {failure}");
        let addresses = [
            Address::on_host(Resource::CONFIG_MAP, &self.names.record_name()),
            Address::in_virtual(Resource::CONFIG_MAP, Key::new("kube-system", "pod-syncer")),
        ];
        let mut records = Vec::new();
        for address in addresses {
            let record = self
                .server(address.side)
                .get(&address)
                .await
                .map_err(|failure| failed(address.side, failure))?;
            records.push((address, record));
        }
        let actions = plan(
            &self.names,
            host_uid,
            virtual_uid,
            &records,
            self.options.accept_pairing.as_deref(),
        )?;
        for action in actions.iter().filter(|_| !self.options.dry_run) {
            self.server(action.side())
                .write(action)
                .await
                .map_err(|failure| failed(action.side(), failure))?;
        }
        Ok(())
    }
}

/// The writes that leave both records naming this pair, or why there must be none.
fn plan(
    names: &Names,
    host_uid: &str,
    virtual_uid: &str,
    records: &[(Address, Option<Value>)],
    accepted: Option<&str>,
) -> Result<Vec<Action>, String> {
    let pair = json!({"name": names.cluster, "hostNamespace": names.host_namespace, "hostUID": host_uid, "virtualUID": virtual_uid});
    let token = digest(&format!("{}/{host_uid}/{virtual_uid}", names.cluster), 12);
    let mut actions = Vec::new();
    for (address, record) in records {
        let mut desired = Resource::CONFIG_MAP.named(address.key.name());
        desired.put("data", pair.clone());
        let Some(record) = record else {
            actions.push(Action::create(Purpose::Record, address.clone(), desired));
            continue;
        };
        let recorded = &record["data"];
        let wrong = if recorded["virtualUID"] != virtual_uid {
            "this is not the virtual cluster that the host namespace was paired with: its etcd was lost, or the kubeconfig is another's".to_owned()
        } else if recorded["hostUID"] != host_uid || recorded["name"] != names.cluster {
            format!(
                "the virtual cluster was paired with another host namespace or name: {} as {}",
                recorded["hostNamespace"], recorded["name"]
            )
        } else {
            continue;
        };
        if accepted != Some(&token) {
            return Err(format!(
                "{wrong}. To pair these two, and so end every pod that only one of them has, pass --accept-pairing {token}"
            ));
        }
        actions.push(Action::guarded(
            Purpose::Record,
            address.clone(),
            Verb::Replace,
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
        accepted: Option<&str>,
    ) -> Result<usize, String> {
        let record = |uids: Option<(&str, &str)>| {
            (Address::on_host(Resource::CONFIG_MAP, "record"), uids.map(|(host, tenant)| json!({"data": {"name": "vc", "hostUID": host, "virtualUID": tenant}})))
        };
        plan(
            &Names::new("vc", "host"),
            "h",
            "v",
            &[record(on_host), record(on_virtual)],
            accepted,
        )
        .map(|actions| actions.len())
    }

    #[test]
    fn missing_records_are_written_and_matching_ones_left() {
        let same = Some(("h", "v"));
        assert_eq!(
            [
                decide(None, None, None),
                decide(same, None, None),
                decide(same, same, None)
            ],
            [Ok(2), Ok(1), Ok(0)]
        );
    }

    #[test]
    fn another_cluster_needs_the_token_of_this_very_pair() {
        for (on_host, on_virtual) in [(Some(("h", "lost")), None), (None, Some(("other", "v")))] {
            let why = decide(on_host, on_virtual, Some("stale")).unwrap_err();
            let (_, token) = why.split_once("--accept-pairing ").unwrap();
            assert_eq!(decide(on_host, on_virtual, Some(token)), Ok(2));
        }
    }
}
