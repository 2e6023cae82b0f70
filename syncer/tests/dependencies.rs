//! What an embedder is spared.

use std::process::Command;

/// The crates that a package needs, each with its features.
fn dependencies(package: &str) -> Vec<String> {
    let arguments = [
        "tree",
        "--offline",
        "--no-default-features",
        "--edges=normal",
        "--prefix=none",
        "--format={p} {f}",
        "--package",
        package,
    ];
    let output = Command::new(env!("CARGO"))
        .args(arguments)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout)
        .lines()
        .map(str::to_owned)
        .collect()
}

fn find<'a>(dependencies: &'a [String], name: &str) -> Option<&'a String> {
    dependencies
        .iter()
        .find(|line| line.starts_with(&format!("{name} v")))
}

#[test]
fn the_library_chooses_nothing_for_its_embedder() {
    let dependencies = dependencies("pod-syncer");
    for unwanted in [
        "clap",
        "axum",
        "tracing-subscriber",
        "ring",
        "aws-lc-rs",
        "rcgen",
        "rustls",
        "openssl",
    ] {
        assert_eq!(find(&dependencies, unwanted), None);
    }
    assert!(!find(&dependencies, "k8s-openapi").unwrap().contains("v1_"));
    assert!(!find(&dependencies, "hyper").unwrap().contains("server"));
}

#[test]
fn patch_rules_stands_alone() {
    let dependencies = dependencies("patch-rules");
    assert_eq!(
        ["json-patch", "kube", "tokio"].map(|name| find(&dependencies, name).is_some()),
        [true, false, false]
    );
}
