//! Shows the tenant the host's allowed device classes. A key is the virtual class's address.

use crate::{
    Action, Options,
    api::{Object as _, *},
    cluster::{
        Setup,
        resource_claims::{
            DeviceClass, DeviceClassSpec, FLAG, api_address, check_api, check_class,
        },
    },
    object::marks,
    plan::Plan,
    runtime::*,
};

const CLASSES: Resource = Resource::DEVICE_CLASS;

pub(super) fn register(setup: &mut Setup) {
    let watch = |side| Watch {
        optional_for: Some(FLAG),
        ..Watch::new(side, CLASSES)
    };
    setup.watch(Watch {
        trims: vec![|_, class| {
            let spec = [
                DeviceClassSpec::SELECTORS.name(),
                DeviceClassSpec::EXTENDED_RESOURCE_NAME.name(),
            ];
            class.keep_only(&spec, &[]);
            true
        }],
        ..watch(Side::Host)
    });
    setup.watch(watch(Side::Virtual));
    setup.allow(Side::Virtual, CLASSES, &["create", "patch", "delete"]);
    setup.add(ControllerOptions::new("device-class"), ClassController);
}

/// Only a class's selectors are shown. Its parameters are the operator's and can name host objects, and its
/// extended resource would make a virtual scheduler look for devices that only the host knows.
pub(super) fn plan(
    options: &Options,
    address: &Address,
    [on_host, shown]: [Option<&DeviceClass>; 2],
) -> Plan {
    let (mut plan, name) = (Plan::default(), address.key.name());
    let on_host = on_host.filter(|_| check_class(options, name).is_ok());
    let is_ours =
        |class: &DeviceClass| class.label(marks::CONTROLLED_BY) == Some(marks::CONTROLLER);
    let mirror = |mut class: DeviceClass, on_host: &DeviceClass| {
        let labels = class.metadata_mut().labels_mut();
        labels.insert(marks::CONTROLLED_BY, marks::CONTROLLER);
        (class.spec_mut()).copy(DeviceClassSpec::SELECTORS, on_host.spec());
        class.into_json()
    };
    match (on_host, shown) {
        (Some(on_host), None) => {
            let mut empty = DeviceClass::from_json(CLASSES.named(name));
            *empty.spec_mut() = build!(DeviceClassSpec {});
            plan.push(Action::create(address.clone(), mirror(empty, on_host)));
        }
        (Some(on_host), Some(shown)) if is_ours(shown) => {
            let desired = mirror(shown.clone(), on_host);
            (plan.actions).extend(Action::update(address.clone(), shown.json(), &desired));
        }
        (Some(on_host), Some(other)) if other.spec().selectors() != on_host.spec().selectors() => {
            let why = "A claim for this class gets the host's class of this name, which selects other devices.";
            plan.warn("ClassNameTaken", why.into());
        }
        (None, Some(shown)) if is_ours(shown) && !shown.is_terminating() => {
            plan.push(Action::delete(address.clone(), shown.json()).only_if_unchanged());
        }
        _ => {}
    }
    plan
}

struct ClassController;

impl Controller for ClassController {
    fn on_change(&mut self, change: &Change, _: &Context, effects: &mut Effects) {
        if change.address.resource == CLASSES {
            effects.enqueue(Address::in_virtual(CLASSES, change.address.key.clone()));
        }
    }

    fn lane(&self, key: &Address, context: &Context) -> Option<Lane> {
        let verb = match (context.on_host(CLASSES, &key.key), context.find(key)) {
            (None, None) => return None,
            (_, None) => "create",
            (_, Some(_)) => "patch",
        };
        Some(Lane::on(Priority::Edit, key, verb))
    }

    fn targets(&self, key: &Address, _: &Context) -> Vec<Address> {
        vec![key.clone()]
    }

    fn reconcile(&mut self, request: &Request, context: &Context, _: &mut Effects) -> Step {
        let key = request.key;
        if check_api(context).is_err() {
            return Step::Apply(Plan {
                waits: vec![api_address()],
                ..Plan::default()
            });
        }
        if let Some(step) = Step::borrow(context, [key.clone()]) {
            return step;
        }
        let classes = [context.on_host(CLASSES, &key.key), context.find(key)];
        let classes = classes.map(|it| it.map(|it| DeviceClass::from_json(it.value())));
        let classes = classes.each_ref().map(Option::as_ref);
        Step::Apply(plan(&context.planner.options, key, classes))
    }
}
