//! This controller of a made-up kind gives each virtual Widget a host Widget with the same spec.

use std::sync::{Arc, Mutex};

use crate::{
    Action,
    api::{Address, ApiResource, Key, Resource, Side},
    plan::Plan,
    runtime::{
        Change, Context, Controller, Effects, Lane, Operation, Priority, Request, Signal, Step,
        Watch,
    },
};

pub const WIDGET: Resource = Resource(&ApiResource::namespaced(
    "example.com/v1",
    "Widget",
    "widgets",
));

/// The controller panics on a Widget with this spec.
pub const POISON: &str = "poison";
/// The controller reads a Widget with this spec from the server.
pub const UNSURE: &str = "unsure";

#[derive(Default)]
pub struct Widgets {
    /// Records each warning as `KEY REASON`.
    pub warnings: Arc<Mutex<Vec<String>>>,
}

fn copy_of(key: &Address) -> Address {
    Address::on_host(WIDGET, &key.key.as_str().replace('/', "."))
}

impl Controller for Widgets {
    fn on_change(&mut self, change: &Change, _: &Context, effects: &mut Effects) {
        let key = change.sources().next().unwrap_or(&change.address.key);
        effects.enqueue(Address::in_virtual(WIDGET, key.clone()));
    }

    fn on_signal(&mut self, signal: Signal, _: &Context, _: &mut Effects) {
        let Signal::Reported(report) = signal else {
            return;
        };
        let warning = format!("{} {}", report.subject.key, report.notice.reason);
        self.warnings.lock().unwrap().push(warning);
    }

    fn lane(&self, key: &Address, context: &Context) -> Option<Lane> {
        let widget = context.find(key).or(context.find(&copy_of(key)))?;
        let priority = if widget.key.name().ends_with("urgent") {
            Priority::Status
        } else {
            Priority::Create
        };
        Some(Lane::new(
            priority,
            Operation::new(Side::Host, WIDGET, "create"),
            key.key.namespace(),
        ))
    }

    fn targets(&self, key: &Address, _: &Context) -> Vec<Address> {
        vec![copy_of(key)]
    }

    fn reconcile(&mut self, request: &Request, context: &Context, _: &mut Effects) -> Step {
        if let Some(step) = Step::borrow(context, [request.key.clone()]) {
            return step;
        }
        let address = copy_of(request.key);
        let [widget, copy] =
            [request.key, &address].map(|it| context.find(it).map(|it| it.value()));
        let action = match (widget, copy) {
            (Some(widget), _) if widget["spec"] == POISON => panic!("a bug"),
            (Some(widget), _) if widget["spec"] == UNSURE && request.reads.is_empty() => {
                let address = request.key.clone();
                return Step::Read(address);
            }
            (Some(widget), copy) => {
                let mut desired = copy
                    .clone()
                    .unwrap_or_else(|| WIDGET.named(address.key.name()));
                desired["spec"] = widget["spec"].clone();
                match copy {
                    Some(copy) => Action::update(address, &copy, &desired),
                    None => Some(Action::create(address, desired)),
                }
            }
            (None, copy) => copy.map(|copy| Action::delete(address, &copy)),
        };
        Step::Apply(Plan {
            actions: Vec::from_iter(action),
            ..Plan::default()
        })
    }
}

pub fn watches() -> Vec<Watch> {
    let copies = Watch {
        sources: vec![|_, copy| Some(Key::named(&copy.key.as_str().replace('.', "/")))],
        ..Watch::new(Side::Host, WIDGET)
    };
    vec![copies, Watch::new(Side::Virtual, WIDGET)]
}
