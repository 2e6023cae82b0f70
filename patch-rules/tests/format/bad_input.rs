//! Every fault in a file is an error that names its place and its cause.

use patch_rules::{MAX_FILE_BYTES, Rules};

use crate::{file, rules};

/// `§` marks where the error must point.
#[track_caller]
pub fn refused(marked: &str, cause: &str) {
    let (before, _) = marked.split_once('§').unwrap();
    let line = before.split('\n').count();
    let column = before.rsplit('\n').next().unwrap().chars().count() + 1;
    let text = marked.replace('§', "");

    let error = Rules::parse("f.yaml", &text).expect_err(marked);

    let shown = error.to_string();
    assert!(
        shown.starts_with(&format!("f.yaml:{line}:{column}: ")),
        "{marked}\n{shown}"
    );
    assert!(shown.contains(cause), "{marked}\n{shown}");
    assert_eq!(
        error.source_line(),
        text.lines().nth(line - 1).unwrap_or_default()
    );
}

#[test]
fn faults_in_a_rule() {
    for (body, cause) in [
        ("§kep: [a]", "unknown key `kep`; did you mean `keep`?"),
        ("keep: [a], §keep: [b]", "the key `keep` is given twice"),
        ("keep: [a], §remove: [b]", "both `keep` and `remove`"),
        ("keep: §[]", "the list is empty"),
        ("keep: [§'a..b']", "a field name is missing"),
        ("keep: [§'a[0']", "has no `]`"),
        ("keep: [§'a[name=b*]']", "its exact value"),
        (r#"keep: [§'a["*.io/b"]']"#, "may only end a key"),
        (
            "keep: [§metadata.labels.example.com/team]",
            "write a key with dots as",
        ),
        ("keep: a, subresource: §Status", "did you mean `status`?"),
        ("keep: a, server: §'~1.30'", "is not a range"),
        ("keep: a, server: §'1'", "is not a range"),
        ("keep: a, server: §'>=1.33, <1.30'", "no version is in"),
        ("keep: a, when: [§{path: a}]", "needs one of: equals, in"),
        (
            "keep: a, when: [{path: a, matches: §'(a'}]",
            "is not a regex",
        ),
        (
            "keep: a, when: [{path: a, exists: §no}]",
            "expected true or false",
        ),
        (
            "keep: a, when: [{path: a, equals: §null}]",
            "`exists: false`",
        ),
        (
            "remove: a, when: [{path: a, of: §current, exists: true}]",
            "only for `keep`",
        ),
        ("set: §{path: a}", "needs `value`"),
        ("set: {path: a, value: §null}", "use `remove`"),
        (
            "set: {path: 'l[key=a]', value: §{key: b}}",
            "needs `key: a`",
        ),
        (
            "rewrite: {path: a, regex: {from: (a), to: §$1b}}",
            "no group `1b`",
        ),
        (
            "rewrite: {path: a, regex: {from: a, to: b}, back: §c}",
            "`back` needs a `prefix`",
        ),
        (
            "rewrite: {path: a, prefix: {from: a, to: ''}, back: §c}",
            "`back` needs a `prefix`",
        ),
    ] {
        refused(&file(&[body]), cause);
    }
}

#[test]
fn faults_in_a_file() {
    for (text, cause) in [
        ("§", "the file is empty"),
        ("§# version: 1\n", "the file is empty"),
        ("version:\u{a0}1\nrules§: []", "no-break space"),
        ("§rules: []", "needs `version: 1`"),
        ("version: 1\n---\n§rules: []", "needs `version: 1`"),
        (
            "policies: []\nversion: §2",
            "a later version needs a later release",
        ),
        ("§- name: a", "expected a map, found a list"),
        ("version: 1\r\n§Rules: []\r\n", "did you mean `rules`?"),
        (
            "version: 1\nrules: [§{name: a, kind: Pod, to: host}]",
            "needs one of: keep",
        ),
        (
            "version: 1\nrules: [{name: a, kind: §pods}]",
            "did you mean `Pod`?",
        ),
        ("version: 1\nrules: [{name: §\"a\\nb\"}]", r"found `a\nb`"),
        (
            "version: 1\nexpire: [{name: a, kind: Node}, {name: §a, kind: Node}]",
            "is taken by the rule at f.yaml:2:17",
        ),
        (
            "version: 1\nexpire: [{name: a, kind: §Pod}]",
            "only a Node or a CSINode",
        ),
        (
            "version: 1\nexpire: [{name: a, kind: Node, after: §90}]",
            "such as 90s",
        ),
        (
            "version: 1\nexpire: [{name: a, kind: Node, after: §-5s}]",
            "such as 90s",
        ),
        (
            "version: 1\nexpire: [{name: a, kind: Node, namePrefix: §''}]",
            "the prefix is empty",
        ),
        (
            "version: 1\ndisable: [§nothing]",
            "no built-in rule or earlier file",
        ),
        ("version: 1\nrules: &a [§*a]", "inside its own anchor"),
    ] {
        refused(text, cause);
    }
}

#[test]
fn yaml_that_needs_quotes_says_so() {
    for (line, advice) in [
        ("keep: [spec.containers[*].image]", "needs single quotes"),
        ("server: >=1.32", "put the range in quotes"),
    ] {
        let text = format!("version: 1\nrules:\n  - name: a\n    {line}\n");

        let error = Rules::parse("f", &text).unwrap_err();

        assert_eq!(error.line(), 4, "{error}");
        assert!(error.message().contains(advice), "{error}");
    }
}

#[test]
fn no_verb_reaches_identity() {
    for path in [
        "kind",
        "metadata",
        "metadata.name",
        "metadata.namespace",
        "metadata.uid",
        "metadata.resourceVersion",
        "metadata.ownerReferences[*].uid",
        "metadata.labels",
        "metadata.annotations",
        "metadata.labels.release",
        "status",
        "status.phase",
        "status[*]",
        "[*]",
        "[*].name",
        "metadata[uid]",
        r#"metadata["n*"]"#,
        r#"metadata["lab*"].release"#,
        r#"metadata.labels["rel*"]"#,
        r#"metadata.labels["vcluster*"]"#,
        r#"metadata.labels["vcluster.loft.sh/namespace"]"#,
        r#"metadata.annotations["vcluster.loft.sh/object-*"]"#,
        "metadata.annotations.pod-syncer/sent",
    ] {
        for verb in [
            "keep: [PATH]",
            "ignore: [PATH]",
            "once: [PATH]",
            "remove: [PATH]",
            "set: {path: PATH, value: a}",
            "rewrite: {path: PATH, prefix: {from: a, to: b}}",
            "rewrite: {path: a, prefix: {from: a, to: b}, back: PATH}",
        ] {
            refused(
                &file(&[&verb.replace("PATH", &format!("§'{path}'"))]),
                "which no rule may change",
            );
        }
    }
}

#[test]
fn identity_may_be_read_and_its_neighbours_written() {
    rules(&[
        "when: [{path: metadata.name, equals: a}], remove: [metadata.labels.released]",
        "remove: [metadata.annotations.release, 'spec.containers[*].name', status.reason]",
    ]);
}

#[test]
fn limits_refuse_a_file_before_it_costs_much() {
    let tenfold = |n: usize| {
        format!(
            "a{}: &a{} [{}]\n",
            n + 1,
            n + 1,
            format!("*a{n},").repeat(10)
        )
    };
    let wrapped = |n: usize| format!("a{}: &a{} [*a{n}]\n", n + 1, n + 1);
    for (text, cause) in [
        ("#".repeat(MAX_FILE_BYTES + 1), "larger than 4 MiB"),
        ("- ".repeat(100_000), "nested more than 64 deep"),
        (
            "[".repeat(100) + &"]".repeat(100),
            "nested more than 64 deep",
        ),
        (
            "a0: &a0 []\n".to_owned() + &(0..100).map(wrapped).collect::<String>(),
            "nested more than 64 deep",
        ),
        (
            "a0: &a0 []\n".to_owned() + &(0..30).map(tenfold).collect::<String>(),
            "aliases expand",
        ),
        (
            file(&[&format!("remove: a{}", ".a".repeat(100_000))]),
            "more than 64 parts",
        ),
        (
            file(&["remove: a, when: {path: a, matches: '((a{999}){999}){999}'}"]),
            "is not a regex",
        ),
    ] {
        let error = Rules::parse("f", &text).unwrap_err();
        assert!(error.message().contains(cause), "{error}");
        assert!(error.message().len() < 300, "{error}");
    }
}
