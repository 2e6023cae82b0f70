//! The host's storage classes, whose volumes are folders of the node.

use serde_json::json;

use super::isolation::STATE;
use crate::object::merged;
use crate::{ControlPlane, Provisioner};

/// The tenant may use them all. The first is the default, and waits for a claim's first consumer.
pub(crate) const CLASSES: [&str; 3] = ["standard", "immediate", "retained"];

pub(super) async fn start(host: &ControlPlane) -> Provisioner {
    let [standard, immediate, retained] = CLASSES;
    let is_default = json!({"storageclass.kubernetes.io/is-default-class": "true"});
    for class in [
        merged(
            Provisioner::class(standard, "WaitForFirstConsumer"),
            &json!({"metadata": {"annotations": is_default}}),
        ),
        Provisioner::class(immediate, "Immediate"),
        merged(
            Provisioner::class(retained, "Immediate"),
            &json!({"reclaimPolicy": "Retain"}),
        ),
    ] {
        host.create(&class).await;
    }
    Provisioner::start(host, |volume| {
        json!({"hostPath": {"path": format!("{STATE}/volumes/{volume}"), "type": "DirectoryOrCreate"}})
    })
    .await
}
