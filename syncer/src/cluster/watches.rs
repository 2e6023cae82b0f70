//! Declares the watches that the indexes need, and the watches that several controllers ask for.

use std::net::IpAddr;

use super::{
    nodes::record::is_mirrored,
    pods::{self, has_had_host_pod, own_host_pod},
};
use crate::{
    NodeMode, Options, Planner,
    api::{
        ApiResource, Event, Key, NodeStatus, ObjectMeta, ObjectReference, Resource, ServiceSpec,
        Side, View,
    },
    object::{Fields, Object, marks},
    runtime::{Change, Context, Need, Selector, Watch},
};

/// This resource covers the host pods that lack [`marks::MANAGED_BY`], which all virtual clusters' pods have.
pub(crate) const UNLABELLED: Resource =
    Resource(&ApiResource::namespaced("v1", "Pod", "pods").labelled("unlabelled pods"));

/// Watches for the syncer's host pods that have lost the label by which the main watch selects them.
pub(crate) fn unlabelled_pods() -> Watch {
    Watch {
        selector: Some(Selector::NoLabel(marks::MANAGED_BY)),
        is_stored: false,
        trims: vec![|planner, pod| planner.names.may_be_host_name(pod.name())],
        sources: vec![|planner, pod| planner.names.was_made_for(&pod.without_spec())],
        ..Watch::of_metadata(Side::Host, UNLABELLED)
    }
}

fn need_of(context: &Context, pod: &Object) -> Need {
    let [in_virtual, on_host] =
        [Side::Virtual, Side::Host].map(|side| context.stores.count(side, Resource::POD));
    if own_host_pod(pod, context).is_some() {
        Need::Always
    } else if has_had_host_pod(pod) {
        // The host pod has gone, and the host will not remember its outcome for long.
        Need::IfRoom
    } else {
        Need::Pending(in_virtual.saturating_sub(on_host))
    }
}

/// Says whether the virtual API server's Service was created or deleted. That Service owns what the syncer
/// creates on the host.
pub(crate) fn is_new_owner(change: &Change, context: &Context) -> bool {
    let Planner { options, names, .. } = context.planner;
    change.kind() == (Side::Host, Resource::SERVICE)
        && change.address.key.name() == names.cluster
        && change.is_another_object()
        && !options.no_owner
}

/// Returns the watches that every syncer has, and that no controller need ask for: both sides' pods and
/// nodes, the Service that owns what the syncer makes on the host, and the tenant's Services.
pub(super) fn for_indexes(Planner { names, options, .. }: &Planner) -> Vec<Watch> {
    let pods = |side| Watch {
        essential: true,
        may_abridge: true,
        strategy: Some(pods::STRATEGY),
        ..Watch::new(side, Resource::POD)
    };
    let mut all = vec![
        Watch {
            selector: Some(Selector::Label(marks::MANAGED_BY, names.cluster.clone())),
            sources: vec![|planner, pod| planner.names.stands_for(&pod.without_spec())],
            ..pods(Side::Host)
        },
        Watch {
            need: Some(need_of),
            ..pods(Side::Virtual)
        },
        Watch {
            sources: vec![|_, node| is_mirrored(&node.without_spec()).then(|| node.key.clone())],
            ..Watch::new(Side::Virtual, Resource::NODE)
        },
        Watch {
            trims: vec![|planner, service| {
                service.keep_only(&[], &[]);
                service.name() == planner.names.cluster
            }],
            ..Watch::new(Side::Host, Resource::SERVICE)
        },
        service_addresses(),
    ];
    all.extend((options.node_mode != NodeMode::Placeholder).then(|| Watch {
        trims: vec![|planner, node| {
            if let Some(status) = node
                .status
                .as_mut()
                .filter(|_| !planner.options.node_images)
            {
                status.0.remove(NodeStatus::IMAGES.name());
            }
            true
        }],
        ..of_host_nodes(options, Resource::NODE)
    }));
    all
}

/// Watches the host's Nodes or CSINodes, by name if the tenant sees only the nodes that it uses.
pub(crate) fn of_host_nodes(options: &Options, resource: Resource) -> Watch {
    Watch {
        by_name: options.node_mode == NodeMode::Used && options.node_selector.is_none(),
        ..Watch::new(Side::Host, resource)
    }
}

/// Watches the address and the ports of each of the tenant's Services.
pub(crate) fn service_addresses() -> Watch {
    Watch {
        trims: vec![|_, service| {
            let spec = [ServiceSpec::CLUSTER_IP.name(), ServiceSpec::PORTS.name()];
            // A Service that has no address has no variables, so its ports are not needed.
            let address = Fields::of(service.spec.as_deref()).text(spec[0]);
            let has_address = address.parse::<IpAddr>().is_ok();
            service.keep_only(if has_address { &spec } else { &spec[..1] }, &[]);
            true
        }],
        ..Watch::new(Side::Virtual, Resource::SERVICE)
    }
}

/// Watches the marks of the syncer's own ConfigMaps or Secrets on the host, and none of their data.
pub(crate) fn own_objects(planner: &Planner, resource: Resource) -> Watch {
    Watch {
        selector: Some(Selector::Label(marks::OWNER, planner.names.cluster.clone())),
        trims: vec![|_, object| {
            object.user_metadata.keep(&[
                ObjectMeta::ANNOTATIONS.name(),
                ObjectMeta::OWNER_REFERENCES.name(),
            ]);
            object.keep_identity();
            true
        }],
        sources: vec![|_, object| Some(Key::named(&object.definition.annotation(marks::SOURCE)?))],
        ..Watch::of_metadata(Side::Host, resource)
    }
}

/// Watches the host's events about the syncer's pods. An event's source is the name of its host pod.
pub(crate) fn host_pod_events() -> Watch {
    Watch {
        selector: Some(Selector::Field("involvedObject.kind", "Pod".into())),
        trims: vec![|planner, event| {
            let about = event.rest.inside(Event::INVOLVED_OBJECT.name());
            planner
                .names
                .may_be_host_name(about.text(ObjectReference::NAME.name()))
        }],
        sources: vec![|_, event| {
            Some(Key::named(
                Event::of(&event.without_spec()).involved_object().name(),
            ))
        }],
        // A kubelet's message can quote a tenant's text of any length.
        may_abridge: true,
        ..Watch::new(Side::Host, Resource::EVENT)
    }
}
