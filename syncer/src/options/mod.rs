//! Defines and validates the settings that an operator can choose.

mod cidr;
mod error;
mod modes;
mod node_selector;
mod tls;

use std::{
    net::{IpAddr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

pub use self::{
    cidr::Cidr,
    error::Error,
    modes::{
        HostPriorityClasses, HostServiceAccounts, NodeMode, Scheduler, ServiceType, SyncedKind,
    },
    node_selector::NodeSelector,
};
use crate::{PodSecurity, api::is_dns_label, object::marks};

macro_rules! options {
    ($(
        $(#[doc = $doc:literal])+ $(#[arg $arg:tt])+
        $name:ident: $type:ty $(= $default:expr)?,
    )*) => {
        /// Holds the settings of a [`Syncer`](crate::Syncer). Each matches a flag of `pod-syncer run` by
        /// name.
        ///
        /// ```
        /// let mut options = pod_syncer::Options::default();
        /// options.node_selector = Some("pool=tenants".parse()?);
        /// # Ok::<(), pod_syncer::Error>(())
        /// ```
        #[derive(Clone, Debug)]
        #[non_exhaustive]
        pub struct Options {
            $($(#[doc = $doc])+ pub $name: $type,)*
        }

        impl Default for Options {
            fn default() -> Self {
                Self { $($name: options!(default $($default)?),)* }
            }
        }
    };
    (default) => { Default::default() };
    (default $default:expr) => { $default };
}

include!("flags.rs");

impl Options {
    pub(crate) fn check(&self, name: &str, host_namespace: &str) -> Result<(), Error> {
        let invalid = |setting, problem: String| Err(Error::Invalid { setting, problem });
        for (setting, value) in [("name", name), ("host-namespace", host_namespace)] {
            if !is_dns_label(value) {
                return invalid(
                    setting,
                    format!(
                        "{value:?} must be 1 to 63 lower-case letters, digits and inner dashes"
                    ),
                );
            }
        }
        if !self.cluster_domain.split('.').all(is_dns_label) {
            return invalid(
                "cluster-domain",
                format!("{:?} is not a DNS name", self.cluster_domain),
            );
        }
        if self.node_write_back.iter().any(String::is_empty) {
            return invalid(
                "node-write-back",
                "an empty prefix would hand over every label and taint".into(),
            );
        }
        if self.node_mode == NodeMode::Placeholder && !self.node_write_back.is_empty() {
            return invalid(
                "node-write-back",
                "placeholder nodes have no host node to write to".into(),
            );
        }
        let shows_idle_nodes = match self.node_mode {
            NodeMode::Used => self.node_selector.is_some(),
            NodeMode::All => true,
            NodeMode::Placeholder => false,
        };
        if self.scheduler == Scheduler::Virtual && !shows_idle_nodes {
            return invalid(
                "scheduler",
                "a virtual scheduler must see real nodes that run no pod yet: give --node-mode all or --node-selector".into(),
            );
        }
        if (Duration::from_nanos(1)..Duration::from_secs(1)).contains(&self.node_lease_interval) {
            return invalid(
                "node-lease-interval",
                "it must be 0s, or a second or more".into(),
            );
        }
        let is_unfit = |key: &&String| {
            let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._/".contains(&byte);
            let is_mark = [marks::PREFIX, marks::VCLUSTER_PREFIX]
                .iter()
                .any(|prefix| key.starts_with(prefix));
            is_mark || key.is_empty() || key.ends_with('/') || !key.bytes().all(is_plain)
        };
        if let Some(key) = self.host_annotation.iter().find(is_unfit) {
            return invalid(
                "host-annotation",
                format!("{key:?} must be a whole key, and neither pod-syncer's nor vcluster's"),
            );
        }
        if self.lease_duration < Duration::from_secs(1) {
            return invalid("lease-duration", "it must be a second or more".into());
        }
        if self.wait_for_dns && self.no_wait_for_dns {
            return invalid("no-wait-for-dns", "it contradicts --wait-for-dns".into());
        }
        let is_unknown =
            |kind: &&String| *kind != "*" && !ADDRESSED_VOLUMES.contains(&kind.as_str());
        if let Some(kind) = self.allow_volume_type.iter().find(is_unknown) {
            return invalid(
                "allow-volume-type",
                format!("{kind:?} is none of {}", ADDRESSED_VOLUMES.join(", ")),
            );
        }
        if self.sync.contains(&SyncedKind::Services) && self.tls_listen.is_none() {
            return invalid(
                "sync",
                "Services get their addresses through an admission webhook, so give --tls-listen too".into(),
            );
        }
        self.check_tls(cfg!(any(feature = "server", feature = "simulation")))?;
        self.check_pod_security(cfg!(feature = "cel"))
    }

    /// The standards are written in CEL, so a program built without CEL can enforce none of them.
    fn check_pod_security(&self, has_cel: bool) -> Result<(), Error> {
        let enforced = self.pod_security_standard();
        let (setting, standard) = match self.pod_security_warn {
            Some(warned) if enforced == PodSecurity::Privileged => ("pod-security-warn", warned),
            _ => ("pod-security", enforced),
        };
        if has_cel || standard == PodSecurity::Privileged {
            return Ok(());
        }
        Err(Error::Invalid {
            setting,
            problem: format!(
                "{standard} needs the feature `cel`, which this program was built without; \
                 build with it, or choose privileged, with which a tenant can take over a node"
            ),
        })
    }

    /// Returns the standard that is enforced. `None` in [`pod_security`](Self::pod_security) means the
    /// default, so that leaving the setting out does not turn enforcement off.
    pub fn pod_security_standard(&self) -> PodSecurity {
        self.pod_security.unwrap_or(PodSecurity::Baseline)
    }
}

/// A node fetches these types of volume from an address that the tenant chooses, with the node's own access.
/// `flexVolume` and `gitRepo` also make the node run a program as root on the tenant's input.
pub(crate) const ADDRESSED_VOLUMES: [&str; 19] = [
    "awsElasticBlockStore",
    "azureDisk",
    "azureFile",
    "cephfs",
    "cinder",
    "fc",
    "flexVolume",
    "flocker",
    "gcePersistentDisk",
    "gitRepo",
    "iscsi",
    "nfs",
    "photonPersistentDisk",
    "portworxVolume",
    "quobyte",
    "rbd",
    "scaleIO",
    "storageos",
    "vsphereVolume",
];

/// Says whether an `allow_` list contains this name, or `*`.
pub(crate) fn allows(list: &[String], name: &str) -> bool {
    !name.is_empty() && list.iter().any(|allowed| allowed == name || allowed == "*")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_cel_only_an_explicit_privileged_starts() {
        for (pod_security, starts) in [
            (Options::default().pod_security, false),
            (None, false),
            (Some(PodSecurity::Restricted), false),
            (Some(PodSecurity::Privileged), true),
        ] {
            let options = Options {
                pod_security,
                ..Options::default()
            };
            assert_eq!(options.check_pod_security(false).is_ok(), starts);
            assert!(options.check_pod_security(true).is_ok());
        }
    }
}
