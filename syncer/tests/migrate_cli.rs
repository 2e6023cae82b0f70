//! What `migrate` says, and what it takes for no values.
#![cfg(feature = "cli")]

use std::{fs, path::Path, process::Command};

/// Whether it succeeded, and what it printed.
fn migrate(folder: &Path, input: &str, flags: &[&str]) -> (bool, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_pod-syncer"))
        .env_clear()
        .current_dir(folder)
        .args(["migrate", input, "--name=vc", "--host-namespace=team"])
        .args(["--image=a:1", "--out=out"])
        .args(flags)
        .output()
        .unwrap();
    let printed = String::from_utf8(output.stderr).unwrap();
    (output.status.success(), printed)
}

fn with_values(text: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("in.yaml"), text).unwrap();
    folder
}

#[test]
fn an_empty_file_is_refused_and_one_that_says_it_has_no_values_is_not() {
    for (text, is_valid) in [
        ("", false),
        (" \t\r\n\n", false),
        ("\u{feff}", false),
        ("# a: 1\n  # b\n", false),
        ("--- # nothing\n...\n", false),
        ("null\n", true),
        ("\u{feff}# none\r\n{}\r\n", true),
        ("--- ~", true),
    ] {
        let folder = with_values(text);

        let (succeeded, printed) = migrate(folder.path(), "in.yaml", &[]);

        assert_eq!(succeeded, is_valid, "{text:?}: {printed}");
        assert_eq!(printed.contains("in.yaml is empty"), !is_valid, "{printed}");
        assert_eq!(folder.path().join("out").exists(), is_valid);
    }
}

#[test]
fn an_upgrade_refuses_an_empty_file_of_our_own_values_too() {
    let folder = with_values("{}");
    migrate(folder.path(), "in.yaml", &[]);
    fs::write(folder.path().join("out/pod-syncer.yaml"), "").unwrap();

    let (succeeded, printed) = migrate(folder.path(), "out/vcluster.yaml", &[]);

    assert!(!succeeded && printed.contains("pod-syncer.yaml is empty"));
}

#[test]
fn one_line_says_that_baseline_applies_where_that_is_news() {
    let notes = |(succeeded, printed): (bool, String)| {
        assert!(succeeded, "{printed}");
        let lines = printed.lines();
        lines.filter(|line| line.contains("baseline")).count()
    };
    for (text, flags, expected) in [
        ("{}", &[][..], 1),
        ("policies: {podSecurityStandard: privileged}", &[], 1),
        ("policies: {podSecurityStandard: baseline}", &[], 0),
        ("{}", &["--pod-security=privileged"], 0),
    ] {
        let folder = with_values(text);
        assert_eq!(notes(migrate(folder.path(), "in.yaml", flags)), expected);
        assert_eq!(notes(migrate(folder.path(), "out/vcluster.yaml", &[])), 0);
    }
}
