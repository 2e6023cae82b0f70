//! Passes the host's events about a host claim on to the tenant's claim.

use super::volume;
use crate::{Planner, api::*, plan::Notice, runtime::*};

pub(super) const CLAIM_EVENT: Resource =
    Resource(&ApiResource::namespaced("v1", "Event", "events").labelled("events of claims"));

/// Provisioners and resizers give these reasons. The virtual cluster's own controllers repeat the other
/// Normal events, and any other Warning gets the reason `HostWarning`.
const REASONS: [&str; 9] = [
    "Provisioning",
    "ProvisioningSucceeded",
    "ProvisioningFailed",
    "FailedBinding",
    "Resizing",
    "FileSystemResizeRequired",
    "FileSystemResizeSuccessful",
    "VolumeResizeSuccessful",
    "VolumeResizeFailed",
];

/// An event is stored only until it has been passed on.
pub(super) fn watch() -> Watch {
    Watch {
        selector: Some(Selector::Field(
            "involvedObject.kind",
            Resource::CLAIM.kind().into(),
        )),
        trims: vec![|planner, event| {
            let kept = [
                Event::INVOLVED_OBJECT.name(),
                Event::TYPE.name(),
                Event::REASON.name(),
                Event::MESSAGE.name(),
            ];
            event.rest.keep(&kept);
            let about = event.rest.inside(Event::INVOLVED_OBJECT.name());
            planner
                .names
                .may_be_host_name(about.text(ObjectReference::NAME.name()))
        }],
        sources: vec![|_, event| {
            event
                .pick::<String>(&[Event::INVOLVED_OBJECT.name(), ObjectReference::NAME.name()])
                .map(|name| Key::named(&name))
        }],
        ..Watch::new(Side::Host, CLAIM_EVENT)
    }
}

pub(super) fn report(
    planner: &Planner,
    event: &Event,
    source: &Claim,
    copy: &Claim,
) -> Option<Report> {
    let is_warning = event.r#type() == "Warning";
    let known = REASONS.into_iter().find(|it| *it == event.reason());
    let reason = known.or(is_warning.then_some("HostWarning"))?;
    let host_key = format!("{}/{}", planner.names.host_namespace, copy.name());
    let message = (event.message().replace(&host_key, source.key().as_str()))
        .replace(copy.name(), source.name())
        .replace(&format!("pvc-{}", copy.uid()), &volume::name_for(source));
    (event.involved_object().uid() == copy.uid()).then(|| Report {
        subject: Address::in_virtual(Resource::CLAIM, source.key()),
        uid: source.uid().into(),
        notice: Notice::new(reason, message),
        is_warning,
    })
}
