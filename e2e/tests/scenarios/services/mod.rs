//! The tenant's Services have the host's addresses, and reach nothing that the operator has not allowed.
//!
//! The webhook would refuse other scenarios' Services, so these have servers of their own, and share them.

mod addresses;
mod bypass;
mod consent;
mod endpoints;
mod ranges;

use std::sync::Arc;

use e2e::{
    Permissions, PlaneOptions, Refusal, Stage, Tenant, Version, eventually,
    object::{self, merged, name},
};
use serde_json::{Value, json};

const WEBHOOK: &str =
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/pod-syncer";
const API_SERVICE: &str = "/api/v1/namespaces/default/services/kubernetes";
const NO_ADDRESS: &str = "pod-syncer/NoAddress";
const DUAL_STACK: &str = "10.96.0.0/16,fd00:96::/112";

async fn stage_with_ranges(host_range: &str, tenant_range: &str) -> Arc<Stage> {
    let mut planes = [
        PlaneOptions::host(Version::host()),
        PlaneOptions::tenant(Version::tenant()),
    ];
    for (plane, range) in planes.iter_mut().zip([host_range, tenant_range]) {
        (plane.api_server_flags).push(format!("--service-cluster-ip-range={range}"));
    }
    let [host, tenant] = planes;
    let stage = Stage::own(host, tenant).await;
    let permissions = Permissions::of_this_run()
        .with_kubelet_api()
        .with_services();
    stage.grant(&permissions).await;
    stage
}

/// Waits until the virtual API server calls the syncer, which is a moment after it has stored the configuration.
async fn webhook_is_called(stage: &Stage) {
    let probe = service("probe", json!({"externalIPs": ["203.0.113.1"]}));
    let is_called = async || {
        let path = "/api/v1/namespaces/default/services?dryRun=All";
        let refusal = stage.virtual_cluster().try_post(path, &probe).await.err();
        refusal.filter(|it| it.code == 403)
    };
    eventually("the webhook is called", is_called).await;
}

fn service(name: &str, spec: Value) -> Value {
    let usual = json!({"selector": {"app": name}, "ports": [{"name": "http", "port": 80}]});
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": merged(usual, &spec)})
}

async fn try_create(tenant: &Tenant, service: &Value) -> Result<Value, Refusal> {
    tenant
        .api()
        .try_post(&tenant.path("services"), service)
        .await
}

async fn edit(tenant: &Tenant, service: &Value, spec: Value) -> Result<Value, Refusal> {
    (tenant.api())
        .try_patch(&object::path(service), &json!({"spec": spec}))
        .await
}

fn copy_path(tenant: &Tenant, name: &str) -> String {
    (tenant.stage()).host_path(&format!("services/{}", tenant.host_name(name)))
}

/// Waits until the copy has all of the Service's spec but its selector, and is no longer just reserved.
async fn copy_matches(tenant: &Tenant, service: &Value) -> Value {
    let spec = |it: &Value| merged(it["spec"].clone(), &json!({"selector": null}));
    let matches = |copy: &Value| {
        spec(copy) == spec(service)
            && copy["metadata"]["annotations"]["pod-syncer/reserved"].is_null()
    };
    let path = copy_path(tenant, name(service));
    tenant
        .host()
        .until(&path, "matches its source", matches)
        .await
}

/// Creates a Service of the host's own, outside the tenant's host namespace.
async fn hosts_own(stage: &Stage, name: &str, spec: Value) -> Value {
    let path = "/api/v1/namespaces/default/services";
    stage
        .host()
        .try_post(path, &service(name, spec))
        .await
        .unwrap()
}

#[track_caller]
fn assert_refused(outcome: Result<Value, Refusal>, code: u16, text: &str) {
    let refusal = outcome.expect_err(text);
    assert!(
        refusal.code == code && refusal.message.contains(text),
        "{refusal}"
    );
}

#[tokio::test]
async fn services_have_the_hosts_addresses_and_reach_only_what_is_allowed() {
    let stage = stage_with_ranges(DUAL_STACK, DUAL_STACK).await;
    let flags = [
        "--sync=services",
        "--allow-service-type=NodePort,LoadBalancer",
        "--allow-external-ip=192.0.2.0/28",
        "--allow-endpoint-range=198.51.100.0/24",
        "--allow-service-annotation=metallb.io/*",
    ];
    let launch = stage.launch().kubelet_api().flags(&flags);
    let syncer = launch.rules("services.yaml", consent::RULES).start().await;
    webhook_is_called(&stage).await;
    let named = stage.host().get(&stage.host_path("services/vc")).await;
    let leads_to_it = |it: &Value| it["spec"]["clusterIP"] == named["spec"]["clusterIP"];
    (stage.virtual_cluster())
        .until(API_SERVICE, "has the API server's address", leads_to_it)
        .await;

    let new = async || stage.tenant().await;
    tokio::join!(
        async { addresses::a_create_returns_the_hosts_address(&new().await).await },
        async { addresses::a_name_can_be_generated_taken_or_used_again(&new().await).await },
        async { addresses::edits_keep_and_add_addresses(&new().await).await },
        async { addresses::a_load_balancer_comes_and_goes(&new().await).await },
        async { addresses::a_request_that_is_refused_later_leaves_nothing(&new().await).await },
        async { consent::what_could_draw_others_traffic_is_refused(&new().await).await },
        async {
            consent::an_annotation_that_the_host_rewrites_is_not_fought_over(&new().await).await
        },
        async {
            endpoints::a_selector_matches_only_its_own_namespace(&new().await, &new().await).await
        },
        async { endpoints::endpoints_lead_only_to_own_pods_and_allowed_ranges(&new().await).await },
    );
    let tenant = new().await;
    tenant.is_quiet().await;

    let before = stage.writes().len();
    syncer.restart().await;
    tenant.is_quiet().await;
    let writes = stage.writes().split_off(before);
    assert!(writes.is_empty(), "a restart wrote {writes:#?}");

    bypass::without_the_webhook_a_service_has_its_address_or_says_so(&tenant).await;
    let mut deletes = stage.virtual_requests();
    deletes
        .retain(|it| it.verb == "delete" && it.resource == "services" && it.name != "kubernetes");
    assert!(deletes.is_empty(), "{deletes:#?}");
}
