//! Each permission that `run` needs with these flags, asked of the server's own authorizer.

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview};
use kube::{Api, Client};
use patch_rules::Side;
use pod_syncer::NodeMode;

use super::{Setup, report::Finding, server::ask};

/// Some verbs on a resource, which is written `pods/status` or `leases.coordination.k8s.io`.
struct Need {
    resource: &'static str,
    verbs: &'static str,
    namespace: Option<String>,
    name: Option<String>,
}

fn anywhere(resource: &'static str, verbs: &'static str) -> Need {
    Need {
        resource,
        verbs,
        namespace: None,
        name: None,
    }
}

impl Need {
    fn within(self, namespace: &str) -> Self {
        Self {
            namespace: Some(namespace.into()),
            ..self
        }
    }

    fn named(self, name: &str) -> Self {
        Self {
            name: Some(name.into()),
            ..self
        }
    }

    fn review(&self, verb: &str) -> SelfSubjectAccessReview {
        let (resource, group) = self.resource.split_once('.').unwrap_or((self.resource, ""));
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let mut review = SelfSubjectAccessReview::default();
        review.spec.resource_attributes = Some(ResourceAttributes {
            verb: Some(verb.into()),
            group: Some(group.into()),
            resource: Some(resource.into()),
            subresource: Some(subresource.into()),
            namespace: self.namespace.clone(),
            name: self.name.clone(),
            ..ResourceAttributes::default()
        });
        review
    }

    fn describe(&self, verbs: &[&str]) -> String {
        let name = self
            .name
            .as_ref()
            .map_or(String::new(), |name| format!(" {name}"));
        let place = self
            .namespace
            .as_ref()
            .map_or("cluster-wide".into(), |namespace| format!("in {namespace}"));
        format!(
            "cannot {} {}{name} {place}",
            verbs.join(", "),
            self.resource
        )
    }
}

const CSI_NODES: &str = "csinodes.storage.k8s.io";
const LEASES: &str = "leases.coordination.k8s.io";

fn on_host(setup: &Setup) -> Vec<Need> {
    let here = |resource, verbs| anywhere(resource, verbs).within(setup.host_namespace);
    let mut needs = vec![
        here("pods", "get list watch create patch delete"),
        here("pods/status", "patch"),
        here("pods/resize", "patch"),
        here("pods/ephemeralcontainers", "patch"),
        here("configmaps", "get list watch create update delete"),
        here("secrets", "get list watch create update delete"),
        here("services", "list watch"),
        here("serviceaccounts", "list watch"),
        here("persistentvolumeclaims", "list watch"),
        here("events", "list watch"),
        here("namespaces", "get").named(setup.host_namespace),
    ];
    if setup.options.leader_elect {
        let lease = format!("pod-syncer-{}", setup.name);
        needs.extend([
            here(LEASES, "create"),
            here(LEASES, "get update").named(&lease),
        ]);
    }
    if setup.options.node_mode != NodeMode::Placeholder {
        needs.extend([
            anywhere("nodes", "list watch"),
            anywhere(CSI_NODES, "list watch"),
        ]);
    }
    if !setup.options.node_write_back.is_empty() {
        needs.push(anywhere("nodes", "patch"));
    }
    needs
}

fn in_virtual_cluster() -> Vec<Need> {
    vec![
        anywhere("pods", "get list watch delete"),
        anywhere("pods/status", "patch"),
        anywhere("pods/binding", "create"),
        anywhere("nodes", "list watch create patch delete"),
        anywhere("nodes/status", "patch"),
        anywhere(CSI_NODES, "list watch create patch delete"),
        anywhere("configmaps", "get list watch"),
        anywhere("configmaps", "create").within("kube-system"),
        anywhere("configmaps", "update")
            .within("kube-system")
            .named("pod-syncer"),
        anywhere("secrets", "get list watch"),
        anywhere("namespaces", "get list watch"),
        anywhere("services", "list watch"),
        anywhere("serviceaccounts/token", "create"),
        anywhere("events", "list watch create patch"),
    ]
}

pub async fn check(side: Side, client: &Client, setup: &Setup<'_>) -> Finding {
    let check = format!("{side}-permissions");
    let (needs, fix) = match side {
        Side::Host => (
            on_host(setup),
            "Install the chart with the same node mode and leader election, or grant these by hand.",
        ),
        Side::Virtual => (
            in_virtual_cluster(),
            "Apply the chart's virtual-rbac.yaml in the virtual cluster, and use its service account.",
        ),
    };
    let reviews = Api::all(client.clone());
    let lacks = stream::iter(&needs)
        .map(|need| lack(&reviews, need))
        .buffered(8);
    match lacks.try_collect::<Vec<_>>().await {
        Err(why) => {
            let fix = format!("Check the credentials in --{side}-kubeconfig.");
            Finding::fail(&check, format!("cannot ask the server: {why}"), fix)
        }
        Ok(lacks) => match lacks.into_iter().flatten().collect::<Vec<_>>().join("\n") {
            lacks if lacks.is_empty() => Finding::ok(&check, "all that is needed is granted"),
            lacks => Finding::fail(&check, lacks, fix),
        },
    }
}

async fn lack(
    reviews: &Api<SelfSubjectAccessReview>,
    need: &Need,
) -> Result<Option<String>, String> {
    let mut denied = Vec::new();
    for verb in need.verbs.split(' ') {
        let reply = ask(reviews.create(&Default::default(), &need.review(verb))).await?;
        if !reply.status.is_some_and(|status| status.allowed) {
            denied.push(verb);
        }
    }
    Ok((!denied.is_empty()).then(|| need.describe(&denied)))
}
