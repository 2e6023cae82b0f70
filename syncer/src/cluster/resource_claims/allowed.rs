//! Decides whether a claim may go to the host.

use super::fields::*;
use crate::{Options, api::*, options::allows};

/// Returns an error if the claim could get a device of a class that is not allowed, or asks for more than
/// the use of a device.
pub(crate) fn check(options: &Options, claim: &ResourceClaim) -> Result<(), String> {
    let devices = claim.spec().devices();
    check_known(claim.spec(), &[ResourceClaimSpec::DEVICES.any()])?;
    check_known(
        devices,
        &[
            DeviceClaim::REQUESTS.any(),
            DeviceClaim::CONSTRAINTS,
            DeviceClaim::CONFIG.any(),
        ],
    )?;
    for request in devices.requests().iter() {
        check_known(
            request,
            &[
                DeviceRequest::NAME.any(),
                DeviceRequest::EXACTLY.any(),
                DeviceRequest::FIRST_AVAILABLE.any(),
            ],
        )?;
        // The host may choose any alternative, so each is checked as if it were the only one.
        let alternatives = (request.first_available().iter()).map(|it| ExactRequest::of(it.json()));
        for exact in alternatives.chain(Some(request.exactly()).filter(|it| !it.is_absent())) {
            check_class(options, exact.device_class_name())?;
            if exact.admin_access() == Some(true) {
                return Err(format!(
                    "Request {:?} asks for admin access, which would reach devices that others use.",
                    request.name()
                ));
            }
        }
    }
    for config in devices.config().iter() {
        let known = [DeviceConfig::REQUESTS.any(), DeviceConfig::OPAQUE.any()];
        check_known(config, &known)?;
        // Only the driver understands the parameters, which can name any host object.
        let driver = config.opaque().driver();
        if !allows(&options.allow_device_config, driver) {
            return Err(format!(
                "Parameters for driver {driver:?} are not allowed on the host. Its operator can allow them with --allow-device-config."
            ));
        }
    }
    Ok(())
}

pub(crate) fn check_class(options: &Options, class: &str) -> Result<(), String> {
    match allows(&options.allow_device_class, class) {
        true => Ok(()),
        false => Err(format!(
            "Device class {class:?} is not allowed on the host. Its operator can allow it with --allow-device-class."
        )),
    }
}

/// A newer field at one of these places could ask for a device in a way that nothing here checks.
fn check_known<V: View>(object: &V, known: &[Field<V, Any>]) -> Result<(), String> {
    let is_known = |name: &str| known.iter().any(|field| field.name() == name);
    match object.field_names().find(|name| !is_known(name)) {
        Some(name) => Err(format!(
            "The field {name:?} of a resource claim is not supported in this virtual cluster."
        )),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_ours_a_claim_gets_only_the_use_of_allowed_classes() {
        let options = Options {
            allow_device_class: vec!["gpu".into(), "nic".into()],
            allow_device_config: vec!["gpu.example.com".into()],
            ..Options::default()
        };
        let class = |name| json!({"deviceClassName": name});
        let admin = |is_on| json!({"deviceClassName": "gpu", "adminAccess": is_on});
        let second = |request| json!({"requests": [{"exactly": class("gpu")}, request]});
        let config = |driver| json!({"config": [{"opaque": {"driver": driver}}]});
        for (devices, cause) in [
            (json!({}), ""),
            (second(json!({"exactly": admin(false)})), ""),
            (second(json!({"firstAvailable": [class("nic")]})), ""),
            (config("gpu.example.com"), ""),
            (second(json!({"exactly": class("tpu")})), "\"tpu\""),
            (second(json!({"exactly": {}})), "--allow-device-class"),
            (
                second(json!({"firstAvailable": [class("gpu"), class("tpu")]})),
                "\"tpu\"",
            ),
            (second(json!({"exactly": admin(true)})), "admin access"),
            (
                second(json!({"firstAvailable": [admin(true)]})),
                "admin access",
            ),
            (second(json!({"allOf": [class("tpu")]})), "\"allOf\""),
            (json!({"future": 1}), "\"future\""),
            (json!({"config": [{"secretRef": {}}]}), "\"secretRef\""),
            (config("net.example.com"), "--allow-device-config"),
        ] {
            let claim = json!({"spec": {"devices": devices}});
            let why = check(&options, ResourceClaim::of(&claim)).err();
            let why = why.unwrap_or_default();
            assert!(
                why.contains(cause) && why.is_empty() == cause.is_empty(),
                "{claim}: {why}"
            );
        }
    }
}
