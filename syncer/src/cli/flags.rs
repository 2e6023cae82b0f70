//! The flags that `run`, `explain` and `doctor` share.

use std::{
    net::{IpAddr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use pod_syncer::{Builder, NodeMode, NodeSelector, Options, Syncer};

use crate::connection::Connection;

/// How a command prints its findings.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

// The library's `NodeMode` derives nothing of clap's, which would make clap a part of its API.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Mode {
    /// The nodes that run this tenant's pods.
    Used,
    /// Every node.
    All,
    /// A ready node of the same name and nothing else. Needs no cluster-wide permission on the host.
    Placeholder,
}

#[derive(clap::Args)]
pub struct Flags {
    /// The virtual cluster's name; beside vcluster, the name of its release
    #[arg(long, env = "POD_SYNCER_NAME")]
    pub name: String,
    /// The host namespace where its pods run
    #[arg(long, env = "POD_SYNCER_HOST_NAMESPACE", value_name = "NAMESPACE")]
    pub host_namespace: String,
    /// The host's kubeconfig (default: the pod's own service account)
    #[arg(long, env = "POD_SYNCER_HOST_KUBECONFIG", value_name = "FILE")]
    pub host_kubeconfig: Option<PathBuf>,
    /// The virtual cluster's kubeconfig; it may appear late, and be replaced
    #[arg(long, env = "POD_SYNCER_VIRTUAL_KUBECONFIG", value_name = "FILE")]
    pub virtual_kubeconfig: PathBuf,
    /// A rule file, or a directory of them, added to the built-in rules (repeatable)
    #[arg(
        long,
        env = "POD_SYNCER_RULES",
        value_name = "FILE|DIR",
        value_delimiter = ','
    )]
    pub rules: Vec<PathBuf>,
    /// Write only while holding a Lease in the host namespace
    #[arg(long, env = "POD_SYNCER_LEADER_ELECT")]
    pub leader_elect: bool,
    /// How long that Lease lasts
    #[arg(
        long,
        env = "POD_SYNCER_LEASE_DURATION",
        value_name = "DURATION",
        default_value = "15s",
        value_parser = duration
    )]
    pub lease_duration: Duration,
    /// Pair two clusters that were paired with others; the log gives the token
    #[arg(long, env = "POD_SYNCER_ACCEPT_PAIRING", value_name = "TOKEN")]
    pub accept_pairing: Option<String>,

    /// Which host nodes the tenant sees
    #[arg(
        long,
        env = "POD_SYNCER_NODE_MODE",
        value_name = "MODE",
        default_value = "used",
        help_heading = "Nodes"
    )]
    pub node_mode: Mode,
    /// Mirror the nodes with these labels, and confine the tenant's pods to them
    #[arg(
        long,
        env = "POD_SYNCER_NODE_SELECTOR",
        value_name = "SELECTOR",
        help_heading = "Nodes"
    )]
    pub node_selector: Option<NodeSelector>,
    /// Show the images that nodes hold
    #[arg(long, env = "POD_SYNCER_NODE_IMAGES", help_heading = "Nodes")]
    pub node_images: bool,
    /// How long a mirrored node outlives its last pod
    #[arg(
        long,
        env = "POD_SYNCER_NODE_LINGER",
        value_name = "DURATION",
        default_value = "60s",
        value_parser = duration,
        help_heading = "Nodes"
    )]
    pub node_linger: Duration,
    /// Write the tenant's node labels and taints under this key prefix to the host (repeatable)
    #[arg(
        long,
        env = "POD_SYNCER_NODE_WRITE_BACK",
        value_name = "PREFIX",
        value_delimiter = ',',
        help_heading = "Nodes"
    )]
    pub node_write_back: Vec<String>,
    /// The life of a Node or CSINode that matches an expire rule
    #[arg(
        long,
        env = "POD_SYNCER_TEST_NODE_GRACE",
        value_name = "DURATION",
        default_value = "60s",
        value_parser = duration,
        help_heading = "Nodes"
    )]
    pub test_node_grace: Duration,

    /// The host service account of all pods (default: vc-workload-NAME)
    #[arg(
        long,
        env = "POD_SYNCER_WORKLOAD_SERVICE_ACCOUNT",
        value_name = "NAME",
        help_heading = "Pods"
    )]
    pub workload_service_account: Option<String>,
    /// Where pods reach the virtual API server (default: the host Service NAME)
    #[arg(
        long,
        env = "POD_SYNCER_API_ADDRESS",
        value_name = "IP[:PORT]",
        value_parser = address,
        help_heading = "Pods"
    )]
    pub api_address: Option<SocketAddr>,
    /// The tenant's DNS server (default: the host Service kube-dns-x-kube-system-x-NAME)
    #[arg(
        long,
        env = "POD_SYNCER_DNS_ADDRESS",
        value_name = "IP",
        help_heading = "Pods"
    )]
    pub dns_address: Option<IpAddr>,
    /// Hold back pods that use cluster DNS until its Service exists
    #[arg(long, env = "POD_SYNCER_WAIT_FOR_DNS", help_heading = "Pods")]
    pub wait_for_dns: bool,
    /// The virtual cluster's DNS domain
    #[arg(
        long,
        env = "POD_SYNCER_CLUSTER_DOMAIN",
        value_name = "DOMAIN",
        default_value_t = Options::default().cluster_domain,
        help_heading = "Pods"
    )]
    pub cluster_domain: String,
    /// An image with sh and sed, which writes /etc/hosts for pods that have a subdomain
    #[arg(
        long,
        env = "POD_SYNCER_HOSTS_IMAGE",
        value_name = "IMAGE",
        default_value_t = Options::default().hosts_image,
        help_heading = "Pods"
    )]
    pub hosts_image: String,
    /// A host priority class that pods keep; others are dropped (repeatable)
    #[arg(
        long,
        env = "POD_SYNCER_ALLOW_PRIORITY_CLASS",
        value_name = "NAME",
        value_delimiter = ',',
        help_heading = "Pods"
    )]
    pub allow_priority_class: Vec<String>,
    /// A host runtime class that pods may name (repeatable)
    #[arg(
        long,
        env = "POD_SYNCER_ALLOW_RUNTIME_CLASS",
        value_name = "NAME",
        value_delimiter = ',',
        help_heading = "Pods"
    )]
    pub allow_runtime_class: Vec<String>,
    /// A host scheduler that pods may name, besides the default one (repeatable)
    #[arg(
        long,
        env = "POD_SYNCER_ALLOW_SCHEDULER",
        value_name = "NAME",
        value_delimiter = ',',
        help_heading = "Pods"
    )]
    pub allow_scheduler: Vec<String>,
    /// A host CSI driver that pods may use for inline volumes (repeatable)
    #[arg(
        long,
        env = "POD_SYNCER_ALLOW_CSI_DRIVER",
        value_name = "NAME",
        value_delimiter = ',',
        help_heading = "Pods"
    )]
    pub allow_csi_driver: Vec<String>,
}

impl Flags {
    pub fn options(&self) -> Options {
        let mut options = Options::default();
        options.leader_elect = self.leader_elect;
        options.lease_duration = self.lease_duration;
        options.accept_pairing = self.accept_pairing.clone();
        options.node_mode = match self.node_mode {
            Mode::Used => NodeMode::Used,
            Mode::All => NodeMode::All,
            Mode::Placeholder => NodeMode::Placeholder,
        };
        options.node_selector = self.node_selector.clone();
        options.node_images = self.node_images;
        options.node_linger = self.node_linger;
        options.node_write_back = self.node_write_back.clone();
        options.test_node_grace = self.test_node_grace;
        options.workload_service_account = self.workload_service_account.clone();
        options.api_address = self.api_address;
        options.dns_address = self.dns_address;
        options.wait_for_dns = self.wait_for_dns;
        options.cluster_domain = self.cluster_domain.clone();
        options.hosts_image = self.hosts_image.clone();
        options.allow_priority_class = self.allow_priority_class.clone();
        options.allow_runtime_class = self.allow_runtime_class.clone();
        options.allow_scheduler = self.allow_scheduler.clone();
        options.allow_csi_driver = self.allow_csi_driver.clone();
        options
    }

    /// The host's connection and the virtual cluster's.
    pub async fn connect(&self) -> [Connection; 2] {
        [
            Connection::open(self.host_kubeconfig.clone()).await,
            Connection::open(Some(self.virtual_kubeconfig.clone())).await,
        ]
    }

    pub fn builder(&self, [host, tenant]: &[Connection; 2], dry_run: bool) -> Builder {
        let mut options = self.options();
        options.dry_run = dry_run;
        Syncer::builder(
            host.client(),
            tenant.client(),
            &self.name,
            &self.host_namespace,
        )
        .options(options)
    }
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let span: jiff::SignedDuration = text
        .parse()
        .map_err(|_| "expected a number with a unit, such as 90s, 5m or 1h30m")?;
    span.try_into().map_err(|_| "it must not be negative")
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let with_default_port = text.parse().map(|ip| SocketAddr::new(ip, 443));
    with_default_port
        .or_else(|_| text.parse())
        .map_err(|_| "expected an IP address, with or without a port")
}
