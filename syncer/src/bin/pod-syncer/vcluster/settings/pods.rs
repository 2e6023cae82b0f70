//! Checks the settings of vcluster's pod syncer that a flag replaces.

use pod_syncer::{HostPriorityClasses, HostServiceAccounts, Options, PodSecurity, Scheduler};
use serde_json::json;

use super::{Change, Settings, Values};
use crate::{
    helm,
    report::{Finding, Status},
};

const SCHEDULER: &str = "controlPlane.distro.k8s.scheduler.enabled";
const OLD_SCHEDULER: &str = "controlPlane.advanced.virtualScheduler.enabled";

pub fn security(settings: &Settings, path: &str) -> Vec<Finding> {
    let enforced = (settings.enforced).max(settings.options().pod_security_standard());
    let check = |standard: &str| match standard.parse::<PodSecurity>() {
        Ok(theirs) => {
            Change::value("pods.security", standard).required(path, standard, enforced >= theirs)
        }
        Err(why) => Finding::fail(path, why.to_string(), "Correct it in vcluster's values."),
    };
    Vec::from_iter(settings.config.text(path).map(check))
}

pub fn has_scheduler(config: &Values) -> bool {
    config.is_set(SCHEDULER) || config.is_set(OLD_SCHEDULER)
}

pub fn scheduler(settings: &Settings, path: &str) -> Vec<Finding> {
    let path = if settings.config.is_set(OLD_SCHEDULER) {
        OLD_SCHEDULER
    } else {
        path
    };
    let syncer_has_it = settings.options().scheduler == Scheduler::Virtual;
    on_both_sides(settings, path, syncer_has_it, ["pods.scheduler", "virtual"])
}

pub fn service_accounts(settings: &Settings, path: &str) -> Vec<Finding> {
    let syncer_has_it = settings.options().host_service_accounts == HostServiceAccounts::Synced;
    on_both_sides(
        settings,
        path,
        syncer_has_it,
        ["pods.hostServiceAccounts", "synced"],
    )
}

pub fn priority_classes(settings: &Settings, path: &str) -> Vec<Finding> {
    let syncer_has_it = settings.options().host_priority_classes == HostPriorityClasses::Synced;
    on_both_sides(
        settings,
        path,
        syncer_has_it,
        ["pods.hostPriorityClasses", "synced"],
    )
}

/// Checks a mode that must be on in both vcluster and the syncer, or in neither.
fn on_both_sides(
    settings: &Settings,
    path: &str,
    syncer_has_it: bool,
    [value, mode]: [&'static str; 2],
) -> Vec<Finding> {
    match (settings.config.is_set(path), syncer_has_it) {
        (false, false) => Vec::new(),
        (true, _) => vec![Change::value(value, mode).required(path, "it", syncer_has_it)],
        (false, true) => vec![Change::value(value, "").finding(
            Status::Fail,
            path,
            "it is off, and the syncer counts on it",
        )],
    }
}

/// If vcluster shows the host's priority or runtime classes to the tenant, pods must be allowed to name them.
pub fn host_classes(settings: &Settings, path: &str) -> Vec<Finding> {
    let (options, is_set) = (settings.options(), |key| {
        settings.config.is_set(&format!("{path}.{key}"))
    });
    let (value, allowed, detail) = match path.ends_with("priorityClasses") {
        true => (
            "pods.allow.priorityClasses",
            &options.allow_priority_class,
            "pods would lose their priority class",
        ),
        false => (
            "pods.allow.runtimeClasses",
            &options.allow_runtime_class,
            "pods that name a runtime class would be refused",
        ),
    };
    if !is_set("enabled") {
        return Vec::new();
    }
    if !is_set("selector.matchLabels") && !is_set("selector.matchExpressions") {
        return Change::value(value, json!(["*"])).recommended(
            &format!("{path}.enabled"),
            allowed.is_empty(),
            detail,
        );
    }
    let (path, flag) = (
        format!("{path}.selector"),
        helm::flag_for(value, &json!([])).0,
    );
    let fix = format!("Give {flag}, which is {value}, for each class that it selects.");
    if allowed.iter().any(|class| class == "*") {
        return vec![Finding::fail(&path, "pods could name any class", fix)];
    }
    Vec::from_iter(
        allowed
            .is_empty()
            .then(|| Finding::warn(&path, detail, fix)),
    )
}

pub fn cluster_domain(settings: &Settings, path: &str) -> Vec<Finding> {
    same_name(
        settings,
        path,
        "pods.clusterDomain",
        &settings.options().cluster_domain,
    )
}

pub fn workload_account(settings: &Settings, path: &str) -> Vec<Finding> {
    same_name(
        settings,
        path,
        "pods.workloadServiceAccount",
        &settings.setup.planner.workload_service_account(),
    )
}

fn same_name(settings: &Settings, path: &str, value: &'static str, ours: &str) -> Vec<Finding> {
    let check = |theirs| Change::value(value, theirs).required(path, theirs, theirs == ours);
    Vec::from_iter(settings.config.text(path).map(check))
}

pub fn hosts_file(settings: &Settings, path: &str) -> Vec<Finding> {
    let is_needed = settings.config.is_off(path) && !settings.options().no_hosts_rewrite;
    Change::value("pods.rewriteHosts", false).recommended(
        path,
        is_needed,
        "pods with a subdomain would get an init container",
    )
}

/// Returns the image that vcluster pulls for its init container.
fn vclusters_hosts_image(config: &Values, path: &str) -> Option<String> {
    let mirror = config.text("controlPlane.advanced.defaultImageRegistry");
    // Before 0.27 the setting is one string, and the mirror goes in front of all of it.
    if let Some(image) = config.text(path) {
        let prefix = mirror.map(|mirror| format!("{}/", mirror.trim_end_matches('/')));
        return Some(format!("{}{image}", prefix.unwrap_or_default()));
    }
    let part = |part: &str| config.text(&format!("{path}.{part}"));
    let registry = mirror.or(part("registry")).unwrap_or("docker.io");
    let (repository, tag) = (part("repository")?, part("tag").unwrap_or("latest"));
    let library = if repository.contains('/') {
        ""
    } else {
        "library/"
    };
    Some(format!("{registry}/{library}{repository}:{tag}"))
}

pub fn hosts_image(settings: &Settings, path: &str) -> Vec<Finding> {
    let image = vclusters_hosts_image(settings.config, path);
    let Some(image) = image.filter(|_| !settings.options().no_hosts_rewrite) else {
        return Vec::new();
    };
    let (change, given) = (
        Change::value("pods.hostsImage", &*image),
        &settings.options().hosts_image,
    );
    let default = Options::default().hosts_image;
    let is_chosen = *given != default;
    let [name, default_name] = [&image, &default].map(|it| it.rsplit_once(':').unzip().0);
    if name == default_name {
        let detail = "pods with a subdomain would pull another tag";
        return change.recommended(path, image != default && !is_chosen, detail);
    }
    vec![change.required(path, &image, is_chosen)]
}

pub fn host_path_mapper(settings: &Settings, path: &str) -> Vec<Finding> {
    let [enabled, central] = ["enabled", "central"].map(|key| format!("{path}.{key}"));
    let is_local = settings.config.is_set(&enabled) && !settings.config.is_set(&central);
    let detail =
        "the links that the mapper makes would lead nowhere in a log collector's containers";
    Change::value("pods.hostPathMapper", true).recommended(
        &enabled,
        is_local && !settings.options().host_path_mapper,
        detail,
    )
}

pub fn replicas(settings: &Settings, path: &str) -> Vec<Finding> {
    let replicas = settings
        .config
        .get(path)
        .as_u64()
        .filter(|replicas| *replicas > 1);
    let check = |replicas: u64| {
        Change::value("leaderElection.enabled", true).required(
            path,
            &replicas.to_string(),
            settings.options().leader_elect,
        )
    };
    Vec::from_iter(replicas.map(check))
}

pub fn owner(settings: &Settings, path: &str) -> Vec<Finding> {
    let is_needed = settings.config.is_off(path) && !settings.options().no_owner;
    Change::value("setOwner", false).recommended(
        path,
        is_needed,
        "new pods would be deleted with vcluster's Service",
    )
}

pub fn events(settings: &Settings, path: &str) -> Vec<Finding> {
    let is_new = settings.config.is_off(path) && !settings.config.is_switched();
    let detail = "tenants would see their pods' events from the host";
    Vec::from_iter(
        is_new.then(|| Finding::warn(path, detail, "Make sure that this does not matter.")),
    )
}
