//! Watches what a new pod needs on the host: Services, its service account, claims and priority class.

use tracing::warn;

use crate::{
    HostPriorityClasses, HostServiceAccounts, Planner,
    api::{Resource, ServiceSpec, Side},
    cluster::Setup,
    object::marks,
    runtime::{Context, Selector, Watch},
};

pub(super) fn register(setup: &mut Setup) {
    let Planner { options, names, .. } = &setup.planner;
    let accounts = match options.host_service_accounts {
        HostServiceAccounts::Shared => {
            Selector::Field("metadata.name", setup.planner.workload_service_account())
        }
        HostServiceAccounts::Synced => Selector::Label(marks::MANAGED_BY, names.cluster.clone()),
    };
    let on_host = |resource| Watch {
        may_abridge: true,
        ..Watch::of_metadata(Side::Host, resource)
    };
    if options.host_priority_classes == HostPriorityClasses::Synced {
        let selector = Some(Selector::Label(
            marks::MANAGED_BY,
            names.cluster_wide_mark(),
        ));
        setup.watch(Watch {
            selector,
            ..on_host(Resource::PRIORITY_CLASS)
        });
    }
    setup.watch(Watch {
        selector: Some(accounts),
        ..on_host(Resource::SERVICE_ACCOUNT)
    });
    setup.watch(Watch {
        trims: vec![|planner, claim| planner.names.may_be_host_name(claim.name())],
        ..on_host(Resource::CLAIM)
    });
    setup.watch(Watch {
        trims: vec![|Planner { names, .. }, service| {
            service.keep_only(&[ServiceSpec::CLUSTER_IP.name()], &[]);
            service.name() == names.cluster || service.name() == names.dns_service()
        }],
        ..Watch::new(Side::Host, Resource::SERVICE)
    });
}

/// Tells the operator which of vcluster's objects the host lacks, and what that means for pods.
pub(super) fn warn_of_missing(context: &Context) {
    let planner @ Planner { options, names, .. } = context.planner;
    let require = |resource: Resource, name: &str, consequence: &str| {
        if context.on_host(resource, name).is_none() {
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
