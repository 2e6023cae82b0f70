//! What a running container sees. It is read through `/proc`, so an image needs no tools.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::Facts;
use super::shown::flatten;
use crate::object::{items, text};
use crate::real_node::system;

const TASKS: &str = "/run/containerd/io.containerd.runtime.v2.task/k8s.io";

/// The lines of `/proc/PID/status` that a pod's spec decides.
const PRIVILEGES: [&str; 7] = [
    "Uid",
    "Gid",
    "Groups",
    "CapEff",
    "CapBnd",
    "NoNewPrivs",
    "Seccomp",
];

/// A container's first process.
pub(super) struct Process {
    id: u32,
}

impl Process {
    /// That of the container with this status, if it runs.
    pub fn of(status: &Value) -> Option<Self> {
        status["state"].get("running")?;
        let container = text(&status["containerID"]).strip_prefix("containerd://")?;
        let id = fs::read_to_string(format!("{TASKS}/{container}/init.pid")).ok()?;
        id.parse().ok().map(|id| Self { id })
    }

    /// One of the image's programs, to run with the container's files, host name and network.
    pub fn command(&self, program: &str) -> Command {
        let target = self.id;
        system::words(&format!(
            "nsenter --target {target} --mount --uts --net {program}"
        ))
    }

    /// `container` is from the spec of `pod`.
    pub fn survey(&self, pod: &Value, container: &Value) -> Facts {
        let mut facts = Facts::new();
        for variable in self.read("environ").split_terminator('\0') {
            let (name, value) = variable.split_once('=').unwrap_or((variable, ""));
            facts.insert(format!("env {name}"), value.into());
        }
        facts.insert("command".into(), self.read("cmdline").replace('\0', " "));
        let folder = fs::read_link(self.path("cwd")).unwrap_or_default();
        facts.insert("folder".into(), folder.display().to_string());
        for (name, value) in self
            .read("status")
            .lines()
            .filter_map(|l| l.split_once(':'))
        {
            if PRIVILEGES.contains(&name) {
                facts.insert(name.into(), value.trim().into());
            }
        }
        for (fact, flags) in [("hostname", &[][..]), ("hostname -f", &["-f"])] {
            let printed = self.command("hostname").args(flags).output();
            let printed = printed.map(|output| output.stdout).unwrap_or_default();
            facts.insert(fact.into(), String::from_utf8_lossy(&printed).trim().into());
        }
        for file in ["/etc/hosts", "/etc/resolv.conf"] {
            facts.insert(file.into(), self.read(&format!("root{file}")));
        }

        let mut on_node = Vec::new();
        for mount in items(&container["volumeMounts"]) {
            let place = text(&mount["mountPath"]).trim_end_matches('/');
            let mut volumes = items(&pod["spec"]["volumes"]).iter();
            if volumes.any(|each| each["name"] == mount["name"] && each["hostPath"].is_object()) {
                on_node.push(place);
            } else {
                self.walk(place, &mut facts);
            }
        }
        for line in self.read("mountinfo").lines() {
            if let [_, _, _, source, place, options, ..] = line.split(' ').collect::<Vec<_>>()[..] {
                let is_the_nodes = |folder: &&str| place.starts_with(&format!("{folder}/"));
                if !on_node.iter().any(is_the_nodes) {
                    facts.insert(format!("mount {place}"), options.into());
                }
                // The node's files change by themselves, so only which they are is compared.
                if on_node.contains(&place) {
                    facts.insert(format!("source of {place}"), source.into());
                }
            }
        }
        facts
    }

    fn path(&self, rest: &str) -> PathBuf {
        Path::new("/proc").join(self.id.to_string()).join(rest)
    }

    /// Empty if the process has ended meanwhile.
    fn read(&self, rest: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(rest)).unwrap_or_default()).into()
    }

    fn walk(&self, place: &str, facts: &mut Facts) {
        let path = self.path(&format!("root{place}"));
        // An absolute link would be followed among the node's files, and not the container's.
        if let Some(target) = fs::read_link(&path)
            .ok()
            .filter(|to| !to.starts_with("..data"))
        {
            facts.insert(format!("link {place}"), target.display().to_string());
            return;
        }
        let Ok(about) = fs::metadata(&path) else {
            return;
        };
        let owner = format!(
            "{}:{} {:o}",
            about.uid(),
            about.gid(),
            about.mode() & 0o7777
        );
        let mut kind = "file";
        if about.is_file() {
            let bytes = fs::read(&path).unwrap_or_default();
            match String::from_utf8(bytes) {
                Ok(content) if let Some(claims) = claims(&content) => {
                    kind = "token";
                    flatten(&format!("token {place} claim"), &claims, facts);
                }
                Ok(content) => drop(facts.insert(format!("file {place} content"), content)),
                Err(binary) => {
                    let digest = hex::encode(&Sha256::digest(binary.as_bytes())[..8]);
                    facts.insert(format!("file {place} digest"), digest);
                }
            }
        }
        facts.insert(format!("{kind} {place} owner and mode"), owner);
        for entry in fs::read_dir(&path).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            // A kubelet's own, with a time in its name.
            if !name.starts_with("..") {
                self.walk(&format!("{place}/{name}"), facts);
            }
        }
    }
}

/// A token's claims, with times as seconds after its issue, and without its random ID.
fn claims(content: &str) -> Option<Value> {
    let payload = BASE64_URL_SAFE_NO_PAD.decode(content.split('.').nth(1)?);
    let mut claims: Value = serde_json::from_slice(&payload.ok()?).ok()?;
    let issued = claims["iat"].as_i64()?;
    for time in ["/iat", "/nbf", "/exp", "/kubernetes.io/warnafter"] {
        if let Some(time) = claims.pointer_mut(time) {
            *time = json!(time.as_i64()? - issued);
        }
    }
    claims.as_object_mut()?.remove("jti");
    Some(claims)
}
