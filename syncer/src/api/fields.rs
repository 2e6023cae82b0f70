//! Declares the API fields that the controllers use. A test checks each field against the API's schema.

use super::{
    Key,
    json::Json,
    view::{Any, Bool, Field, Fits, Int, List, Map, Text, Time, View, views},
};

views! {
    AnyObject { metadata: ObjectMeta }
    ObjectMeta {
        name: Text, generate_name: Text, namespace: Text, uid: Text, generation: Int,
        labels: Map<Text>, annotations: Map<Text>, owner_references: List<OwnerReference>, finalizers: List<Text>,
        creation_timestamp: Time, deletion_timestamp: Time, deletion_grace_period_seconds: Int,
    }
    OwnerReference { api_version: Text, kind: Text, name: Text, uid: Text, controller: Bool }
    ObjectReference {
        api_version: Text, kind: Text, name: Text, namespace: Text, uid: Text, field_path: Text,
        resource_version: Text,
    }
    LabelSelector { match_labels: Map<Text>, match_expressions: List<Requirement> }
    /// Label selectors and node selector terms both use this view.
    Requirement { key: Text, operator: Text, values: List<Text> }

    Pod { metadata: ObjectMeta, spec: PodSpec, status: PodStatus }
    PodSpec {
        containers: List<Container>, init_containers: List<Container>,
        ephemeral_containers: List<Container>, volumes: List<Volume>, image_pull_secrets: Any,
        node_name: Text, node_selector: Map<Text>, affinity: Affinity, tolerations: List<Toleration>,
        topology_spread_constraints: List<TopologySpreadConstraint>,
        scheduler_name: Text, scheduling_gates: List<PodSchedulingGate>, scheduling_group: Any,
        priority: Any, priority_class_name: Text, preemption_policy: Any, overhead: Any,
        runtime_class_name: Text, resource_claims: List<PodResourceClaim>, eviction_responders: Any,
        service_account: Any, service_account_name: Text, automount_service_account_token: Bool,
        hostname: Text, subdomain: Text, host_network: Bool, host_aliases: List<HostAlias>,
        dns_policy: Text, dns_config: PodDnsConfig, enable_service_links: Bool,
        active_deadline_seconds: Int, readiness_gates: List<PodReadinessGate>,
        security_context: PodSecurityContext, host_users: Bool, resources: ResourceRequirements,
        os: PodOs, restart_policy: Text,
    }
    PodOs { name: Text }
    /// An entry of `status.resourceClaimStatuses` uses this view too.
    PodResourceClaim { name: Text, resource_claim_name: Text }
    DaemonSet { metadata: ObjectMeta, spec: DaemonSetSpec }
    DaemonSetSpec { template: PodTemplateSpec }
    PodTemplateSpec { spec: PodSpec }
    ResourceQuota { metadata: ObjectMeta, status: ResourceQuotaStatus }
    ResourceQuotaStatus { hard: Map<Any>, used: Map<Any> }
    /// Ephemeral containers use this view too.
    Container {
        name: Text, image: Text, command: List<Text>, env: List<EnvVar>, env_from: List<EnvFromSource>,
        resources: ResourceRequirements, volume_mounts: List<VolumeMount>,
        security_context: SecurityContext, restart_policy: Text, volume_devices: Any,
        image_pull_policy: Text, termination_message_policy: Text,
    }
    EnvVar { name: Text, value: Text, value_from: Any }
    EnvFromSource { prefix: Text, config_map_ref: ConfigMapEnvSource, secret_ref: SecretEnvSource }
    SecretEnvSource { name: Text }
    ConfigMapEnvSource { name: Text, optional: Bool }
    ResourceRequirements { requests: Map<Any>, limits: Map<Any> }
    VolumeMount {
        name: Text, mount_path: Text, sub_path: Text, read_only: Bool, recursive_read_only: Text,
        mount_propagation: Text, sub_path_expr: Text,
    }
    PodSecurityContext {
        run_as_non_root: Bool, run_as_user: Int, fs_group: Int, supplemental_groups_policy: Text,
        seccomp_profile: SeccompProfile,
        app_armor_profile: AppArmorProfile, windows_options: WindowsOptions,
    }
    SecurityContext {
        run_as_non_root: Bool, run_as_user: Int, allow_privilege_escalation: Bool,
        privileged: Bool, proc_mount: Text,
        read_only_root_filesystem: Bool, capabilities: Capabilities, seccomp_profile: SeccompProfile,
        app_armor_profile: AppArmorProfile, windows_options: WindowsOptions,
    }
    AppArmorProfile { r#type: Text }
    Capabilities { drop: List<Text> }
    SeccompProfile { r#type: Text }
    WindowsOptions { gmsa_credential_spec_name: Text }
    HostAlias { ip: Text, hostnames: List<Text> }
    PodDnsConfig { nameservers: List<Text>, searches: List<Text>, options: List<PodDnsConfigOption> }
    PodDnsConfigOption { name: Text, value: Text }
    PodReadinessGate { condition_type: Text }
    PodSchedulingGate { name: Text }

    Volume {
        name: Text, empty_dir: EmptyDirVolumeSource, ephemeral: Any, csi: CsiVolumeSource,
        persistent_volume_claim: ClaimVolumeSource, projected: ProjectedVolumeSource,
        host_path: HostPathVolumeSource,
    }
    EmptyDirVolumeSource { medium: Text, size_limit: Any }
    HostPathVolumeSource { path: Text, r#type: Text }
    CsiVolumeSource { driver: Text }
    ClaimVolumeSource { claim_name: Text }
    ProjectedVolumeSource { sources: List<VolumeProjection> }
    VolumeProjection { secret: SecretProjection, service_account_token: TokenProjection }
    SecretProjection { name: Text, items: List<KeyToPath> }
    KeyToPath { key: Text, path: Text, mode: Int }
    TokenProjection { audience: Text, expiration_seconds: Int, path: Text }

    Toleration { key: Text, operator: Text, value: Text, effect: Text, toleration_seconds: Int }
    Affinity { node_affinity: NodeAffinity, pod_affinity: PodAffinity, pod_anti_affinity: PodAffinity }
    NodeAffinity {
        required as "requiredDuringSchedulingIgnoredDuringExecution": NodeSelectorTerms,
        preferred as "preferredDuringSchedulingIgnoredDuringExecution": List<PreferredTerm>,
    }
    PreferredTerm { weight: Int, preference: NodeSelectorTerm }
    NodeSelectorTerms { node_selector_terms: List<NodeSelectorTerm> }
    NodeSelectorTerm { match_expressions: List<Requirement>, match_fields: List<Requirement> }
    /// `podAntiAffinity` uses this view too.
    PodAffinity {
        required as "requiredDuringSchedulingIgnoredDuringExecution": List<PodAffinityTerm>,
        preferred as "preferredDuringSchedulingIgnoredDuringExecution": List<WeightedPodAffinityTerm>,
    }
    WeightedPodAffinityTerm { pod_affinity_term: PodAffinityTerm }
    PodAffinityTerm {
        label_selector: LabelSelector, match_label_keys: List<Text>, mismatch_label_keys: List<Text>,
        namespaces: List<Text>, namespace_selector: LabelSelector, topology_key: Text,
    }
    TopologySpreadConstraint { label_selector: LabelSelector, match_label_keys: List<Text> }

    PodStatus {
        phase: Text, reason: Text, message: Text, start_time: Time, observed_generation: Int,
        qos_class: Text, nominated_node_name: Text, resource_claim_statuses: List<PodResourceClaim>,
        allocated_resources: Map<Any>, resources: ResourceRequirements,
        conditions: List<PodCondition>, container_statuses: List<ContainerStatus>,
        init_container_statuses: List<ContainerStatus>,
        ephemeral_container_statuses: List<ContainerStatus>,
    }
    PodCondition {
        r#type: Text, status: Text, reason: Text, message: Text,
        last_probe_time: Time, last_transition_time: Time, observed_generation: Int,
    }
    ContainerStatus {
        name: Text, image: Text, image_id as "imageID": Text, restart_count: Int,
        ready: Bool, started: Bool, state: ContainerState, volume_mounts: List<VolumeMountStatus>,
        allocated_resources: Map<Any>, resources: ResourceRequirements,
    }
    ContainerState {
        waiting: ContainerStateWaiting, running: ContainerStateRunning, terminated: ContainerStateTerminated,
    }
    ContainerStateWaiting { reason: Text, message: Text }
    ContainerStateRunning { started_at: Time }
    ContainerStateTerminated {
        exit_code: Int, reason: Text, message: Text, started_at: Time, finished_at: Time,
    }
    VolumeMountStatus { name: Text }
    Binding { api_version: Text, kind: Text, metadata: ObjectMeta, target: ObjectReference }

    Node { metadata: ObjectMeta, spec: NodeSpec, status: NodeStatus }
    NodeSpec {
        provider_id as "providerID": Any, pod_cidr as "podCIDR": Any, pod_cidrs as "podCIDRs": Any,
        taints: List<Taint>, unschedulable: Bool,
    }
    Taint { key: Text, value: Text, effect: Text }
    NodeStatus {
        conditions: List<NodeCondition>, daemon_endpoints: NodeDaemonEndpoints, node_info: NodeSystemInfo,
        capacity: Map<Any>, allocatable: Map<Any>, images: Any, volumes_attached: Any, volumes_in_use: Any,
        declared_features: List<Text>, addresses: List<NodeAddress>,
    }
    NodeAddress { r#type: Text, address: Text }
    NodeCondition {
        r#type: Text, status: Text, reason: Text, last_heartbeat_time: Time, last_transition_time: Time,
    }
    NodeDaemonEndpoints { kubelet_endpoint: DaemonEndpoint }
    DaemonEndpoint { port as "Port": Int }
    NodeSystemInfo {
        architecture: Text, boot_id as "bootID": Text, container_runtime_version: Text,
        kernel_version: Text, kube_proxy_version: Text, kubelet_version: Text,
        machine_id as "machineID": Text, operating_system: Text, os_image: Text,
        system_uuid as "systemUUID": Text,
    }
    Lease { metadata: ObjectMeta, spec: LeaseSpec }
    LeaseSpec { holder_identity: Text, lease_duration_seconds: Int, renew_time: Any }
    CsiNode { metadata: ObjectMeta, spec: CsiNodeSpec }
    CsiNodeSpec { drivers: List<CsiNodeDriver> }
    CsiNodeDriver { name: Text, node_id as "nodeID": Any, topology_keys: Any, allocatable: Any }

    Service { metadata: ObjectMeta, spec: ServiceSpec, status: ServiceStatus }
    ServiceSpec {
        r#type: Text, cluster_ip as "clusterIP": Text, cluster_ips as "clusterIPs": List<Text>,
        ip_families: List<Text>, ip_family_policy: Text, ports: List<ServicePort>, selector: Map<Text>,
        external_ips as "externalIPs": List<Text>, load_balancer_ip as "loadBalancerIP": Text,
        external_traffic_policy: Text, health_check_node_port: Int,
    }
    ServicePort { name: Text, port: Int, protocol: Text, target_port: Any, node_port: Int }
    ServiceStatus { load_balancer: LoadBalancerStatus, conditions: List<Condition> }
    LoadBalancerStatus { ingress: List<LoadBalancerIngress> }
    LoadBalancerIngress { ip_mode: Text }
    Condition { r#type: Text, status: Text, reason: Text, message: Text, last_transition_time: Time }
    EndpointSlice { metadata: ObjectMeta, address_type: Text, endpoints: List<Endpoint>, ports: List<EndpointPort> }
    EndpointPort { name: Text, port: Int, protocol: Text }
    Endpoint { addresses: List<Text>, conditions: EndpointConditions, target_ref: ObjectReference }
    EndpointConditions { ready: Bool }
    ServiceCidr { spec: ServiceCidrSpec }
    ServiceCidrSpec { cidrs: List<Text> }
    WebhookConfiguration { metadata: ObjectMeta, webhooks: List<Webhook> }
    Webhook { name: Text }
    ConfigMap { metadata: ObjectMeta, data: Map<Text>, binary_data: Map<Text>, immutable: Bool }
    Secret { metadata: ObjectMeta, r#type: Text, data: Map<Text> }

    Claim { metadata: ObjectMeta, spec: ClaimSpec, status: ClaimStatus }
    ClaimSpec {
        access_modes: List<Text>, resources: ResourceRequirements, volume_mode: Text, volume_name: Text,
        storage_class_name: Text, volume_attributes_class_name: Text, selector: Any,
        data_source: Any, data_source_ref: DataSourceRef,
    }
    DataSourceRef { api_group: Text, kind: Text, name: Text, namespace: Text }
    ClaimStatus {
        phase: Text, capacity: Map<Any>, conditions: List<ClaimCondition>,
        allocated_resources: Map<Any>, allocated_resource_statuses: Map<Any>,
    }
    ClaimCondition { r#type: Text, status: Text, message: Text, last_transition_time: Time }
    PersistentVolume { metadata: ObjectMeta, spec: PersistentVolumeSpec, status: PersistentVolumeStatus }
    PersistentVolumeSpec {
        capacity: Map<Any>, access_modes: List<Text>, volume_mode: Text, node_affinity: Any,
        reclaim_policy as "persistentVolumeReclaimPolicy": Text, storage_class_name: Text,
        claim_ref: ObjectReference, nfs: NfsVolumeSource,
    }
    NfsVolumeSource { server: Text, path: Text }
    PersistentVolumeStatus { phase: Text }
    StorageClass {
        metadata: ObjectMeta, provisioner: Text, reclaim_policy: Text, volume_binding_mode: Text,
        allow_volume_expansion: Bool, allowed_topologies: Any,
    }

    TokenRequest { api_version: Text, kind: Text, spec: TokenRequestSpec, status: TokenRequestStatus }
    TokenRequestSpec { audiences: List<Text>, expiration_seconds: Int, bound_object_ref: BoundObjectReference }
    BoundObjectReference { api_version: Text, kind: Text, name: Text, uid: Text }
    TokenRequestStatus { token: Text, expiration_timestamp: Time }

    Event {
        metadata: ObjectMeta, involved_object: ObjectReference, r#type: Text, reason: Text, message: Text,
        count: Int, series: EventSeries, source: EventSource, reporting_component: Text,
        reporting_instance: Text, action: Text,
        first_timestamp: Time, last_timestamp: Time, event_time: Time,
    }
    EventSeries { count: Int, last_observed_time: Time }
    EventSource { component: Text, host: Text }
}

impl PodSpec {
    /// Kubernetes 1.35 has this field but later schemas do not, so a table test guards its spelling.
    pub const WORKLOAD_REF: Field<Self, Any> = Field::new("workloadRef");
}

/// Reads the metadata of a top-level API object.
pub(crate) trait Object: View {
    fn name(&self) -> &str {
        self.json().name()
    }

    fn namespace(&self) -> &str {
        self.json().namespace()
    }

    fn uid(&self) -> &str {
        self.json().uid()
    }

    /// Returns the key, which is valid only for a namespaced virtual object.
    fn key(&self) -> Key {
        Key::of(self.json())
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.json().label(key)
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.json().annotation(key)
    }

    /// Sets the annotation, or removes it if `value` is `None`.
    fn annotate(&mut self, key: &str, value: impl Fits<Text>) {
        self.json_mut().annotate(key, value.into_value());
    }

    fn is_terminating(&self) -> bool {
        self.json().is_terminating()
    }
}

impl Object for AnyObject {}
impl Object for Claim {}
impl Object for ConfigMap {}
impl Object for CsiNode {}
impl Object for EndpointSlice {}
impl Object for Event {}
impl Object for Node {}
impl Object for PersistentVolume {}
impl Object for Pod {}
impl Object for Secret {}
impl Object for Service {}
impl Object for WebhookConfiguration {}
impl Object for StorageClass {}
