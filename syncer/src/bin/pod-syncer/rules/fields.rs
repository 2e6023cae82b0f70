//! Gives `rules check` the name and type of each field in the kinds that rules act on.
//!
//! They are kept in a JSON file, because the code that derives them would take a fifth of every sidecar's memory.

use patch_rules::Kind;
use serde_json::{Value, json};

/// This file has a JSON Schema for each type, under its name in Kubernetes' OpenAPI document.
const TYPES: &str = include_str!("fields.json");

const KINDS: [(Kind, &str); 11] = [
    (Kind::Pod, "io.k8s.api.core.v1.Pod"),
    (Kind::Node, "io.k8s.api.core.v1.Node"),
    (Kind::CsiNode, "io.k8s.api.storage.v1.CSINode"),
    (Kind::ConfigMap, "io.k8s.api.core.v1.ConfigMap"),
    (Kind::Secret, "io.k8s.api.core.v1.Secret"),
    (
        Kind::PersistentVolumeClaim,
        "io.k8s.api.core.v1.PersistentVolumeClaim",
    ),
    (Kind::Service, "io.k8s.api.core.v1.Service"),
    (Kind::ResourceClaim, "io.k8s.api.resource.v1.ResourceClaim"),
    (Kind::EndpointSlice, "io.k8s.api.discovery.v1.EndpointSlice"),
    (
        Kind::NetworkPolicy,
        "io.k8s.api.networking.v1.NetworkPolicy",
    ),
    (
        Kind::PodDisruptionBudget,
        "io.k8s.api.policy.v1.PodDisruptionBudget",
    ),
];

pub(super) fn schemas() -> impl Iterator<Item = (Kind, Value)> {
    let types: Value = serde_json::from_str(TYPES).expect("a test reads it");
    let schema = |name| json!({"$ref": format!("#/$defs/{name}"), "$defs": types});
    KINDS.map(|(kind, name)| (kind, schema(name))).into_iter()
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::{
        core::v1::{ConfigMap, Node, PersistentVolumeClaim, Pod, Secret, Service},
        discovery::v1::EndpointSlice,
        networking::v1::NetworkPolicy,
        policy::v1::PodDisruptionBudget,
        resource::v1::ResourceClaim,
        storage::v1::CSINode,
    };

    use super::*;

    /// Strips a schema down to the keywords that `rules check` reads.
    fn bare(schema: &Value) -> Value {
        let fields = schema.as_object().into_iter().flatten();
        let kept = fields.filter_map(|(key, value)| {
            let value = match key.as_str() {
                "type" | "$ref" => value.clone(),
                "items" | "additionalProperties" => bare(value),
                "allOf" => json!([bare(&value[0])]),
                "properties" => (value.as_object()?.iter())
                    .map(|(name, field)| (name, bare(field)))
                    .collect(),
                _ => return None,
            };
            Some((key, value))
        });
        kept.collect()
    }

    #[test]
    fn they_are_those_of_k8s_openapi() {
        let mut generator = schemars::SchemaGenerator::default();
        generator.subschema_for::<(Pod, Node, CSINode, ConfigMap, Secret, PersistentVolumeClaim)>();
        generator.subschema_for::<(Service, EndpointSlice, NetworkPolicy, PodDisruptionBudget)>();
        generator.subschema_for::<ResourceClaim>();
        let types = generator.take_definitions(true);
        assert!(KINDS.iter().all(|(_, name)| types.contains_key(*name)));
        let lines: Vec<_> = (types.iter())
            .map(|(name, schema)| format!("{name:?}: {}", bare(schema)))
            .collect();
        let current = format!("{{\n{}\n}}\n", lines.join(",\n"));

        if current != TYPES {
            let mut file = tempfile::NamedTempFile::new().unwrap();
            std::io::Write::write_all(&mut file, current.as_bytes()).unwrap();
            let (_, path) = file.keep().unwrap();
            panic!(
                "copy {} over src/bin/pod-syncer/rules/fields.json",
                path.display()
            );
        }
    }
}
