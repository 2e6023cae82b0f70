//! Tests a store that holds only the wanted objects.

use std::time::Duration;

use serde_json::json;
use simulator::{Interception, Request as Sent, Verb};
use tokio::time::sleep;

use super::{
    MINUTE,
    rig::{Clusters, Process, answer, succeed, until},
    widgets::{self, WIDGET, Widgets},
};
use crate::{
    Action,
    api::{Address, Key, Resource, Side},
    plan::Plan,
    runtime::{
        Change, Context, Controller, Effects, Lane, Request, Step, Watch, by_name::MOST_NAMES,
    },
};

const NODES: &str = "/api/v1/nodes";

/// Gives the virtual Widget `a/NAME` a host Widget whose spec is the `rack` label of the host node `NAME`.
#[derive(Default)]
struct Racks(Widgets);

fn node_of(key: &Address) -> Address {
    Address::on_host(Resource::NODE, key.key.name())
}

fn watches() -> Vec<Watch> {
    let mut watches = widgets::watches();
    watches.push(Watch {
        by_name: true,
        ..Watch::new(Side::Host, Resource::NODE)
    });
    watches
}

impl Controller for Racks {
    fn on_change(&mut self, change: &Change, context: &Context, effects: &mut Effects) {
        let address = change.address;
        if address.side == Side::Virtual {
            effects.want(node_of(address), change.new.is_some());
        }
        if address.resource == WIDGET {
            self.0.on_change(change, context, effects);
        } else {
            let key = Key::new("a", address.key.name());
            effects.enqueue(Address::in_virtual(WIDGET, key));
        }
    }

    fn lane(&self, key: &Address, context: &Context) -> Option<Lane> {
        self.0.lane(key, context)
    }

    fn targets(&self, key: &Address, context: &Context) -> Vec<Address> {
        [self.0.targets(key, context), vec![node_of(key)]].concat()
    }

    fn reconcile(&mut self, request: &Request, context: &Context, _: &mut Effects) -> Step {
        let address = self.0.targets(request.key, context).remove(0);
        let [widget, node, copy] = [request.key, &node_of(request.key), &address]
            .map(|it| context.find(it).map(|it| it.value()));
        let mut desired = (copy.clone()).unwrap_or_else(|| WIDGET.named(address.key.name()));
        desired["spec"] = node.map_or("none".into(), |it| it["metadata"]["labels"]["rack"].clone());
        let action = widget.and_then(|_| match copy {
            Some(copy) => Action::update(address, &copy, &desired),
            None => Some(Action::create(address, desired)),
        });
        Step::Apply(Plan {
            actions: Vec::from_iter(action),
            ..Plan::default()
        })
    }
}

fn add_node(clusters: &Clusters, name: &str) {
    let node = json!({"metadata": {"name": name, "labels": {"rack": "old"}}});
    succeed(&clusters.host, Verb::Post, NODES.into(), node);
}

fn move_node(clusters: &Clusters, name: &str) {
    let patch = json!({"metadata": {"labels": {"rack": "new"}}});
    let path = format!("{NODES}/{name}");
    succeed(&clusters.host, Verb::Merge, path, patch);
}

fn is_about(request: &Sent, node: &str) -> bool {
    request.path.starts_with(NODES) && request.path.contains(&format!("%3D{node}&"))
}

/// Counts the watches of all nodes.
fn whole_watches(clusters: &Clusters) -> usize {
    let paths = clusters.host.requests().into_iter().map(|it| it.path);
    let watches = paths.filter(|path| path.starts_with(NODES) && path.contains("watch=true"));
    watches.filter(|it| !it.contains("fieldSelector")).count()
}

fn holds(process: &Process, node: &str) -> bool {
    let address = Address::on_host(Resource::NODE, node);
    process.runtime.dispatcher().stores.find(&address).is_some()
}

#[tokio::test(start_paused = true)]
async fn an_object_is_followed_only_while_it_is_wanted() {
    let clusters = Clusters::new();
    add_node(&clusters, "used");
    add_node(&clusters, "other");
    let process = clusters
        .start_pinged(Racks::default(), watches(), true)
        .await;
    clusters.create("a", "used", "");
    clusters.create("a", "missing", "");
    until(|| clusters.on_host("a.used") == "old").await;
    until(|| clusters.on_host("a.missing") == "none").await;
    move_node(&clusters, "used");
    add_node(&clusters, "missing");
    until(|| clusters.on_host("a.used") == "new").await;
    until(|| clusters.on_host("a.missing") == "old").await;

    clusters.delete("a", "used");
    until(|| !holds(&process, "used")).await;
    let asked = clusters.host.requests().len();
    sleep(120 * MINUTE).await;

    let later = clusters.host.requests().split_off(asked);
    assert!(later.iter().any(|request| is_about(request, "missing")));
    assert!(!later.iter().any(|request| is_about(request, "used")));
    assert!(!holds(&process, "other"));
    assert_eq!(whole_watches(&clusters), 0);
}

#[tokio::test(start_paused = true)]
async fn a_key_waits_until_its_object_is_listed_and_other_keys_do_not() {
    let delay = Interception::Delay(Duration::from_secs(10));
    for interception in [delay, answer(500, None)] {
        let clusters = Clusters::new();
        add_node(&clusters, "slow");
        add_node(&clusters, "quick");
        let process = clusters
            .start_pinged(Racks::default(), watches(), true)
            .await;
        let fails = matches!(interception, Interception::Answer { .. });
        (clusters.host)
            .intercept(move |request| is_about(request, "slow").then(|| interception.clone()));
        clusters.create("a", "slow", "");
        sleep(Duration::from_secs(5)).await;
        clusters.create("a", "quick", "");
        until(|| clusters.on_host("a.quick") == "old").await;

        assert!(clusters.on_host("a.slow").is_null());
        let slow = Address::on_host(Resource::NODE, "slow");
        let is_awaited = process.runtime.dispatcher().stores.is_being_listed(&slow);
        assert_eq!(is_awaited, !fails);
        clusters.host.intercept(|_| None);
        until(|| clusters.on_host("a.slow") == "old").await;
        until(|| process.runtime.health.failing().is_empty()).await;
        assert_eq!(clusters.writes().len(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn the_whole_kind_is_watched_for_many_names_or_without_pings() {
    for (is_pinged, count) in [(true, MOST_NAMES), (false, 1)] {
        let clusters = Clusters::new();
        let _process = clusters
            .start_pinged(Racks::default(), watches(), is_pinged)
            .await;
        for name in (0..count).map(|number| format!("n{number}")) {
            add_node(&clusters, &name);
            clusters.create("a", &name, "");
            until(|| clusters.on_host(&format!("a.{name}")) == "old").await;
        }
        assert_eq!(whole_watches(&clusters) == 0, is_pinged);

        clusters.create("a", "missing", "");
        move_node(&clusters, "n0");
        until(|| clusters.on_host("a.missing") == "none").await;
        until(|| clusters.on_host("a.n0") == "new").await;
        until(|| whole_watches(&clusters) > 0).await;
        assert_eq!(clusters.writes().len(), count + 2);
    }
}
