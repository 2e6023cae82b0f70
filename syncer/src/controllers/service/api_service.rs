//! Makes the Service `default/kubernetes` lead to the tenant's own API server.
//!
//! An API server gives that Service the first address of its range, which on the host is the host's own API
//! server. So this is the one Service that the syncer deletes and creates again, with an address that works.

use std::net::SocketAddr;

use serde_json::{Value, json};

use super::{SERVICES, SLICES, api_service_key, slices::host_slice};
use crate::{
    Action, Cidr, Permission, Planner,
    api::{json::Json, *},
    cluster::Setup,
    copied::Snapshot,
    plan::{Notice, Plan},
    runtime::*,
};

const PORT: u16 = 443;

pub(super) fn register(setup: &mut Setup) {
    let key = api_service_key();
    let on_services = |verbs| {
        Permission::new(Side::Virtual, Resource::SERVICE, verbs).in_namespace(key.namespace())
    };
    setup.allow_only(on_services(&["create"]));
    setup.allow_only(on_services(&["delete"]).for_name(key.name()));
    setup.add(ControllerOptions::new("api-service"), ApiServiceController);
}

fn address() -> Address {
    Address::in_virtual(Resource::SERVICE, api_service_key())
}

/// Holds the objects that the plan reads. Each is null if it does not exist.
#[derive(Default)]
pub(super) struct Objects {
    pub source: Value,
    /// This is the host Service that has the virtual cluster's name.
    pub named: Value,
    pub copy: Value,
    pub slice: Value,
}

pub(super) fn plan(planner: &Planner, objects: &Objects, owner: Option<Value>) -> Plan {
    let mut plan = Plan::default();
    let named_ip = Service::of(&objects.named).spec().cluster_ip().parse().ok();
    let api = (planner.options.api_address).or(named_ip.map(|ip| SocketAddr::new(ip, PORT)));
    // If the servers' ranges do not fit, the virtual one might refuse the new Service after the old one has gone.
    let Some((api, ranges)) = api.zip(planner.host_service_ranges.as_ref()) else {
        return plan;
    };
    let is_cluster_ip = Some(api.ip()) == named_ip || Cidr::any_holds(ranges, api.ip());
    let needs_copy = !is_cluster_ip || api.port() != PORT;
    if is_cluster_ip && needs_copy {
        // A kube-proxy does not forward from one cluster IP to another.
        let why = format!(
            "This Service cannot lead to {api}. The operator must give the API server's host Service the port {PORT}."
        );
        plan.warn(Notice::SYNC_REFUSED, why);
        return plan;
    }
    plan_copies(
        planner,
        objects,
        owner,
        needs_copy.then_some(api),
        &mut plan,
    );
    let ip = match needs_copy {
        true => Service::of(&objects.copy).spec().cluster_ip().to_owned(),
        false => api.ip().to_string(),
    };
    let source = &objects.source;
    if ip.is_empty() || Service::of(source).spec().cluster_ip() == ip || source.is_terminating() {
        return plan;
    }
    if !source.is_null() {
        plan.push(Action::delete(address(), source).blocking());
    }
    plan.push(Action::create(
        address(),
        replacement(Service::of(source), &ip, api).into_json(),
    ));
    plan
}

/// Plans a host Service with one endpoint, for an API server that has no host Service of its own.
fn plan_copies(
    planner: &Planner,
    objects: &Objects,
    owner: Option<Value>,
    api: Option<SocketAddr>,
    plan: &mut Plan,
) {
    let key = api_service_key();
    // The real Service is not the source, since its UID changes and it can be missing.
    let source = json!({"metadata": {"namespace": key.namespace(), "name": key.name()}});
    let family = |api: SocketAddr| if api.is_ipv4() { "IPv4" } else { "IPv6" };
    let service = api.map(|api| {
        let mut service = Service::from_json(Resource::SERVICE.named(""));
        service.set_spec(build!(ServiceSpec {
            ports: [port(api)],
            ip_families: [family(api)]
        }));
        service.into_json()
    });
    let slice = api.map(|api| {
        let mut slice = host_slice(&planner.names.host_name(&key), family(api));
        let conditions = build!(EndpointConditions { ready: true });
        slice.set_endpoints([build!(Endpoint {
            addresses: [api.ip().to_string()],
            conditions: conditions
        })]);
        slice.set_ports([build!(EndpointPort {
            name: "https",
            protocol: "TCP",
            port: i64::from(api.port())
        })]);
        slice.into_json()
    });
    for (copies, on_host, wanted) in [
        (SERVICES, &objects.copy, service),
        (SLICES, &objects.slice, slice),
    ] {
        let snapshot = Snapshot {
            planner,
            key: &key,
            source: Some(&source),
            on_host: Some(on_host).filter(|it| !it.is_null()),
            is_live: false,
            owner: owner.clone(),
        };
        copies.plan(&snapshot, plan, |_, _| Ok(wanted));
        // The slice waits for its Service, so that it never joins a stranger's.
        if api.is_some() && snapshot.copy().is_none() {
            return;
        }
    }
}

fn port(api: SocketAddr) -> ServicePort {
    build!(ServicePort {
        name: "https",
        protocol: "TCP",
        port: i64::from(PORT),
        target_port: Any::from_json(api.port().into()),
    })
}

fn replacement(old: &Service, ip: &str, api: SocketAddr) -> Service {
    let mut service = Service::from_json(Resource::SERVICE.named(api_service_key().name()));
    let labels = [("component", "apiserver"), ("provider", "kubernetes")];
    service.metadata_mut().set_labels(Map::from_iter(labels));
    service.set_spec(build!(ServiceSpec { ports: [port(api)] }));
    if !old.spec().ports().is_empty() {
        service.spec_mut().set_ports(old.spec().ports());
    }
    service.spec_mut().set_cluster_ip(ip);
    service
}

struct ApiServiceController;

impl Controller for ApiServiceController {
    fn on_change(&mut self, change: &Change, context: &Context, effects: &mut Effects) {
        let is_named = change.kind() == (Side::Host, Resource::SERVICE)
            && change.address.key.name() == context.planner.names.cluster;
        let is_related =
            [Resource::SERVICE, Resource::ENDPOINT_SLICE].contains(&change.address.resource);
        if is_named || is_related && self.targets(&address(), context).contains(change.address) {
            effects.enqueue(address());
        }
    }

    fn on_signal(&mut self, signal: Signal, _: &Context, effects: &mut Effects) {
        if let Signal::SettingsChanged = signal {
            effects.enqueue(address());
        }
    }

    fn lane(&self, key: &Address, _: &Context) -> Option<Lane> {
        Some(Lane::on(Priority::Edit, key, "create"))
    }

    fn targets(&self, key: &Address, context: &Context) -> Vec<Address> {
        let [copy, slice] = [SERVICES, SLICES].map(|it| it.address(&key.key, context.planner));
        vec![key.clone(), copy, slice]
    }

    fn reconcile(&mut self, request: &Request, context: &Context, _: &mut Effects) -> Step {
        let (targets, planner) = (self.targets(request.key, context), context.planner);
        if let Some(step) = Step::borrow(context, targets.clone()) {
            return step;
        }
        let value = |address: &Address| {
            context
                .find(address)
                .map(|it| it.value())
                .unwrap_or_default()
        };
        let objects = Objects {
            source: value(&targets[0]),
            named: value(&Address::on_host(Resource::SERVICE, &planner.names.cluster)),
            copy: value(&targets[1]),
            slice: value(&targets[2]),
        };
        Step::Apply(plan(planner, &objects, context.owner.reference()))
    }
}
