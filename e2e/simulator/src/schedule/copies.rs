//! This module defines, generates and describes the steps about the kinds that `--sync` copies.

use std::fmt::{self, Display, Formatter};

use fastrand::Rng;

use super::{Name, Setting, Step, generator::pick};
use crate::server::Resource;

/// The tenant does the first four to a source. The host does the others to whatever has its copy's
/// name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum CopyAct {
    /// The tenant creates or edits a budget, a policy or a slice. The number picks its content.
    Write(u8),
    /// The tenant creates or edits a Service, which passes through the webhook if there is one.
    Request(Shape, Fate),
    Delete,
    /// The tenant deletes the webhook's configuration.
    RemoveWebhook,
    DeleteCopy,
    EditCopy,
    Annotate,
    StripLabel,
    Finalizer,
    /// Someone else creates an object of this name, or deletes theirs again.
    TakeName(bool),
    /// Someone else creates a Service with the lowest free address and node port, or deletes it.
    TakeAddress(bool),
    /// A load balancer gets its address.
    Provision,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Shape {
    ClusterIp { port: u16 },
    NodePort(Option<u16>),
    LoadBalancer,
    Headless,
}

/// A fate says what the server does with a request once the webhook has allowed it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fate {
    Stored,
    /// It stores the request after this many seconds, as when a later webhook is slow.
    Slow(u8),
    /// A later step of admission refuses it.
    Refused,
}

impl Setting {
    pub fn copied_kinds(&self) -> Vec<Resource> {
        let policies =
            [Resource::NetworkPolicy, Resource::Budget].map(|it| (it, self.syncs_policies));
        let services =
            [Resource::Service, Resource::EndpointSlice].map(|it| (it, self.syncs_services));
        let all = policies.into_iter().chain(services);
        all.filter_map(|(kind, is_on)| is_on.then_some(kind))
            .collect()
    }
}

pub(super) fn propose(rng: &mut Rng, setting: &Setting, name: Name) -> Step {
    use CopyAct::*;
    let kind = match setting.syncs_services && rng.bool() {
        true => Resource::Service,
        false => pick(rng, &setting.copied_kinds()),
    };
    let is_on = rng.u8(..3) > 0;
    let write = if kind == Resource::Service {
        let shapes = [
            Shape::ClusterIp { port: 80 },
            Shape::ClusterIp { port: 81 },
            Shape::NodePort(None),
            Shape::NodePort(Some(rng.u16(30000..30003))),
            Shape::LoadBalancer,
            Shape::LoadBalancer,
            Shape::Headless,
        ];
        let fate = match rng.u8(..8) {
            0 => Fate::Refused,
            1 => Fate::Slow(pick(rng, &[2, 12])),
            _ => Fate::Stored,
        };
        Request(pick(rng, &shapes), fate)
    } else {
        Write(rng.u8(..4))
    };
    let act = match rng.u8(..10) {
        0..5 => write,
        5 | 6 => Delete,
        7 | 8 if kind == Resource::Service => pick(
            rng,
            &[
                RemoveWebhook,
                TakeAddress(is_on),
                TakeAddress(is_on),
                Provision,
                Provision,
                DeleteCopy,
            ],
        ),
        _ => pick(
            rng,
            &[
                DeleteCopy,
                EditCopy,
                Annotate,
                StripLabel,
                Finalizer,
                TakeName(is_on),
            ],
        ),
    };
    Step::Copy(kind, name, act)
}

impl Display for CopyAct {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Write(content) => write!(f, "the tenant gives it content {content}"),
            Self::Request(shape, fate) => {
                write!(f, "the tenant asks for {shape:?}, to be {fate:?}")
            }
            Self::Delete => write!(f, "the tenant deletes it"),
            Self::RemoveWebhook => write!(f, "the tenant removes the webhook"),
            Self::DeleteCopy => write!(f, "on the host, its copy is deleted"),
            Self::EditCopy => write!(f, "on the host, its copy is edited"),
            Self::Annotate => write!(f, "on the host, its copy gets an annotation"),
            Self::StripLabel => write!(f, "on the host, its copy loses the syncer's label"),
            Self::Finalizer => write!(f, "on the host, its copy gets a finalizer"),
            Self::TakeName(true) => write!(f, "on the host, someone takes its name"),
            Self::TakeName(false) => write!(f, "on the host, someone gives its name back"),
            Self::TakeAddress(true) => {
                write!(f, "on the host, someone takes an address and a node port")
            }
            Self::TakeAddress(false) => write!(f, "on the host, someone gives them back"),
            Self::Provision => write!(f, "on the host, its load balancer gets an address"),
        }
    }
}
