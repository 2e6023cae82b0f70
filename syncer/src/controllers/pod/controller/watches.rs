//! What is watched for the sake of pods.

use patch_rules::Side;
use tracing::warn;

use super::{host_pod, stands_for};
use crate::{
    HostPriorityClasses, HostServiceAccounts, Planner,
    controllers::pod::host_uid_in,
    object::{
        address::Resource,
        api::{ObjectMeta, ServiceSpec},
        marks,
        stored::Object,
    },
    runtime::{Change, Context, Need, Selector, Watch},
};

pub(super) fn all(planner: &Planner) -> Vec<Watch> {
    let options = &planner.options;
    let accounts = match options.host_service_accounts {
        HostServiceAccounts::Shared => {
            Selector::Field("metadata.name", planner.workload_service_account())
        }
        HostServiceAccounts::Synced => {
            Selector::Label(marks::MANAGED_BY, planner.names.cluster.clone())
        }
    };
    let classes = (options.host_priority_classes == HostPriorityClasses::Synced).then(|| Watch {
        selector: Some(Selector::Label(
            marks::MANAGED_BY,
            planner.names.cluster_wide_mark(),
        )),
        may_abridge: true,
        ..Watch::of_metadata(Side::Host, Resource::PRIORITY_CLASS)
    });
    let always = [
        Watch {
            selector: Some(Selector::Label(
                marks::MANAGED_BY,
                planner.names.cluster.clone(),
            )),
            essential: true,
            may_abridge: true,
            source: |planner, pod| planner.names.stands_for(&pod.without_spec()),
            ..Watch::new(Side::Host, Resource::POD)
        },
        Watch {
            essential: true,
            need: need_of,
            ..Watch::new(Side::Virtual, Resource::POD)
        },
        Watch::of_metadata(Side::Virtual, Resource::NAMESPACE),
        Watch {
            trim: |Planner { names, options, .. }, service| {
                let spec = [ServiceSpec::CLUSTER_IP.name(), ServiceSpec::SELECTOR.name()];
                service.keep_of_service(&spec, &[ObjectMeta::LABELS.name()]);
                let labels = service.user_metadata.inside(ObjectMeta::LABELS.name());
                service.name() == names.cluster
                    || service.name() == names.dns_service()
                    || options.kubelet_proxy_by_ip
                        && labels.text(marks::BELONGS_TO) == names.cluster
            },
            ..Watch::new(Side::Host, Resource::SERVICE)
        },
        Watch {
            selector: Some(accounts),
            may_abridge: true,
            ..Watch::of_metadata(Side::Host, Resource::SERVICE_ACCOUNT)
        },
        Watch {
            may_abridge: true,
            trim: |planner, claim| planner.names.may_be_host_name(claim.name()),
            ..Watch::of_metadata(Side::Host, Resource::CLAIM)
        },
    ];
    always.into_iter().chain(classes).collect()
}

fn need_of(context: &Context, pod: &Object) -> Need {
    let is_mirrored = || {
        let mark = pod.definition.annotation(marks::MIRRORED);
        mark.is_some_and(|mark| host_uid_in(&mark, &pod.uid).is_some())
    };
    let [in_virtual, on_host] =
        [Side::Virtual, Side::Host].map(|side| context.stores.count(side, Resource::POD));
    if host_pod(&pod.key, context).is_some_and(|host| stands_for(host, pod)) {
        Need::Always
    } else if is_mirrored() {
        // Its host pod has gone, and the host will not remember the outcome for long.
        Need::WhileThereIsRoom
    } else {
        Need::OneOfTheWaiting(in_virtual.saturating_sub(on_host))
    }
}

/// Whether the Service of the virtual API server has come or gone. It owns the host pods, and so all
/// else that the syncer makes.
pub(crate) fn is_new_owner(change: &Change, context: &Context) -> bool {
    let Planner { options, names, .. } = context.planner;
    change.kind() == (Side::Host, Resource::SERVICE)
        && change.address.key.name() == names.cluster
        && change.is_another_object()
        && !options.no_owner
}

/// Tells the operator which of vcluster's objects the host lacks, and what that means for pods.
pub(super) fn warn_of_missing(context: &Context) {
    let planner @ Planner { options, names, .. } = context.planner;
    let require = |resource: Resource, name: &str, consequence: &str| {
        if context.stores.get(Side::Host, resource, name).is_none() {
            warn!(
                "the host has no {} {name}: until it does, {consequence}",
                resource.kind()
            );
        }
    };
    if options.host_service_accounts == HostServiceAccounts::Shared {
        require(
            Resource::SERVICE_ACCOUNT,
            &planner.workload_service_account(),
            "pods wait for it",
        );
    }
    if options.api_address.is_none() {
        let without_api = if options.no_wait_for_api {
            "pods start with the address of the host's API server"
        } else {
            "pods wait for it"
        };
        require(Resource::SERVICE, &names.cluster, without_api);
    }
    if options.dns_address.is_none() {
        let without_dns = if options.no_wait_for_dns {
            "pods start with the host's DNS"
        } else {
            "pods that use cluster DNS wait for it"
        };
        require(Resource::SERVICE, &names.dns_service(), without_dns);
    }
}
