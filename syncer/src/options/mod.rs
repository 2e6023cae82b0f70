//! What an operator can choose.

use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use crate::{Error, NodeSelector};

/// Which host nodes the tenant sees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum NodeMode {
    /// The nodes that run this tenant's pods.
    #[default]
    Used,
    /// Every node.
    All,
    /// A ready node of the same name and nothing else. Needs no cluster-wide permission on the host.
    Placeholder,
}

/// The settings of a [`Syncer`](crate::Syncer). Each is the flag of `pod-syncer run` of the same name.
///
/// ```
/// let mut options = pod_syncer::Options::default();
/// options.node_selector = Some("pool=tenants".parse()?);
/// # Ok::<(), pod_syncer::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Which host nodes the tenant sees.
    pub node_mode: NodeMode,
    /// Mirrors the nodes that match, and confines the tenant's pods to them.
    pub node_selector: Option<NodeSelector>,
    /// Shows the images that a node holds, which include other tenants'.
    pub node_images: bool,
    /// How long a mirrored node outlives its last pod.
    pub node_linger: Duration,
    /// Key prefixes of the node labels and taints that the tenant may write to the host.
    pub node_write_back: Vec<String>,
    /// The life of an object that matches an `expire` rule with no `after`.
    pub test_node_grace: Duration,
    /// The host service account of all pods. The default is `vc-workload-<name>`.
    pub workload_service_account: Option<String>,
    /// Where pods reach the virtual API server. The default is the host Service `<name>`.
    pub api_address: Option<SocketAddr>,
    /// The tenant's DNS server. The default is the host Service that vcluster makes for it.
    pub dns_address: Option<IpAddr>,
    /// Holds back pods that use cluster DNS until the DNS Service exists.
    pub wait_for_dns: bool,
    /// The virtual cluster's DNS domain.
    pub cluster_domain: String,
    /// An image with `sh` and `sed`, which writes `/etc/hosts` for pods that have a subdomain.
    pub hosts_image: String,
    /// Host priority classes that pods keep. Others are dropped.
    pub allow_priority_class: Vec<String>,
    /// Host runtime classes that pods may name.
    pub allow_runtime_class: Vec<String>,
    /// Host schedulers that pods may name, besides the default one.
    pub allow_scheduler: Vec<String>,
    /// Host CSI drivers that pods may use for inline volumes.
    pub allow_csi_driver: Vec<String>,
    /// Writes only while it holds a Lease in the host namespace.
    pub leader_elect: bool,
    /// How long that Lease lasts.
    pub lease_duration: Duration,
    /// Logs each write instead of making it.
    pub dry_run: bool,
    /// The token, from the failing `pairing` check, that lets these two clusters be paired.
    pub accept_pairing: Option<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            node_mode: NodeMode::Used,
            node_selector: None,
            node_images: false,
            node_linger: Duration::from_secs(60),
            node_write_back: Vec::new(),
            test_node_grace: Duration::from_secs(60),
            workload_service_account: None,
            api_address: None,
            dns_address: None,
            wait_for_dns: false,
            cluster_domain: "cluster.local".into(),
            hosts_image: "docker.io/library/busybox:1.37".into(),
            allow_priority_class: Vec::new(),
            allow_runtime_class: Vec::new(),
            allow_scheduler: Vec::new(),
            allow_csi_driver: Vec::new(),
            leader_elect: false,
            lease_duration: Duration::from_secs(15),
            dry_run: false,
            accept_pairing: None,
        }
    }
}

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
        if self.lease_duration < Duration::from_secs(1) {
            return invalid("lease-duration", "it must be a second or more".into());
        }
        Ok(())
    }
}

pub(crate) fn is_dns_label(text: &str) -> bool {
    (1..=63).contains(&text.len())
        && text.trim_matches('-') == text
        && text
            .bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}
