//! This module changes Services and PersistentVolumeClaims, as they are beside vcluster. The syncer
//! only reads them, and on the host vcluster writes them.

use serde_json::{Value, json};

use crate::{
    object::Object,
    schedule::{ClaimAct, Name, ServiceAct},
    server::Resource,
    world::{
        CLUSTER, HOST_NAMESPACE,
        Side::{self, Host, Virtual},
        World, host_name,
    },
};

/// The host's Service in front of the virtual cluster's DNS server has this name.
pub(crate) const DNS_SERVICE: &str = "kube-dns-x-kube-system-x-vc";

pub(crate) fn act_on_service(world: &mut World, act: ServiceAct) {
    match act {
        ServiceAct::Write(name, port) => write(world, Virtual, name.namespace, name.name, port),
        ServiceAct::MakeHeadless(name) => {
            create(world, Virtual, name.namespace, name.name, "None", 80)
        }
        ServiceAct::Delete(name) => {
            delete(world, Virtual, Resource::Service, name.namespace, name.name)
        }
        ServiceAct::AddApi => write(world, Host, HOST_NAMESPACE, CLUSTER, 443),
        ServiceAct::AddDns => write(world, Host, HOST_NAMESPACE, DNS_SERVICE, 53),
        ServiceAct::DeleteDns => {
            delete(world, Host, Resource::Service, HOST_NAMESPACE, DNS_SERVICE)
        }
    }
}

/// Changes the host's copy of a pod's claim. A claim has its pod's name, so two claims collide on
/// the host whenever their pods do.
pub(super) fn act_on_claim(world: &mut World, name: Name, act: ClaimAct) {
    let on_host = host_name(name.namespace, name.name);
    let cluster = match act {
        ClaimAct::Copy if world.setting.syncs_claims => return,
        ClaimAct::Copy => CLUSTER,
        ClaimAct::TakeName => "another",
        ClaimAct::Delete => return delete(world, Host, Resource::Claim, HOST_NAMESPACE, &on_host),
    };
    let claim = json!({
        "metadata": {
            "namespace": HOST_NAMESPACE,
            "name": on_host,
            "labels": {"vcluster.loft.sh/managed-by": cluster},
            "annotations": {
                "vcluster.loft.sh/object-name": name.name,
                "vcluster.loft.sh/object-namespace": name.namespace,
            },
        },
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    });
    world.create(Host, Resource::Claim, claim);
}

fn write(world: &mut World, side: Side, namespace: &str, name: &str, port: u16) {
    match world.get(side, Resource::Service, namespace, name) {
        Some(service) => world.patch(
            side,
            Resource::Service,
            &service,
            json!({"spec": {"ports": ports(port)}}),
        ),
        None => {
            // No address is given out twice, so the oracle can trace each address to its Service.
            let number = world.revision();
            let address = format!("10.96.{}.{}", 1 + number / 256, number % 256);
            create(world, side, namespace, name, &address, port);
        }
    }
}

fn create(world: &mut World, side: Side, namespace: &str, name: &str, address: &str, port: u16) {
    if world
        .get(side, Resource::Service, namespace, name)
        .is_none()
    {
        let service = json!({
            "metadata": {"namespace": namespace, "name": name},
            "spec": {"clusterIP": address, "ports": ports(port)},
        });
        world.create(side, Resource::Service, service);
    }
}

fn ports(port: u16) -> Value {
    json!([{"port": port, "protocol": "TCP"}])
}

fn delete(world: &mut World, side: Side, resource: Resource, namespace: &str, name: &str) {
    if let Some(object) = world.get(side, resource, namespace, name) {
        world.delete(side, resource, &object, None);
    }
}

/// Returns whether this virtual pod mounts a claim.
pub(crate) fn has_claim(pod: &Value) -> bool {
    !pod["spec"]["volumes"].item("name", "claim").is_null()
}
