//! The tenant's edits of a pod, on their way to the host.
//!
//! Each kind of edit is a write of its own, so that a refused one stops only itself.

use patch_rules::{Kind, Side, Version};
use serde_json::{Value, json};

use super::{
    Snapshot, conditions,
    sent::{Digests, EDITABLE_LISTS, Sent, gate_names},
    translate,
};
use crate::{
    Action, Purpose,
    json::Json,
    plan::{Plan, Verb},
};

pub(crate) fn plan(snapshot: &Snapshot, plan: &mut Plan) {
    let Some((tenant, host)) = snapshot
        .tenant
        .zip(snapshot.host)
        .filter(|(tenant, host)| snapshot.belong_together(tenant, host))
    else {
        // The host pod may be on its way, made from an older state of the virtual one.
        return plan
            .waits
            .extend(snapshot.tenant.map(|_| snapshot.host_address()));
    };
    let Some(mut edits) = Edits::new(snapshot, tenant, host, plan) else {
        return;
    };
    edits.metadata();
    if snapshot.running_pair().is_some() {
        edits.readiness();
        edits.spec();
    }
}

/// Whether the host pod lacks an edit of the virtual pod's spec.
pub(super) fn is_spec_behind(snapshot: &Snapshot, tenant: &Value, host: &Value) -> bool {
    let mut plan = Plan::default();
    if let Some(mut edits) = Edits::new(snapshot, tenant, host, &mut plan) {
        edits.spec();
    }
    plan.actions
        .iter()
        .any(|action| action.purpose != Purpose::Record)
        || !plan.warnings.is_empty()
        || !plan.waits.is_empty()
}

struct Edits<'a> {
    snapshot: &'a Snapshot<'a>,
    tenant: &'a Value,
    host: &'a Value,
    /// The host pod as it would be created now.
    wanted: Value,
    /// Its ephemeral containers, which no create carries, before the rules.
    ephemeral: Value,
    /// What the record would be with every edit sent.
    current: Sent,
    sent: Sent,
    plan: &'a mut Plan,
}

impl<'a> Edits<'a> {
    fn new(
        snapshot: &'a Snapshot<'a>,
        tenant: &'a Value,
        host: &'a Value,
        plan: &'a mut Plan,
    ) -> Option<Self> {
        let mut wanted = translate::host_pod(snapshot, tenant, plan)?;
        let ephemeral = wanted.at("spec").unset("ephemeralContainers");
        translate::apply_rules(snapshot, &mut wanted, plan);
        let current = Sent::of(tenant, &wanted);
        let sent = Sent::read(host).unwrap_or_else(|| Sent::adopt(&current, host));
        Some(Self {
            snapshot,
            tenant,
            host,
            wanted,
            ephemeral,
            current,
            sent,
            plan,
        })
    }

    fn metadata(&mut self) {
        let (mut desired, mut sent) = (self.host.clone(), self.sent.clone());
        let metadata = desired.at("metadata");
        for (map, current, sent) in [
            ("labels", &self.current.labels, &mut sent.labels),
            (
                "annotations",
                &self.current.annotations,
                &mut sent.annotations,
            ),
        ] {
            merge_keys(
                metadata.at(map),
                &self.wanted["metadata"][map],
                current,
                sent,
            );
        }
        self.enforce(None, &mut desired);
        let mut edited = self.host.clone();
        edited.put("metadata", desired.unset("metadata"));
        self.patch(Purpose::Metadata, None, edited, &sent);
    }

    fn readiness(&mut self) {
        let mut sent = self.sent.clone();
        let mut list = self.host["status"]["conditions"].items().to_vec();
        let own: Vec<&Value> = conditions::for_readiness_gates(self.tenant).collect();
        list.retain(|known| {
            !sent.conditions.contains(known["type"].text())
                || own.iter().any(|own| own["type"] == known["type"])
        });
        sent.conditions = own.iter().map(|own| own["type"].text().into()).collect();
        for condition in own {
            let mut condition = condition.clone();
            condition.unset("observedGeneration");
            match list
                .iter_mut()
                .find(|known| known["type"] == condition["type"])
            {
                Some(known) => *known = condition,
                None => list.push(condition),
            }
        }
        if sent != self.sent || list != self.host["status"]["conditions"].items() {
            let mut desired = self.host.clone();
            desired.at("status").put("conditions", list);
            self.enforce(Some("status"), &mut desired);
            let mut edited = self.host.clone();
            edited.put("status", desired.unset("status"));
            self.patch(Purpose::Readiness, Some("status"), edited, &sent);
        }
    }

    fn spec(&mut self) {
        self.scheduling();
        self.tolerations();
        self.deadline();
        self.images();
        self.ephemeral_containers();
        self.resources();
    }

    fn scheduling(&mut self) {
        let gated = !gate_names(self.host).is_empty();
        let moved = gated && self.current.placement != self.sent.placement;
        // A gate can never be added, so one that a new rule asks for is not owed.
        let gates = &self.sent.gates & &self.current.gates;
        if !moved && gates == self.sent.gates {
            return;
        }
        let mut spec = self.host["spec"].clone();
        let mut kept = spec.unset("schedulingGates");
        kept.list().retain(|gate| {
            gates.contains(gate["name"].text()) || !self.sent.gates.contains(gate["name"].text())
        });
        spec.put("schedulingGates", kept);
        if moved {
            narrow_placement(&mut spec, &self.wanted["spec"]);
        }
        let sent = Sent {
            gates,
            placement: self.current.placement.clone(),
            ..self.sent.clone()
        };
        self.patch_spec(
            Purpose::Scheduling,
            spec,
            &["schedulingGates", "nodeSelector", "affinity"],
            &sent,
        );
    }

    fn tolerations(&mut self) {
        if self.current.tolerations == self.sent.tolerations {
            return;
        }
        let mut spec = self.host["spec"].clone();
        let mut list = spec.unset("tolerations");
        for wanted in self.wanted["spec"]["tolerations"].items() {
            if list.items().contains(wanted) {
                continue;
            }
            // Only `tolerationSeconds` of an existing toleration can change.
            let same = |known: &&mut Value| {
                ["key", "operator", "value", "effect"]
                    .iter()
                    .all(|field| known[field] == wanted[field])
            };
            match list.items_mut().iter_mut().find(same) {
                Some(known) => *known = wanted.clone(),
                None => list.list().push(wanted.clone()),
            }
        }
        spec.put("tolerations", list);
        let sent = Sent {
            tolerations: self.current.tolerations.clone(),
            ..self.sent.clone()
        };
        self.patch_spec(Purpose::Tolerations, spec, &["tolerations"], &sent);
    }

    fn deadline(&mut self) {
        const FIELD: &str = "activeDeadlineSeconds";
        if self.current.deadline == self.sent.deadline {
            return;
        }
        // It can only fall, and the host may have set a lower one.
        let mut spec = self.host["spec"].clone();
        spec.put(
            FIELD,
            [&self.wanted["spec"], &self.host["spec"]]
                .iter()
                .filter_map(|spec| spec[FIELD].as_i64())
                .min(),
        );
        let sent = Sent {
            deadline: self.current.deadline.clone(),
            ..self.sent.clone()
        };
        self.patch_spec(Purpose::Deadline, spec, &[FIELD], &sent);
    }

    fn images(&mut self) {
        if self.current.images == self.sent.images {
            return;
        }
        let edited = self.with_container_field(
            "image",
            None,
            &self.current.images.clone(),
            &self.sent.images.clone(),
        );
        let sent = Sent {
            images: self.current.images.clone(),
            ..self.sent.clone()
        };
        self.patch(Purpose::Images, None, edited, &sent);
    }

    fn ephemeral_containers(&mut self) {
        const LIST: &str = "ephemeralContainers";
        let known = &self.host["spec"][LIST];
        let is_new = |container: &&Value| known.item("name", container["name"].text()).is_none();
        let new: Vec<Value> = self
            .ephemeral
            .items()
            .iter()
            .filter(is_new)
            .cloned()
            .collect();
        if new.is_empty() {
            return;
        }
        let own: Vec<&Value> = self.tenant["spec"][LIST]
            .items()
            .iter()
            .filter(is_new)
            .collect();
        if !translate::admit_containers(self.snapshot, &json!({LIST: own}), self.plan) {
            return;
        }
        let mut desired = self.host.clone();
        desired.at("spec").at(LIST).list().extend(new);
        let planner = self.snapshot.planner;
        let target = planner
            .target(Kind::Pod, Side::Host)
            .subresource("ephemeralcontainers");
        self.plan
            .note(&planner.rules.apply(&target, Some(self.host), &mut desired));
        let added: Vec<&Value> = desired["spec"][LIST]
            .items()
            .iter()
            .filter(is_new)
            .collect();
        if !added.is_empty() {
            self.plan.actions.push(self.strategic(
                Purpose::Debug,
                "ephemeralcontainers",
                json!({LIST: added}),
            ));
        }
    }

    fn resources(&mut self) {
        if self.current.resources == self.sent.resources {
            return;
        }
        let edited = self.with_container_field(
            "resources",
            Some("resize"),
            &self.current.resources.clone(),
            &self.sent.resources.clone(),
        );
        let mut spec = Value::Null;
        for list in EDITABLE_LISTS {
            let pairs = edited["spec"][list]
                .items()
                .iter()
                .zip(self.host["spec"][list].items());
            // What the host's LimitRange added stays, so a resize only ever sets values.
            let differs = |new: &Value, old: &Value| {
                ["requests", "limits"].iter().any(|side| {
                    new["resources"][side]
                        .entries()
                        .any(|(name, amount)| old["resources"][side][name] != *amount)
                })
            };
            let resized = pairs
                .filter(|(new, old)| differs(new, old))
                .map(|(new, _)| json!({"name": new["name"], "resources": new["resources"]}));
            spec.put(list, resized.collect::<Vec<_>>());
        }
        if !spec.is_null() {
            if self.snapshot.planner.host_version < Version::new(1, 33, 0) {
                let version = self.snapshot.planner.host_version;
                return self.plan.warn(
                    "EditUnsupported",
                    format!(
                        "The host runs Kubernetes {version}. Resizing a pod in place needs 1.33."
                    ),
                );
            }
            self.plan
                .actions
                .push(self.strategic(Purpose::Resize, "resize", spec).blocking());
        }
        // The subresource drops annotations, so the record needs a write of its own.
        let sent = Sent {
            resources: self.current.resources.clone(),
            ..self.sent.clone()
        };
        self.patch(Purpose::Record, None, self.host.clone(), &sent);
    }

    /// The host pod, with `field` brought up to date in just those containers where the tenant changed it.
    fn with_container_field(
        &mut self,
        field: &str,
        subresource: Option<&'static str>,
        current: &Digests,
        sent: &Digests,
    ) -> Value {
        let copy_from = |source: &Value, pod: &mut Value| {
            for list in EDITABLE_LISTS {
                pod.each(&format!("spec/{list}/*"), &mut |container| {
                    let name = container["name"].text();
                    if let Some(from) = source["spec"][list]
                        .item("name", name)
                        .filter(|_| current.get(name) != sent.get(name))
                    {
                        container.put(field, from[field].clone());
                    }
                });
            }
        };
        let (mut desired, mut edited) = (self.host.clone(), self.host.clone());
        copy_from(&self.wanted, &mut desired);
        self.enforce(subresource, &mut desired);
        copy_from(&desired, &mut edited);
        edited
    }

    fn enforce(&mut self, subresource: Option<&'static str>, desired: &mut Value) {
        let planner = self.snapshot.planner;
        let target = planner.target(Kind::Pod, Side::Host);
        let target = subresource.map_or(target, |subresource| target.subresource(subresource));
        self.plan
            .note(&planner.rules.enforce(&target, self.host, desired));
    }

    /// Sends only `fields` of `spec`: a rule may ask for more than a running pod can take.
    fn patch_spec(&mut self, purpose: Purpose, spec: Value, fields: &[&str], sent: &Sent) {
        let (mut desired, mut edited) = (self.host.clone(), self.host.clone());
        desired.put("spec", spec);
        let untouched: Vec<bool> = fields
            .iter()
            .map(|field| desired["spec"][field] == self.host["spec"][field])
            .collect();
        self.enforce(None, &mut desired);
        for (field, _) in fields
            .iter()
            .zip(untouched)
            .filter(|(_, untouched)| !untouched)
        {
            edited.at("spec").put(field, desired["spec"][field].clone());
        }
        self.patch(purpose, None, edited, sent);
    }

    fn patch(
        &mut self,
        purpose: Purpose,
        subresource: Option<&'static str>,
        mut edited: Value,
        sent: &Sent,
    ) {
        sent.write(&mut edited);
        self.plan.actions.extend(Action::patch(
            purpose,
            self.snapshot.host_address(),
            subresource,
            self.host,
            &edited,
        ));
    }

    fn strategic(&self, purpose: Purpose, subresource: &'static str, spec: Value) -> Action {
        Action::guarded(
            purpose,
            self.snapshot.host_address(),
            Verb::Strategic(subresource),
            self.host,
            json!({"spec": spec}),
        )
    }
}

/// Applies the tenant's changes to a host pod's labels or annotations, and to their record.
fn merge_keys(host: &mut Value, wanted: &Value, current: &Digests, sent: &mut Digests) {
    sent.retain(|key, _| {
        let kept = current.contains_key(key);
        if !kept {
            host.unset(key);
        }
        kept
    });
    for (key, digest) in current {
        let hosts_own = !sent.contains_key(key) && !host[key].is_null();
        if !hosts_own && sent.get(key) != Some(digest) {
            host.put(key, wanted[key].clone());
            sent.insert(key.clone(), digest.clone());
        }
    }
}

/// Adds the wanted node selector and node affinity to the host's. A gated pod can only gain them.
fn narrow_placement(spec: &mut Value, wanted: &Value) {
    const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
    const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
    for (key, value) in wanted["nodeSelector"].entries() {
        if spec["nodeSelector"][key].is_null() {
            spec.at("nodeSelector").put(key, value.clone());
        }
    }
    let wanted = &wanted["affinity"]["nodeAffinity"];
    if wanted.is_null() {
        return;
    }
    let affinity = spec.at("affinity").at("nodeAffinity");
    affinity.put(PREFERRED, wanted[PREFERRED].clone());
    let wanted_terms = wanted[REQUIRED]["nodeSelectorTerms"].items();
    if affinity[REQUIRED]["nodeSelectorTerms"].items().is_empty() {
        return affinity.put(REQUIRED, wanted[REQUIRED].clone());
    }
    for (term, wanted) in affinity
        .at(REQUIRED)
        .at("nodeSelectorTerms")
        .items_mut()
        .iter_mut()
        .zip(wanted_terms)
    {
        for list in ["matchExpressions", "matchFields"] {
            for requirement in wanted[list].items() {
                if !term[list].items().contains(requirement) {
                    term.at(list).list().push(requirement.clone());
                }
            }
        }
    }
}

#[cfg(test)]
mod tests;
