//! Checks the declared views against the API's schema.

use std::collections::BTreeSet;

use k8s_openapi::api::{
    apps::v1 as apps, authentication::v1 as authentication, core::v1 as core,
    storage::v1 as storage,
};
use serde_json::{Value, json};

use crate::api::{json::Json, *};

/// Describes the JSON that a view expects.
pub(crate) enum Shape {
    Any,
    Scalar(&'static str),
    Time,
    List(Box<Shape>),
    Map(Box<Shape>),
    Object(&'static str, Vec<(&'static str, Shape)>),
}

#[derive(Default)]
struct Check {
    views: BTreeSet<&'static str>,
    faults: Vec<String>,
}

impl Check {
    fn kind<Real: schemars::JsonSchema>(&mut self, shape: &Shape) {
        let schema = schemars::schema_for!(Real).to_value();
        self.walk(&schema, &schema, shape, "");
    }

    fn walk(&mut self, root: &Value, schema: &Value, shape: &Shape, path: &str) {
        let reference = schema.get("$ref").or(schema["allOf"][0].get("$ref"));
        let schema = reference.map_or(schema, |to| root.pointer(&to.text()[1..]).unwrap());
        let fits = match shape {
            Shape::Any => !schema.is_null(),
            Shape::Scalar(kind) => schema["type"] == *kind && schema["format"] != "date-time",
            Shape::Time => schema["format"] == "date-time",
            Shape::List(item) => return self.walk(root, &schema["items"], item, path),
            Shape::Map(item) => {
                return self.walk(root, &schema["additionalProperties"], item, path);
            }
            Shape::Object(view, fields) => {
                self.views.insert(view);
                for (name, field) in fields {
                    let path = format!("{view}.{name}");
                    self.walk(root, &schema["properties"][name], field, &path);
                }
                schema["type"] == "object"
            }
        };
        if !fits {
            self.faults.push(path.into());
        }
    }
}

/// Checks the views that a controller declares in its own folder.
pub(crate) fn assert_in_schema<Real: schemars::JsonSchema>(shape: &Shape, declared: &[&str]) {
    let mut check = Check::default();
    check.kind::<Real>(shape);
    assert_eq!(check.faults, [""; 0]);
    assert!(declared.iter().all(|view| check.views.contains(view)));
}

#[test]
fn every_declared_field_is_in_the_apis_schema_with_its_type() {
    let mut check = Check::default();
    check.kind::<core::Namespace>(&AnyObject::shape());
    check.kind::<core::Binding>(&Binding::shape());
    check.kind::<core::ConfigMap>(&ConfigMap::shape());
    check.kind::<core::Event>(&Event::shape());
    check.kind::<core::Node>(&Node::shape());
    check.kind::<core::PersistentVolume>(&PersistentVolume::shape());
    check.kind::<core::PersistentVolumeClaim>(&Claim::shape());
    check.kind::<storage::StorageClass>(&StorageClass::shape());
    check.kind::<k8s_openapi::api::networking::v1::ServiceCIDR>(&ServiceCidr::shape());
    check.kind::<k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration>(
        &WebhookConfiguration::shape(),
    );
    check.kind::<core::Pod>(&Pod::shape());
    check.kind::<apps::DaemonSet>(&DaemonSet::shape());
    check.kind::<core::ResourceQuota>(&ResourceQuota::shape());
    check.kind::<core::Secret>(&Secret::shape());
    check.kind::<core::Service>(&Service::shape());
    check.kind::<k8s_openapi::api::coordination::v1::Lease>(&Lease::shape());
    check.kind::<k8s_openapi::api::discovery::v1::EndpointSlice>(&EndpointSlice::shape());
    check.kind::<storage::CSINode>(&CsiNode::shape());
    check.kind::<authentication::TokenRequest>(&TokenRequest::shape());
    assert_eq!(check.faults, [""; 0]);
    let mut unchecked = DECLARED.to_vec();
    unchecked.retain(|view| !check.views.contains(view));
    assert_eq!(unchecked, [""; 0], "add their kinds to this test");
}

#[test]
fn a_misspelt_misplaced_or_mistyped_field_is_noticed() {
    let fields = vec![
        ("nodeName", Text::shape()),
        ("nodename", Any::shape()),
        ("phase", Text::shape()),
        ("hostNetwork", Text::shape()),
        ("nodeSelector", List::<Text>::shape()),
    ];
    let mut check = Check::default();
    check.kind::<core::PodSpec>(&Shape::Object("S", fields));
    assert_eq!(
        check.faults,
        ["S.nodename", "S.phase", "S.hostNetwork", "S.nodeSelector"]
    );
}

#[test]
fn unknown_fields_pass_through_and_mistyped_ones_read_as_empty() {
    let mut pod = Pod::from_json(json!({"future": 1, "spec": {"future": 2, "containers": 3}}));
    assert!(pod.spec().containers().is_empty() && pod.status().phase().is_empty());
    assert_eq!(pod.spec_mut().each(PodSpec::VOLUMES).count(), 0);
    pod.spec_mut().set_node_name("n1");
    assert_eq!(
        pod.into_json(),
        json!({"future": 1, "spec": {"future": 2, "containers": 3, "nodeName": "n1"}})
    );
}

#[test]
fn a_built_object_keeps_what_is_empty_and_leaves_out_what_is_none() {
    let volume = build!(Volume {
        name: None::<&str>,
        empty_dir: build!(EmptyDirVolumeSource {})
    });
    assert_eq!(volume.into_json(), json!({"emptyDir": {}}));
}
