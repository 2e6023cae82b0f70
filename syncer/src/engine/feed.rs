//! What is watched on each server.

use patch_rules::Side;

use super::server::{JSON, METADATA, METADATA_LIST, escaped};
use crate::{
    NodeMode, Planner,
    object::{
        address::{Address, Key, Resource},
        marks,
    },
};

/// One kind of object on one server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Feed(pub Side, pub Resource);

pub(super) const HOST_PODS: Feed = Feed(Side::Host, Resource::POD);
pub(super) const VIRTUAL_PODS: Feed = Feed(Side::Virtual, Resource::POD);

impl Feed {
    pub fn all(planner: &Planner) -> Vec<Self> {
        let host_nodes = if planner.options.node_mode == NodeMode::Placeholder {
            &[][..]
        } else {
            &[Resource::NODE, Resource::CSI_NODE]
        };
        let host = [
            Resource::POD,
            Resource::CONFIG_MAP,
            Resource::SECRET,
            Resource::SERVICE,
            Resource::SERVICE_ACCOUNT,
            Resource::CLAIM,
            Resource::EVENT,
        ]
        .iter()
        .chain(host_nodes);
        let tenant = [
            Resource::POD,
            Resource::NODE,
            Resource::CSI_NODE,
            Resource::CONFIG_MAP,
            Resource::SECRET,
            Resource::NAMESPACE,
            Resource::SERVICE,
            Resource::EVENT,
        ];
        host.map(|resource| Self(Side::Host, *resource))
            .chain(tenant.map(|resource| Self(Side::Virtual, resource)))
            .collect()
    }

    pub fn of(address: &Address) -> Self {
        Self(address.side, address.resource)
    }

    pub fn address(self, key: Key) -> Address {
        Address {
            side: self.0,
            resource: self.1,
            key,
        }
    }

    /// The start of a query, in which the server leaves out what is not ours.
    pub fn selector(self, planner: &Planner) -> String {
        let cluster = &planner.names.cluster;
        let (kind, selector) = match self {
            HOST_PODS => ("label", format!("{}={cluster}", marks::MANAGED_BY)),
            Self(Side::Host, Resource::CONFIG_MAP | Resource::SECRET)
            | Self(Side::Virtual, Resource::EVENT) => {
                ("label", format!("{}={cluster}", marks::OWNER))
            }
            Self(Side::Host, Resource::EVENT) => ("field", "involvedObject.kind=Pod".into()),
            Self(Side::Host, Resource::SERVICE_ACCOUNT) => (
                "field",
                format!("metadata.name={}", planner.workload_account()),
            ),
            _ => return "?".into(),
        };
        format!("?{kind}Selector={}&", escaped(&selector))
    }

    /// The `Accept` headers of its list and of its watch. A Secret's data is read only when a pod needs it.
    pub fn accept(self) -> (&'static str, &'static str) {
        match self.1 {
            Resource::CONFIG_MAP
            | Resource::SECRET
            | Resource::SERVICE_ACCOUNT
            | Resource::CLAIM
            | Resource::NAMESPACE => (METADATA_LIST, METADATA),
            _ => (JSON, JSON),
        }
    }
}
