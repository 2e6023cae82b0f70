//! Gathers what each [`Impact`] needs.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::Value;

use super::harm::{self, Finding, Nodes};
use crate::{
    Harm, Impact, Purpose,
    api::*,
    client::Collection,
    cluster::pods::{Phase, StoredPod, host_pod, references::references_in},
    controllers::node,
    inspect::explain::{Explainer, list},
    object::Object as Stored,
    runtime::{Context, Runtime},
};

resources! {
    DAEMON_SET = namespaced("apps/v1", "DaemonSet", "daemonsets");
    DEPLOYMENT = namespaced("apps/v1", "Deployment", "deployments");
    STATEFUL_SET = namespaced("apps/v1", "StatefulSet", "statefulsets");
    CRON_JOB = namespaced("batch/v1", "CronJob", "cronjobs");
    QUOTA = namespaced("v1", "ResourceQuota", "resourcequotas");
}
/// These workloads may have no pod now and create one later. Each comes with the path of its template.
const WORKLOADS: [(Resource, &str); 4] = [
    (DAEMON_SET, "/spec/template"),
    (DEPLOYMENT, "/spec/template"),
    (STATEFUL_SET, "/spec/template"),
    (CRON_JOB, "/spec/jobTemplate/spec/template"),
];

#[derive(Default)]
struct Survey {
    /// Maps each finding to the workloads that it concerns.
    findings: BTreeMap<Finding, BTreeSet<String>>,
    /// For each kind, holds the host objects that the next pods would need, and those pods' workloads.
    needed: BTreeMap<Resource, [BTreeSet<String>; 2]>,
}

impl Explainer {
    pub async fn impact(&self, runtime: &Runtime) -> Vec<Impact> {
        let host_namespace =
            runtime.inspect(|context| context.planner.names.host_namespace.clone());
        let (mut survey, mut daemon_sets) = (Survey::default(), Vec::new());
        for (resource, template) in WORKLOADS {
            let all = survey.read(runtime, Side::Virtual, resource, "").await;
            runtime.inspect(|context| survey.note_templates(resource, template, &all, context));
            if resource == DAEMON_SET {
                daemon_sets = all;
            }
        }
        runtime.inspect(|context| self.survey(context, &daemon_sets, &mut survey));
        if !survey.needed.is_empty() {
            for quota in survey
                .read(runtime, Side::Host, QUOTA, &host_namespace)
                .await
            {
                for (resource, [names, workloads]) in &survey.needed {
                    let finding =
                        harm::from_quota(ResourceQuota::of(&quota), resource.plural(), names.len());
                    survey
                        .findings
                        .extend(finding.map(|it| (it, workloads.clone())));
                }
            }
        }
        let impacts = survey
            .findings
            .into_iter()
            .map(|((harm, cause, remedy), workloads)| Impact {
                harm,
                cause,
                remedy,
                workloads: workloads.into_iter().collect(),
            });
        impacts.collect()
    }

    /// Finds the harm to each pod. A pod that has no host pod has nothing to lose, and is skipped.
    fn survey(&self, context: &Context, daemon_sets: &[Value], survey: &mut Survey) {
        let (stores, planner) = (context.stores, context.planner);
        let nodes: Nodes = (stores.all(Side::Virtual, Resource::NODE))
            .map(|node| {
                let (name, now) = (node.key.as_str(), Node::from_json(node.value()));
                (
                    name.into(),
                    [
                        Some(now),
                        node::forecast(&self.plans.indexes.nodes, name, context),
                    ],
                )
            })
            .collect();
        for stored in stores.all(Side::Virtual, Resource::POD) {
            let Some(host) = host_pod(&stored.key, context).filter(|_| !stored.is_terminating)
            else {
                continue;
            };
            let pod = Pod::from_json(stored.value());
            let (workload, mut findings) = (harm::workload(&pod), Vec::new());
            let namespace = stores.value(Side::Virtual, Resource::NAMESPACE, pod.namespace());
            let next = harm::successor(planner, &pod, namespace.as_ref());
            if stored.phase() != Phase::Terminal {
                let owns = |set: &&DaemonSet| {
                    (pod.metadata().owner_references())
                        .find(OwnerReference::UID, set.metadata().uid())
                        .is_some()
                };
                let template = (daemon_sets.iter().map(DaemonSet::of).find(owns))
                    .map(|set| set.spec().template().spec())
                    .or(stored.is_daemon().then(|| pod.spec()));
                findings.extend(harm::from_nodes(&planner.options, &pod, template, &nodes));
                findings.extend(self.disruption(stored, host, context));
                if let Ok(next) = &next {
                    survey.note_needs(stored, next, &workload, context);
                }
            }
            findings.extend(next.err().unwrap_or_default());
            survey.note(findings, &workload);
        }
    }

    /// Finds a write that the syncer itself would make, and that would end the pod or restart a container.
    fn disruption(
        &self,
        pod: &Arc<Stored>,
        host: &Arc<Stored>,
        context: &Context,
    ) -> Option<Finding> {
        if host.is_terminating || host.node_name().is_none() {
            return None;
        }
        let plans = self.plans.of(&pod.key, [Some(pod), Some(host)], context);
        let mut actions = plans.iter().flat_map(|plan| &plan.actions);
        let action = actions
            .find(|it| [Purpose::Fail, Purpose::Delete, Purpose::Images].contains(&it.purpose))?;
        let remedy = format!("`pod-syncer explain {}` says why.", pod.key);
        Some((Harm::Evicted, format!("the syncer would {action}"), remedy))
    }
}

impl Survey {
    fn note(&mut self, findings: Vec<Finding>, workload: &str) {
        for finding in findings {
            (self.findings.entry(finding).or_default()).insert(workload.into());
        }
    }

    fn note_templates(
        &mut self,
        resource: Resource,
        place: &str,
        all: &[Value],
        context: &Context,
    ) {
        for workload in all {
            let Some(template) = workload.pointer(place) else {
                continue;
            };
            let (name, namespace) = (
                AnyObject::of(workload).name(),
                AnyObject::of(workload).namespace(),
            );
            let mut pod = Pod::from_json(template.clone());
            pod.metadata_mut().set_name(name);
            pod.metadata_mut().set_namespace(namespace);
            let cluster = (context.stores).value(Side::Virtual, Resource::NAMESPACE, namespace);
            let refusals = harm::successor(context.planner, &pod, cluster.as_ref()).err();
            let workload = format!("{} {namespace}/{name}", resource.kind());
            self.note(refusals.unwrap_or_default(), &workload);
        }
    }

    async fn read(
        &mut self,
        runtime: &Runtime,
        side: Side,
        resource: Resource,
        namespace: &str,
    ) -> Vec<Value> {
        let all = Collection {
            resource,
            namespace,
            selector: None,
            metadata_only: false,
        };
        list(runtime, side, &all).await.unwrap_or_else(|why| {
            let cause = format!(
                "cannot list {} on the {side} side: {why}",
                resource.plural()
            );
            let remedy = format!("Give --{side}-kubeconfig a user who may.");
            self.findings
                .entry((Harm::Unknown, cause, remedy))
                .or_default();
            Vec::new()
        })
    }

    fn note_needs(&mut self, pod: &Stored, next: &Pod, workload: &str, context: &Context) {
        let (stores, namespace) = (context.stores, pod.key.namespace());
        let prefix = format!("{namespace}/");
        let has_links = stores
            .with_prefix(Side::Virtual, Resource::SERVICE, &prefix)
            .next()
            .is_some();
        for (resource, key) in references_in(&pod.key, next.spec().json().clone()) {
            let name = key.name();
            if resource != Resource::CLAIM
                && stores.get(Side::Host, resource, name).is_none()
                && (has_links || name != context.planner.names.links_name(namespace))
            {
                let [names, workloads] = self.needed.entry(resource).or_default();
                names.insert(name.into());
                workloads.insert(workload.into());
            }
        }
    }
}
