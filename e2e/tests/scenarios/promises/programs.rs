//! Programs that were written against a release compile, and do what they did.

use std::process::Command;

use e2e::{Process, Stage, eventually, scratch_dir};
use rustix::process::Signal;
use serde_json::json;
use tempfile::TempDir;

use super::release::Release;

struct Program {
    process: Process,
    _folder: TempDir,
}

impl Program {
    fn start(release: &Release, name: &str, arguments: &[&str]) -> Self {
        let mut command = Command::new(e2e::example_binary("released_programs").unwrap());
        let chosen = format!("{}/{name}", release.version);
        command.env_clear().env("RELEASED_PROGRAM", chosen);
        command.args(arguments);
        let _folder = scratch_dir("program").unwrap();
        let process = Process::spawn(command, &_folder.path().join("log")).unwrap();
        Self { process, _folder }
    }

    /// Waits until it succeeds, and returns its output.
    async fn output(self) -> String {
        let status = eventually("the program ends", async || self.process.exit_status()).await;
        assert!(status.success(), "{status}: {}", self.process.log());
        self.process.log()
    }

    async fn interrupt(self) -> String {
        self.process.signal(Signal::INT);
        self.output().await
    }
}

#[tokio::test]
async fn the_released_examples_work() {
    for release in Release::with("programs") {
        let stage = Stage::exclusive().await;
        let (tenant, namespace) = (stage.tenant().await, stage.host_namespace());
        let [host, virtual_cluster] = [stage.host(), stage.virtual_cluster()]
            .map(|plane| plane.admin_kubeconfig().display().to_string());
        let arguments = [&host, &virtual_cluster, Stage::NAME, namespace];

        let minimal = Program::start(&release, "minimal", &arguments);
        tenant.running_pod("minimal").await;
        minimal.interrupt().await;

        let pair = format!("vc={virtual_cluster}");
        let tenants = Program::start(&release, "tenants", &[&host, namespace, &pair]);
        tenant.running_pod("tenants").await;
        let output = tenants.interrupt().await;
        for line in ["vc: ready", "vc: create host Pod", "pod_syncer_requests"] {
            assert!(output.contains(line), "no {line:?} in {output}");
        }

        let hook = Program::start(&release, "hook", &arguments);
        let elsewhere = json!({"metadata": {"labels": {"runs-on": "elsewhere"}}});
        let filtered = tenant.pod_with("filtered", elsewhere).await;
        let host_network = json!({"spec": {"hostNetwork": true}});
        let refused = tenant.pod_with("refused", host_network).await;
        let edited = tenant.running_pod("edited").await.on_host().await;
        // Pod Security now refuses it before the hook can.
        refused.event("RuleDenied").await;
        hook.interrupt().await;
        let labels = &edited["metadata"]["labels"];
        assert_eq!(labels["cost-centre"], tenant.namespace());
        assert_eq!(filtered.host_pod_count() + refused.host_pod_count(), 0);
    }
}
