//! Under each policy of the host, either the switch works, or `doctor` fails beforehand and its fix works.

use e2e::object::items;
use serde_json::{Value, json};

use super::site::{IMAGE, Site};

const COMPUTE: &str = "count/pods requests.cpu limits.cpu requests.memory limits.memory \
    requests.ephemeral-storage limits.ephemeral-storage";
const CPU_LIMIT: &str = "controlPlane: {statefulSet: {resources: {limits: {cpu: 2}}}}";
const STANDALONE: &[&str] = &["--mode=standalone"];

#[tokio::test]
async fn a_sidecar_fits_a_quota_that_has_no_room_left() {
    let site = Site::new("full", CPU_LIMIT, &[]).await;
    site.fill_quota(COMPUTE).await;

    let pod = site.switches().await;

    let limits = &pod["spec"]["containers"][0]["resources"]["limits"];
    assert_eq!([&limits["cpu"], &limits["memory"]], ["1500m", "3840Mi"]);
}

#[tokio::test]
async fn a_sidecar_fits_the_limit_range_and_the_quota_of_vclusters_own_chart() {
    let site = Site::new("own", "policies: {resourceQuota: {enabled: true}}", &[]).await;
    site.limit(
        "[{type: Container, default: {cpu: 1, memory: 512Mi, ephemeral-storage: 8Gi},
           defaultRequest: {cpu: 100m, memory: 128Mi, ephemeral-storage: 3Gi}}]",
    )
    .await;
    site.fill_quota(COMPUTE).await;

    site.switches().await;
}

#[tokio::test]
async fn both_modes_meet_a_minimum() {
    let values =
        "controlPlane: {distro: {k8s: {resources: {requests: {cpu: 50m, memory: 200Mi}}}}}";
    for (name, flags) in [("least", &[][..]), ("least-apart", STANDALONE)] {
        let site = Site::new(name, values, flags).await;
        site.limit("[{type: Container, min: {cpu: 50m, memory: 200Mi}}]")
            .await;

        site.switches().await;
    }
}

#[tokio::test]
async fn a_sidecar_meets_the_maxima_and_ratios_that_vcluster_just_meets() {
    let values = "
        controlPlane:
          distro: {k8s: {resources: {requests: {cpu: 50m, memory: 256Mi}}}}
          statefulSet: {resources: {requests: {cpu: 350m, memory: 1Gi}, limits: {cpu: 700m, memory: 1536Mi}}}";
    let site = Site::new("most", values, &[]).await;
    site.limit(
        "[{type: Container, max: {cpu: 700m, memory: 1536Mi}, maxLimitRequestRatio: {cpu: 2, memory: 1500m}},
          {type: Pod, max: {cpu: 700m, memory: 1536Mi}}]",
    )
    .await;

    site.switches().await;
}

#[tokio::test]
async fn both_modes_meet_the_restricted_standard_where_vcluster_does() {
    let values = "
        controlPlane:
          distro: {k8s: {securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}}
          statefulSet:
            security:
              podSecurityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
              containerSecurityContext: {runAsUser: 1000, runAsGroup: 1000, capabilities: {drop: [ALL]}}";
    for (name, flags) in [("restricted", &[][..]), ("restricted-apart", STANDALONE)] {
        let site = Site::new(name, values, flags).await;
        let label =
            json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
        site.host()
            .patch(site.path("").trim_end_matches('/'), &label)
            .await;
        site.restart().await;

        site.switches().await;
    }
}

/// Runs the switch in both modes, where vcluster's container has this security context and meets the policy.
async fn follows_the_security_context(name: &str, context: &str, policy: &str) {
    let values = format!(
        "controlPlane: {{statefulSet: {{security: {{containerSecurityContext: {context}}}}}}}"
    );
    let switch = async |name: String, flags| {
        let site = Site::new(&name, &values, flags).await;
        site.require(policy).await;
        site.restart().await;

        let pod = site.switches().await;

        let syncer = items(&pod["spec"]["containers"]).last().unwrap();
        assert_eq!(syncer["securityContext"]["runAsNonRoot"], true);
    };
    tokio::join!(
        switch(name.into(), &[]),
        switch(format!("{name}-apart"), STANDALONE)
    );
}

/// OpenShift's `restricted-v2` constraint has the strategy `MustRunAsRange`. It gives a container that
/// names no user the first of the namespace's range, and refuses one that names a user outside it.
#[tokio::test]
async fn the_syncer_stays_in_an_openshift_namespaces_range_of_users() {
    let in_range = "!has(c.securityContext.runAsUser) \
        || c.securityContext.runAsUser >= 1000680000 && c.securityContext.runAsUser < 1000690000";
    tokio::join!(
        follows_the_security_context("assigned", "{runAsUser: null, runAsGroup: null}", in_range),
        follows_the_security_context("range", "{runAsUser: 1000680005}", in_range),
    );
}

/// OpenShift's `anyuid` constraint, under which vcluster can run as root, lists no seccomp profiles.
#[tokio::test]
async fn the_syncer_sets_no_seccomp_profile_where_vcluster_sets_none() {
    follows_the_security_context("anyuid", "{}", "!has(c.securityContext.seccompProfile)").await;
}

#[tokio::test]
async fn an_image_from_another_registry_fails_until_it_is_copied() {
    for (name, flags, check) in [
        ("registry", &[][..], "vcluster-pod"),
        ("registry-apart", STANDALONE, "syncer-pod"),
    ] {
        let site = Site::new(name, "{}", flags).await;
        site.require("c.image.startsWith('ghcr.io/')").await;

        let fixes = site.doctor_fails(check, "the host's policy").await;

        assert!(fixes[0].contains("--image"), "{fixes:?}");
        site.migration
            .upgrade("ghcr.io/shop/pod-syncer:1", &[])
            .unwrap();
        site.switches().await;
    }
}

/// To keep this ratio, vcluster would have to give up a quarter of its memory, which only the operator may decide.
#[tokio::test]
async fn a_ratio_that_vclusters_defaults_just_meet_fails_until_the_resources_are_set() {
    let site = Site::new("ratio", "{}", &[]).await;
    site.limit("[{type: Container, maxLimitRequestRatio: {memory: 16}}]")
        .await;

    let fixes = site
        .doctor_fails("vcluster-pod", "limit to request ratio")
        .await;

    assert!(fixes[0].contains("`resources`"), "{fixes:?}");
    site.edit_ours(&json!({"resources": {"limits": {"memory": "1Gi"}}}));
    site.switches().await;
}

#[tokio::test]
async fn a_default_limit_that_migrate_cannot_see_fails_until_the_quota_has_room_for_it() {
    let site = Site::new("default", "{}", &[]).await;
    site.limit("[{type: Container, default: {cpu: 1}}]").await;
    site.fill_quota(COMPUTE).await;

    let fixes = site.doctor_fails("quota", "needs 2 of limits.cpu").await;

    site.raise_quota(&fixes).await;
    site.switches().await;
}

#[tokio::test]
async fn a_standalone_syncer_fails_until_the_quota_has_room_for_its_pod() {
    let site = Site::new("pods", CPU_LIMIT, STANDALONE).await;
    site.fill_quota(COMPUTE).await;

    let fixes = site.doctor_fails("quota", "needs 2 of count/pods").await;

    site.apply_ours().await;
    let events = site.path("events?fieldSelector=reason=FailedCreate");
    let is_refused = |events: &Value| events.to_string().contains("exceeded quota");
    site.host()
        .until(&events, "show the refusal", is_refused)
        .await;
    site.raise_quota(&fixes).await;
    let has_both = |quota: &Value| quota["status"]["used"]["count/pods"] == "2";
    (site.host().until(
        &site.path("resourcequotas/tenant"),
        "counts the syncer's pod",
        has_both,
    ))
    .await;
    site.switches().await;
}

#[tokio::test]
async fn a_deployment_that_surges_fails_until_the_quota_has_room_for_two_pods() {
    let values = "controlPlane: {statefulSet: {persistence: {volumeClaim: {enabled: false}}}}";
    let site = Site::new("surge", values, &[]).await;
    site.fill_quota("pods memory").await;

    let fixes = site.doctor_fails("quota", "needs 512Mi of memory").await;

    site.raise_quota(&fixes).await;
    site.switches().await;
}

#[tokio::test]
async fn a_full_count_of_other_objects_fails_until_it_is_raised() {
    let site = Site::new("objects", "{}", STANDALONE).await;
    let root = site.path("configmaps/kube-root-ca.crt");
    site.host().until(&root, "is published", |_| true).await;
    site.fill_quota(
        "configmaps count/secrets count/roles.rbac.authorization.k8s.io count/deployments.apps",
    )
    .await;

    let fixes = site.doctor_fails("quota", "needs 3 of configmaps").await;

    assert_eq!(fixes.len(), 4, "{fixes:?}");
    site.raise_quota(&fixes).await;
    site.switches().await;
}

#[tokio::test]
async fn a_policy_that_is_newer_than_vclusters_pod_is_not_blamed_on_the_sidecar() {
    let site = Site::new("newer", "{}", &[]).await;
    site.require("c.securityContext.runAsUser != 0").await;

    let fixes = site.doctor_fails("vcluster-pod", "even as it is now").await;

    assert!(
        fixes[0].starts_with("Change vcluster's values"),
        "{fixes:?}"
    );
    let file = site.migration.file(e2e::Migration::THEIRS);
    let mut theirs = site.migration.values(e2e::Migration::THEIRS);
    theirs["controlPlane"]["statefulSet"]["security"] =
        json!({"containerSecurityContext": {"runAsUser": 1000}});
    std::fs::write(file, theirs.to_string()).unwrap();
    site.migration.upgrade(IMAGE, &[]).unwrap();
    site.switches().await;
}

#[tokio::test]
async fn files_for_another_version_of_vclusters_chart_fail_until_it_is_the_one_that_runs() {
    let site = Site::new("version", "{}", &["--chart-version=0.37.0"]).await;

    let fixes = site.doctor_fails("vcluster-chart", "0.36.1 runs").await;

    assert!(fixes[0].contains("--chart-version 0.36.1"), "{fixes:?}");
    site.migration
        .upgrade(IMAGE, &["--chart-version=0.36.1"])
        .unwrap();
    site.switches().await;
}
