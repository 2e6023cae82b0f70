//! No file takes much memory, and no object much time.

use patch_rules::{MAX_FILE_BYTES, MAX_FILES, Rules};
use serde_json::{Value, json};

use crate::{HOST_POD, allocation::peak_of, apply, file, rules};

/// A quarter of the chart's memory limit.
const MOST_MIB: isize = 64;

fn setting(value: &str) -> String {
    file(&[&format!("set: {{path: a, value: {value}}}")])
}

fn matching(regex: &str, rules: usize) -> String {
    let rule = format!("remove: b, when: {{path: a, matches: '{regex}'}}");
    file(&vec![rule.as_str(); rules])
}

fn list(item: &str, count: usize) -> String {
    format!("[{}]", format!("{item},").repeat(count))
}

/// Loads the file and runs its rules, which is when a regex makes its tables.
fn used(text: &str) -> Result<(), String> {
    let (outcome, mib) = peak_of(|| {
        let rules = Rules::parse("f.yaml", text).map_err(|error| error.to_string())?;
        apply(&rules, &HOST_POD, None, &mut json!({"a": "a"}));
        Ok(())
    });
    assert!(mib < MOST_MIB, "{mib} MiB for {}", &text[..100]);
    outcome
}

#[test]
fn a_file_that_would_take_much_memory_is_refused_by_its_limit() {
    let keys: String = (0..20_000).map(|n| format!("k{n}: 1,")).collect();
    let merges: String = (0..50).map(|n| format!("&m{n} {{<<: ")).collect();
    let deep_path = format!("a{}", ".a".repeat(63));
    for (text, limit) in [
        (matching("(a{1000}){300}", 40), "at most 1 MiB"),
        (matching("(a{100}){300}", 40), "more than 16 MiB"),
        (matching(&"(a)".repeat(5000), 1), "more than 16 MiB"),
        (matching(&"a".repeat(1 << 20), 1), "at most 64 KiB"),
        (setting(&list("{a: 1}", 590_000)), "250,000 values"),
        (setting(&list("1", 2_000_000)), "250,000 values"),
        (
            setting(&format!(
                "[&a {}, {}]",
                list("{a: 1}", 100),
                list("*a", 700)
            )),
            "250,000 values",
        ),
        (
            setting(&format!("{merges}{{{keys}}}{}", "}".repeat(50))),
            "250,000 values",
        ),
        (
            file(&[&format!("remove: {}", list(&deep_path, 5000))]),
            "250,000 values",
        ),
    ] {
        let error = used(&text).unwrap_err();
        assert!(error.starts_with("f.yaml:"), "{error}");
        assert!(error.contains(limit), "{limit}: {error}");
    }
}

#[test]
fn a_file_within_the_limits_takes_bounded_memory() {
    let nested = "{a: ".repeat(50) + "1" + &"}".repeat(50);
    let (paths, long) = (list("b", 10_000), "x".repeat(100_000));
    for text in [
        setting(&list(&nested, 980)),
        matching("^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$", 200),
        file(&[&format!(
            "rewrite: {{path: {paths}, prefix: {{from: a, to: {long}}}}}"
        )]),
    ] {
        assert_eq!(used(&text), Ok(()));
    }
}

#[test]
fn the_limits_are_for_all_files_together() {
    let comment = format!("version: 1\n#{}", "x".repeat(MAX_FILE_BYTES * 3 / 4));
    for (text, fitting, limit) in [
        (comment, 2, "8 MiB together"),
        ("version: 1".into(), MAX_FILES, "1,000 files"),
        (setting(&list("{}", 40_000)), 1, "250,000 values"),
        (matching("(a{100}){300}", 3), 1, "more than 16 MiB"),
    ] {
        let mut rules = Rules::parse("earlier", &text).unwrap();
        for _ in 1..fitting {
            rules = rules.with("earlier", &text).unwrap();
        }

        let error = rules.with("last", &text).unwrap_err();

        assert_eq!(error.file(), "last");
        assert!(error.message().contains(limit), "{limit}: {error}");
    }
}

/// A search for each item would take many minutes here.
#[test]
fn the_longest_lists_are_paired() {
    let item = |n: u32| json!({"name": format!("n{n}"), "odd": n % 2 == 1, "v": n});
    let items = || (0..40_000).map(item);
    let even = || items().step_by(2);
    let unset = |mut item: Value| {
        item["v"] = Value::Null;
        item
    };
    let all = json!({"l": Value::from_iter(items())});
    let cases: [(_, Value, Value); 3] = [
        (
            "keep: 'l[*].v'",
            items().rev().map(unset).collect(),
            items().rev().collect(),
        ),
        ("keep: 'l[odd=true]'", even().collect(), items().collect()),
        ("remove: 'l[odd=true]'", items().collect(), even().collect()),
    ];
    for (rule, desired, expected) in cases {
        let mut desired = json!({"l": desired});

        apply(&rules(&[rule]), &HOST_POD, Some(&all), &mut desired);

        assert!(desired["l"] == expected, "{rule}");
    }
}
