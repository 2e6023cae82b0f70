//! What users get from the repository and from the packages, built outside the checkout.
//!
//! `cargo packaging` runs it. It compiles for several minutes, so `cargo test` does not.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use e2e::{Process, Stage, scratch_dir};

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Kept between runs, and shared by all the builds.
fn target() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("packaging")
}

fn run(directory: &Path, program: &str, arguments: &[&str]) -> String {
    let mut command = Command::new(program);
    command
        .current_dir(directory)
        .args(arguments)
        .env("CARGO_TARGET_DIR", target())
        .env("CARGO_PROFILE_DEV_DEBUG", "false")
        .env("CARGO_INCREMENTAL", "0")
        // The builds take minutes, so the user must see their progress.
        .stderr(Stdio::inherit());
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?} failed");
    String::from_utf8_lossy(&output.stdout).into()
}

#[tokio::test]
async fn each_way_to_get_it_syncs_a_pod() {
    let scratch = scratch_dir("packaging").unwrap();
    let outside = scratch.path();
    let cargo = |directory: &Path, words: &str, more: &[&str]| {
        run(
            directory,
            env!("CARGO"),
            &[&words.split(' ').collect::<Vec<_>>(), more].concat(),
        )
    };

    // The installation below builds both packages, so `package` need not build them too.
    cargo(
        checkout(),
        "package --locked --no-verify --allow-dirty -p patch-rules -p pod-syncer",
        &[],
    );
    let [rules, syncer] = ["patch-rules", "pod-syncer"].map(|name| {
        let archive = target().join(format!("package/{name}-{VERSION}.crate"));
        run(outside, "tar", &["xmf", archive.to_str().unwrap()]);
        let sources = outside.join(format!("{name}-{VERSION}"));
        assert!(
            ["LICENSE", "README.md"]
                .iter()
                .all(|file| sources.join(file).is_file()),
            "{name}"
        );
        sources.display().to_string()
    });
    // It stands in for the published patch-rules.
    let patch = format!("patch.crates-io.patch-rules.path={rules:?}");
    cargo(
        outside,
        "install --debug --root from-package --config",
        &[&patch, "--path", &syncer],
    );
    cargo(
        outside,
        "install --debug --locked --root from-git pod-syncer --git",
        &[&format!("file://{}", checkout().display())],
    );

    let project = outside.join("embedder");
    fs::create_dir_all(project.join("src")).unwrap();
    fs::copy(
        Path::new(&syncer).join("examples/minimal.rs"),
        project.join("src/main.rs"),
    )
    .unwrap();
    let manifest = format!(
        r#"package = {{ name = "embedder", edition = "2024" }}
        [dependencies]
        pod-syncer = {{ path = {syncer:?}, default-features = false, features = ["cel"] }}
        kube = "5"
        k8s-openapi = {{ version = "0.29", features = ["earliest"] }}
        tokio = {{ version = "1", features = ["macros", "rt", "signal"] }}"#
    );
    // The library must compile without `cel` too, though only `privileged` then starts.
    let without_cel = manifest.replace(r#", features = ["cel"]"#, "");
    fs::write(project.join("Cargo.toml"), without_cel).unwrap();
    cargo(&project, "build --config", &[&patch]);
    fs::write(project.join("Cargo.toml"), manifest).unwrap();
    cargo(&project, "build --config", &[&patch]);

    let stage = Stage::exclusive().await;
    let (tenant, launch) = (stage.tenant().await, stage.launch());
    launch.write_kubeconfigs();
    let mut embedder = Command::new(target().join("debug/embedder"));
    embedder
        .args([
            launch.file("host.kubeconfig"),
            launch.file("virtual.kubeconfig"),
        ])
        .args([Stage::NAME, stage.host_namespace()]);
    let installed = |root: &str| {
        let binary = outside.join(root).join("bin/pod-syncer");
        assert_eq!(
            run(outside, binary.to_str().unwrap(), &["--version"]).trim(),
            format!("pod-syncer {VERSION}")
        );
        let mut command = Command::new(binary);
        command
            .args(launch.command("run").get_args())
            .arg("--listen=127.0.0.1:0");
        command
    };
    for (name, command) in [
        ("from-package", installed("from-package")),
        ("from-git", installed("from-git")),
        ("embedded", embedder),
    ] {
        let _syncer = Process::spawn(command, &outside.join(format!("{name}.log"))).unwrap();
        tenant.running_pod(name).await;
    }
}
