//! The digest changes with what the rules say, and with nothing else.

use patch_rules::Rules;

use crate::rules;

const A: &str = "version: 1
rules:
  - name: a
    kind: Pod
    to: host
    deny: |
      Leave it
      out.
";
const B: &str = "{version: 1, rules: [{name: b, kind: Pod, to: host, remove: [b]}]}";

fn loaded(files: &[&str]) -> Rules {
    let add = |all: Rules, text: &&str| all.with("mine.yaml", text).unwrap();
    files.iter().fold(rules(&["remove: [x]"]), add)
}

fn digest(files: &[&str]) -> String {
    loaded(files).digest()
}

#[test]
fn the_way_that_a_file_was_saved_changes_no_digest() {
    let test = "tests: [{name: t, kind: Pod, to: host, desired: {}, denied: a}]";
    for text in [
        A.replace('\n', "\r\n"),
        format!("\u{feff}{A}"),
        format!("# Ours.\n---\n---\n{A}---\n"),
        format!("{A}{test}"),
        r#"{rules: [{deny: "Leave it\nout.\n", to: "host", kind: Pod, name: a}], version: 1}"#
            .into(),
    ] {
        assert_eq!(digest(&[&text]), digest(&[A]), "{text:?}");
    }
    assert_eq!(digest(&[A, "{version: 1, rules: []}"]), digest(&[A]));
    assert_eq!(
        Rules::default().with("other", A).unwrap().digest(),
        digest(&[A])
    );
}

#[test]
fn every_change_of_the_rules_changes_the_digest() {
    let mut all = vec![
        digest(&[]),
        digest(&[A]),
        digest(&[&format!("{A}    warnOnly: true")]),
        digest(&[&format!("{A}disable: [r0]")]),
        digest(&[&format!("{A}expire: [{{name: e, kind: Node}}]")]),
        digest(&[A, B]),
        digest(&[B, A]),
    ];
    all.sort();
    all.dedup();
    assert_eq!(all.len(), 7, "{all:?}");
}

#[test]
fn a_file_has_one_digest_whatever_stands_beside_it() {
    let each = Vec::from_iter(loaded(&[A, B]).file_digests().map(|(_, digest)| digest));

    assert_eq!(each, [digest(&[A]), digest(&[B])]);
}

/// A fleet runs several releases at once, and their digests are compared.
#[test]
fn a_digest_is_the_same_in_every_release() {
    assert_eq!(
        [digest(&[]), digest(&[B])],
        ["9ce48422e8d7", "a2a696a44967"]
    );
}
