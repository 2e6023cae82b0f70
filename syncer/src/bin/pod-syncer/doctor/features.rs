//! Names what the virtual cluster lacks, because neither the syncer nor vcluster provides it.
//!
//! These are warnings, since a cluster may do without any of them. Several checks look for the tenant's objects,
//! and say less if the kubeconfig may not list those.

use kube::api::ListParams;
use patch_rules::Side;
use pod_syncer::SyncedKind;

use crate::{
    helm::Values,
    object::{Kind, MANAGED_BY, Object, items},
    report::Finding,
    servers::{Scope, Servers},
    vcluster::settings::Setup,
};

const EVERYWHERE: Scope = Scope(Side::Virtual, "");
const SYSTEM: Scope = Scope(Side::Virtual, "kube-system");
const LEFT_OVER: &str = "pod-syncer/left-over";
const NO_ADDRESS: &str = "pod-syncer/NoAddress";

pub struct Features<'a> {
    pub servers: &'a Servers,
    pub setup: &'a Setup<'a>,
    /// This is vcluster's config, if there is a vcluster.
    pub vcluster: Option<&'a Values>,
}

impl Features<'_> {
    pub async fn check(&self) -> Vec<Finding> {
        let findings = [
            self.kubelet_api(),
            self.services().await,
            self.dns_server().await,
            self.network_policies().await,
            self.disruption_budgets().await,
            self.ingresses().await,
            self.claims().await,
            self.left_over_claims().await,
            self.resource_claims().await,
        ];
        findings.into_iter().flatten().collect()
    }

    fn syncs(&self, kind: SyncedKind) -> bool {
        self.setup.options.sync.contains(&kind)
    }

    /// Says whether vcluster syncs this kind, which it does unless its config says otherwise.
    fn vcluster_keeps(&self, kind: &str) -> bool {
        (self.vcluster).is_some_and(|config| !config.is_off(&format!("sync.toHost.{kind}.enabled")))
    }

    /// Names a few of the tenant's objects that match, if there are any and they can be listed.
    async fn examples(&self, kind: Kind, matches: impl Fn(&Object) -> bool) -> Option<String> {
        let found = (self.servers).search(EVERYWHERE, kind, ListParams::default(), matches);
        let names = found.await.ok().filter(|found| !found.is_empty())?;
        Some(Vec::from_iter(names.iter().map(Object::full_name)).join(", "))
    }

    fn kubelet_api(&self) -> Option<Finding> {
        const CHECK: &str = "kubelet-api";
        Some(match self.setup.options.tls_listen {
            _ if self.vcluster.is_some() => return None,
            Some(address) => Finding::ok(CHECK, format!("the syncer serves it at {address}")),
            None => Finding::warn(
                CHECK,
                "nothing serves it, so kubectl logs, exec, port-forward and top fail",
                "Give --tls-listen and --advertise-address, which is kubeletApi.enabled.",
            ),
        })
    }

    async fn services(&self) -> Option<Finding> {
        const CHECK: &str = "services";
        if !self.syncs(SyncedKind::Services) {
            let detail = "nothing syncs them, so their addresses lead nowhere, or to the host's own Services";
            let fix = "Give --sync services, which is sync.services.";
            return (!self.vcluster_keeps("services")).then(|| Finding::warn(CHECK, detail, fix));
        }
        let has_no_address = |service: &Object| {
            (items(&service.status["conditions"]).iter()).any(|it| it["type"] == NO_ADDRESS)
        };
        Some(match self.examples(Kind::Service, has_no_address).await {
            None => Finding::ok(CHECK, "they get their addresses from the host"),
            Some(names) => Finding::warn(
                CHECK,
                format!("some have no address on the host, such as {names}"),
                "Read each one's events. If its address is taken, delete it and create it again.",
            ),
        })
    }

    /// The check `dns` has looked for the host's copy of the Service, which exists even if no pod is behind it.
    async fn dns_server(&self) -> Option<Finding> {
        if !self.syncs(SyncedKind::Services) || self.setup.options.dns_address.is_some() {
            return None;
        }
        let service = (self.servers.get(SYSTEM, Kind::Service, "kube-dns").await).ok()??;
        let selector = service.spec["selector"].as_object()?;
        let serves = |pod: &Object| {
            let mut conditions = items(&pod.status["conditions"]).iter();
            (selector.iter()).all(|(key, value)| pod.label(key) == value.as_str())
                && conditions.any(|it| it["type"] == "Ready" && it["status"] == "True")
        };
        let pods = (self.servers).search(SYSTEM, Kind::Pod, ListParams::default(), serves);
        pods.await.ok()?.is_empty().then(|| {
            Finding::warn(
                "dns",
                "no ready pod is behind the Service kube-system/kube-dns, so pods resolve no name",
                "Run a DNS server such as CoreDNS with that Service's labels, or find why its pods are not ready.",
            )
        })
    }

    async fn network_policies(&self) -> Option<Finding> {
        const CHECK: &str = "network-policies";
        if self.syncs(SyncedKind::NetworkPolicies) {
            let detail = "they are copied, for the host's network plugin to enforce";
            return Some(Finding::ok(CHECK, detail));
        }
        let is_vclusters = |config: &Values| config.is_set("sync.toHost.networkPolicies.enabled");
        if self.vcluster.is_some_and(is_vclusters) {
            return None;
        }
        let detail = match self.examples(Kind::NetworkPolicy, |_| true).await {
            Some(names) => {
                format!("nothing syncs them, so they are silently ignored, such as {names}")
            }
            // vcluster's own default is to ignore them.
            None if self.vcluster.is_some() => return None,
            None => "nothing syncs them, so any that the tenant makes is silently ignored".into(),
        };
        let fix = "Give --sync network-policies, which is sync.networkPolicies.";
        Some(Finding::warn(CHECK, detail, fix))
    }

    async fn disruption_budgets(&self) -> Option<Finding> {
        if self.syncs(SyncedKind::DisruptionBudgets) || self.vcluster.is_some() {
            return None;
        }
        let names = self.examples(Kind::PodDisruptionBudget, |_| true).await?;
        Some(Finding::warn(
            "disruption-budgets",
            format!("nothing syncs them, so a drain on the host ignores them, such as {names}"),
            "Give --sync disruption-budgets, which is sync.disruptionBudgets.",
        ))
    }

    async fn ingresses(&self) -> Option<Finding> {
        if self.vcluster.is_some() {
            return None;
        }
        let has_no_address = |it: &Object| items(&it.status["loadBalancer"]["ingress"]).is_empty();
        let names = self.examples(Kind::Ingress, has_no_address).await?;
        Some(Finding::warn(
            "ingresses",
            format!("nothing syncs them, and no controller has given an address to {names}"),
            "Run an ingress controller in the virtual cluster, behind a Service of a type that --allow-service-type names.",
        ))
    }

    /// Searches the host's classes for those that an `--allow-` flag lists. `None` means that they cannot be read.
    async fn allowed_classes(&self, kind: Kind, allowed: &[String]) -> Option<Vec<Object>> {
        let is_allowed = |class: &Object| {
            allowed
                .iter()
                .any(|it| it == "*" || *it == class.metadata.name)
        };
        let classes = (self.servers).search(
            Scope(Side::Host, ""),
            kind,
            ListParams::default(),
            is_allowed,
        );
        classes.await.ok()
    }

    async fn claims(&self) -> Option<Finding> {
        const CHECK: &str = "claims";
        if !self.syncs(SyncedKind::Claims) {
            let detail = "nothing syncs PersistentVolumeClaims, so a pod that mounts one waits";
            let fix = "Give --sync claims and --allow-storage-class, which are sync.claims and pods.allow.storageClasses.";
            return (!self.vcluster_keeps("persistentVolumeClaims"))
                .then(|| Finding::warn(CHECK, detail, fix));
        }
        let allowed = &self.setup.options.allow_storage_class;
        let classes = self.allowed_classes(Kind::StorageClass, allowed).await?;
        Some(
            match Vec::from_iter(classes.iter().map(|it| &*it.metadata.name)).join(", ") {
                names if names.is_empty() => Finding::warn(
                    CHECK,
                    "none of the host's storage classes is allowed, so each new claim is refused",
                    "Name one in --allow-storage-class, which is pods.allow.storageClasses.",
                ),
                names => Finding::ok(
                    CHECK,
                    format!("they get volumes of the host's classes, such as {names}"),
                ),
            },
        )
    }

    async fn resource_claims(&self) -> Option<Finding> {
        const CHECK: &str = "resource-claims";
        if !self.syncs(SyncedKind::ResourceClaims) {
            let is_vclusters =
                |config: &Values| config.is_set("sync.toHost.resourceClaims.enabled");
            let names = self.examples(Kind::ResourceClaim, |_| true).await;
            let names = names.filter(|_| !self.vcluster.is_some_and(is_vclusters))?;
            return Some(Finding::warn(
                CHECK,
                format!(
                    "nothing syncs them, so pods that use them are refused, such as those of {names}"
                ),
                "Give --sync resource-claims and --allow-device-class, which are sync.resourceClaims and pods.allow.deviceClasses.",
            ));
        }
        for side in [Side::Host, Side::Virtual] {
            if !self.servers.serves_devices(side).await.ok()? {
                return Some(Finding::warn(
                    CHECK,
                    format!(
                        "--sync resource-claims has no effect: the {side} cluster does not serve resource.k8s.io/v1"
                    ),
                    "Upgrade that cluster to Kubernetes 1.34 or later.",
                ));
            }
        }
        let allowed = &self.setup.options.allow_device_class;
        let classes = self.allowed_classes(Kind::DeviceClass, allowed).await?;
        Some(match classes.first() {
            None => Finding::warn(
                CHECK,
                "none of the host's device classes is allowed, so no claim gets a device",
                "Name one in --allow-device-class, which is pods.allow.deviceClasses.",
            ),
            Some(class) => Finding::ok(
                CHECK,
                format!(
                    "they get devices of the host's classes, such as {}",
                    class.metadata.name
                ),
            ),
        })
    }

    /// These stay when claims are no longer synced, so the check does not depend on the flags.
    async fn left_over_claims(&self) -> Option<Finding> {
        let Setup {
            name,
            host_namespace,
            ..
        } = *self.setup;
        let selector = format!("{LEFT_OVER}=true,{MANAGED_BY}={name}");
        let claims = self
            .servers
            .list(Scope(Side::Host, host_namespace), Kind::Claim, &selector);
        let claims = claims.await.ok().filter(|it| !it.is_empty())?;
        let names = Vec::from_iter(claims.iter().map(|it| &*it.metadata.name)).join(", ");
        Some(Finding::warn(
            "left-over-claims",
            format!(
                "these host claims hold the data of claims that the tenant no longer has: {names}"
            ),
            format!(
                "Delete each, or label it {LEFT_OVER}=adopt to give its data to the tenant's claim of the same name."
            ),
        ))
    }
}
