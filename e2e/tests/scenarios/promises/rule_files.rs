//! A release's rule files load, and give the results that they gave.

use patch_rules::Rules;
use serde_json::Value;

use super::release::Release;

#[test]
fn each_file_loads_with_no_warning_and_passes_its_own_tests() {
    for release in Release::with("rules") {
        for file in release.files_in("rules") {
            let file = file.to_str().unwrap();
            release.printed(["rules", "check", "--strict", file]);
            release.printed(["rules", "test", file]);
        }
    }
}

#[test]
fn each_file_gives_the_patches_that_the_release_printed() {
    let json = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    for release in Release::with("rules") {
        for line in release.read("explained.tsv").lines() {
            let (arguments, then) = line.split_once('\t').unwrap();
            let now = release.printed(["rules", "explain"].into_iter().chain(arguments.split(' ')));
            assert_eq!(json(&now), json(then), "{}: {arguments}", release.version);
        }
    }
}

/// Loaded as a file, the released rules replace today's, so the tests above do not show this.
#[test]
fn todays_built_in_rules_pass_the_released_ones_tests() {
    for release in Release::with("rules") {
        let released = Rules::parse(&release.version, &release.read("rules/builtin.yaml")).unwrap();
        for test in released.tests() {
            let outcome = test.run(&pod_syncer::builtin_rules());
            assert!(outcome.is_ok(), "{}: {outcome:?}", test.name());
        }
    }
}
