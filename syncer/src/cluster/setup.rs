//! Collects the controllers and their needs, and merges the needs into one watch of each kind.

use std::ptr::fn_addr_eq;

use super::{Indexes, pairing, watches};
use crate::{
    Permission, Planner,
    api::{Resource, Side},
    client::Clients,
    metrics::Metrics,
    runtime::{Controller, ControllerOptions, Controllers, Runtime, Watch},
};

/// Each controller's `register` function adds the controller here, with its watches and permissions.
pub(crate) struct Setup {
    pub planner: Planner,
    pub indexes: Indexes,
    watches: Vec<Watch>,
    permissions: Vec<Permission>,
    controllers: Controllers,
}

impl Setup {
    /// Starts with the indexes and [their watches](watches::for_indexes).
    pub fn new(planner: Planner) -> Self {
        let indexes = Indexes::new();
        Self {
            watches: watches::for_indexes(&planner),
            permissions: Vec::new(),
            controllers: vec![(ControllerOptions::new("indexes"), Box::new(indexes.clone()))],
            planner,
            indexes,
        }
    }

    /// Asks for a watch, and for the permission that it needs. The store may hold more than `watch` asks for,
    /// since it also serves the other controllers.
    pub fn watch(&mut self, watch: Watch) {
        let kind = |it: &Watch| (it.side, it.resource);
        match self.watches.iter_mut().find(|it| kind(it) == kind(&watch)) {
            Some(known) => merge(known, watch),
            None => self.watches.push(watch),
        }
    }

    /// Notes a permission that a controller needs for its reads or writes.
    pub fn allow(&mut self, side: Side, resource: Resource, verbs: &[&'static str]) {
        self.allow_only(Permission::new(side, resource, verbs));
    }

    /// Notes a permission that is narrowed to a subresource or a namespace.
    pub fn allow_only(&mut self, permission: Permission) {
        self.permissions.push(permission);
    }

    pub fn add(&mut self, options: ControllerOptions, controller: impl Controller + 'static) {
        self.controllers.push((options, Box::new(controller)));
    }

    pub fn into_permissions(mut self) -> Vec<Permission> {
        self.permissions
            .extend(Runtime::permissions(&self.planner, &self.watches));
        Permission::merge(self.permissions, &self.planner.names.host_namespace)
    }

    pub fn into_runtime(self, clients: Clients, metrics: Metrics) -> Runtime {
        let mut runtime = Runtime::new(
            clients,
            self.planner,
            self.watches,
            self.controllers,
            metrics,
        );
        runtime.look_unrelated = pairing::look_unrelated;
        runtime
    }
}

/// Widens `watch` so that it also gives all that `other` asks for.
fn merge(watch: &mut Watch, other: Watch) {
    assert!(
        watch.is_stored == other.is_stored,
        "a watch that stores nothing needs a `Resource` with a label of its own"
    );
    // A server takes only one selector, and has no way to say "either of these".
    if watch.selector != other.selector {
        watch.selector = None;
    }
    watch.metadata_only &= other.metadata_only;
    watch.by_name &= other.by_name;
    watch.may_abridge &= other.may_abridge;
    watch.essential |= other.essential;
    watch.need = watch.need.or(other.need);
    watch.strategy = watch.strategy.or(other.strategy);
    if watch.trims.is_empty() || other.trims.is_empty() {
        watch.trims.clear();
    } else {
        watch.trims.extend(other.trims);
    }
    watch.sources.extend(other.sources);
    // Controllers often pass the same function, which needs to run only once for each object.
    watch.trims.dedup_by(|a, b| fn_addr_eq(*a, *b));
    watch.sources.dedup_by(|a, b| fn_addr_eq(*a, *b));
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{fixtures::planner, object::Raw, runtime::Selector};

    type Trim = fn(&Planner, &mut Raw) -> bool;

    const PORTS_OF_A: Trim = |_, raw| {
        raw.keep_only(&["ports"], &[]);
        raw.name() == "a"
    };
    const LABELS_AND_TYPE: Trim = |_, raw| {
        raw.keep_only(&["type"], &["labels"]);
        raw.name() != "c"
    };

    fn merged(watches: [Watch; 2]) -> Watch {
        let mut setup = Setup::new(planner());
        let before = setup.watches.len();
        watches.into_iter().for_each(|watch| setup.watch(watch));
        assert_eq!(setup.watches.len(), before + 1);
        setup.watches.pop().unwrap()
    }

    fn claims() -> Watch {
        Watch::new(Side::Virtual, Resource::CLAIM)
    }

    #[test]
    fn a_store_keeps_of_each_object_what_any_controller_wants_of_it() {
        let object = |name| json!({"metadata": {"name": name, "labels": {"k": "v"}}, "spec": {"ports": [1], "type": "t", "other": 1}, "status": {"phase": "p"}});
        let labelled = |name| json!({"name": name, "labels": {"k": "v"}});
        let both = [vec![PORTS_OF_A], vec![LABELS_AND_TYPE]];
        for (trims, name, expected) in [
            (
                both.clone(),
                "a",
                json!({"metadata": labelled("a"), "spec": {"ports": [1], "type": "t"}}),
            ),
            (
                both.clone(),
                "b",
                json!({"metadata": labelled("b"), "spec": {"type": "t"}}),
            ),
            (both, "c", Value::Null),
            ([vec![PORTS_OF_A], vec![]], "c", object("c")),
        ] {
            for order in [[0, 1], [1, 0]] {
                let watch = merged(order.map(|it| Watch {
                    trims: trims[it].clone(),
                    ..claims()
                }));
                let text = object(name).to_string();
                let kept = watch.trim(&planner(), Raw::parse(text.as_bytes()).unwrap());
                assert_eq!(kept.map(|it| it.value()).unwrap_or_default(), expected);
            }
        }
    }

    #[test]
    fn the_server_leaves_out_only_what_no_controller_wants() {
        let narrow = |value: &str| Watch {
            selector: Some(Selector::Label("k", value.into())),
            metadata_only: true,
            ..claims()
        };
        for (other, expected) in [
            (narrow("a"), (true, true)),
            (narrow("b"), (false, true)),
            (claims(), (false, false)),
        ] {
            let watch = merged([narrow("a"), other]);
            assert_eq!((watch.selector.is_some(), watch.metadata_only), expected);
        }
    }
}
