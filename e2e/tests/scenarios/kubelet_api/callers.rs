//! Who may call the port. The pod `web` runs on `node-a` and has a log, and `db` runs on `node-b`.

use std::time::Duration;

use e2e::{Api, PATIENCE, Tenant, eventually};
use http::Method;
use serde_json::{Value, json};

use super::{Port, answer, get, oidc::Issuer};

async fn grant(tenant: &Tenant, group: &str, rule: Value) {
    let (api_group, version) = ("rbac.authorization.k8s.io", "rbac.authorization.k8s.io/v1");
    let name = format!("{group}-{}", fastrand::u32(..));
    let role = json!({"apiVersion": version, "kind": "ClusterRole", "metadata": {"name": name}, "rules": [rule]});
    let binding = json!({
        "apiVersion": version, "kind": "ClusterRoleBinding", "metadata": {"name": name},
        "roleRef": {"apiGroup": api_group, "kind": "ClusterRole", "name": name},
        "subjects": [{"apiGroup": api_group, "kind": "Group", "name": group}],
    });
    tenant.api().create(&role).await;
    tenant.api().create(&binding).await;
}

fn may_get(resource: &str, names: &[&str]) -> Value {
    json!({"apiGroups": [""], "resources": [resource], "resourceNames": names, "verbs": ["get"]})
}

fn logs(tenant: &Tenant, pod: &str) -> String {
    format!("/containerLogs/{}/{pod}/app", tenant.namespace())
}

async fn comes_to_read(port: &Port, path: &str) {
    eventually("the right holds", async || {
        (port.get(path).await.0 == 200).then_some(())
    })
    .await;
}

pub async fn are_checked_as_by_a_kubelet(tenant: &Tenant) {
    let (stage, web) = (tenant.stage(), logs(tenant, "web"));
    let certified = |group, life| tenant.api().certified_user("ann", group, life).user;
    let account = tenant
        .api()
        .service_account(tenant.namespace(), "reader")
        .await
        .user;
    let hosts_account = tenant
        .host()
        .service_account("default", "reader")
        .await
        .user;
    let expired = certified("system:masters", Duration::ZERO);
    let port = Port::of(stage, &expired).await;
    eventually("the certificate expires", async || {
        (port.get(&web).await.0 == 401).then_some(())
    })
    .await;

    for (case, user, code) in [
        ("nobody", json!({}), 401),
        ("a made-up token", json!({"token": "hunter2"}), 401),
        ("a token of the host", hosts_account, 401),
        (
            "a certificate of the host",
            tenant
                .host()
                .certified_user("root", "system:masters", 9 * PATIENCE)
                .user,
            401,
        ),
        (
            "a certificate with no right",
            certified("staff", 9 * PATIENCE),
            403,
        ),
        ("a token with no right", account.clone(), 403),
    ] {
        let port = Port::of(stage, &user).await;
        let exec = format!("/exec/{}/web/app?command=id", tenant.namespace());
        for path in [
            &web,
            &exec,
            &logs(tenant, "absent"),
            "/pods",
            "/healthz",
            "/stats/summary",
            "/nodes/node-a/metrics/resource",
        ] {
            assert_eq!(port.get(path).await.0, code, "{case} at {path}");
        }
    }

    // A right to one node reaches only its pods, and the right to read runs no command.
    grant(tenant, "staff", may_get("nodes/proxy", &["node-a"])).await;
    let staff = Port::of(stage, &certified("staff", 9 * PATIENCE)).await;
    comes_to_read(&staff, &web).await;
    assert_eq!(staff.get("/nodes/node-a/healthz").await, (200, "ok".into()));
    for path in [
        &*logs(tenant, "db"),
        "/nodes/node-b/pods",
        "/pods",
        "/nodes/node-a/stats/summary",
    ] {
        assert_eq!(staff.get(path).await.0, 403, "{path}");
    }
    let exec = staff.request(
        Method::GET,
        &format!("/exec/{}/web/app?command=id", tenant.namespace()),
    );
    let (code, why) = answer(
        exec.header("connection", "Upgrade")
            .header("upgrade", "websocket"),
    )
    .await;
    assert!(
        code == 403 && why.contains("user=ann, verb=create"),
        "{code} {why}"
    );

    // A good token counts even beside a bad certificate.
    grant(
        tenant,
        &format!("system:serviceaccounts:{}", tenant.namespace()),
        may_get("nodes/proxy", &[]),
    )
    .await;
    comes_to_read(
        &Port::of(stage, &e2e::object::merged(expired, &account)).await,
        &web,
    )
    .await;

    let (syncer, token) = (tenant.syncer(), account["token"].as_str().unwrap());
    assert!(!syncer.log().contains("hunter2") && !syncer.log().contains(token));
    for code in ["401", "403"] {
        assert!(
            syncer
                .metric("pod_syncer_port_refusals_total", &[("reason", code)])
                .await
                > 10.0
        );
    }
}

/// Such a user's rights hang on a group that only the token's review reveals.
pub async fn from_oidc_read_logs_by_their_group(tenant: &Tenant, issuer: &Issuer) {
    let token = issuer.token("ann", "developers");
    let (plane, hello) = (tenant.api(), (200, "hello\n".to_owned()));
    let authority = std::fs::read_to_string(plane.dir().join("ca.crt")).unwrap();
    let api = Api::new(&format!("https://{}", plane.address()), &authority, &token).unwrap();
    grant(tenant, "oidc:developers", may_get("pods/log", &[])).await;

    // Through the API server, the right to the pod's log is all that it takes.
    let log = tenant.path("pods/web/log");
    eventually("the user reads the log", async || {
        (get(&api, &log).await == hello).then_some(())
    })
    .await;

    let (port, web) = (
        Port::of(tenant.stage(), &json!({"token": token})).await,
        logs(tenant, "web"),
    );
    assert_eq!(port.get(&web).await.0, 403);
    grant(tenant, "oidc:developers", may_get("nodes/proxy", &[])).await;
    comes_to_read(&port, &web).await;
    assert_eq!(port.get(&web).await, hello);
}
