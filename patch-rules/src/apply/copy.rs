//! This module decides what the copy of a ConfigMap or a Secret has besides its data.

use serde_json::{Value, json};

use crate::{
    apply::{inputs::Inputs, trace::Trace},
    model::{
        rules::Rules,
        target::{Kind, Target},
    },
};

const OPAQUE: &str = "Opaque";
/// A kubelet pulls images only with Secrets of these types.
const REGISTRY_TYPES: [&str; 2] = ["kubernetes.io/dockerconfigjson", "kubernetes.io/dockercfg"];
/// The target's controllers would fill a Secret of this type with a token for their own cluster.
const TOKEN_TYPE: &str = "kubernetes.io/service-account-token";

/// kubectl, kapp, Fleet, Banzai Cloud's operators and OpenShift repeat an object's data in these
/// annotations.
const ANNOTATIONS_WITH_DATA: [&str; 5] = [
    "kubectl.kubernetes.io/last-applied-configuration",
    "kapp.k14s.io/original",
    "objectset.rio.cattle.io/applied",
    "banzaicloud.com/last-applied",
    "openshift.io/token-secret.value",
];

impl Rules {
    /// Returns the labels, the annotations and the type for a copy of `source`, which is a
    /// ConfigMap or a Secret. Make no copy if the trace has a [refusal](Trace::refusal).
    ///
    /// A copy has none of its source's keys unless a rule passes them. The rules never see the
    /// data, so neither the result nor the trace can hold it.
    pub fn shape_copy(&self, target: &Target, source: &Value) -> (Value, Trace) {
        let mut source = without_data(source);
        let mut copy = json!({"metadata": {}});
        if target.kind == Kind::Secret {
            let own = source["type"].as_str().unwrap_or(OPAQUE).to_owned();
            let kept = REGISTRY_TYPES.into_iter().find(|known| *known == own);
            (source["type"], copy["type"]) = (own.into(), kept.unwrap_or(OPAQUE).into());
        }
        let trace = self.apply_with(target, Inputs::default().source(&source), None, &mut copy);
        let is_usable = |kind: &str| !kind.is_empty() && kind != TOKEN_TYPE;
        if target.kind == Kind::Secret && !copy["type"].as_str().is_some_and(is_usable) {
            copy["type"] = OPAQUE.into();
        }
        (copy, trace)
    }
}

fn without_data(source: &Value) -> Value {
    let mut metadata = source["metadata"].clone();
    if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
        annotations.retain(|key, _| !ANNOTATIONS_WITH_DATA.contains(&key.as_str()));
    }
    let others = ["apiVersion", "kind", "type", "immutable"].into_iter();
    let others = others.filter_map(|field| Some((field, source.get(field)?.clone())));
    let metadata = Some(metadata).filter(Value::is_object).unwrap_or(json!({}));
    others.chain([("metadata", metadata)]).collect()
}
