//! Runs every plan on random objects: well-typed objects with extreme values, and objects with arbitrary JSON
//! in any field. Besides what each test asserts, nothing may panic or overflow.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::{
    Action, Purpose, Side,
    api::{json::Json, view::tests::Shape, *},
    cluster::{mounts::Mount, nodes::Usage, service_links},
    controllers::{
        event,
        mount::copies,
        node,
        pod::{self, fixtures::Story},
        token,
    },
    fixtures::{exited, now, planner, tenant, terminating, with},
    object::marks,
    plan::Plan,
};

const SEEDS: u64 = 1000;

const TEXTS: [&str; 24] = [
    "",
    "app",
    "web",
    "n1",
    "True",
    "False",
    "Ready",
    "PodScheduled",
    "DisruptionTarget",
    "Running",
    "Failed",
    "Exists",
    "NotIn",
    "ClusterFirstWithHostNet",
    "status: [",
    "é.é-",
    "../x?y#%\n\0",
    "/",
    "10.0.0.1",
    r#"{"labels":{"keys":[""]}}"#,
    marks::SENT,
    marks::MIRRORED,
    marks::MANAGED_BY,
    marks::OBJECT_UID,
];
const NUMBERS: [i64; 7] = [i64::MIN, -1, 0, 1, 30, i32::MAX as i64, i64::MAX];
const TIMES: [&str; 5] = [
    "0001-01-01T00:00:00Z",
    "1970-01-01T00:00:00Z",
    "2030-01-01T00:09:59Z",
    "9999-12-30T22:00:00Z",
    "9999-12-31T23:59:59Z",
];

struct Generator {
    rng: Rng,
    is_well_typed: bool,
}

impl Generator {
    fn all() -> impl Iterator<Item = (u64, Self)> {
        (0..SEEDS).map(|seed| {
            (
                seed,
                Self {
                    rng: Rng::with_seed(seed),
                    is_well_typed: seed % 2 == 0,
                },
            )
        })
    }

    fn pick<T: Copy>(&mut self, all: &[T]) -> T {
        all[self.rng.usize(..all.len())]
    }

    fn text(&mut self) -> String {
        let times = self.pick(&[1, 1, 1, 1, 1, 1, 1, 100]);
        self.pick(&TEXTS).repeat(times)
    }

    fn value(&mut self, shape: &Shape) -> Value {
        if !self.is_well_typed && self.rng.u8(..12) == 0 {
            return self.arbitrary();
        }
        let count = self.rng.usize(..4);
        match shape {
            Shape::Any => self.arbitrary(),
            Shape::Scalar("string") => self.text().into(),
            Shape::Scalar("integer") => self.pick(&NUMBERS).into(),
            Shape::Scalar(_) => self.rng.bool().into(),
            Shape::Time => self.pick(&TIMES).into(),
            Shape::List(item) => (0..count).map(|_| self.value(item)).collect(),
            Shape::Map(item) => (0..count)
                .map(|_| (self.text(), self.value(item)))
                .collect(),
            Shape::Object(_, fields) => {
                // With most fields at once, nearly every pod would be refused before it is translated.
                let odds = (fields.len() / 5).max(2);
                let mut object = json!({});
                for (name, field) in fields {
                    if self.rng.usize(..odds) == 0 {
                        object[name] = self.value(field);
                    }
                }
                object
            }
        }
    }

    fn arbitrary(&mut self) -> Value {
        match self.rng.u8(..7) {
            0 => Value::Null,
            1 => self.rng.bool().into(),
            2 => self.pick(&[0.5, -1e300]).into(),
            3 => self.pick(&NUMBERS).into(),
            4 => self.text().into(),
            5 => json!([self.arbitrary(), self.arbitrary()]),
            _ => json!({self.text(): self.arbitrary()}),
        }
    }

    /// Returns `base` with random values in some fields. Its name and UID stay, as on a server.
    fn changed<V: View>(&mut self, base: &Value) -> Value {
        let mut object = with(base.clone(), self.value(&V::shape()));
        for field in ["name", "namespace", "uid"] {
            object
                .at("metadata")
                .put(field, base["metadata"][field].clone());
        }
        object
    }
}

/// Describes the plan's actions as the executor would log them.
fn describe(plan: &Plan) -> String {
    Vec::from_iter(plan.actions.iter().map(Action::to_string)).join("; ")
}

#[test]
fn a_pods_plans_write_only_its_own_objects_and_keep_its_marks() {
    let live = || Story::running(tenant());
    let mut purposes = Vec::new();
    for (seed, mut generator) in Generator::all() {
        let mut story = match generator.rng.u8(..6) {
            0 => Story::new(tenant()),
            1 => Story::sent(tenant()),
            2 => live().on_host(terminating(30)).on_host(exited(1)),
            3 => live().host_deleted(),
            _ => live(),
        };
        for pod in [&mut story.tenant, &mut story.host, &mut story.deleted_host]
            .into_iter()
            .flatten()
        {
            *pod = generator.changed::<Pod>(pod);
        }
        let plan = story.plan(|snapshot, plan| {
            pod::lifecycle::plan(snapshot, plan);
            pod::edits::plan(snapshot, plan);
            if let Some(pods) = snapshot.virtual_pod.zip(snapshot.host_pod) {
                token::secret::plan(&snapshot.planner.names, pods.into(), None, plan);
            }
        });
        let context = format!("seed {seed}: {}", describe(&plan));
        let names = &story.planner.names;
        for action in plan.actions.iter().filter(|action| action.kind() == "Pod") {
            purposes.push(action.purpose);
            match action.side() {
                Side::Virtual => assert_eq!(action.name(), "shop/web", "{context}"),
                Side::Host => assert_eq!(action.name(), "web-x-shop-x-vc", "{context}"),
            }
            let result = match action.purpose {
                Purpose::Create => action.body.clone(),
                Purpose::Metadata => with(story.host().clone(), action.body.clone()),
                _ => continue,
            };
            let source = names.source(&result).map(|source| (source.pod, source.uid));
            assert_eq!(
                source,
                Some((Key::new("shop", "web"), "v1".into())),
                "{context}"
            );
        }
    }
    for purpose in [
        Purpose::Create,
        Purpose::Status,
        Purpose::Fail,
        Purpose::Delete,
        Purpose::Metadata,
        Purpose::Images,
    ] {
        assert!(purposes.contains(&purpose), "no seed reaches {purpose:?}");
    }
}

#[test]
fn a_nodes_plans_write_nothing_to_the_host() {
    let planner = planner();
    let ours =
        json!({"metadata": {"name": "n1", "labels": {marks::CONTROLLED_BY: marks::CONTROLLER}}});
    let mut writes = 0;
    for (seed, mut generator) in Generator::all() {
        let nodes = [(); 2].map(|()| generator.changed::<Node>(&ours));
        let csi_nodes = [(); 2].map(|()| generator.changed::<CsiNode>(&ours));
        let [host, shown, host_csi, shown_csi] =
            [&nodes[0], &nodes[1], &csi_nodes[0], &csi_nodes[1]]
                .map(|it| (generator.rng.u8(..4) > 0).then_some(it));
        let usage = Usage {
            hosts_pods: generator.rng.bool(),
            has_bound_pods: generator.rng.bool(),
            lingers_for: None,
        };
        let snapshot = node::Snapshot::new(&planner, "n1", [host, shown], usage, now());
        let mut plan = Plan::default();
        node::mirror::plan(&snapshot, &mut plan);
        node::csi::plan(&snapshot, host_csi, shown_csi, &mut plan);
        let is_in_bounds =
            |action: &Action| action.side() == Side::Virtual && action.name() == "n1";
        assert!(
            plan.actions.iter().all(is_in_bounds),
            "seed {seed}: {}",
            describe(&plan)
        );
        writes += plan.actions.len();
    }
    assert!(writes > 100, "{writes}");
}

#[test]
fn a_copy_is_ours_and_an_event_stays_in_its_pods_namespace() {
    let (planner, mut events) = (planner(), 0);
    let mount = Mount {
        resource: Resource::SECRET,
        key: Key::new("shop", "db"),
    };
    for (seed, mut generator) in Generator::all() {
        let source = generator.value(&Secret::shape());
        let written = copies::desired(&planner, &mount, &source, &mut Plan::default()).unwrap();
        assert_eq!(written.label(marks::OWNER), Some("vc"), "seed {seed}");

        let [event, shown] = [(); 2].map(|()| generator.value(&Event::shape()));
        let (pod, shown) = (
            generator.changed::<Pod>(&tenant()),
            generator.rng.bool().then_some(&shown),
        );
        if let Some(action) = event::mirror::mirror(&planner, &event, &pod, shown) {
            assert!(
                action.name().starts_with("shop/web."),
                "seed {seed}: {action}"
            );
            events += 1;
        }

        let service = Service::from_json(generator.value(&Service::shape()));
        let variables = service_links::variables::of_service(
            "db",
            [10, 0, 0, 1].into(),
            service.spec().ports(),
        );
        assert!(
            variables.keys().all(|name| name.starts_with("DB_")),
            "seed {seed}"
        );
    }
    assert!(events > 100, "{events}");
}
