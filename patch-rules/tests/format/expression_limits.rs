//! No expression overflows the stack, panics, or takes much time or memory.

use fastrand::Rng;
use patch_rules::Rules;
use serde_json::{Value, json};

use crate::{
    allocation::peak_of,
    expressions::{computing, value_for},
};

/// About the most that etcd stores.
fn largest_pod() -> Value {
    let env: Value = (0..20_000)
        .map(|n| json!({"name": format!("E{n}"), "value": "v"}))
        .collect();
    let labels: Value = (0..20_000).map(|n| (format!("l{n}"), "v")).collect();
    json!({
        "metadata": {"labels": labels, "annotations": {"a": "a".repeat(256 << 10)}},
        "spec": {"containers": [{"name": "app", "env": env}]},
    })
}

#[test]
fn a_long_or_deep_expression_is_refused_at_load() {
    let filled = |part: &str, end: &str| part.repeat(8000 / part.len()) + end;
    for (expression, limit) in [
        ("1".repeat(9000), "8 KiB"),
        (filled("[", ""), "32 deep"),
        (filled("1+", "1"), "32 deep"),
        (filled("!-", "a"), "32 deep"),
        (filled("1?1:", "1"), "32 deep"),
        (filled("1 in ", "1"), "32 deep"),
        (filled("a.", "a"), "32 deep"),
        (filled("a.", "a{}"), "no message types"),
        ("object".to_owned() + &filled("[0]", ""), "32 deep"),
        ("1".to_owned() + &filled(".size()", ""), "32 deep"),
        (
            filled("'a'.matches('(abcdefghijklmnopqrst){999}')||", "true"),
            "16 MiB",
        ),
        (
            "[1]".to_owned() + &".map(a, {a: a})".repeat(30),
            "too complex",
        ),
    ] {
        let error = Rules::parse("f", &computing(&expression)).unwrap_err();
        assert!(
            error.message().contains(limit),
            "{}: {}",
            &expression[..30],
            &error.message()[..40]
        );
    }
}

/// A test's thread has a stack of 2 MiB, and a debug build has the largest frames.
#[test]
fn the_deepest_expressions_run() {
    for (open, close) in [
        ("1+(", ")"),
        ("dyn(", ")"),
        ("object==(", ")"),
        ("[1].map(a,", ")"),
        ("[1].all(a,object!=", ")"),
        ("{1:", "}[1]"),
    ] {
        let nested = |depth: usize| open.repeat(depth) + "1" + &close.repeat(depth);
        let deepest = (1..40).rfind(|depth| Rules::parse("f", &computing(&nested(*depth))).is_ok());
        assert!(
            deepest.is_some_and(|depth| (8..=32).contains(&depth)),
            "{open}: {deepest:?}"
        );
        let outcome = value_for(&json!({}), &nested(deepest.unwrap()));
        assert!(outcome.is_ok(), "{open}: {outcome:?}");
    }
}

#[test]
fn a_costly_expression_fails_in_bounded_memory() {
    let pod = largest_pod();
    let doubled = |step: &str| format!("[TEXT]{}", format!(".map(s, {step})").repeat(20));
    for expression in [
        "ENV.all(a, ENV.all(b, ENV.all(c, true)))",
        "ENV.exists(a, ENV.exists(b, false)) || true",
        "ENV.map(a, ENV)",
        "ENV.map(a, source)",
        "ENV.map(a, TEXT)",
        "ENV.all(a, source == source)",
        "ENV.all(a, a in ENV)",
        "ENV.all(a, size(source.metadata.labels) > 0)",
        "ENV.all(a, source.?spec.?containers[?0].?env.hasValue())",
        "ENV.all(a, !TEXT.contains('b'))",
        "ENV.all(a, !(TEXT in source.metadata.labels))",
        "ENV.map(a, a.name).join(TEXT)",
        "TEXT.replace('', TEXT)",
        "[1, 2, 3].map(a, TEXT.split(''))",
        "TEXT.matches('(aaaaaaaaaa){1000}b')",
        &doubled("s + s"),
        &doubled("[s, s]"),
        &doubled("{'a': s, 'b': s}").replace("TEXT", "1"),
    ] {
        let written = (expression.replace("ENV", "source.spec.containers[0].env"))
            .replace("TEXT", "source.metadata.annotations.a");

        let (outcome, mib) = peak_of(|| value_for(&pod, &written).map(drop));

        assert!(
            outcome
                .as_ref()
                .is_err_and(|why| why.contains("1,000,000 steps")),
            "{expression}: {outcome:?}"
        );
        assert!(mib < 80, "{expression}: {mib} MiB");
    }
}

#[test]
fn ordinary_expressions_fit_the_largest_pod() {
    let pod = largest_pod();
    for expression in [
        "source.spec.containers.all(c, c.env.all(e, !e.name.startsWith('AWS_') && e.value != ''))",
        "source.metadata.labels.all(key, source.metadata.labels[key] == 'v')",
        "source.metadata.annotations.a.matches('^[a-z]+$')",
    ] {
        assert_eq!(value_for(&pod, expression), Ok(json!(true)), "{expression}");
    }
}

fn any_expression(rng: &mut Rng, depth: u8) -> String {
    const LEAVES: &str = "source source.l source.t 0 1 -1 9223372036854775807 -9223372036854775808 1u 0.5 1e308 '' 'é' null true [] {} optional.none() quantity('1')";
    const FORMS: &str = "(#+#) (#-#) (#*#) (#/#) (#%#) (-#) (!#) (#<#) (#==#) (#\tin\t#) (#||#) (#?#:#) #[#] #[?#] #.l #.?l has(#.l) [#,?#] {#:#} {?#:#} \
        #.map(a,#) #.all(a,a==#) #.filter(a,#) size(#) int(#) uint(#) double(#) string(#) bool(#) type(#) quantity(#) #.charAt(#) #.substring(#,#) \
        #.split(#,#) #.replace(#,#,#) #.join(#) #.indexOf(#) #.find('.') #.orValue(#) #.or(#) #.value() optional.ofNonZeroValue(#) #.compareTo(#)";
    let choices: Vec<_> = if depth == 0 { LEAVES } else { FORMS }.split(' ').collect();
    let mut parts = choices[rng.usize(..choices.len())].split('#');
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, part| {
        let depth = rng.u8(..depth);
        format!("{text}dyn({}){part}", any_expression(rng, depth))
    })
}

#[test]
fn no_random_expression_panics() {
    let (source, mut values) = (json!({"l": [1, {"l": u64::MAX}, null], "t": "aéb"}), 0);
    for seed in 0..4000 {
        let expression = any_expression(&mut Rng::with_seed(seed), 1 + (seed % 3) as u8);
        let loads = Rules::parse("f", &computing(&expression)).is_ok();
        values += usize::from(loads && value_for(&source, &expression).is_ok());
    }
    assert!(values > 200, "only {values} had a value");
}
