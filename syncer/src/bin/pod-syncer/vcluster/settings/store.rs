//! Checks whether vcluster's backing store outlives its pod. If it does not, each restart makes a new
//! virtual cluster.

use std::path::Path;

use serde_json::Value;

use super::{Change, Settings, Values};
use crate::report::{Finding, Status};

const STORE: &str = "controlPlane.backingStore";
const OWN_POD: &str = "controlPlane.statefulSet.persistence";
const ETCD_POD: &str = "controlPlane.backingStore.etcd.deploy.statefulSet.persistence";

pub fn persistence(settings: &Settings, path: &str) -> Vec<Finding> {
    let is_accepted = settings.options().accept_new_cluster;
    let change = |is_on: bool| Change::value("acceptNewCluster", is_on);
    match (is_persistent(settings.config), is_accepted) {
        (true, _) => change(false).recommended(
            path,
            is_accepted,
            "the store is persistent, so an empty cluster is a loss, and the syncer would end all pods for it",
        ),
        (false, true) => vec![Finding::ok(path, "the store is not persistent, and each new cluster is accepted")],
        (false, false) => vec![change(true).finding(
            Status::Fail,
            path,
            "the store is not persistent, so each restart makes a new cluster, for which the syncer would hold its writes",
        )],
    }
}

fn is_persistent(config: &Values) -> bool {
    let is_on = |store| config.is_set(&format!("{STORE}.{store}.enabled"));
    if is_on("etcd.external") {
        return true;
    }
    if is_on("etcd.deploy") {
        let is_managed_elsewhere =
            config.is_off(&format!("{STORE}.etcd.deploy.statefulSet.enabled"));
        return is_managed_elsewhere
            || Volumes::of(config, ETCD_POD, "/var/lib/etcd", true).persist("/var/lib/etcd");
    }
    let is_external = is_on("database.external");
    let kind = if is_external { "external" } else { "embedded" };
    let file = match config.text(&format!("{STORE}.database.{kind}.dataSource")) {
        _ if is_on("etcd.embedded") => Some("/data/etcd"),
        Some(source) => source.strip_prefix("sqlite://"),
        None => (!is_external).then_some("/data/state.db"),
    };
    file.is_none_or(|file| Volumes::of(config, OWN_POD, "/data", !is_external).persist(file))
}

/// This works out which volumes vcluster's chart gives to one of its pods.
struct Volumes<'a> {
    persistence: &'a Value,
    /// The volume `data` is mounted at this path.
    data: &'a str,
    /// This is true if `volumeClaim.enabled: auto` makes a claim for the volume `data`.
    has_auto_claim: bool,
}

impl<'a> Volumes<'a> {
    fn of(config: &'a Values, path: &str, data: &'a str, has_auto_claim: bool) -> Self {
        Self {
            persistence: config.get(path),
            data,
            has_auto_claim,
        }
    }

    fn items(&self, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
        self.persistence[key].as_array().into_iter().flatten()
    }

    /// Returns whether the next pod finds this file, on whatever node it runs.
    fn persist(&self, file: &str) -> bool {
        let mounts = (self.items("addVolumeMounts"))
            .filter_map(|mount| mount["mountPath"].as_str().zip(mount["name"].as_str()));
        let innermost = (mounts.chain([(self.data, "data")]))
            .filter(|(folder, _)| Path::new(file).starts_with(folder))
            .max_by_key(|(folder, _)| folder.len());
        innermost
            .is_some_and(|(_, volume)| self.has_claim(volume) || self.has_persistent_source(volume))
    }

    /// A StatefulSet's claim replaces the pod's volume of the same name.
    fn has_claim(&self, volume: &str) -> bool {
        let mut templates = self.items("volumeClaimTemplates").peekable();
        if templates.peek().is_some() {
            return templates.any(|claim| claim["metadata"]["name"] == volume);
        }
        let claim = &self.persistence["volumeClaim"];
        let enabled = &claim["enabled"];
        let is_automatic = claim.is_null() || enabled == "auto";
        volume == "data"
            && (enabled == true || enabled == "true" || is_automatic && self.has_auto_claim)
    }

    fn has_persistent_source(&self, volume: &str) -> bool {
        // These sources are deleted with the pod, or stay behind on its node. `name` is no source at all.
        const EPHEMERAL: [&str; 5] = ["name", "emptyDir", "ephemeral", "csi", "hostPath"];
        let volumes = self.items("dataVolume").chain(self.items("addVolumes"));
        let mut sources = volumes
            .filter(|it| it["name"] == volume)
            .filter_map(Value::as_object)
            .flatten();
        sources.any(|(kind, source)| !source.is_null() && !EPHEMERAL.contains(&kind.as_str()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{vcluster::settings::defaults, yaml};

    #[test]
    fn the_store_lasts_only_on_a_volume_or_a_server_that_does() {
        let off = "volumeClaim: {enabled: false}";
        let data = |source| format!("{off}, dataVolume: [{{name: data, {source}}}]");
        let etcd = |set| format!("etcd: {{deploy: {{enabled: true, statefulSet: {{{set}}}}}}}");
        let database = |kind, source| {
            format!("database: {{{kind}: {{enabled: true, dataSource: '{source}'}}}}")
        };
        let elsewhere = format!(
            "{off}, addVolumeMounts: [{{name: db, mountPath: /db}}], addVolumes: [{{name: db, nfs: {{}}}}]"
        );
        let rows: [(&str, &str, bool); _] = [
            ("", "", true),
            ("", "volumeClaim: {size: 1Gi}", true),
            ("", "volumeClaim: {enabled: 'true'}", true),
            ("", "dataVolume: [{name: data, emptyDir: {}}]", true),
            ("", off, false),
            ("", "volumeClaim: {enabled: 'false'}", false),
            ("", "volumeClaim: {enabled: null}", false),
            (
                "",
                &format!("{off}, volumeClaimTemplates: [{{metadata: {{name: data}}}}]"),
                true,
            ),
            (
                "",
                "volumeClaimTemplates: [{metadata: {name: a}}], dataVolume: [{name: data}]",
                false,
            ),
            ("", &data("persistentVolumeClaim: {claimName: a}"), true),
            ("", &data("emptyDir: {medium: Memory}"), false),
            ("", &data("ephemeral: {}"), false),
            ("", &data("hostPath: {path: /a}"), false),
            ("etcd: {embedded: {enabled: true}}", "", true),
            ("etcd: {embedded: {enabled: true}}", off, false),
            ("etcd: {external: {enabled: true}}", off, true),
            (&etcd(""), off, true),
            (&etcd("persistence: {volumeClaim: {size: 1Gi}}"), off, true),
            (&etcd(&format!("persistence: {{{off}}}")), "", false),
            (
                &etcd(&format!("enabled: false, persistence: {{{off}}}")),
                "",
                true,
            ),
            (&database("external", "mysql://db"), off, true),
            (&database("external", ""), off, true),
            (&database("external", "sqlite:///data/a.db"), "", false),
            (&database("embedded", "sqlite:///tmp/a.db"), "", false),
            (
                &database("embedded", "sqlite:///db/a.db?cache=shared"),
                &elsewhere,
                true,
            ),
            ("", &elsewhere, false),
        ];
        for (store, persistence, expected) in rows {
            let text = format!(
                "{{backingStore: {{{store}}}, statefulSet: {{persistence: {{{persistence}}}}}}}"
            );
            let control_plane: Value = yaml::parse(text.as_bytes()).unwrap().remove(0);
            let config = Values(json!({"controlPlane": control_plane})).over(defaults());
            assert_eq!(is_persistent(&config), expected, "{text}");
        }
    }
}
