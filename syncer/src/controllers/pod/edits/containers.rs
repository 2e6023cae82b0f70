//! Images, resources and ephemeral containers. Containers are found by name: admission adds others.

use patch_rules::{Kind, Side, Version};

use super::Edits;
use crate::{
    Action, Purpose,
    controllers::pod::{
        REGULAR_AND_INIT,
        sent::{Digests, Sent},
        translate,
    },
    object::api::*,
    plan::Write,
};

impl Edits<'_> {
    pub(super) fn images(&mut self) {
        if self.current.images == self.sent.images {
            return;
        }
        let edited = self.with_container_field(Container::IMAGE.any(), None, |sent| &sent.images);
        let sent = Sent {
            images: self.current.images.clone(),
            ..self.sent.clone()
        };
        self.patch(Purpose::Images, None, edited, &sent);
    }

    pub(super) fn ephemeral_containers(&mut self) {
        const SUBRESOURCE: &str = "ephemeralcontainers";
        let on_host = self
            .host_pod
            .spec()
            .ephemeral_containers()
            .by(Container::NAME);
        let only_new = |list: &List<Container>| {
            let new = list
                .iter()
                .filter(|container| !on_host.contains(container.name()));
            build!(PodSpec {
                ephemeral_containers: Vec::from_iter(new)
            })
        };
        let translated = only_new(&self.ephemeral);
        if translated.ephemeral_containers().is_empty() {
            return;
        }
        let untranslated = only_new(self.virtual_pod.spec().ephemeral_containers());
        if !translate::admit_containers(self.snapshot, &untranslated, self.plan) {
            return;
        }
        let mut desired = self.host_pod.clone();
        for container in translated.ephemeral_containers().iter() {
            desired
                .spec_mut()
                .ephemeral_containers_mut()
                .push(container);
        }
        let planner = self.snapshot.planner;
        let target = planner
            .target(Kind::Pod, Side::Host)
            .subresource(SUBRESOURCE);
        self.plan.note(&planner.rules.apply(
            &target,
            Some(self.host_pod.json()),
            desired.json_mut(),
        ));
        let added = only_new(desired.spec().ephemeral_containers());
        if !added.ephemeral_containers().is_empty() {
            self.plan
                .actions
                .push(self.strategic(Purpose::Debug, SUBRESOURCE, added));
        }
    }

    pub(super) fn resources(&mut self) {
        const SUBRESOURCE: &str = "resize";
        if self.current.resources == self.sent.resources {
            return;
        }
        let edited =
            self.with_container_field(Container::RESOURCES.any(), Some(SUBRESOURCE), |sent| {
                &sent.resources
            });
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
        if !spec.is_absent() {
            let version = self.snapshot.planner.host_version;
            if version < Version::new(1, 33, 0) {
                let message = format!(
                    "The host runs Kubernetes {version}. Resizing a pod in place needs 1.33."
                );
                return self.plan.warn("EditUnsupported", message);
            }
            self.plan.actions.push(
                self.strategic(Purpose::Resize, SUBRESOURCE, spec)
                    .blocking(),
            );
        }
        // The subresource drops annotations, so the record needs a write of its own.
        let sent = Sent {
            resources: self.current.resources.clone(),
            ..self.sent.clone()
        };
        self.patch(Purpose::Record, None, self.host_pod.clone(), &sent);
    }

    /// The host pod, with `field` up to date in just those containers where the tenant changed it.
    fn with_container_field(
        &mut self,
        field: Field<Container, Any>,
        subresource: Option<&'static str>,
        digests: fn(&Sent) -> &Digests,
    ) -> Pod {
        let (current, sent) = (digests(&self.current).clone(), digests(&self.sent).clone());
        let copy_from = |source: &Pod, pod: &mut Pod| {
            for list in REGULAR_AND_INIT {
                let sources = source.spec()[list].by(Container::NAME);
                for container in pod.spec_mut().each(list) {
                    let name = container.name();
                    if current.get(name) != sent.get(name)
                        && let Some(source) = sources.get(name)
                    {
                        container.copy(field, source);
                    }
                }
            }
        };
        let (mut desired, mut edited) = (self.host_pod.clone(), self.host_pod.clone());
        copy_from(&self.wanted, &mut desired);
        self.enforce(subresource, &mut desired);
        copy_from(&desired, &mut edited);
        edited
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

/// What the host's LimitRange added stays, so a resize only ever sets values.
fn is_resized(new: &ResourceRequirements, old: &ResourceRequirements) -> bool {
    [ResourceRequirements::REQUESTS, ResourceRequirements::LIMITS]
        .into_iter()
        .any(|bound| (new[bound].iter()).any(|(name, amount)| old[bound].get(name) != Some(amount)))
}
