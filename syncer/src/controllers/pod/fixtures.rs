//! Builds pods for the table tests.

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{ClusterState, Snapshot, reads};
use crate::{
    Planner, Purpose,
    api::{Key, Pod, PodSpec, Resource, View, json::Json},
    cluster::resource_claims::Unusable,
    cluster::{
        mounts::Mount,
        nodes::{VirtualNode, additions::Steering},
    },
    fixtures::{now, planner, running, with},
    plan::{Plan, Write},
};

/// Stands in for what the stores hold besides the two pods.
#[derive(Default)]
pub(crate) struct FakeCluster {
    pub node: Option<VirtualNode>,
    pub forbids_nodes: bool,
    pub mounts_are_late: bool,
    pub namespace_labels: Value,
    pub links_are_late: bool,
    pub namespaces: Vec<Value>,
    pub virtual_pods: Vec<Value>,
    pub lacks_account: bool,
    pub host_objects: Vec<(Resource, Value)>,
    pub steering: Arc<Steering>,
    /// Every resource claim has a host copy with this UID, or cannot be used for this reason.
    pub resource_claims: Option<Result<Box<str>, Unusable>>,
    /// Every extended resource stands for these device classes.
    pub device_classes: Vec<Key>,
}

impl ClusterState for FakeCluster {
    fn virtual_node(&self, _: &str) -> VirtualNode {
        self.node.unwrap_or(VirtualNode::Mirrored)
    }

    fn may_use_node(&self, _: &str) -> bool {
        !self.forbids_nodes
    }

    fn steering(&self) -> Arc<Steering> {
        self.steering.clone()
    }

    fn is_mount_ready(&self, _: &Mount) -> bool {
        !self.mounts_are_late
    }

    fn namespace(&self, name: &str) -> Option<Value> {
        Some(json!({"metadata": {"name": name, "labels": self.namespace_labels}}))
    }

    fn are_links_ready(&self, _: &Key, _: &str) -> bool {
        !self.links_are_late
    }

    fn namespaces(&self) -> Box<dyn Iterator<Item = Value> + '_> {
        Box::new(self.namespaces.iter().cloned())
    }

    fn virtual_pods(&self, uids: &BTreeSet<&str>) -> Vec<Value> {
        let all = self.virtual_pods.iter();
        (all.filter(|pod| uids.contains(pod.uid())).cloned()).collect()
    }

    fn resource_claim_copy(&self, _: &Key) -> Result<Box<str>, Unusable> {
        self.resource_claims.clone().unwrap_or(Ok("c1".into()))
    }

    fn device_classes_behind(&self, _: &str) -> Vec<Key> {
        self.device_classes.clone()
    }

    fn host_object(&self, resource: Resource, name: &str) -> Option<Value> {
        if resource == Resource::SERVICE_ACCOUNT && name == "vc-workload-vc" {
            return (!self.lacks_account).then(|| resource.named(name));
        }
        self.host_objects
            .iter()
            .find(|(kind, object)| *kind == resource && object.name() == name)
            .map(|(_, object)| object.clone())
    }
}

/// Holds one pod in both clusters, which a test changes step by step.
pub(crate) struct Story {
    pub planner: Planner,
    pub cluster: FakeCluster,
    pub tenant: Option<Value>,
    pub host: Option<Value>,
    pub deleted_host: Option<Value>,
    pub ended_before_deletion: bool,
    pub deletion_requested_at: Option<i64>,
    pub confirmed: bool,
    pub writing_since: Timestamp,
    pub late_writes_for: Option<std::time::Duration>,
}

impl Story {
    pub fn new(tenant: Value) -> Self {
        Self {
            planner: planner(),
            cluster: FakeCluster::default(),
            tenant: Some(tenant),
            host: None,
            deleted_host: None,
            ended_before_deletion: false,
            deletion_requested_at: None,
            confirmed: true,
            writing_since: Timestamp::MIN,
            late_writes_for: None,
        }
    }

    /// Returns a pod whose host pod has just been created.
    pub fn sent(tenant: Value) -> Self {
        Self::new(tenant).send()
    }

    pub fn send(mut self) -> Self {
        let stored = json!({"metadata": {"uid": "h1", "resourceVersion": "1", "generation": 1}, "status": {"phase": "Pending", "qosClass": "Burstable"}});
        self.host = Some(with(self.plan(lifecycle).actions.remove(0).body, stored));
        self
    }

    /// Returns a pod that runs in both clusters, with nothing left to write.
    pub fn running(tenant: Value) -> Self {
        Self::sent(tenant)
            .on_host(json!({"spec": {"nodeName": "n1"}}))
            .on_host(running())
            .settled(lifecycle)
    }

    pub fn on_host(mut self, patch: Value) -> Self {
        self.host = self.host.map(|host| with(host, patch));
        self
    }

    pub fn on_virtual(mut self, patch: Value) -> Self {
        self.tenant = self.tenant.map(|tenant| with(tenant, patch));
        self
    }

    /// Removes the host pod, as if the watch had shown its DELETED event.
    pub fn host_deleted(mut self) -> Self {
        self.deleted_host = self.host.take();
        self
    }

    pub fn rules(mut self, rules: &str) -> Self {
        self.planner.rules = crate::builtin_rules()
            .with("test.yaml", &format!("version: 1\nrules: [{rules}]"))
            .unwrap();
        self
    }

    pub fn plan(&self, decide: impl FnOnce(&Snapshot, &mut Plan)) -> Plan {
        let key = Key::new("shop", "web");
        let key = self.tenant.as_ref().map_or(key, Key::of);
        let snapshot = Snapshot {
            deleted_host: self.deleted_host.as_ref(),
            ended_before_deletion: self.ended_before_deletion,
            deletion_requested_at: self.deletion_requested_at,
            confirmed: self.confirmed,
            writing_since: self.writing_since,
            late_writes_for: self.late_writes_for,
            ..Snapshot::new(
                &self.planner,
                &self.cluster,
                &key,
                self.tenant.as_ref(),
                self.host.as_ref(),
                now(),
            )
        };
        let mut plan = Plan::default();
        decide(&snapshot, &mut plan);
        plan
    }

    /// Applies the planned Bindings and merge patches until none is left. Panics if that takes ten steps.
    pub fn settled(mut self, decide: impl Fn(&Snapshot, &mut Plan)) -> Self {
        for _ in 0..10 {
            let Some(action) = self
                .plan(&decide)
                .actions
                .into_iter()
                .find(|action| matches!(action.verb, Write::Bind | Write::Merge(_)))
            else {
                return self;
            };
            self = match (action.purpose, action.side()) {
                (Purpose::Bind, _) => self.on_virtual(json!({"metadata": action.body["metadata"], "spec": {"nodeName": action.body["target"]["name"]}})),
                (_, crate::Side::Virtual) => self.on_virtual(action.body),
                (_, crate::Side::Host) => self.on_host(action.body),
            };
        }
        panic!("it never comes to rest: {:?}", self.plan(decide).actions);
    }

    pub fn tenant(&self) -> &Value {
        self.tenant.as_ref().unwrap()
    }

    pub fn host(&self) -> &Value {
        self.host.as_ref().unwrap()
    }
}

/// Plans the lifecycle for pods that have only as much of a spec as a running syncer parses.
pub(crate) fn lifecycle(snapshot: &Snapshot, plan: &mut Plan) {
    with_parsed_specs(super::lifecycle::plan, snapshot, plan);
}

/// Plans for partly parsed pods, and panics if `decide` would plan anything else for whole pods.
pub(crate) fn with_parsed_specs(
    decide: fn(&Snapshot, &mut Plan),
    whole: &Snapshot,
    plan: &mut Plan,
) {
    let virtual_pod = whole.virtual_pod.map(Pod::json);
    let cut_virtual = virtual_pod
        .filter(|pod| {
            !reads::whole_virtual_spec(whole.planner, &cut_down(pod, &[PodSpec::NODE_NAME.name()]))
        })
        .map(|pod| cut_down(pod, &reads::VIRTUAL_SPEC));
    let [cut_host, cut_deleted] = [whole.host_pod.map(Pod::json), whole.deleted_host].map(|pod| {
        pod.filter(|_| !reads::whole_host_spec(whole.planner, virtual_pod))
            .map(|pod| cut_down(pod, &[PodSpec::NODE_NAME.name()]))
    });
    let parsed = Snapshot {
        virtual_pod: cut_virtual.as_ref().map(Pod::of).or(whole.virtual_pod),
        host_pod: cut_host.as_ref().map(Pod::of).or(whole.host_pod),
        deleted_host: cut_deleted.as_ref().or(whole.deleted_host),
        ..*whole
    };
    decide(&parsed, plan);
    assert_same_plan(decide, whole, plan);
}

fn cut_down(pod: &Value, spec_fields: &[&str]) -> Value {
    let mut pod = pod.clone();
    if let Some(spec) = pod.get_mut("spec").and_then(Value::as_object_mut) {
        spec.retain(|field, _| spec_fields.contains(&field.as_str()));
    }
    pod
}

fn assert_same_plan(decide: impl Fn(&Snapshot, &mut Plan), whole: &Snapshot, plan: &Plan) {
    let mut expected = Plan::default();
    decide(whole, &mut expected);
    assert!(
        plan.actions == expected.actions && format!("{plan:?}") == format!("{expected:?}"),
        "it reads a field that is not parsed for it: {plan:?}, but for whole pods {expected:?}"
    );
}
