//! A release's subcommands, flags, variables and defaults are still there.

use std::collections::{BTreeMap, BTreeSet};

use e2e::object::{items, text};
use e2e::{Process, eventually, scratch_dir};
use jiff::SignedDuration;
use rustix::process::Signal;

use super::release::{Release, container};

/// What `-h` says of each flag, such as `default: 15s` and `short: -o`, by its long name.
fn flags(help: &str) -> BTreeMap<&str, BTreeSet<String>> {
    let mut flags = BTreeMap::<_, BTreeSet<_>>::new();
    let mut current = None;
    for line in help.lines().map(str::trim) {
        if line.starts_with('-') {
            let usage = line.split("  ").next().unwrap();
            let mut words = usage.split([' ', ',']);
            let long = words.clone().find(|word| word.starts_with("--")).unwrap();
            let facts = flags.entry(long).or_default();
            let short = words.next().filter(|first| *first != long);
            facts.extend(short.map(|short| format!("short: {short}")));
            facts.insert(format!("needs a value: {}", usage.contains(" <")));
            current = Some(long);
        }
        let notes = line.split(" [").filter_map(|note| note.strip_suffix(']'));
        for (key, values) in notes.filter_map(|note| note.split_once(": ")) {
            let facts = values.split(", ").map(|value| {
                // 60s and 1m are the same default.
                let duration = value.parse::<SignedDuration>();
                format!(
                    "{key}: {}",
                    duration.map_or(value.into(), |it| it.to_string())
                )
            });
            if let Some(flag) = current {
                flags.entry(flag).or_default().extend(facts);
            }
        }
    }
    flags
}

#[test]
fn every_subcommand_has_its_flags_with_their_variables_and_defaults() {
    for release in Release::with("help") {
        release.printed(["--version"]);
        for file in release.files_in("help") {
            let subcommand = file.file_stem().unwrap().to_str().unwrap();
            // The changelog gives the upgrade step for this one default.
            let then = release.read(&file).replace(
                "docker.io/library/busybox:1.37",
                "mirror.gcr.io/library/alpine:3.20",
            );
            let now = release.printed(subcommand.split('-').chain(["-h"]));

            let (then, now) = (flags(&then), flags(&now));

            assert!(then.contains_key("--help"), "{subcommand}: {then:?}");
            for (flag, facts) in then {
                let kept = now.get(flag);
                assert!(
                    kept.is_some_and(|kept| kept.is_superset(&facts)),
                    "{subcommand} {flag} was {facts:?}, and is {kept:?}"
                );
            }
        }
    }
}

/// With no kubeconfig to read it talks to no server, and waits for the files.
async fn assert_starts(release: &Release, as_flags: bool) {
    let folder = scratch_dir("flags").unwrap();
    let missing = folder.path().join("missing").display().to_string();
    let container = container(&release.rendered("every-value"));
    let mut settings: BTreeMap<_, _> = items(&container["env"])
        .iter()
        .map(|variable| (text(&variable["name"]), text(&variable["value"])))
        .collect();
    settings.extend([
        ("POD_SYNCER_HOST_KUBECONFIG", missing.as_str()),
        ("POD_SYNCER_VIRTUAL_KUBECONFIG", &missing),
        (
            "POD_SYNCER_RULES",
            "rules/test-nodes.yaml,rules/registry-mirror.yaml",
        ),
        ("POD_SYNCER_LISTEN", "127.0.0.1:0"),
        ("POD_SYNCER_DRY_RUN", "true"),
    ]);
    let mut command = release.command();
    command.args(items(&container["args"]).iter().map(text));
    for (variable, value) in settings {
        match variable.strip_prefix("POD_SYNCER_").filter(|_| as_flags) {
            Some(name) => command
                .arg(format!("--{}", name.to_lowercase().replace('_', "-")))
                .args((value != "true").then_some(value)),
            None => command.env(variable, value),
        };
    }

    let syncer = Process::spawn(command, &folder.path().join("log")).unwrap();

    eventually("the syncer listens", async || {
        syncer.check_alive().unwrap();
        syncer.log().contains("listening").then_some(())
    })
    .await;
    syncer.signal(Signal::TERM);
    let status = eventually("the syncer ends", async || syncer.exit_status()).await;
    assert!(status.success(), "{status}: {}", syncer.log());
}

#[tokio::test]
async fn run_takes_every_released_setting_as_a_variable_and_as_a_flag() {
    for release in Release::with("help") {
        assert_starts(&release, false).await;
        assert_starts(&release, true).await;
    }
}
