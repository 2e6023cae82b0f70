//! A storage driver that stores nothing, but writes what a CSI provisioner and resizer write.

use serde_json::{Value, json};

use crate::object::{self, is_terminating, merged, name, text, uid};
use crate::tasks::background::Task;
use crate::{Api, ControlPlane};

const ZONE: &str = "topology.kubernetes.io/zone";

/// The provisioner of every class that names [`Self::NAME`]. Dropping it stops it.
///
/// A volume is in the zone of its claim's selected node, or else in any. The host's own controller binds it.
pub struct Provisioner {
    _tasks: [Task; 2],
}

impl Provisioner {
    /// What a class gives as its `provisioner`.
    pub const NAME: &str = "disks.example.com";
    /// A claim of this size gets no volume, and a Warning event.
    pub const TOO_LARGE: &str = "1Pi";

    /// Starts it. `source` takes a volume's name, and returns the part of its spec that says where the data is.
    pub async fn start(host: &ControlPlane, source: fn(&str) -> Value) -> Self {
        let mut claims = host.watch("/api/v1/persistentvolumeclaims").await;
        let mut volumes = host.watch("/api/v1/persistentvolumes").await;
        let [api, other] = [Api::clone(host), Api::clone(host)];
        let provisions = Task::spawn(async move {
            loop {
                let change = claims.next().await;
                if !change.deleted && !is_terminating(&change.object) {
                    serve(&api, &change.object, source).await;
                }
            }
        });
        let deletes = Task::spawn(async move {
            loop {
                let volume = volumes.next().await.object;
                let is_ours = volume["metadata"]["annotations"]["pv.kubernetes.io/provisioned-by"]
                    == Self::NAME;
                let is_due = volume["status"]["phase"] == "Released"
                    && volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete";
                if is_ours && is_due {
                    other.delete(&object::path(&volume)).await;
                }
            }
        });
        Self {
            _tasks: [provisions, deletes],
        }
    }

    /// A source for volumes that no kubelet mounts.
    pub fn csi(volume: &str) -> Value {
        json!({"csi": {"driver": Self::NAME, "volumeHandle": format!("handle-of-{volume}")}})
    }

    /// A class of this provisioner, with `Immediate` or `WaitForFirstConsumer` as its mode.
    pub fn class(name: &str, mode: &str) -> Value {
        json!({
            "apiVersion": "storage.k8s.io/v1",
            "kind": "StorageClass",
            "metadata": {"name": name},
            "provisioner": Self::NAME,
            "volumeBindingMode": mode,
            "allowVolumeExpansion": true,
        })
    }
}

/// A write may fail because the claim has changed or gone. The watch then shows the claim again.
async fn serve(api: &Api, claim: &Value, source: fn(&str) -> Value) {
    let (annotations, spec) = (&claim["metadata"]["annotations"], &claim["spec"]);
    if annotations["volume.kubernetes.io/storage-provisioner"] != Provisioner::NAME {
        return;
    }
    let (size, volume) = (
        &spec["resources"]["requests"],
        format!("pvc-{}", uid(claim)),
    );
    let reference = json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim",
        "namespace": claim["metadata"]["namespace"], "name": name(claim), "uid": uid(claim),
    });
    if size["storage"] == Provisioner::TOO_LARGE {
        let event = json!({
            "apiVersion": "v1", "kind": "Event",
            "metadata": {"namespace": reference["namespace"], "name": format!("{}.1", name(claim))},
            "involvedObject": reference, "type": "Warning", "reason": "ProvisioningFailed",
            "message": format!("no room for {}/{}", text(&reference["namespace"]), name(claim)),
        });
        api.try_create(&event).await.ok();
    } else if spec["volumeName"].is_null() {
        let class = format!(
            "/apis/storage.k8s.io/v1/storageclasses/{}",
            text(&spec["storageClassName"])
        );
        let mut volume = json!({
            "apiVersion": "v1", "kind": "PersistentVolume",
            "metadata": {"name": volume, "annotations": {"pv.kubernetes.io/provisioned-by": Provisioner::NAME}},
            "spec": merged(source(&volume), &json!({
                "capacity": size, "accessModes": spec["accessModes"], "volumeMode": spec["volumeMode"],
                "storageClassName": spec["storageClassName"], "claimRef": reference,
                "persistentVolumeReclaimPolicy": api.get(&class).await["reclaimPolicy"],
            })),
        });
        if let Some(node) = annotations["volume.kubernetes.io/selected-node"].as_str() {
            let node = api.get(&format!("/api/v1/nodes/{node}")).await;
            if let Some(zone) = node["metadata"]["labels"].get(ZONE) {
                let term = json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]});
                volume["spec"]["nodeAffinity"] = json!({"required": {"nodeSelectorTerms": [term]}});
            }
        }
        api.try_create(&volume).await.ok();
    } else if claim["status"]["phase"] == "Bound" && claim["status"]["capacity"] != *size {
        let volume = format!("/api/v1/persistentvolumes/{volume}");
        api.try_patch(&volume, &json!({"spec": {"capacity": size}}))
            .await
            .ok();
        let status = format!("{}/status", object::path(claim));
        api.try_patch(&status, &json!({"status": {"capacity": size}}))
            .await
            .ok();
    }
}
