//! Describes the fields that a server has refused, so that a patch can be sent again without them.

use patch_rules::Path;
use serde_json::Value;

use crate::client::Cause;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RefusedField {
    pub path: Path,
    /// Holds the refused values. It is `None` for an immutable field, since any value would be refused.
    pub values: Option<Vec<Value>>,
}

impl RefusedField {
    /// Parses one cause of the refusal of `desired`. Returns `None` if the field cannot be omitted.
    pub fn from_cause(cause: &Cause, desired: &Value) -> Option<Self> {
        let field = cause.field.as_str();
        // A status is useless without its phase, and the metadata says who owns an object, so both stay.
        let vital = ["status", "status.phase", "spec"].contains(&field);
        if vital
            || !["status.", "spec."]
                .iter()
                .any(|root| field.starts_with(root))
        {
            return None;
        }
        let path: Path = field.parse().ok()?;
        // A path with an index applies to one object only. Only the message's end counts, since it may quote
        // a value. Container statuses hold exit codes, so they are never omitted for all pods.
        let immutable = cause.message.ends_with("field is immutable")
            && !field.contains('[')
            && !field.to_lowercase().ends_with("containerstatuses");
        let values = (!immutable).then(|| values_at(&path, desired));
        Some(Self { path, values })
    }

    /// Returns the path with `[*]` for each index and key, since a key may be a tenant's text.
    pub fn in_any_item(&self) -> String {
        let path = self.path.to_string();
        let outside_brackets = path
            .split('[')
            .map(|part| part.rsplit_once(']').map_or(part, |(_, after)| after));
        outside_brackets.collect::<Vec<_>>().join("[*]")
    }
}

fn values_at(path: &Path, object: &Value) -> Vec<Value> {
    path.select(object).into_iter().cloned().collect()
}

/// Puts the target's own value back wherever `desired` would be refused again.
pub(crate) fn leave_out(refused: &[RefusedField], current: &Value, desired: &mut Value) {
    for field in refused {
        if field
            .values
            .as_ref()
            .is_none_or(|values| *values == values_at(&field.path, desired))
        {
            field.path.ignore(current, desired);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn learn(field: &str, message: &str, patch: &Value) -> Option<RefusedField> {
        let (field, message) = (field.into(), message.into());
        RefusedField::from_cause(&Cause { field, message }, patch)
    }

    #[test]
    fn an_immutable_field_is_left_out_whatever_its_value() {
        let refused = learn(
            "status.qosClass",
            "field is immutable",
            &json!({"status": {"qosClass": "Burstable"}}),
        );
        let mut desired = json!({"status": {"phase": "Running", "qosClass": "Guaranteed"}});
        leave_out(
            refused.as_slice(),
            &json!({"status": {"qosClass": "BestEffort"}}),
            &mut desired,
        );
        assert_eq!(
            desired,
            json!({"status": {"phase": "Running", "qosClass": "BestEffort"}})
        );
    }

    #[test]
    fn a_bad_value_is_left_out_only_while_it_lasts() {
        let refused = learn(
            "status.podIP",
            "Invalid value",
            &json!({"status": {"podIP": "bad"}}),
        );
        for (address, expected) in [("bad", Value::Null), ("10.0.0.1", json!("10.0.0.1"))] {
            let mut desired = json!({"status": {"podIP": address}});
            leave_out(refused.as_slice(), &json!({"status": {}}), &mut desired);
            assert_eq!(desired["status"]["podIP"], expected);
        }
    }

    #[test]
    fn little_is_believed_of_all_objects() {
        for (field, message, of_all) in [
            (
                "status.qosClass",
                "Invalid value: \"a\": field is immutable",
                true,
            ),
            (
                "status.podIP",
                "Invalid value: \"field is immutable\": must be an address",
                false,
            ),
            ("status.conditions[0].type", "field is immutable", false),
            ("status.containerStatuses", "field is immutable", false),
            ("status.initContainerStatuses", "field is immutable", false),
        ] {
            let learned = learn(field, message, &Value::Null).unwrap();
            assert_eq!(learned.values.is_none(), of_all, "{field}");
        }
    }

    #[test]
    fn the_phase_and_the_marks_are_never_left_out() {
        for field in ["status.phase", "status", "metadata.annotations", ""] {
            assert_eq!(
                learn(field, "field is immutable", &Value::Null),
                None,
                "{field}"
            );
        }
    }
}
