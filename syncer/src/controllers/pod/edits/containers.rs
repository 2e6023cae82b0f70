//! Images, resources and ephemeral containers. Containers are found by name: admission adds others.

use patch_rules::{Kind, Side, Version};
use serde_json::{Value, json};

use super::Edits;
use crate::{
    Action, Purpose,
    controllers::pod::{
        sent::{Digests, EDITABLE_LISTS, Sent},
        translate,
    },
    object::json::Json,
    plan::Verb,
};

impl Edits<'_> {
    pub(super) fn images(&mut self) {
        if self.current.images == self.sent.images {
            return;
        }
        let edited = self.with_container_field("image", None, |sent| &sent.images);
        let sent = Sent {
            images: self.current.images.clone(),
            ..self.sent.clone()
        };
        self.patch(Purpose::Images, None, edited, &sent);
    }

    pub(super) fn ephemeral_containers(&mut self) {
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

    pub(super) fn resources(&mut self) {
        if self.current.resources == self.sent.resources {
            return;
        }
        let edited = self.with_container_field("resources", Some("resize"), |sent| &sent.resources);
        let mut spec = Value::Null;
        for list in EDITABLE_LISTS {
            let pairs = edited["spec"][list]
                .items()
                .iter()
                .zip(self.host["spec"][list].items());
            let resized = pairs
                .filter(|(new, old)| is_resized(new, old))
                .map(|(new, _)| json!({"name": new["name"], "resources": new["resources"]}));
            spec.put(list, resized.collect::<Vec<_>>());
        }
        if !spec.is_null() {
            let version = self.snapshot.planner.host_version;
            if version < Version::new(1, 33, 0) {
                let message = format!(
                    "The host runs Kubernetes {version}. Resizing a pod in place needs 1.33."
                );
                return self.plan.warn("EditUnsupported", message);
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

    /// The host pod, with `field` up to date in just those containers where the tenant changed it.
    fn with_container_field(
        &mut self,
        field: &str,
        subresource: Option<&'static str>,
        digests: fn(&Sent) -> &Digests,
    ) -> Value {
        let (current, sent) = (digests(&self.current).clone(), digests(&self.sent).clone());
        let copy_from = |source: &Value, pod: &mut Value| {
            for list in EDITABLE_LISTS {
                pod.each(&format!("spec/{list}/*"), &mut |container| {
                    let name = container["name"].text();
                    if current.get(name) != sent.get(name)
                        && let Some(from) = source["spec"][list].item("name", name)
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

/// What the host's LimitRange added stays, so a resize only ever sets values.
fn is_resized(new: &Value, old: &Value) -> bool {
    ["requests", "limits"].iter().any(|side| {
        new["resources"][side]
            .entries()
            .any(|(name, amount)| old["resources"][side][name] != *amount)
    })
}
