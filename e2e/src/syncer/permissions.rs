//! What the syncer's users may do.

use serde_json::{Value, json};

use crate::Api;
use crate::object::items;

/// Where a permission holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// The syncer's namespace on the host.
    HostNamespace,
    /// The whole host.
    HostCluster,
    /// The virtual cluster's `kube-system`.
    VirtualSystem,
    /// The virtual cluster's `kube-node-lease`.
    VirtualNodeLeases,
    /// The virtual cluster's `default`.
    VirtualDefault,
    /// The whole virtual cluster.
    VirtualCluster,
}

use Scope::{
    HostCluster, HostNamespace, VirtualCluster, VirtualDefault, VirtualNodeLeases, VirtualSystem,
};

/// Each row is a scope, a resource as `name` or `name.group`, and its verbs. A test of the chart
/// holds them to what the library declares.
const LEAST: &[(Scope, &str, &str)] = &[
    (HostNamespace, "pods", "get list watch create patch delete"),
    (HostNamespace, "pods/status", "patch"),
    (HostNamespace, "pods/resize", "patch"),
    (HostNamespace, "pods/ephemeralcontainers", "patch"),
    (
        HostNamespace,
        "configmaps",
        "get list watch create update delete",
    ),
    (
        HostNamespace,
        "secrets",
        "get list watch create update delete",
    ),
    (HostNamespace, "services", "list watch"),
    (HostNamespace, "serviceaccounts", "list watch"),
    (HostNamespace, "persistentvolumeclaims", "list watch"),
    (HostNamespace, "events", "list watch create"),
    (HostNamespace, "namespaces", "get"),
    (HostCluster, "nodes", "list watch"),
    (HostCluster, "csinodes.storage.k8s.io", "list watch"),
    (VirtualSystem, "configmaps", "create update"),
    (
        VirtualNodeLeases,
        "leases.coordination.k8s.io",
        "get create patch",
    ),
    (VirtualCluster, "pods", "get list watch delete"),
    (VirtualCluster, "pods/status", "patch"),
    (VirtualCluster, "pods/binding", "create"),
    (VirtualCluster, "nodes", "list watch create patch delete"),
    (VirtualCluster, "nodes/status", "patch"),
    (
        VirtualCluster,
        "csinodes.storage.k8s.io",
        "list watch create patch delete",
    ),
    (VirtualCluster, "configmaps", "get list watch"),
    (VirtualCluster, "secrets", "get list watch"),
    (VirtualCluster, "namespaces", "get list watch"),
    (VirtualCluster, "services", "list watch"),
    (VirtualCluster, "serviceaccounts/token", "create"),
    (VirtualCluster, "events", "list watch create patch"),
];

/// RBAC rules for the syncer's two service accounts.
#[derive(Clone, Debug)]
pub struct Permissions(Vec<(Scope, Value)>);

impl Permissions {
    /// What the syncer needs with its default flags, and no more.
    pub fn least() -> Self {
        LEAST
            .iter()
            .fold(Self(Vec::new()), |all, (scope, resource, verbs)| {
                all.allow(*scope, resource, verbs)
            })
    }

    /// [`least`](Self::least), unless `POD_SYNCER_E2E_HOST_RBAC` names manifests for the host.
    pub fn of_this_run() -> Self {
        let Some(path) = std::env::var_os("POD_SYNCER_E2E_HOST_RBAC") else {
            return match crate::PlaneOptions::schedules_virtually() {
                true => Self::least().with_neighbours(),
                false => Self::least(),
            };
        };
        let yaml = std::fs::read_to_string(path).expect("cannot read POD_SYNCER_E2E_HOST_RBAC");
        let manifests: Vec<Value> =
            serde_saphyr::from_multiple(&yaml).expect("POD_SYNCER_E2E_HOST_RBAC is not YAML");
        Self::least().with_host_roles(&manifests)
    }

    /// Replaces the host's rules with those of the Roles and ClusterRoles among `manifests`.
    fn with_host_roles(self, manifests: &[Value]) -> Self {
        let mut rules = self.without(HostNamespace).without(HostCluster).0;
        for (kind, scope) in [("Role", HostNamespace), ("ClusterRole", HostCluster)] {
            let roles = manifests.iter().filter(|manifest| manifest["kind"] == kind);
            rules.extend(
                roles
                    .flat_map(|role| items(&role["rules"]))
                    .map(|rule| (scope, rule.clone())),
            );
        }
        Self(rules)
    }

    /// Adds a rule, such as `allow(HostCluster, "csinodes.storage.k8s.io", "get patch")`.
    pub fn allow(mut self, scope: Scope, resource: &str, verbs: &str) -> Self {
        let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
        let verbs: Vec<_> = verbs.split(' ').collect();
        self.0.push((
            scope,
            json!({"apiGroups": [group], "resources": [resource], "verbs": verbs}),
        ));
        self
    }

    /// Adds what `--leader-elect` needs.
    pub fn with_leases(self) -> Self {
        let leases = "leases.coordination.k8s.io";
        self.allow(HostNamespace, leases, "get create update")
    }

    /// Adds what `--sync disruption-budgets` needs.
    pub fn with_disruption_budgets(self) -> Self {
        let budgets = "poddisruptionbudgets.policy";
        self.allow(HostNamespace, budgets, "list watch create patch delete")
            .allow(VirtualCluster, budgets, "get list watch")
    }

    /// Adds what `--scheduler virtual` needs.
    pub fn with_neighbours(self) -> Self {
        self.allow(HostCluster, "pods", "list watch")
    }

    /// Adds what the kubelet proxy's flags need in the virtual cluster.
    pub fn with_pod_names(self) -> Self {
        let slices = "endpointslices.discovery.k8s.io";
        self.allow(VirtualCluster, slices, "list watch")
            .allow(VirtualSystem, slices, "create delete")
            .allow(VirtualSystem, "services", "create")
    }

    /// Adds what `--sync services` needs.
    pub fn with_services(self) -> Self {
        let slices = "endpointslices.discovery.k8s.io";
        let webhooks = "mutatingwebhookconfigurations.admissionregistration.k8s.io";
        self.allow(HostNamespace, "services", "create patch delete")
            .allow(HostNamespace, slices, "list watch create patch delete")
            .allow(VirtualCluster, "services", "get")
            .allow(VirtualCluster, "services/status", "patch")
            .allow(VirtualCluster, "servicecidrs.networking.k8s.io", "list")
            .allow(VirtualDefault, "services", "create delete")
            .allow(VirtualCluster, slices, "get list watch")
            .allow(VirtualCluster, webhooks, "list watch create patch")
    }

    /// Adds what `--tls-listen` needs.
    pub fn with_kubelet_api(self) -> Self {
        self.allow(HostNamespace, "pods/log", "get")
            .allow(HostNamespace, "pods/exec", "get create")
            .allow(HostNamespace, "pods/attach", "get create")
            .allow(HostNamespace, "pods/portforward", "get create")
            .allow(HostNamespace, "pods.metrics.k8s.io", "list")
            .allow(
                VirtualCluster,
                "tokenreviews.authentication.k8s.io",
                "create",
            )
            .allow(
                VirtualCluster,
                "subjectaccessreviews.authorization.k8s.io",
                "create",
            )
    }

    /// Adds what `--sync claims` needs.
    pub fn with_claims(self) -> Self {
        let (claims, classes) = ("persistentvolumeclaims", "storageclasses.storage.k8s.io");
        let keep = "list watch create patch delete";
        self.allow(HostNamespace, claims, "create patch delete")
            .allow(HostCluster, "persistentvolumes", "list watch")
            .allow(HostCluster, classes, "list watch")
            .allow(VirtualCluster, claims, "get list watch patch")
            .allow(VirtualCluster, "persistentvolumeclaims/status", "patch")
            .allow(VirtualCluster, "persistentvolumes", keep)
            .allow(VirtualCluster, classes, keep)
    }

    /// Adds what `--sync resource-claims` needs.
    pub fn with_resource_claims(self) -> Self {
        let (claims, classes) = (
            "resourceclaims.resource.k8s.io",
            "deviceclasses.resource.k8s.io",
        );
        let [status, binding, driver] = ["status", "binding", "driver"]
            .map(|it| format!("resourceclaims/{it}.resource.k8s.io"));
        self.allow(HostNamespace, claims, "list watch create patch delete")
            .allow(HostCluster, classes, "list watch")
            .allow(VirtualCluster, claims, "get list watch patch")
            .allow(VirtualCluster, &status, "patch")
            .allow(VirtualCluster, &binding, "patch")
            .allow(VirtualCluster, &driver, "arbitrary-node:patch")
            .allow(VirtualCluster, classes, "list watch create patch delete")
    }

    /// Drops each rule that names a resource, such as `pods/status` or `csinodes`.
    pub fn deny(mut self, scope: Scope, resource: &str) -> Self {
        self.0.retain(|(each, rule)| {
            *each != scope || !items(&rule["resources"]).contains(&resource.into())
        });
        self
    }

    /// Drops all of a scope's rules.
    pub fn without(mut self, scope: Scope) -> Self {
        self.0.retain(|(each, _)| *each != scope);
        self
    }

    /// Each RBAC rule, with where it holds.
    pub fn rules(&self) -> &[(Scope, Value)] {
        &self.0
    }

    /// Gives exactly these to the service account `kube-system/ACCOUNT` of each cluster.
    pub(crate) async fn grant(
        &self,
        [host, tenant]: [&Api; 2],
        account: &str,
        host_namespace: &str,
    ) {
        for (scope, plane, kind, namespace) in [
            (HostNamespace, host, "Role", Some(host_namespace)),
            (HostCluster, host, "ClusterRole", None),
            (VirtualSystem, tenant, "Role", Some("kube-system")),
            (VirtualNodeLeases, tenant, "Role", Some("kube-node-lease")),
            (VirtualDefault, tenant, "Role", Some("default")),
            (VirtualCluster, tenant, "ClusterRole", None),
        ] {
            let rules: Vec<_> = self
                .0
                .iter()
                .filter(|(each, _)| *each == scope)
                .map(|(_, rule)| rule)
                .collect();
            let group = "rbac.authorization.k8s.io";
            let version = format!("{group}/v1");
            let metadata = json!({"name": account, "namespace": namespace});
            let role =
                json!({"apiVersion": version, "kind": kind, "metadata": metadata, "rules": rules});
            plane.apply(&role).await;
            let binding = json!({
                "apiVersion": version,
                "kind": format!("{kind}Binding"),
                "metadata": metadata,
                "roleRef": {"apiGroup": group, "kind": kind, "name": account},
                "subjects": [{"kind": "ServiceAccount", "namespace": "kube-system", "name": account}],
            });
            plane.apply(&binding).await;
        }
    }
}
