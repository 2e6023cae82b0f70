// Each setting is declared once here, with its help, its flag, its type, and any default that is not empty.
//
// Two files include this file, each with its own `options!` macro. `options/mod.rs` builds `Options` and
// drops the `arg` attributes, so that clap stays out of the library. The binary's `flags.rs` builds the
// flags, and holds the value parsers.

options! {
    /// Write only while holding a Lease in the host namespace.
    #[arg(long, env = "POD_SYNCER_LEADER_ELECT")]
    leader_elect: bool,
    /// How long that Lease lasts.
    #[arg(long, env = "POD_SYNCER_LEASE_DURATION", value_name = "DURATION", value_parser = duration)]
    lease_duration: Duration = Duration::from_secs(15),
    /// Pair two clusters that were paired with others; the failing pairing check gives the token.
    #[arg(long, env = "POD_SYNCER_ACCEPT_PAIRING", value_name = "TOKEN")]
    accept_pairing: Option<String>,
    /// Pair with each new virtual cluster, as one with no persistent store needs. One that was paired with another host namespace or name is still held.
    #[arg(long, env = "POD_SYNCER_ACCEPT_NEW_CLUSTER")]
    accept_new_cluster: bool,
    /// Give host objects no owner, so that they outlive the host Service NAME.
    #[arg(long, env = "POD_SYNCER_NO_OWNER")]
    no_owner: bool,
    /// The memory that the process may take, such as 256Mi. New pods wait while it is used up.
    #[arg(long, env = "POD_SYNCER_MEMORY_LIMIT", value_name = "BYTES", value_parser = bytes)]
    memory_limit: u64 = 256 << 20,
    /// Also sync this kind of object (repeatable).
    #[arg(long, env = "POD_SYNCER_SYNC", value_name = "KIND", value_delimiter = ',', value_parser = synced_kind())]
    sync: Vec<SyncedKind>,
    // Of the commands only `run` has this flag, since the others never write.
    /// Log each write instead of making it.
    #[arg(skip)]
    dry_run: bool,

    /// Which host nodes the tenant sees: those that run its pods, all, or made-up ones that need no cluster-wide permission.
    #[arg(long, env = "POD_SYNCER_NODE_MODE", value_name = "MODE", value_parser = choice([NodeMode::Used, NodeMode::All, NodeMode::Placeholder]))]
    #[arg(help_heading = "Nodes")]
    node_mode: NodeMode = NodeMode::default(),
    /// Mirror the nodes with these labels, and confine the tenant's pods to them.
    #[arg(long, env = "POD_SYNCER_NODE_SELECTOR", value_name = "SELECTOR")]
    #[arg(help_heading = "Nodes")]
    node_selector: Option<NodeSelector>,
    /// Show the images that nodes hold, which include other tenants'.
    #[arg(long, env = "POD_SYNCER_NODE_IMAGES")]
    #[arg(help_heading = "Nodes")]
    node_images: bool,
    /// How long a mirrored node outlives its last pod.
    #[arg(long, env = "POD_SYNCER_NODE_LINGER", value_name = "DURATION", value_parser = duration)]
    #[arg(help_heading = "Nodes")]
    node_linger: Duration = Duration::from_secs(60),
    /// How often each mirrored node's Lease is renewed: half the virtual cluster's node-monitor-grace-period. 0s keeps none.
    #[arg(long, env = "POD_SYNCER_NODE_LEASE_INTERVAL", value_name = "DURATION", value_parser = duration)]
    #[arg(help_heading = "Nodes")]
    node_lease_interval: Duration = Duration::from_secs(20),
    /// Write the tenant's node labels and taints under this key prefix to the host (repeatable).
    #[arg(long, env = "POD_SYNCER_NODE_WRITE_BACK", value_name = "PREFIX", value_delimiter = ',')]
    #[arg(help_heading = "Nodes")]
    node_write_back: Vec<String>,
    /// Give nodes the host name by which vcluster's kubelet proxy is reached.
    #[arg(long, env = "POD_SYNCER_KUBELET_PROXY_BY_HOSTNAME")]
    #[arg(help_heading = "Nodes")]
    kubelet_proxy_by_hostname: bool,
    /// Give each node the IP of a host Service that leads to vcluster's kubelet proxy.
    #[arg(long, env = "POD_SYNCER_KUBELET_PROXY_BY_IP")]
    #[arg(help_heading = "Nodes")]
    kubelet_proxy_by_ip: bool,
    /// The life of a Node or CSINode that matches an expire rule with no life of its own.
    #[arg(long, env = "POD_SYNCER_TEST_NODE_GRACE", value_name = "DURATION", value_parser = duration)]
    #[arg(help_heading = "Nodes")]
    test_node_grace: Duration = Duration::from_secs(60),

    /// Which cluster's scheduler places pods. Those that --allow-scheduler names stay the host's.
    #[arg(long, env = "POD_SYNCER_SCHEDULER", value_name = "SIDE", value_parser = choice([Scheduler::Host, Scheduler::Virtual]))]
    #[arg(help_heading = "Pods")]
    scheduler: Scheduler = Scheduler::default(),
    /// Whether host pods share one service account, or each has vcluster's copy of its own.
    #[arg(long, env = "POD_SYNCER_HOST_SERVICE_ACCOUNTS", value_name = "MODE", value_parser = choice([HostServiceAccounts::Shared, HostServiceAccounts::Synced]))]
    #[arg(help_heading = "Pods")]
    host_service_accounts: HostServiceAccounts = HostServiceAccounts::default(),
    /// Whether host pods keep only allowed priority classes, or also get vcluster's copies of the others.
    #[arg(long, env = "POD_SYNCER_HOST_PRIORITY_CLASSES", value_name = "MODE", value_parser = choice([HostPriorityClasses::Allowed, HostPriorityClasses::Synced]))]
    #[arg(help_heading = "Pods")]
    host_priority_classes: HostPriorityClasses = HostPriorityClasses::default(),
    /// Refuse the pods and edits that break this Pod Security Standard. Only privileged refuses none.
    #[arg(long, env = "POD_SYNCER_POD_SECURITY", value_name = "privileged|baseline|restricted")]
    #[arg(help_heading = "Pods")]
    pod_security: Option<PodSecurity> = Some(PodSecurity::Baseline),
    /// Warn of the pods and edits that break this stricter Pod Security Standard, and let them run.
    #[arg(long, env = "POD_SYNCER_POD_SECURITY_WARN", value_name = "privileged|baseline|restricted")]
    #[arg(help_heading = "Pods")]
    pod_security_warn: Option<PodSecurity>,
    /// The host service account of all pods, which they wait for (default: vc-workload-NAME).
    #[arg(long, env = "POD_SYNCER_WORKLOAD_SERVICE_ACCOUNT", value_name = "NAME")]
    #[arg(help_heading = "Pods")]
    workload_service_account: Option<String>,
    /// Where pods reach the virtual API server (default: the host Service NAME).
    #[arg(long, env = "POD_SYNCER_API_ADDRESS", value_name = "IP[:PORT]", value_parser = address)]
    #[arg(help_heading = "Pods")]
    api_address: Option<SocketAddr>,
    /// While that Service is missing, start pods with the address of the host's own API server.
    #[arg(long, env = "POD_SYNCER_NO_WAIT_FOR_API")]
    #[arg(help_heading = "Pods")]
    no_wait_for_api: bool,
    /// The tenant's DNS server (default: the host Service kube-dns-x-kube-system-x-NAME).
    #[arg(long, env = "POD_SYNCER_DNS_ADDRESS", value_name = "IP")]
    #[arg(help_heading = "Pods")]
    dns_address: Option<IpAddr>,
    /// Hold back pods that use cluster DNS until its Service exists, as is done unless --no-wait-for-dns is given.
    #[arg(long, env = "POD_SYNCER_WAIT_FOR_DNS")]
    #[arg(help_heading = "Pods")]
    wait_for_dns: bool,
    /// While that Service is missing, start pods with the host's DNS.
    #[arg(long, env = "POD_SYNCER_NO_WAIT_FOR_DNS")]
    #[arg(help_heading = "Pods")]
    no_wait_for_dns: bool,
    /// The virtual cluster's DNS domain.
    #[arg(long, env = "POD_SYNCER_CLUSTER_DOMAIN", value_name = "DOMAIN")]
    #[arg(help_heading = "Pods")]
    cluster_domain: String = String::from("cluster.local"),
    /// An image with sh and sed, which writes /etc/hosts for pods that have a subdomain.
    #[arg(long, env = "POD_SYNCER_HOSTS_IMAGE", value_name = "IMAGE")]
    #[arg(help_heading = "Pods")]
    hosts_image: String = String::from("mirror.gcr.io/library/alpine:3.20"),
    /// Leave /etc/hosts as the host's kubelet writes it, also in pods that have a subdomain.
    #[arg(long, env = "POD_SYNCER_NO_HOSTS_REWRITE")]
    #[arg(help_heading = "Pods")]
    no_hosts_rewrite: bool,
    /// Also mount the node's real log and pod folders where vcluster's hostpath mapper links to them.
    #[arg(long, env = "POD_SYNCER_HOST_PATH_MAPPER")]
    #[arg(help_heading = "Pods")]
    host_path_mapper: bool,
    /// An annotation of host pods that the tenant sees, such as a network plugin's (repeatable).
    #[arg(long, env = "POD_SYNCER_HOST_ANNOTATION", value_name = "KEY", value_delimiter = ',')]
    #[arg(help_heading = "Pods")]
    host_annotation: Vec<String>,
    /// A host priority class that pods keep, or * for any; others are dropped (repeatable).
    #[arg(long, env = "POD_SYNCER_ALLOW_PRIORITY_CLASS", value_name = "NAME", value_delimiter = ',')]
    #[arg(help_heading = "Pods")]
    allow_priority_class: Vec<String>,
    /// A host runtime class that pods may name, or * for any (repeatable).
    #[arg(long, env = "POD_SYNCER_ALLOW_RUNTIME_CLASS", value_name = "NAME", value_delimiter = ',')]
    #[arg(help_heading = "Pods")]
    allow_runtime_class: Vec<String>,
    /// A host scheduler that pods may name besides the default one, or * for any (repeatable).
    #[arg(long, env = "POD_SYNCER_ALLOW_SCHEDULER", value_name = "NAME", value_delimiter = ',')]
    #[arg(help_heading = "Pods")]
    allow_scheduler: Vec<String>,
    /// A host storage class that claims may name, or * for any (repeatable).
    #[arg(long, env = "POD_SYNCER_ALLOW_STORAGE_CLASS", value_name = "NAME", value_delimiter = ',')]
    #[arg(help_heading = "Pods")]
    allow_storage_class: Vec<String>,
    /// A queue of the host's Kueue or Volcano that pods may name, or * for any (repeatable).
    #[arg(long, env = "POD_SYNCER_ALLOW_QUEUE", value_name = "NAME", value_delimiter = ',')]
    #[arg(help_heading = "Pods")]
    allow_queue: Vec<String>,
    /// A pod group of Kueue or Volcano that keeps its name on the host, or * for any; others are renamed (repeatable).
    #[arg(long, env = "POD_SYNCER_ALLOW_POD_GROUP", value_name = "NAME", value_delimiter = ',')]
    #[arg(help_heading = "Pods")]
    allow_pod_group: Vec<String>,
    /// A host CSI driver that pods may use for inline volumes, or * for any (repeatable).
    #[arg(long, env = "POD_SYNCER_ALLOW_CSI_DRIVER", value_name = "NAME", value_delimiter = ',')]
    #[arg(help_heading = "Pods")]
    allow_csi_driver: Vec<String>,
    /// A type of volume that names storage by its address, such as nfs, which pods may use, or * for any (repeatable).
    #[arg(long, env = "POD_SYNCER_ALLOW_VOLUME_TYPE", value_name = "TYPE", value_delimiter = ',')]
    #[arg(help_heading = "Pods")]
    allow_volume_type: Vec<String>,
    /// A host device class that resource claims may ask for, or * for any (repeatable).
    #[arg(long, env = "POD_SYNCER_ALLOW_DEVICE_CLASS", value_name = "NAME", value_delimiter = ',')]
    #[arg(help_heading = "Pods")]
    allow_device_class: Vec<String>,
    /// A device driver to which resource claims may pass parameters, or * for any (repeatable).
    #[arg(long, env = "POD_SYNCER_ALLOW_DEVICE_CONFIG", value_name = "DRIVER", value_delimiter = ',')]
    #[arg(help_heading = "Pods")]
    allow_device_config: Vec<String>,

    /// Serve the kubelet's API, and the webhook for Services, over TLS at this address.
    #[arg(long, env = "POD_SYNCER_TLS_LISTEN", value_name = "ADDRESS:PORT")]
    #[arg(help_heading = "Kubelet API")]
    tls_listen: Option<SocketAddr>,
    /// The address at which the virtual API server reaches that port (default: the one that it listens on).
    #[arg(long, env = "POD_SYNCER_ADVERTISE_ADDRESS", value_name = "IP")]
    #[arg(help_heading = "Kubelet API")]
    advertise_address: Option<IpAddr>,
    /// Serve this certificate chain instead of one that the syncer makes.
    #[arg(long, env = "POD_SYNCER_TLS_CERT_FILE", value_name = "FILE")]
    #[arg(help_heading = "Kubelet API")]
    tls_cert_file: Option<PathBuf>,
    /// The key of that certificate.
    #[arg(long, env = "POD_SYNCER_TLS_PRIVATE_KEY_FILE", value_name = "FILE")]
    #[arg(help_heading = "Kubelet API")]
    tls_private_key_file: Option<PathBuf>,
    /// Leave each node its own first InternalIP, and advertise only as its Hostname.
    #[arg(long, env = "POD_SYNCER_KEEP_NODE_IP")]
    #[arg(help_heading = "Kubelet API")]
    keep_node_ip: bool,
    /// Read usage from the host's kubelets instead of its metrics API. The permission for that also allows exec in every host pod.
    #[arg(long, env = "POD_SYNCER_STATS_FROM_NODE_PROXY")]
    #[arg(help_heading = "Kubelet API")]
    stats_from_node_proxy: bool,

    /// A type of Service that the tenant may have besides ClusterIP and ExternalName (repeatable).
    #[arg(long, env = "POD_SYNCER_ALLOW_SERVICE_TYPE", value_name = "TYPE", value_delimiter = ',', value_parser = service_type())]
    #[arg(help_heading = "Services and network policies")]
    allow_service_type: Vec<ServiceType>,
    /// A range from which Services may take externalIPs and a loadBalancerIP (repeatable).
    #[arg(long, env = "POD_SYNCER_ALLOW_EXTERNAL_IP", value_name = "CIDR", value_delimiter = ',')]
    #[arg(help_heading = "Services and network policies")]
    allow_external_ip: Vec<Cidr>,
    /// A range that a Service's endpoints may lead to, besides the tenant's own pods (repeatable).
    #[arg(long, env = "POD_SYNCER_ALLOW_ENDPOINT_RANGE", value_name = "CIDR", value_delimiter = ',')]
    #[arg(help_heading = "Services and network policies")]
    allow_endpoint_range: Vec<Cidr>,
    /// An annotation of Services that is sent to the host; a final * stands for any ending (repeatable).
    #[arg(long, env = "POD_SYNCER_ALLOW_SERVICE_ANNOTATION", value_name = "KEY", value_delimiter = ',')]
    #[arg(help_heading = "Services and network policies")]
    allow_service_annotation: Vec<String>,
    /// A range that the tenant's NetworkPolicies may open, besides its own pods (repeatable).
    #[arg(long, env = "POD_SYNCER_ALLOW_NETWORK_RANGE", value_name = "CIDR", value_delimiter = ',')]
    #[arg(help_heading = "Services and network policies")]
    allow_network_range: Vec<Cidr>,
}
