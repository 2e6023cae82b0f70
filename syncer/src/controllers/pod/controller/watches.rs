//! What is watched for the sake of pods.

use patch_rules::Side;
use tracing::warn;

use crate::{
    Planner,
    object::{address::Resource, marks},
    runtime::{Context, Selector, Watch},
};

pub(super) fn all(planner: &Planner) -> Vec<Watch> {
    vec![
        Watch {
            selector: Some(Selector::Label(
                marks::MANAGED_BY,
                planner.names.cluster.clone(),
            )),
            essential: true,
            source: |planner, pod| planner.names.stands_for(&pod.without_spec()),
            ..Watch::new(Side::Host, Resource::POD)
        },
        Watch {
            essential: true,
            ..Watch::new(Side::Virtual, Resource::POD)
        },
        Watch::of_metadata(Side::Virtual, Resource::NAMESPACE),
        Watch {
            trim: |Planner { names, .. }, service| {
                service.keep_service_address();
                service.name() == names.cluster || service.name() == names.dns_service()
            },
            ..Watch::new(Side::Host, Resource::SERVICE)
        },
        Watch {
            selector: Some(Selector::Field(
                "metadata.name",
                planner.workload_service_account(),
            )),
            ..Watch::of_metadata(Side::Host, Resource::SERVICE_ACCOUNT)
        },
        Watch {
            trim: |planner, claim| planner.names.may_be_host_name(claim.name()),
            ..Watch::of_metadata(Side::Host, Resource::CLAIM)
        },
    ]
}

/// Tells the operator which of vcluster's objects the host lacks, and what pods then go without.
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
    let without_account = "pods run as the namespace's default account, with no token of it";
    require(
        Resource::SERVICE_ACCOUNT,
        &planner.workload_service_account(),
        without_account,
    );
    if options.api_address.is_none() {
        require(
            Resource::SERVICE,
            &names.cluster,
            "pods start without the virtual API server's address",
        );
    }
    if options.dns_address.is_none() {
        let without_dns = if options.wait_for_dns {
            "pods that use cluster DNS wait for it"
        } else {
            "pods start with the host's DNS"
        };
        require(Resource::SERVICE, &names.dns_service(), without_dns);
    }
}
