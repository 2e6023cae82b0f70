//! Translates a pod for `rules explain --pod`, with the same flags as `run`.

use std::path::Path;

use patch_rules::Target;
use pod_syncer::{Planner, Preview, Rules, Version};
use serde_json::Value;

use super::{Failure, manifest};
use crate::flags::OptionFlags;

/// A translation uses these two names unless flags give others.
pub(super) const CLUSTER: &str = "vc";
pub(super) const HOST_NAMESPACE: &str = "host";

#[derive(clap::Args)]
#[command(mut_args = hide_unless_about_pods)]
pub(super) struct SyncerFlags {
    /// The virtual cluster's name
    #[arg(long, env = "POD_SYNCER_NAME", default_value = CLUSTER, help_heading = "Pods")]
    name: String,
    /// The host namespace where its pods run
    #[arg(long, env = "POD_SYNCER_HOST_NAMESPACE", value_name = "NAMESPACE")]
    #[arg(default_value = HOST_NAMESPACE, help_heading = "Pods")]
    host_namespace: String,
    #[command(flatten)]
    options: OptionFlags,
}

/// The command accepts all the options of `run`, but its help shows only those that affect a pod.
fn hide_unless_about_pods(flag: clap::Arg) -> clap::Arg {
    if flag.get_id() == "node_selector" {
        return flag.help_heading("Pods");
    }
    let is_hidden = flag.get_env().is_some() && flag.get_help_heading() != Some("Pods");
    flag.hide(is_hidden)
}

impl SyncerFlags {
    pub fn with_standards(&self, target: Target) -> Target {
        let options = self.options.options();
        (target.pod_security(options.pod_security)).pod_security_warn(options.pod_security_warn)
    }

    pub fn preview(
        &self,
        path: &Path,
        namespace: Option<Value>,
        rules: Rules,
        server: Option<Version>,
    ) -> Result<Preview, Failure> {
        let (pod, in_file) = manifest::workload(path)?;
        let mut planner = Planner::new(&self.name, &self.host_namespace, self.options.options())
            .map_err(|error| Failure::Usage(error.to_string()))?
            .rules(rules);
        if let Some(version) = server {
            planner = planner.versions(version, version);
        }
        planner
            .preview(&pod, namespace.or(in_file).as_ref())
            .map_err(|error| Failure::Usage(format!("{}: {error}", path.display())))
    }
}
