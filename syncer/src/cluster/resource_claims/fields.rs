//! Declares the fields of resource claims and device classes that the controllers use.

use crate::api::{view::Bool, view::views, *};

views! {
    ResourceClaim { metadata: ObjectMeta, spec: ResourceClaimSpec, status: ResourceClaimStatus }
    ResourceClaimSpec { devices: DeviceClaim }
    DeviceClaim { requests: List<DeviceRequest>, constraints: Any, config: List<DeviceConfig> }
    DeviceRequest { name: Text, exactly: ExactRequest, first_available: List<SubRequest> }
    ExactRequest { device_class_name: Text, admin_access: Bool }
    SubRequest { name: Text, device_class_name: Text }
    /// An allocation's configuration uses this view too.
    DeviceConfig { requests: List<Text>, opaque: OpaqueConfig }
    OpaqueConfig { driver: Text }

    ResourceClaimStatus { allocation: Allocation, reserved_for: List<Consumer>, devices: List<DeviceStatus> }
    Allocation { devices: AllocatedDevices, node_selector: NodeSelectorTerms }
    AllocatedDevices { results: List<AllocatedDevice>, config: List<DeviceConfig> }
    AllocatedDevice { request: Text, driver: Text, pool: Text, device: Text, admin_access: Bool }
    Consumer { api_group: Text, resource: Text, name: Text, uid: Text }
    DeviceStatus { driver: Text, pool: Text, device: Text, conditions: List<Condition>, data: Any }

    DeviceClass { metadata: ObjectMeta, spec: DeviceClassSpec }
    DeviceClassSpec { selectors: Any, extended_resource_name: Text }
}

impl Object for ResourceClaim {}
impl Object for DeviceClass {}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::resource::v1;

    use super::*;
    use crate::api::view::tests::assert_in_schema;

    #[test]
    fn every_declared_field_is_in_the_apis_schema() {
        let (of_classes, of_claims): (Vec<_>, Vec<_>) =
            (DECLARED.iter()).partition(|view| view.starts_with("DeviceClass"));
        assert_in_schema::<v1::ResourceClaim>(&ResourceClaim::shape(), &of_claims);
        assert_in_schema::<v1::DeviceClass>(&DeviceClass::shape(), &of_classes);
    }
}
