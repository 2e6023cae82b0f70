//! Tries both sets of rules on each pod, and on each ConfigMap and Secret that a pod uses.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet},
};

use patch_rules::{Inputs, Kind, PodSecurity, Rules};
use serde_json::Value;

use super::{
    Cause, RuleChange, Workload,
    compare::{Field, Outcome, differences},
};
use crate::{
    Error, Planner,
    api::*,
    cluster::{
        mounts,
        pods::{Phase, StoredPod, host_pod, references::references},
    },
    inspect::{
        explain::{Explainer, replacement},
        impact::workload,
    },
    runtime::{Context, Runtime},
};

/// This holds the name of a pod's workload, and the pod's key.
type Member = (String, Key);

#[derive(Default)]
struct Concerned {
    pods: BTreeSet<Key>,
    fields: BTreeSet<String>,
}

#[derive(Default)]
struct Survey {
    /// For each cause, holds the workloads that it concerns, by name.
    found: BTreeMap<Cause, BTreeMap<String, Concerned>>,
    /// Holds the pods that use each ConfigMap and Secret.
    mounts: BTreeMap<(Resource, Key), Vec<Member>>,
}

impl Explainer {
    pub async fn rule_changes(
        &self,
        runtime: &Runtime,
        rules: Rules,
        standard: PodSecurity,
    ) -> Result<Vec<RuleChange>, Error> {
        let old = runtime.inspect(|context| context.planner.clone());
        let mut new = old.clone().rules(rules);
        new.options.pod_security = Some(standard);
        let mut survey = runtime.inspect(|context| self.survey_pods(&new, context));
        for ((resource, key), users) in std::mem::take(&mut survey.mounts) {
            let source = runtime
                .get(&Address::in_virtual(resource, key.clone()))
                .await;
            let source = source.map_err(|why| Error::Unavailable {
                side: Side::Virtual,
                problem: why.to_string(),
            })?;
            let Some(source) = source.map(|it| it.value()) else {
                continue;
            };
            let outcomes = [&old, &new].map(|planner| of_copy(resource, &source, planner));
            let copy = format!("{} {}", resource.kind(), key.name());
            for (cause, field) in differences(&outcomes, |_| true) {
                let field = field.map_or(copy.clone(), |field| format!("{field} of {copy}"));
                for user in &users {
                    survey.note(cause.clone(), user, Some(field.clone()));
                }
            }
        }
        Ok(survey.into_changes())
    }

    fn survey_pods(&self, new: &Planner, context: &Context) -> Survey {
        let mut survey = Survey::default();
        for stored in context.stores.all(Side::Virtual, Resource::POD) {
            let (pod, host) = (
                Pod::from_json(stored.value()),
                host_pod(&stored.key, context),
            );
            // A finished pod stands for the next one of its controller, such as a CronJob's.
            let is_over =
                stored.phase() == Phase::Terminal && pod.metadata().owner_references().is_empty();
            let runs_elsewhere = pod.status().phase() == "Running" && host.is_none();
            if stored.is_terminating || is_over || runs_elsewhere {
                continue;
            }
            let [Ok(before), Ok(after)] =
                [context.planner, new].map(|it| of_pod(&pod, it, context))
            else {
                continue;
            };
            let edits = LazyCell::new(|| {
                let [_, edits] = (self.plans).of(
                    &stored.key,
                    [Some(stored), host],
                    &context.with_planner(new),
                );
                edits.actions
            });
            let is_sent = |field: &Field| {
                let mut bodies = edits.iter().map(|action| &action.body);
                bodies.any(|body| {
                    field
                        .keys
                        .iter()
                        .try_fold(body, |it, key| it.get(key))
                        .is_some()
                })
            };
            let member = (workload(&pod), stored.key.clone());
            for (cause, field) in differences(&[before, after], is_sent) {
                survey.note(cause, &member, field);
            }
            for mount in references(&pod) {
                if mounts::KINDS.contains(&mount.0) {
                    survey.mounts.entry(mount).or_default().push(member.clone());
                }
            }
        }
        survey
    }
}

fn of_pod(pod: &Pod, planner: &Planner, context: &Context) -> Result<Outcome, Error> {
    let next = replacement(pod, planner, context)?;
    let inputs =
        (Inputs::default().source(&next.translation.source)).namespace(&next.translation.namespace);
    let target = planner.target(Kind::Pod, Side::Host);
    let refusals = match next.trace.refusal() {
        Some(failure) if !failure.is_denial() => vec![failure.clone()],
        _ => (planner.rules).judge_all(&target, inputs, None, &next.host_pod),
    };
    Ok(Outcome {
        steps: next.trace.steps().into(),
        object: next.host_pod,
        refusals,
    })
}

fn of_copy(resource: Resource, source: &Value, planner: &Planner) -> Outcome {
    let target = planner.target(mounts::rule_kind(resource), Side::Host);
    let (object, trace) = planner.rules.shape_copy(&target, source);
    let refusals = trace.refusal().into_iter().chain(trace.warnings());
    Outcome {
        object,
        steps: trace.steps().into(),
        refusals: refusals.cloned().collect(),
    }
}

impl Survey {
    fn note(&mut self, cause: Cause, (workload, pod): &Member, field: Option<String>) {
        let workloads = self.found.entry(cause).or_default();
        let Concerned { pods, fields } = workloads.entry(workload.clone()).or_default();
        pods.insert(pod.clone());
        fields.extend(field);
    }

    fn into_changes(self) -> Vec<RuleChange> {
        let workload = |(name, Concerned { pods, fields })| Workload {
            name,
            pods: pods.len(),
            fields,
        };
        let changes = self.found.into_iter().map(|(cause, workloads)| RuleChange {
            cause,
            workloads: workloads.into_iter().map(workload).collect(),
        });
        changes.collect()
    }
}
