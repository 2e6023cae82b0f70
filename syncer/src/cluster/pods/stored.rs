//! Keeps the facts about a pod that are read at every change beside its JSON, so that they need no parsing.

use crate::{
    api::*,
    object::{Object, Raw, Strategy, marks},
};

const PENDING: u8 = 1;
const HAS_READINESS_GATES: u8 = 1;
const IS_DAEMON: u8 = 2;
const HAS_RESOURCE_CLAIMS: u8 = 4;

pub(crate) const STRATEGY: &Strategy = &Strategy {
    assigned_field: Some(PodSpec::NODE_NAME.name()),
    abridged_spec: &[
        PodSpec::ENABLE_SERVICE_LINKS.name(),
        PodSpec::NODE_NAME.name(),
        PodSpec::SCHEDULER_NAME.name(),
    ],
    growing_spec: &[
        PodSpec::AFFINITY.name(),
        PodSpec::EPHEMERAL_CONTAINERS.name(),
        PodSpec::NODE_SELECTOR.name(),
        PodSpec::TOLERATIONS.name(),
    ],
    has_ended: |pod| matches!(phase(pod), "Succeeded" | "Failed"),
    definition_flags: |pod, spec| {
        let has_gates = spec.has(PodSpec::READINESS_GATES.name());
        let has_claims = spec.has(PodSpec::RESOURCE_CLAIMS.name());
        (u8::from(has_gates) * HAS_READINESS_GATES)
            | (u8::from(is_daemon(pod)) * IS_DAEMON)
            | (u8::from(has_claims) * HAS_RESOURCE_CLAIMS)
    },
    status_flags: |pod| u8::from(phase(pod) == "Pending") * PENDING,
    ..*Strategy::PLAIN
};

fn phase<'a>(pod: &Raw<'a>) -> &'a str {
    (pod.status.as_ref()).map_or("", |status| status.text(PodStatus::PHASE.name()))
}

fn is_daemon(pod: &Raw) -> bool {
    #[derive(serde::Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Owner<'a> {
        api_version: &'a str,
        kind: &'a str,
    }
    let annotations = pod.user_metadata.inside(ObjectMeta::ANNOTATIONS.name());
    let owners = pod
        .user_metadata
        .get::<Vec<Owner>>(ObjectMeta::OWNER_REFERENCES.name());
    annotations.text(marks::OWNER_SET_KIND) == "DaemonSet"
        || (owners.iter().flatten()).any(|it| (it.api_version, it.kind) == ("apps/v1", "DaemonSet"))
}

/// Gives `status.phase` in only as much detail as the order of work needs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Phase {
    Pending,
    Terminal,
    Other,
}

/// Reads the facts that [`STRATEGY`] keeps, from a stored pod of either side.
pub(crate) trait StoredPod {
    fn phase(&self) -> Phase;
    fn node_name(&self) -> Option<&Key>;
    fn has_readiness_gates(&self) -> bool;
    fn has_resource_claims(&self) -> bool;
    /// Says whether this is a DaemonSet's pod, or the host pod of a DaemonSet's pod.
    fn is_daemon(&self) -> bool;
}

impl StoredPod for Object {
    fn phase(&self) -> Phase {
        match (self.has_ended, self.flags & PENDING) {
            (true, _) => Phase::Terminal,
            (false, 0) => Phase::Other,
            (false, _) => Phase::Pending,
        }
    }

    fn node_name(&self) -> Option<&Key> {
        self.definition.assigned.as_ref()
    }

    fn has_readiness_gates(&self) -> bool {
        self.definition.flags & HAS_READINESS_GATES != 0
    }

    fn has_resource_claims(&self) -> bool {
        self.definition.flags & HAS_RESOURCE_CLAIMS != 0
    }

    fn is_daemon(&self) -> bool {
        self.definition.flags & IS_DAEMON != 0
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        api::json::Json,
        fixtures::{running, tenant, with},
        object::abridged::Extras,
    };

    fn stored(pod: &Value, old: Option<&Object>) -> Object {
        let text = pod.to_string();
        let raw = Raw::parse(text.as_bytes()).unwrap();
        Object::new(Key::named(raw.name()), &raw, STRATEGY, old)
    }

    #[test]
    fn a_pod_comes_out_whole_but_for_its_managed_fields() {
        let metadata = json!({"annotations": {"note": "\"é\"\n"}, "finalizers": ["a"]});
        let newer = json!({"metadata": metadata, "spec": {"future": [1]}, "future": {"a": 1}});
        let pod = with(tenant(), newer);
        let sent = with(pod.clone(), json!({"metadata": {"managedFields": [{}]}}));
        assert_eq!(stored(&sent, None).value(), pod);
        assert_eq!(
            Raw::parse(sent.to_string().as_bytes()).unwrap().value(),
            pod
        );
        let annotation = |key| stored(&sent, None).definition.annotation(key);
        assert_eq!(
            ["note", "none"].map(annotation),
            [Some("\"é\"\n".into()), None]
        );
    }

    #[test]
    fn an_abridged_pod_is_small_and_still_says_which_it_is() {
        let long = Value::from_iter((0..5000).map(|key| (key.to_string(), key.to_string())));
        let mut annotations = long.clone();
        annotations[marks::MIRRORED] = "v1/h1".into();
        let metadata = json!({"labels": long, "annotations": annotations, "finalizers": [long]});
        let spec = json!({"nodeName": "n1", "enableServiceLinks": false, "nodeSelector": long});
        let exit = json!([{"state": {"terminated": {"exitCode": 3}}}]);
        let status = json!({"phase": "Failed", "conditions": [long], "containerStatuses": exit});
        let pod = json!({"metadata": metadata, "spec": spec, "status": status, "future": long});
        let whole = stored(&with(tenant(), pod), None);

        let abridged = whole.abridged(Extras::default());

        assert!(abridged.size() < 640 + 1024 && abridged.lacks_status);
        assert_eq!(abridged.text_len(), whole.text_len());
        assert_eq!(abridged.definition.digest, whole.definition.digest);
        let value = abridged.value();
        assert_eq!(value.annotation(marks::MIRRORED), Some("v1/h1"));
        assert_eq!(Key::of(&value), Key::of(&tenant()));
        assert_eq!(
            [&value["spec"], &value["status"]],
            [
                &json!({"nodeName": "n1", "enableServiceLinks": false}),
                &json!({"phase": "Failed"})
            ]
        );
        let again = stored(&whole.value(), Some(&abridged));
        assert_eq!(again.value(), whole.value());

        let last = whole.abridged(Extras {
            status: 1000,
            ..Extras::default()
        });
        assert!(!last.lacks_status);
        assert_eq!(last.value()["status"]["containerStatuses"], exit);
    }

    #[test]
    fn a_key_that_is_special_to_serde_json_is_only_a_key() {
        let odd = json!({"$serde_json::private::RawValue": "no JSON"});
        let everywhere = json!({"spec": {"a": odd}, "status": {"a": odd}, "future": odd});
        let pod = with(tenant(), everywhere);
        let object = stored(&pod, None);
        assert_eq!(object.value(), pod);
        assert_eq!(object.with_spec_fields(&["a"])["spec"]["a"], odd);
    }

    #[test]
    fn managed_fields_need_not_be_utf_8() {
        let text = b"{\"metadata\":{\"managedFields\":[{\"f:\xff\":{}}],\"name\":\"web\"}}";
        assert_eq!(Raw::parse(text).unwrap().name(), "web");
    }

    #[test]
    fn only_an_edit_changes_a_pods_definition() {
        let old = stored(&tenant(), None);
        let mark = json!({"annotations": {marks::MIRRORED: "v1/h1"}});
        for (change, edited) in [
            (running(), false),
            (json!({"metadata": mark, "spec": {"nodeName": "n1"}}), false),
            (json!({"metadata": {"labels": {"a": "b"}}}), true),
            (json!({"metadata": {"annotations": {"a": "b"}}}), true),
            (json!({"metadata": {"ownerReferences": [{}]}}), true),
            (json!({"spec": {"activeDeadlineSeconds": 1}}), true),
        ] {
            let pod = with(tenant(), change);
            let new = stored(&pod, Some(&old));
            assert_eq!(
                new.definition.digest != old.definition.digest,
                edited,
                "{pod}"
            );
            assert_eq!(new.value(), pod);
        }
    }
}
