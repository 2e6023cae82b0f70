//! This module does to host pods what the host's scheduler, controllers and operators do.

use serde_json::{Value, json};

use super::{
    HOST_PREFIX, MANAGED_BY, bind, devices, evict, kubelet, patch_pod, set_condition, ungate,
};
use crate::{
    object::{Object, timestamp},
    schedule::{HostAct, Name},
    server::Resource,
    taints,
    world::{CLUSTER, HOST_NAMESPACE, Side::Host, World, host_name},
};

pub(super) fn act(world: &mut World, name: Name, act: HostAct) {
    let Some(pod) = world.host_pod(name) else {
        if act == HostAct::TakeName {
            take_name(world, name);
        }
        return;
    };
    let own = format!("{HOST_PREFIX}controller");
    let has_kubelet = pod.node().is_some() && !pod.is_terminal();
    let exit_code =
        pod["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"].as_i64();
    let may_end = has_kubelet && (pod.is_terminating() || pod["spec"]["restartPolicy"] == "Never");
    let has_containers = has_kubelet && exit_code.is_none();
    match act {
        HostAct::Schedule(node)
            if (world.node(Host, node)).is_some_and(|node| taints::admits(&node, &pod))
                && devices::allocate(world, &pod, node) =>
        {
            bind(world, Host, &pod, node)
        }
        HostAct::FindNoNode if pod.node().is_none() => set_condition(
            world,
            Host,
            &pod,
            json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}),
        ),
        HostAct::Pull if has_kubelet && pod.phase() == "Pending" => {
            kubelet::report(world, &pod, kubelet::State::Waiting)
        }
        HostAct::Run { ready } if has_containers => {
            kubelet::report(world, &pod, kubelet::State::Running { ready })
        }
        HostAct::Exit(code) if may_end && has_containers => {
            kubelet::report(world, &pod, kubelet::State::Exited(code))
        }
        HostAct::End(code) if may_end => kubelet::report(
            world,
            &pod,
            kubelet::State::Ended(exit_code.unwrap_or(code)),
        ),
        HostAct::EvictUnderPressure if has_containers => {
            kubelet::report(world, &pod, kubelet::State::Evicted)
        }
        HostAct::Remove if pod.is_terminal() && pod.is_terminating() => {
            world.delete(Host, Resource::Pod, &pod, Some(0))
        }
        HostAct::Evict if !pod.is_terminal() => evict(world, Host, &pod),
        HostAct::Delete(grace) => world.delete(Host, Resource::Pod, &pod, grace),
        HostAct::Annotate => patch_pod(
            world,
            Host,
            &pod,
            json!({"metadata": {"annotations": {own: "seen"}}}),
        ),
        HostAct::AddCondition => {
            set_condition(world, Host, &pod, json!({"type": own, "status": "True"}))
        }
        HostAct::Finalizer(on) => patch_pod(
            world,
            Host,
            &pod,
            json!({"metadata": {"finalizers": on.then_some([own])}}),
        ),
        HostAct::StripLabel if pod.meta("labels")[MANAGED_BY] == CLUSTER => patch_pod(
            world,
            Host,
            &pod,
            json!({"metadata": {"labels": {MANAGED_BY: null}}}),
        ),
        HostAct::Ungate => ungate(world, Host, &pod, HOST_PREFIX),
        HostAct::Event => record_event(world, &pod),
        _ => {}
    }
}

/// Creates someone else's pod under the host name. Its marks are all correct, except that they name
/// another cluster.
fn take_name(world: &mut World, name: Name) {
    let tenant = world.virtual_pod(name);
    let annotations = json!({
        "vcluster.loft.sh/object-name": name.name,
        "vcluster.loft.sh/object-namespace": name.namespace,
        "vcluster.loft.sh/object-uid": tenant.as_ref().map_or("", |pod| pod.uid()),
    });
    let metadata = json!({
        "namespace": HOST_NAMESPACE,
        "name": host_name(name.namespace, name.name),
        "labels": {MANAGED_BY: "another"},
        "annotations": annotations,
    });
    world.create(
        Host,
        Resource::Pod,
        json!({"metadata": metadata, "spec": {"containers": [{"name": "app", "image": "theirs"}]}}),
    );
}

fn record_event(world: &mut World, pod: &Value) {
    let (name, now) = (
        format!("{}.{}", pod.name(), &pod.uid()["host-".len()..]),
        timestamp(world.host.now),
    );
    if let Some(event) = world.get(Host, Resource::Event, HOST_NAMESPACE, &name) {
        let count = event["count"].as_i64().map(|count| count + 1);
        return world.patch(
            Host,
            Resource::Event,
            &event,
            json!({"count": count, "lastTimestamp": now}),
        );
    }
    let event = json!({
        "metadata": {"namespace": HOST_NAMESPACE, "name": name},
        "involvedObject": {
            "apiVersion": "v1",
            "kind": "Pod",
            "namespace": HOST_NAMESPACE,
            "name": pod.name(),
            "uid": pod.uid(),
        },
        "type": "Normal",
        "reason": "Pulling",
        "message": pod.uid(),
        "source": {"component": "kubelet"},
        "count": 1,
        "firstTimestamp": now,
        "lastTimestamp": now,
    });
    world.create(Host, Resource::Event, event);
}
