//! The container that writes a pod's full name passes each policy that the pod's own containers pass.

use e2e::object::{self, items, merged};
use e2e::{Stage, Tenant};
use serde_json::{Value, json};

use super::admission::{enact, in_force};
use super::{app, named};

/// OpenShift gives each namespace 10,000 UIDs, such as those from this one on.
const FIRST_UID: i64 = 1_000_680_000;
const NOBODY: i64 = 65534;

async fn tenant() -> Tenant {
    Stage::shared_with_newest_host().await.tenant().await
}

/// Returns CEL for a field of the security context of the container `c`, or else of the pod's.
fn effective(field: &str) -> String {
    format!("c.?securityContext.?{field}.or(object.spec.?securityContext.?{field})")
}

fn with_context(context: &Value) -> Value {
    json!({"spec": {"subdomain": "db", "containers": app(json!({"securityContext": context}))}})
}

/// Has the host refuse a pod unless each of its containers, as `c`, meets all these conditions.
async fn demand(tenant: &Tenant, conditions: &[String]) {
    let each = "(object.spec.containers + object.spec.?initContainers.orValue([]))";
    let validations = conditions.iter().map(|condition| {
        json!({"expression": format!("{each}.all(c, {condition})"), "message": condition, "reason": "Forbidden"})
    });
    let spec = json!({"validations": Vec::from_iter(validations)});
    enact(tenant, "ValidatingAdmissionPolicy", "v1", &["CREATE"], spec).await;
    let probe = merged(
        object::pod("probe"),
        &with_context(&json!({"runAsUser": 0})),
    );
    in_force(tenant, probe, |admitted| admitted.is_err()).await;
}

/// Has the host give this field to each container that has no user, of its own or from the pod.
async fn default_without_user(tenant: &Tenant, field: &str, value: Value) {
    let mutations = ["containers", "initContainers"].map(|list| {
        let patch = format!(
            "[0].filter(i, object.spec.?{list}.orValue([]).exists(c, !{}.hasValue()))\
             .map(i, JSONPatch{{op: 'add', path: '/spec/{list}/0/securityContext/{field}', value: {value}}})",
            effective("runAsUser")
        );
        json!({"patchType": "JSONPatch", "jsonPatch": {"expression": patch}})
    });
    let spec = json!({"mutations": mutations, "reinvocationPolicy": "Never"});
    enact(
        tenant,
        "MutatingAdmissionPolicy",
        "v1beta1",
        &["CREATE"],
        spec,
    )
    .await;
    let probe = merged(object::pod("probe"), &with_context(&json!({})));
    in_force(tenant, probe, |admitted| {
        admitted.is_ok_and(|pod| pod["spec"]["containers"][0]["securityContext"][field] == value)
    })
    .await;
}

/// Runs the pod, and returns the container that writes its full name.
async fn writer_of(tenant: &Tenant, name: &str, pod: Value) -> Value {
    let pod = tenant.pod_with(name, pod).await;
    pod.runs().await;
    let host_pod = pod.on_host().await;
    let writer = named(&host_pod["spec"]["initContainers"], "pod-syncer-hosts");
    let full_name = format!("{name}.db.{}.svc.cluster.local", tenant.namespace());
    assert!(items(&writer["command"]).contains(&full_name.into()));
    writer.clone()
}

/// The policy is that of a security context constraint with `MustRunAsRange`, required drops and no
/// `seccompProfiles`, as in OpenShift's `restricted`.
#[tokio::test]
async fn on_openshift_it_gets_a_user_from_the_namespaces_range() {
    let tenant = tenant().await;
    default_without_user(&tenant, "runAsUser", FIRST_UID.into()).await;
    let user = format!("{}.orValue(0)", effective("runAsUser"));
    let conditions = [
        format!("{user} >= {FIRST_UID} && {user} < {FIRST_UID} + 10000"),
        format!("!{}.hasValue()", effective("seccompProfile")),
        "'MKNOD' in c.?securityContext.?capabilities.?drop.orValue([])".into(),
    ];
    demand(&tenant, &conditions).await;

    for (name, context, user) in [
        ("any-user", json!({}), FIRST_UID),
        ("non-root", json!({"runAsNonRoot": true}), FIRST_UID),
        (
            "own-user",
            json!({"runAsUser": FIRST_UID + 7}),
            FIRST_UID + 7,
        ),
    ] {
        let context = merged(context, &json!({"capabilities": {"drop": ["MKNOD"]}}));
        let writer = writer_of(&tenant, name, with_context(&context)).await;
        assert_eq!(writer["securityContext"]["runAsUser"], user, "{name}");
    }
    tenant.comes_to_rest().await;
}

/// A kubelet starts no image of root's under `runAsNonRoot`, unless the container names another user.
#[tokio::test]
async fn it_names_a_user_if_the_pod_or_the_host_forbids_root_and_names_none() {
    let tenant = tenant().await;
    let by_the_pod = with_context(&json!({"runAsNonRoot": true}));
    let writer = writer_of(&tenant, "by-the-pod", by_the_pod).await;
    assert_eq!(writer["securityContext"]["runAsUser"], NOBODY);

    // OpenShift's strategy `MustRunAsNonRoot` does this.
    default_without_user(&tenant, "runAsNonRoot", true.into()).await;
    let writer = writer_of(&tenant, "by-the-host", with_context(&json!({}))).await;
    assert_eq!(writer["securityContext"]["runAsUser"], NOBODY);
    tenant.comes_to_rest().await;
}

/// The conditions are those of Gatekeeper's constraints on users, groups, SELinux and seccomp, and of
/// policies on pulls and on `emptyDir` volumes.
#[tokio::test]
async fn it_passes_a_policy_that_allows_only_what_the_pods_own_container_has() {
    let tenant = tenant().await;
    let in_range = |field| {
        format!(
            "[{}.orValue(0)].all(id, id >= 100 && id <= 200)",
            effective(field)
        )
    };
    let conditions = [
        in_range("runAsUser"),
        in_range("runAsGroup"),
        format!(
            "{}.?level.orValue('') == 's0:c1,c2'",
            effective("seLinuxOptions")
        ),
        format!(
            "{}.?localhostProfile.orValue('') == 'audited'",
            effective("seccompProfile")
        ),
        "c.imagePullPolicy == 'Always'".into(),
        "object.spec.?volumes.orValue([]).all(v, !has(v.emptyDir) || has(v.emptyDir.sizeLimit))"
            .into(),
    ];
    demand(&tenant, &conditions).await;
    let mut pod = with_context(&json!({
        "runAsUser": 150,
        "runAsGroup": 160,
        "seLinuxOptions": {"level": "s0:c1,c2"},
        "seccompProfile": {"type": "Localhost", "localhostProfile": "audited"},
    }));
    pod["spec"]["containers"][0]["imagePullPolicy"] = "Always".into();

    let writer = writer_of(&tenant, "strict", pod).await;

    assert_eq!(writer["securityContext"]["runAsGroup"], 160);
    tenant.comes_to_rest().await;
}
