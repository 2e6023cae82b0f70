//! This module holds the two simulated clusters.

use std::{collections::BTreeSet, fmt, sync::Arc};

use serde_json::{Value, json};

use crate::{
    actors::{self, admission},
    object::Object,
    schedule::{Fate, HOST_NODES, Name, Policy, ServiceAct, Setting, Undo},
    server::{Reply, Request, Resource, Review, Server, Verb},
};

/// This is the virtual cluster's name.
pub(crate) const CLUSTER: &str = "vc";
pub(crate) const HOST_NAMESPACE: &str = "tenants";

/// A side is one of the two clusters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    /// The host is the cluster where pods run.
    Host,
    /// The virtual cluster is the one that the tenant uses.
    Virtual,
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Host {
            "host"
        } else {
            "virtual"
        })
    }
}

pub(crate) struct World {
    pub setting: Setting,
    pub host: Server,
    pub tenant: Server,
    pub policies: BTreeSet<Policy>,
    /// Each of these sides has at some time cordoned this node.
    pub cordons: BTreeSet<(Side, &'static str)>,
    /// A controller undoes these writes, or the syncer may still be pausing because it did.
    pub undo: Option<Undo>,
    /// This is true once that controller has stopped.
    pub gives_way: bool,
    pub had_faults: bool,
    /// This is true once something has come between a request's admission and its being stored.
    pub had_late_requests: bool,
    /// The claims with these UIDs have been put back to an earlier state.
    pub restored: BTreeSet<String>,
    /// The virtual server is about to send these requests to the syncer's webhook.
    pub reviews: Vec<(Review, Fate)>,
    /// If recording is on, this holds every request that passed admission, as admission left it.
    pub traffic: Option<Vec<(Side, Request)>>,
}

impl World {
    pub fn new(setting: Setting, now: i64, keeps_traffic: bool) -> Self {
        let server = |minor, side| {
            let mut server = Server::on(side, minor);
            server.now = now;
            if setting.short_pages {
                server.longest_page = 1;
            }
            server
        };
        let mut world = Self {
            setting,
            host: server(setting.host_minor, Side::Host),
            tenant: server(setting.virtual_minor, Side::Virtual),
            policies: BTreeSet::from_iter(
                (setting.has(|it| it.host_tolerates)).then_some(Policy::TolerateDedicated),
            ),
            cordons: BTreeSet::new(),
            undo: None,
            gives_way: false,
            had_faults: false,
            had_late_requests: false,
            restored: BTreeSet::new(),
            reviews: Vec::new(),
            traffic: keeps_traffic.then(Vec::new),
        };
        world.populate();
        world
    }

    fn populate(&mut self) {
        let named = |namespace: &str, name: &str| json!({"metadata": {"namespace": namespace, "name": name}});
        self.create(
            Side::Host,
            Resource::Namespace,
            json!({"metadata": {"name": HOST_NAMESPACE}}),
        );
        for name in ["default", "kube-system", "shop", "c", "b-x-c"] {
            self.create(
                Side::Virtual,
                Resource::Namespace,
                json!({"metadata": {"name": name}}),
            );
        }
        for namespace in ["shop", "c", "b-x-c"] {
            self.create(
                Side::Virtual,
                Resource::ServiceAccount,
                named(namespace, "default"),
            );
        }
        self.create(
            Side::Host,
            Resource::ServiceAccount,
            named(HOST_NAMESPACE, &format!("vc-workload-{CLUSTER}")),
        );
        // The tenant's pods mount a Secret of this name, and must not get this one of the host's.
        self.create(
            Side::Host,
            Resource::Secret,
            named(HOST_NAMESPACE, actors::MOUNTED),
        );
        for node in HOST_NODES {
            actors::add_host_node(self, node);
        }
        if self.setting.syncs_services {
            let mut service = named("default", "kubernetes");
            service["spec"] =
                json!({"clusterIP": "10.96.0.1", "ports": [{"name": "https", "port": 443}]});
            self.create(Side::Virtual, Resource::Service, service);
        }
        if self.setting.syncs_claims {
            actors::add_class(self);
        }
        if self.setting.syncs_resource_claims {
            actors::add_device_classes(self);
        }
        if self.setting.host_services {
            actors::act_on_service(self, ServiceAct::AddApi);
            actors::act_on_service(self, ServiceAct::AddDns);
        }
    }

    pub fn has_ever_cordoned(&self, side: Side, node: &str) -> bool {
        self.cordons.iter().any(|it| *it == (side, node))
    }

    /// Returns whether another controller has the last say on this part of an object.
    pub fn is_contested(&self, part: Undo) -> bool {
        self.undo == Some(part)
    }

    pub fn server(&self, side: Side) -> &Server {
        if side == Side::Host {
            &self.host
        } else {
            &self.tenant
        }
    }

    pub fn server_mut(&mut self, side: Side) -> &mut Server {
        if side == Side::Host {
            &mut self.host
        } else {
            &mut self.tenant
        }
    }

    pub fn all(&self, side: Side, resource: Resource) -> &[Arc<Value>] {
        self.server(side).store.all(resource)
    }

    pub fn get(
        &self,
        side: Side,
        resource: Resource,
        namespace: &str,
        name: &str,
    ) -> Option<Arc<Value>> {
        self.server(side)
            .store
            .get(resource, namespace, name)
            .cloned()
    }

    pub fn node(&self, side: Side, name: &str) -> Option<Arc<Value>> {
        self.get(side, Resource::Node, "", name)
    }

    pub fn virtual_pod(&self, name: Name) -> Option<Arc<Value>> {
        self.get(Side::Virtual, Resource::Pod, name.namespace, name.name)
    }

    /// Returns the host pod that has this pod's host name, whoever created it.
    pub fn host_pod(&self, name: Name) -> Option<Arc<Value>> {
        self.get(
            Side::Host,
            Resource::Pod,
            HOST_NAMESPACE,
            &host_name(name.namespace, name.name),
        )
    }

    pub fn send(&mut self, side: Side, request: &mut Request) -> Reply {
        if side == Side::Host
            && let Err(refusal) = admission::review(self, request)
        {
            return refusal;
        }
        if let Some(traffic) = &mut self.traffic {
            traffic.push((side, request.clone()));
        }
        self.server_mut(side).handle(request)
    }

    pub fn create(&mut self, side: Side, resource: Resource, mut object: Value) {
        object["apiVersion"] = resource.api_version().into();
        object["kind"] = resource.kind().into();
        self.send(
            side,
            &mut Request::new(Verb::Post, resource.collection(object.namespace()), object),
        );
    }

    /// Sends a write for an object. `subresource` is empty, or begins with a slash.
    pub fn write(
        &mut self,
        side: Side,
        verb: Verb,
        resource: Resource,
        object: &Value,
        subresource: &str,
        body: Value,
    ) {
        self.send(
            side,
            &mut Request::new(verb, resource.path(object) + subresource, body),
        );
    }

    pub fn patch(&mut self, side: Side, resource: Resource, object: &Value, patch: Value) {
        self.write(side, Verb::Merge, resource, object, "", patch);
    }

    pub fn patch_status(&mut self, side: Side, resource: Resource, object: &Value, status: Value) {
        let patch = Value::from_iter([("status", status)]);
        self.write(side, Verb::Merge, resource, object, "/status", patch);
    }

    pub fn delete(&mut self, side: Side, resource: Resource, object: &Value, grace: Option<i64>) {
        self.write(
            side,
            Verb::Delete,
            resource,
            object,
            "",
            json!({"gracePeriodSeconds": grace}),
        );
    }

    /// Returns a number that grows with every change on either side.
    pub fn revision(&self) -> usize {
        self.host.store.revision() + self.tenant.store.revision()
    }
}

pub(crate) fn host_name(namespace: &str, name: &str) -> String {
    format!("{name}-x-{namespace}-x-{CLUSTER}")
}
