//! Shows the allowed StorageClasses of the host to the tenant. A key is the virtual class's address.

use super::{CLASS, PROVISIONER};
use crate::{
    Action, Planner, api::*, cluster::Setup, object::marks, options::allows, plan::Plan, runtime::*,
};

const IS_DEFAULT: &str = "storageclass.kubernetes.io/is-default-class";
/// A scheduler must know that such a class makes no new volume.
const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";

pub(super) fn register(setup: &mut Setup) {
    setup.watch(Watch {
        trims: vec![|planner, class| allows(&planner.options.allow_storage_class, class.name())],
        ..Watch::new(Side::Host, CLASS)
    });
    setup.watch(Watch::new(Side::Virtual, CLASS));
    setup.allow(Side::Virtual, CLASS, &["create", "patch", "delete"]);
    setup.add(ControllerOptions::new("storage-class"), ClassController);
}

fn address(name: &str) -> Address {
    Address::in_virtual(CLASS, Key::named(name))
}

/// Returns the host's default if it is allowed, and otherwise the first that the operator has listed.
fn default_class<'a>(planner: &Planner, allowed: &'a [StorageClass]) -> Option<&'a str> {
    let defaults = allowed
        .iter()
        .filter(|it| it.annotation(IS_DEFAULT) == Some("true"));
    // Of several defaults, a server takes the newest.
    let hosts = defaults.max_by_key(|it| it.metadata().creation_timestamp());
    let mut listed = planner.options.allow_storage_class.iter();
    let class =
        hosts.or_else(|| listed.find_map(|name| allowed.iter().find(|it| it.name() == name)));
    class.map(Object::name)
}

/// `allowed` holds all of the host's classes that the tenant may use.
pub(super) fn plan(
    planner: &Planner,
    name: &str,
    allowed: &[StorageClass],
    shown: Option<&StorageClass>,
) -> Plan {
    let (mut plan, on_host) = (Plan::default(), allowed.iter().find(|it| it.name() == name));
    if shown.is_some_and(|it| it.label(marks::OWNER).is_none() || it.is_terminating()) {
        return plan;
    }
    let Some(on_host) = on_host else {
        plan.actions
            .extend(shown.map(|it| Action::delete(address(name), it.json())));
        return plan;
    };
    // The provisioner and its parameters would tell the tenant about the host's storage.
    let mut desired = shown
        .cloned()
        .unwrap_or_else(|| StorageClass::from_json(CLASS.named(name)));
    desired.set_provisioner(match on_host.provisioner() {
        NO_PROVISIONER => NO_PROVISIONER,
        _ => PROVISIONER,
    });
    desired.copy(StorageClass::RECLAIM_POLICY, on_host);
    desired.copy(StorageClass::VOLUME_BINDING_MODE, on_host);
    // Those three fields cannot be changed.
    if let Some(shown) = shown.filter(|it| **it != desired) {
        plan.push(Action::delete(address(name), shown.json()));
        return plan;
    }
    desired.copy(StorageClass::ALLOW_VOLUME_EXPANSION, on_host);
    desired.copy(StorageClass::ALLOWED_TOPOLOGIES, on_host);
    desired.annotate(
        IS_DEFAULT,
        (default_class(planner, allowed) == Some(name)).then_some("true"),
    );
    (desired.metadata_mut().labels_mut()).insert(marks::OWNER, planner.names.cluster.as_str());
    plan.actions.extend(match shown {
        None => Some(Action::create(address(name), desired.into_json())),
        Some(shown) => Action::update(address(name), shown.json(), desired.json()),
    });
    plan
}

struct ClassController;

impl Controller for ClassController {
    fn on_change(&mut self, change: &Change, context: &Context, effects: &mut Effects) {
        if change.address.resource != CLASS {
            return;
        }
        effects.enqueue(address(change.address.key.name()));
        // Another class may have become the default.
        for class in context
            .stores
            .all(Side::Host, CLASS)
            .filter(|_| change.address.side == Side::Host)
        {
            effects.enqueue(address(class.key.name()));
        }
    }

    fn lane(&self, key: &Address, context: &Context) -> Option<Lane> {
        context.find(key).or(context.on_host(CLASS, &key.key))?;
        Some(Lane::on(Priority::Edit, key, "create"))
    }

    fn targets(&self, key: &Address, _: &Context) -> Vec<Address> {
        vec![key.clone()]
    }

    fn reconcile(&mut self, request: &Request, context: &Context, _: &mut Effects) -> Step {
        if let Some(step) = Step::borrow(context, [request.key.clone()]) {
            return step;
        }
        let allowed = context.stores.all(Side::Host, CLASS);
        let allowed = Vec::from_iter(allowed.map(|it| StorageClass::from_json(it.value())));
        let shown = context
            .find(request.key)
            .map(|it| StorageClass::from_json(it.value()));
        Step::Apply(plan(
            context.planner,
            request.key.key.name(),
            &allowed,
            shown.as_ref(),
        ))
    }
}
