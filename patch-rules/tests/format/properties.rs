//! What holds for any rules and objects. A failure names its seed.

use fastrand::Rng;
use patch_rules::{Desired, Inputs, Kind, Path, Plan, Rules, Side, Target, json_patch};
use serde_json::{Value, json};

use crate::{HOST_POD, apply, file, rules};

const SEEDS: u64 = 1500;

const TEXTS: [&str; 9] = [
    "a",
    "m.x/a",
    "m.c",
    "s.t.u",
    r#"m["x/*"]"#,
    "m[*]",
    "l[*].v",
    "l[name=p].v",
    "l[*].e[*].v",
];
const CONTAINERS: [&str; 8] = [
    "m",
    "s.t",
    "l",
    "l[*]",
    "l[name=p]",
    "l[name=q]",
    "l[*].e",
    "l[*].e[k=1]",
];

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn text(rng: &mut Rng) -> Value {
    pick(rng, &["p/1", "p/2", "q/1", "r"]).into()
}

/// A map with about three in four of these entries.
fn some_of<const N: usize>(rng: &mut Rng, entries: [(&str, Value); N]) -> Value {
    entries.into_iter().filter(|_| rng.u8(..4) > 0).collect()
}

fn item(rng: &mut Rng, name: &str) -> Value {
    let unnamed = (0..rng.usize(..4)).map(|_| json!({"k": rng.u8(..3), "v": text(rng)}));
    let entries = [("e", unnamed.collect()), ("v", text(rng))];
    let mut item = some_of(rng, entries);
    item["name"] = name.into();
    item
}

fn any_object(rng: &mut Rng) -> Value {
    let mut names = ["p", "q", "r"];
    rng.shuffle(&mut names);
    let list = names[rng.usize(..=3)..]
        .iter()
        .map(|name| item(rng, name))
        .collect();
    let map = ["x/a", "x/b", "c"].map(|key| (key, text(rng)));
    let inner = [("u", text(rng)), ("w", Value::Null)];
    let entries = [
        ("a", text(rng)),
        ("l", list),
        ("m", some_of(rng, map)),
        ("s", json!({"t": some_of(rng, inner)})),
    ];
    some_of(rng, entries)
}

fn any_path(rng: &mut Rng) -> &'static str {
    pick(rng, &[&TEXTS[..], &CONTAINERS].concat())
}

fn any_rule(rng: &mut Rng) -> String {
    let (path, text_path) = (any_path(rng), pick(rng, &TEXTS));
    let when = pick(
        rng,
        &[
            "",
            "",
            "when: {path: a, matches: p}, ",
            "when: {path: m.c, exists: false}, ",
        ],
    );
    let verb = match rng.u8(..7) {
        0 => format!("set: {{path: '{text_path}', value: {}}}", text(rng)),
        1 => format!("set: {{path: 'l[name=q]', value: {}}}", item(rng, "q")),
        2 => format!("rewrite: {{path: '{text_path}', prefix: {{from: p/, to: p/p/}}}}"),
        _ => format!(
            "{}: '{path}'",
            pick(rng, &["keep", "ignore", "once", "remove"])
        ),
    };
    format!("{when}{verb}")
}

struct Case {
    rules: Rules,
    current: Value,
    desired: Value,
    story: String,
}

/// Random rules after `first`, and two random objects.
fn case(seed: u64, first: &[&str]) -> Case {
    let rng = &mut Rng::with_seed(seed);
    let others: Vec<_> = (0..rng.usize(1..5)).map(|_| any_rule(rng)).collect();
    let bodies: Vec<_> = first
        .iter()
        .copied()
        .chain(others.iter().map(String::as_str))
        .collect();
    let (current, desired) = (any_object(rng), any_object(rng));
    let story = format!(
        "seed {seed}\n{}current {current}\ndesired {desired}",
        file(&bodies)
    );
    Case {
        rules: rules(&bodies),
        current,
        desired,
        story,
    }
}

impl Case {
    fn plan<'a>(&self, current: &'a Value) -> Plan<'a> {
        let desired = Desired::Object(self.desired.clone());
        let plan = (self.rules).plan_with(&HOST_POD, Inputs::default(), current, desired);
        plan.unwrap_or_else(|error| panic!("{error}: {}", self.story))
    }

    fn patched(&self) -> Value {
        let mut patched = self.current.clone();
        if let Some(patch) = self.plan(&self.current).merge_patch() {
            json_patch::merge(&mut patched, &patch);
        }
        patched
    }
}

#[test]
fn after_a_patch_there_is_nothing_left_to_patch() {
    for seed in 0..SEEDS {
        let case = case(seed, &[]);
        let patched = case.patched();

        let again = case.plan(&patched);

        assert_eq!(
            again.merge_patch(),
            None,
            "{}\npatched {patched}",
            case.story
        );
    }
}

#[test]
fn no_patch_touches_a_kept_or_ignored_path() {
    let paths = [
        "a",
        "m",
        "m.x/a",
        r#"m["x/*"]"#,
        "s.t.u",
        "l",
        "l[name=p]",
        "l[*].v",
    ];
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(!seed);
        let (verb, path) = (pick(rng, &["keep", "ignore"]), pick(rng, &paths));
        let case = case(seed, &[&format!("{verb}: '{path}'")]);
        let patched = case.patched();
        let at = |path: &str, object: &Value| json!(path.parse::<Path>().unwrap().select(object));

        // A field of list items is held in each item that stays.
        let stays = |item: &&str| {
            [&case.current, &patched]
                .iter()
                .all(|object| at(item, object) != json!([]))
        };
        let held = match path {
            "l[*].v" => ["l[name=p]", "l[name=q]", "l[name=r]"]
                .into_iter()
                .filter(stays)
                .map(|item| format!("{item}.v"))
                .collect(),
            _ => vec![path.to_owned()],
        };
        for path in held {
            assert_eq!(
                at(&path, &patched),
                at(&path, &case.current),
                "{path}: {}",
                case.story
            );
        }
    }
}

#[test]
fn both_forms_of_a_patch_give_the_same_object() {
    for seed in 0..SEEDS {
        let case = case(seed, &[]);
        let mut patched = case.current.clone();
        let mut wanted = case.desired.clone();
        apply(&case.rules, &HOST_POD, Some(&case.current), &mut wanted);

        let plan = case.plan(&case.current);
        json_patch::patch(&mut patched, &plan.json_patch().unwrap_or_default()).unwrap();

        assert_eq!(patched, case.patched(), "{}", case.story);
        assert_eq!(
            without_nulls(&patched),
            without_nulls(&wanted),
            "{}",
            case.story
        );
    }
}

fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(map) => (map.iter().filter(|(_, value)| !value.is_null()))
            .map(|(key, value)| (key.clone(), without_nulls(value)))
            .collect(),
        other => other.clone(),
    }
}

fn jumble(rng: &mut Rng, parts: &[&str], lengths: std::ops::Range<usize>) -> String {
    (0..rng.usize(lengths)).map(|_| pick(rng, parts)).collect()
}

#[test]
fn a_prefix_rewrite_and_its_reverse_round_trip() {
    let parts = ["a", "b", "/", ".", "$1", "é"];
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let (from, to) = (jumble(rng, &parts, 0..4), jumble(rng, &parts, 1..4));
        let rest = jumble(rng, &parts, 0..6);
        let rules = rules(&[&format!(
            "rewrite: {{path: i, prefix: {{from: '{from}', to: '{to}'}}, back: i}}"
        )]);
        let mut pod = json!({"i": format!("{from}{rest}")});

        apply(&rules, &HOST_POD, None, &mut pod);
        assert_eq!(pod["i"], format!("{to}{rest}"), "seed {seed}");

        apply(
            &rules,
            &Target::new(Kind::Pod, Side::Virtual),
            None,
            &mut pod,
        );
        assert_eq!(pod["i"], format!("{from}{rest}"), "seed {seed}");
    }
}

#[test]
fn the_path_parser_never_panics_and_round_trips_through_its_printer() {
    let parts = [
        "a", ".b", ".", "[", "]", "[\"", "\"]", "['", "']", "[*]", "[k=", "*", "\\", "\"", "0",
        "07", "/", "é", " ",
    ];
    let mut parsed = 0;
    for seed in 0..SEEDS * 50 {
        let text = jumble(&mut Rng::with_seed(seed), &parts, 0..7);
        if let Ok(path) = text.parse::<Path>() {
            parsed += 1;
            assert_eq!(path.to_string().parse(), Ok(path), "seed {seed}: {text}");
        }
    }
    assert!(parsed > SEEDS, "only {parsed} of the texts were paths");
}

#[test]
fn a_damaged_file_never_panics_the_parser() {
    let parts = [
        "", "\n", ": ", "- ", "[", "}", "&a ", "*a", "'", "\t", "<<", "? ", "---\n", "\0", "é",
    ];
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let mut text = file(&[&any_rule(rng), &any_rule(rng)]);
        let start = rng.usize(..text.len());
        let end = text.len().min(start + rng.usize(..5));
        text.replace_range(start..end, &jumble(rng, &parts, 1..3));

        if let Err(error) = Rules::parse("f", &text) {
            assert!(
                (1..=text.lines().count() + 1).contains(&error.line()),
                "seed {seed}: {error}"
            );
        }
    }
}
