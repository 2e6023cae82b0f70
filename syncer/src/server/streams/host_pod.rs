//! Decides whether a request may reach a host pod, and words the host's refusals for the tenant.

use http::StatusCode;
use serde_json::json;

use crate::{
    api::{Address, CONTAINER_LISTS, Container, Object as _, Pod, Resource, Side, View},
    client::RequestError,
    cluster::pods::{belong_together, messages::VirtualNames},
    object::{Names, Object},
    server::{reply::Refusal, route::Target},
};

#[derive(Debug, PartialEq)]
pub(in crate::server) struct HostPod {
    pub uid: String,
    /// The virtual pod is bound to this node.
    pub node: String,
}

impl HostPod {
    pub(super) fn address_of(names: &Names, target: &Target) -> Address {
        Address::on_host(Resource::POD, &names.host_name(&target.pod))
    }

    /// Takes the virtual pod that the target names, and whichever host pod has its host name.
    pub(super) fn of(
        names: &Names,
        target: &Target,
        pods: [Option<&Object>; 2],
    ) -> Result<Self, Refusal> {
        let lists = CONTAINER_LISTS.map(|(list, _)| list);
        let fields = lists.map(|list| list.name());
        let [Some(pod), Some(host_pod)] = pods.map(|pod| Some(pod?.with_spec_fields(&fields)))
        else {
            return Err(not_found(target));
        };
        let (pod, host_pod) = (Pod::of(&pod), Pod::of(&host_pod));
        if !belong_together(names, pod, host_pod)
            || target.uid.as_ref().is_some_and(|uid| uid != pod.uid())
        {
            return Err(not_found(target));
        }
        if let Some(name) = &target.container {
            let has = |pod: &Pod, list| {
                let containers: &crate::api::List<Container> = &pod.spec()[list];
                containers.iter().any(|it| it.name() == name)
            };
            // The lists must agree, or a debug container named after an injected one would lead into that.
            if !lists
                .into_iter()
                .any(|list| has(pod, list) && has(host_pod, list))
            {
                let why = format!(
                    "container {name:?} not found in pod {:?}",
                    target.pod.name()
                );
                return Err(Refusal::new(StatusCode::NOT_FOUND, why));
            }
        }
        Ok(Self {
            uid: host_pod.uid().into(),
            node: pod.spec().node_name().into(),
        })
    }
}

pub(super) fn not_found(target: &Target) -> Refusal {
    let why = format!("pod {:?} does not exist on the host", target.pod.name());
    Refusal::new(StatusCode::NOT_FOUND, why)
}

/// Passes on the host's refusal, with the virtual pod's name in place of the host pod's.
pub(super) fn refusal(names: &Names, target: &Target, error: &RequestError) -> Refusal {
    // A 401 or a missing permission is the syncer's own, and would read as if the caller lacked a right.
    let is_own = error.code == 401 || error.missing_permission().is_some();
    let mut refusal = match StatusCode::from_u16(error.code) {
        Ok(code) if error.code >= 400 && !is_own => Refusal::new(code, &*error.message),
        _ => Refusal::unavailable(Side::Host, error),
    };
    let pod = json!({"metadata": {"namespace": target.pod.namespace(), "name": target.pod.name()}});
    refusal.message = VirtualNames::of(names, Pod::of(&pod)).translate(&refusal.message);
    refusal
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::{
        api::Key,
        cluster::pods::STRATEGY,
        fixtures::with,
        object::{Raw, marks},
        server::route::Kind,
    };

    fn target(uid: Option<&str>, container: &str) -> Target {
        let (uid, container) = (uid.map(String::from), Some(container.into()));
        Target {
            kind: Kind::Exec,
            pod: Key::new("c", "a-x-b"),
            uid,
            container,
        }
    }

    #[test]
    fn only_the_pods_own_host_pod_and_its_own_containers_are_reached() {
        let names = Names::new("vc", "team");
        let pod = json!({
            "metadata": {"namespace": "c", "name": "a-x-b", "uid": "v1", "annotations": {marks::MIRRORED: "v1/h1"}},
            "status": {"phase": "Running"},
            "spec": {"nodeName": "n", "containers": [{"name": "app"}], "ephemeralContainers": [{"name": "debug"}, {"name": "proxy"}]},
        });
        let host_pod_of = |changes: Value, uid: &str| {
            let spec = json!({"containers": [{"name": "app"}, {"name": "proxy"}, {"name": "agent"}], "ephemeralContainers": [{"name": "debug"}]});
            let mut host_pod = json!({"metadata": {"uid": uid}, "spec": spec});
            let source = with(pod.clone(), json!({"metadata": changes}));
            names.mark_as_copy(Resource::POD, &source, &mut host_pod);
            host_pod
        };
        let own = host_pod_of(json!({}), "h1");
        let of_same_host_name = json!({"namespace": "b-x-c", "name": "a", "uid": "v2"});
        for (case, host_pod, target, is_reached) in [
            ("its container", own.clone(), target(None, "app"), true),
            ("its UID", own.clone(), target(Some("v1"), "debug"), true),
            ("another UID", own.clone(), target(Some("v0"), "app"), false),
            (
                "an injected container",
                own.clone(),
                target(None, "agent"),
                false,
            ),
            (
                "one that a debug container is named after",
                own,
                target(None, "proxy"),
                false,
            ),
            (
                "an earlier pod's",
                host_pod_of(json!({"uid": "v0"}), "h0"),
                target(None, "app"),
                false,
            ),
            (
                "another namespace's",
                host_pod_of(of_same_host_name, "h2"),
                target(None, "app"),
                false,
            ),
            (
                "a copy of its own",
                host_pod_of(json!({}), "h3"),
                target(None, "app"),
                false,
            ),
            (
                "a stranger",
                json!({"metadata": {"name": "a-x-b-x-c-x-vc", "uid": "h1"}}),
                target(None, "app"),
                false,
            ),
        ] {
            let stored = [&pod, &host_pod].map(|pod| {
                let text = pod.to_string();
                Object::new(
                    Key::named("any"),
                    &Raw::parse(text.as_bytes()).unwrap(),
                    STRATEGY,
                    None,
                )
            });

            let found = HostPod::of(&names, &target, stored.each_ref().map(Some));

            let expected = HostPod {
                uid: "h1".into(),
                node: "n".into(),
            };
            assert_eq!(found.ok(), is_reached.then_some(expected), "{case}");
        }
    }

    #[test]
    fn a_refusal_has_the_tenants_names_and_blames_the_right_party() {
        for (code, said, expected_code, expected_end) in [
            (
                400,
                r#"container "app" in pod "a-x-b-x-c-x-vc" is waiting"#,
                400,
                r#"in pod "a-x-b" is waiting"#,
            ),
            (
                403,
                r#"admission webhook "w" denied the request"#,
                403,
                "denied the request",
            ),
            (
                403,
                r#"User "syncer" cannot get resource "pods/log""#,
                503,
                r#""pods/log""#,
            ),
            (401, "Unauthorized", 503, ""),
            (0, "timed out", 503, "timed out"),
        ] {
            let error = RequestError::with_code(code, said.into());
            let refusal = refusal(&Names::new("vc", "team"), &target(None, "app"), &error);
            assert_eq!(refusal.code, expected_code, "{said}");
            assert!(refusal.message.ends_with(expected_end), "{refusal:?}");
        }
    }
}
