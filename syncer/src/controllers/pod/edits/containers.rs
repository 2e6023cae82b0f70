//! Sends edits of images, resources and ephemeral containers. Admission adds containers, so names match them.

use std::mem;

use patch_rules::Version;

use super::{Edits, resizing::Resizing};
use crate::{
    Action, Purpose,
    api::*,
    controllers::pod::{
        rule_inputs::source_for,
        sent::{Digests, Sent, is_due},
        translate,
    },
    plan::{Write, admission::Enforced},
};

/// Each try applies every rule to the whole pod, so only this many debug containers are tried one by one.
const MAX_TRIED_ALONE: usize = 4;

impl Edits<'_> {
    pub(super) fn images(&mut self) {
        if self.current.images == self.sent.images {
            return;
        }
        let digests = [&self.current.images, &self.sent.images].map(Digests::clone);
        let (edited, enforced) = self.with_container_field(Container::IMAGE.any(), None, digests);
        let sent = Sent {
            images: self.current.images.clone(),
            ..self.sent.clone()
        };
        self.patch(Purpose::Images, None, edited, &sent, enforced);
    }

    pub(super) fn ephemeral_containers(&mut self) {
        let ephemeral = mem::take(&mut self.ephemeral);
        let translated = missing_from(self.host_pod, &ephemeral);
        if translated.is_empty() {
            return;
        }
        let own = self.virtual_pod.spec().ephemeral_containers();
        let untranslated = build!(PodSpec {
            ephemeral_containers: missing_from(self.host_pod, own)
        });
        if !translate::admit_containers(self.snapshot, &untranslated, self.plan) {
            return;
        }
        if self.add_debug_containers(&translated) || translated.len() == 1 {
            return;
        }
        // A refused container stays in the virtual pod for ever, and must not hold back the others.
        for container in translated.iter().rev().take(MAX_TRIED_ALONE) {
            if self.add_debug_containers(&[container]) {
                break;
            }
        }
    }

    /// Plans the write that adds these containers. Returns false if a rule refuses them.
    fn add_debug_containers(&mut self, containers: &[&Container]) -> bool {
        const SUBRESOURCE: &str = "ephemeralcontainers";
        let host_pod = self.host_pod;
        let with = |containers: &[&Container]| {
            let mut pod = host_pod.clone();
            for container in containers {
                pod.spec_mut().ephemeral_containers_mut().push(*container);
            }
            pod
        };
        let (current, mut desired) = (host_pod.json(), with(containers));
        let admission =
            (self.admission.clone()).source(Some(source_for(self.virtual_pod, &desired)));
        let enforced = admission.apply(SUBRESOURCE, current, desired.json_mut(), self.plan);
        let added = missing_from(host_pod, desired.spec().ephemeral_containers());
        let edited = with(&added);
        let is_allowed = admission.allows(
            Some(SUBRESOURCE),
            current,
            edited.json(),
            enforced,
            self.plan,
        );
        if is_allowed && !added.is_empty() {
            let spec = build!(PodSpec {
                ephemeral_containers: self.in_tenants_order(&added)
            });
            self.plan
                .push(self.strategic(Purpose::Debug, SUBRESOURCE, spec));
        }
        is_allowed
    }

    /// A strategic merge patch puts its items first, so it also names those that the host pod has.
    fn in_tenants_order(&self, added: &[&Container]) -> Vec<Container> {
        let own = (self.virtual_pod.spec().ephemeral_containers()).by(Container::NAME);
        let on_host = self.host_pod.spec().ephemeral_containers().iter();
        let named = on_host.map(|container| {
            build!(Container {
                name: container.name()
            })
        });
        let mut all = Vec::from_iter(named.chain(added.iter().copied().cloned()));
        all.sort_by_key(|container| own.position(container.name()));
        all
    }

    pub(super) fn resources(&mut self) {
        const SUBRESOURCE: &str = "resize";
        let resizing = Resizing::read(self.host_pod);
        let certain = resizing.doubt(&self.sent);
        let is_pod_due = self.current.pod_resources != certain.pod_resources;
        if self.current.resources == certain.resources && !is_pod_due && resizing.is_empty() {
            return;
        }
        let digests = [self.current.resources.clone(), certain.resources];
        let (mut edited, enforced) =
            self.with_container_field(Container::RESOURCES.any(), Some(SUBRESOURCE), digests);
        let mut spec = PodSpec::default();
        for list in REGULAR_AND_INIT {
            let pairs = edited.spec()[list]
                .iter()
                .zip(self.host_pod.spec()[list].iter());
            let resized = pairs
                .filter(|(new, old)| is_resized(new.resources(), old.resources()))
                .map(|(new, _)| {
                    build!(Container {
                        name: new.name(),
                        resources: new.resources()
                    })
                });
            spec.put(list, Vec::from_iter(resized));
        }
        let (wanted, mut needs) = (self.wanted.spec().resources(), ("a pod", 33));
        if is_pod_due && is_resized(wanted, self.host_pod.spec().resources()) {
            spec.set_resources(wanted);
            edited.spec_mut().set_resources(wanted);
            // In 1.35 the feature gate is off by default, and the host's own refusal then says so.
            needs = ("a pod's own resources", 35);
        }
        if !spec.is_absent() {
            let (version, (what, minor)) = (self.snapshot.planner.host_version, needs);
            if version < Version::new(1, minor, 0) {
                let message = format!(
                    "The host runs Kubernetes {version}. Resizing {what} in place needs 1.{minor}."
                );
                return self.plan.warn("EditUnsupported", message);
            }
            if !self.allows(Some(SUBRESOURCE), &edited, enforced.clone()) {
                return;
            }
            let with_this_one = resizing.clone().with(&spec);
            let resize = self.strategic(Purpose::Resize, SUBRESOURCE, spec);
            if with_this_one != resizing {
                self.mark(with_this_one);
                return self.plan.push(resize);
            }
            self.plan.push(resize.blocking());
        }
        // The subresource drops annotations, so the record needs a write of its own.
        let sent = Sent {
            resources: self.current.resources.clone(),
            pod_resources: self.current.pod_resources.clone(),
            ..self.sent.clone()
        };
        if sent == self.sent {
            return self.mark(Resizing::default());
        }
        self.patch(
            Purpose::Record,
            None,
            self.host_pod.clone(),
            &sent,
            enforced,
        );
    }

    /// Returns the host pod, with `field` updated in just those containers where it [is due](is_due).
    fn with_container_field(
        &mut self,
        field: Field<Container, Any>,
        subresource: Option<&'static str>,
        [current, sent]: [Digests; 2],
    ) -> (Pod, Enforced) {
        let copy_from = |source: &Pod, pod: &mut Pod| {
            for list in REGULAR_AND_INIT {
                let sources = source.spec()[list].by(Container::NAME);
                for container in pod.spec_mut().each(list) {
                    let name = container.name();
                    if is_due(current.get(name), sent.get(name))
                        && let Some(source) = sources.get(name)
                    {
                        container.copy(field, source);
                    }
                }
            }
        };
        let (mut desired, mut edited) = (self.host_pod.clone(), self.host_pod.clone());
        copy_from(&self.wanted, &mut desired);
        let enforced = self.enforce(subresource, &mut desired);
        copy_from(&desired, &mut edited);
        (edited, enforced)
    }

    fn strategic(&self, purpose: Purpose, subresource: &'static str, spec: PodSpec) -> Action {
        Action::guarded(
            purpose,
            self.snapshot.host_address(),
            Write::Strategic(subresource),
            self.host_pod.json(),
            build!(Pod { spec: spec }).into_json(),
        )
    }
}

fn missing_from<'a>(host_pod: &Pod, debug_containers: &'a List<Container>) -> Vec<&'a Container> {
    let on_host = host_pod.spec().ephemeral_containers().by(Container::NAME);
    (debug_containers.iter())
        .filter(|container| !on_host.contains(container.name()))
        .collect()
}

/// Says whether `new` sets a value that `old` lacks. A resize keeps what the host's LimitRange added.
fn is_resized(new: &ResourceRequirements, old: &ResourceRequirements) -> bool {
    [ResourceRequirements::REQUESTS, ResourceRequirements::LIMITS]
        .into_iter()
        .any(|bound| (new[bound].iter()).any(|(name, amount)| old[bound].get(name) != Some(amount)))
}
