//! Writes `vcluster.yaml` and `pod-syncer.yaml`.

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use serde_json::json;

use super::yaml::text;
use crate::helm::Values;

pub const VCLUSTER_FILE: &str = "vcluster.yaml";
pub const SYNCER_FILE: &str = "pod-syncer.yaml";

const VCLUSTER_HEADER: &str = "\
# Values for vcluster's chart, which leave its pods and nodes to pod-syncer.
# To upgrade, or after an edit of this file or of pod-syncer.yaml, run `pod-syncer migrate` on this file.
";
const SYNCER_HEADER: &str = "\
# Values for pod-syncer's chart. Install it in vcluster's namespace.
# After an edit of anything but `rules` and `ruleFiles`, run `pod-syncer migrate` on vcluster.yaml.
";
/// Each comment is written above that top-level key in `pod-syncer.yaml`.
const COMMENTS: [(&str, &str); 4] = [
    (
        super::record::KEY,
        "# Do not edit this. It tells `migrate` which values it derived from vcluster's, so that it can update
# those and leave yours alone. To override one, change it where it stands in the rest of this file.
",
    ),
    (
        "ruleFiles",
        "# The file named `migrate` replaces vcluster's settings. Give your own rules a file with another name.
",
    ),
    (
        "nodes",
        "# With kubeletProxy on, vcluster's chart grants it nodes/proxy on the host, also for placeholder nodes.
# If tenants need no node metrics, switch off networking.advanced.proxyKubelets in vcluster.yaml.
",
    ),
    (
        "pods",
        "# Under `allow`, '*' lets a tenant name any of the host's classes, schedulers or inline CSI drivers, as
# vcluster did. To tighten a list, replace '*' with the names that tenants need, or make it [].
# `pod-syncer doctor` then names each workload that would be refused. A volume that names storage by its
# address, such as nfs, needs its type under `allow.volumeTypes`.
",
    ),
];

/// Neither file is replaced until both are fully written. Values can hold passwords, so the files get
/// the permissions of `input`.
pub fn write(
    input: &Path,
    folder: &Path,
    theirs: &Values,
    ours: &Values,
) -> Result<[PathBuf; 2], String> {
    let sections = ours
        .0
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, value)| {
            let comment = COMMENTS
                .iter()
                .find(|(own, _)| own == key)
                .map_or("", |(_, comment)| comment);
            format!("\n{comment}{}", text(&json!({key: value})))
        });
    let files = [
        (
            VCLUSTER_FILE,
            format!("{VCLUSTER_HEADER}{}", text(&theirs.0)),
        ),
        (
            SYNCER_FILE,
            format!("{SYNCER_HEADER}{}", String::from_iter(sections)),
        ),
    ];
    let draft = |name| folder.join(format!(".{name}.new"));
    let write = || -> io::Result<()> {
        fs::create_dir_all(folder)?;
        for (name, text) in &files {
            let mode = fs::metadata(input)?.mode() & 0o666 | 0o600;
            let mut file = fs::File::options()
                .write(true)
                .create(true)
                .truncate(true)
                .mode(mode)
                .open(draft(name))?;
            file.write_all(text.as_bytes())?;
        }
        // `pod-syncer.yaml` is renamed first, because a later run on the new `vcluster.yaml` needs it.
        files
            .iter()
            .rev()
            .try_for_each(|(name, _)| fs::rename(draft(name), folder.join(name)))
    };
    write().map_err(|why| format!("cannot write to {}: {why}", folder.display()))?;
    Ok([VCLUSTER_FILE, SYNCER_FILE].map(|name| folder.join(name)))
}
