//! This module lists the functions and operators that are offered, and finds the type of a call.
//! Whatever is not listed here is refused when its file loads.

use std::sync::LazyLock;

use crate::model::cel::types::{Type, Unknowns};

const NUMBERS: &str = "double int uint";
const ORDERED: &str = "int uint double bool string";
const ORDERINGS: &str = "_<_ _<=_ _>_ _>=_";

/// Each row has names, their signature, and the types that `T` stands for in turn. A name that
/// begins with a dot is a method of the first argument. `A` and `B` are any types.
const OFFERED: &[(&str, &str, &str)] = &[
    ("_?_:_", "bool, A, A -> A", ""),
    ("_&&_ _||_", "bool, bool -> bool", ""),
    ("!_", "bool -> bool", ""),
    ("_==_ _!=_", "A, A -> bool", ""),
    (ORDERINGS, "T, T -> bool", "bool string"),
    (ORDERINGS, "int, T -> bool", NUMBERS),
    (ORDERINGS, "uint, T -> bool", NUMBERS),
    (ORDERINGS, "double, T -> bool", NUMBERS),
    ("_+_ _-_ _*_ _/_", "T, T -> T", NUMBERS),
    ("_+_", "list(A), list(A) -> list(A)", ""),
    ("_+_", "string, string -> string", ""),
    ("_%_", "T, T -> T", "int uint"),
    ("-_", "T -> T", "double int"),
    ("@in", "A, list(A) -> bool", ""),
    ("@in", "A, map(A, B) -> bool", ""),
    ("_[_]", "list(A), int -> A", ""),
    ("_[_]", "map(A, B), A -> B", ""),
    ("_[?_]", "list(A), int -> optional(A)", ""),
    ("_[?_]", "map(A, B), A -> optional(B)", ""),
    ("_[_] _[?_]", "optional(list(A)), int -> optional(A)", ""),
    ("_[_] _[?_]", "optional(map(A, B)), A -> optional(B)", ""),
    ("size .size", "list(A) -> int", ""),
    ("size .size", "map(A, B) -> int", ""),
    ("size .size", "string -> int", ""),
    ("bool", "T -> bool", "bool string"),
    ("double", "T -> double", "double int string uint"),
    ("int", "T -> int", "int double string uint"),
    ("uint", "T -> uint", "uint double int string"),
    ("string", "T -> string", "string bool double int uint"),
    ("dyn", "A -> dyn", ""),
    ("type", "A -> type(A)", ""),
    (".sum", "list(T) -> T", "int uint double"),
    (".min .max", "list(T) -> T", ORDERED),
    (".indexOf .lastIndexOf", "list(A), A -> int", ""),
    (".indexOf .lastIndexOf", "string, string -> int", ""),
    (".indexOf .lastIndexOf", "string, string, int -> int", ""),
    (
        ".contains .startsWith .endsWith .matches matches",
        "string, string -> bool",
        "",
    ),
    (".find", "string, string -> string", ""),
    (".charAt .substring", "string, int -> string", ""),
    (".substring", "string, int, int -> string", ""),
    (".trim .lowerAscii .upperAscii", "string -> string", ""),
    (".replace", "string, string, string -> string", ""),
    (".replace", "string, string, string, int -> string", ""),
    (".split", "string, string -> list(string)", ""),
    (".split", "string, string, int -> list(string)", ""),
    (".join", "list(string) -> string", ""),
    (".join", "list(string), string -> string", ""),
    (
        "optional.of optional.ofNonZeroValue",
        "A -> optional(A)",
        "",
    ),
    ("optional.none", "-> optional(A)", ""),
    (".hasValue", "optional(A) -> bool", ""),
    (".value", "optional(A) -> A", ""),
    (".or", "optional(A), optional(A) -> optional(A)", ""),
    (".orValue", "optional(A), A -> A", ""),
    ("quantity", "string -> quantity", ""),
    ("isQuantity", "string -> bool", ""),
    (
        ".isGreaterThan .isLessThan",
        "quantity, quantity -> bool",
        "",
    ),
    (".compareTo", "quantity, quantity -> int", ""),
    (".add .sub", "quantity, T -> quantity", "quantity int"),
    (".asApproximateFloat", "quantity -> double", ""),
    (".asInteger", "quantity -> int", ""),
    (".isInteger", "quantity -> bool", ""),
];

pub(super) struct Overload {
    pub name: &'static str,
    is_method: bool,
    arguments: Vec<Type>,
    result: Type,
}

static OVERLOADS: LazyLock<Vec<Overload>> = LazyLock::new(|| {
    let mut overloads = Vec::new();
    for &(names, signature, each) in OFFERED {
        for t in each.split(' ') {
            let words = signature.split(|c: char| !c.is_alphabetic());
            let mut words = words.filter(|word| !word.is_empty());
            let mut arguments: Vec<_> = std::iter::from_fn(|| read(&mut words, t)).collect();
            let result = arguments.pop().unwrap_or(Type::Dyn);
            overloads.extend(names.split(' ').map(|name| Overload {
                name: name.trim_start_matches('.'),
                is_method: name.starts_with('.'),
                arguments: arguments.clone(),
                result: result.clone(),
            }));
        }
    }
    overloads
});

/// Reads the next type of a signature.
fn read(words: &mut dyn Iterator<Item = &'static str>, t: &'static str) -> Option<Type> {
    Some(match words.next()? {
        "A" => Type::Unknown(0),
        "B" => Type::Unknown(1),
        "T" => Type::plain(t),
        "dyn" => Type::Dyn,
        "map" => Type::of("map", &[read(words, t)?, read(words, t)?]),
        name @ ("list" | "optional" | "type") => Type::of(name, &[read(words, t)?]),
        name => Type::plain(name),
    })
}

/// Returns the name of each function and operator, some of them more than once.
pub(super) fn names() -> impl Iterator<Item = &'static str> {
    OVERLOADS.iter().map(|overload| overload.name)
}

pub(super) struct Resolution {
    pub result: Type,
    /// These are the argument types of the only overload that fits, unless several do.
    pub only: Option<&'static [Type]>,
}

pub(super) fn resolve(
    name: &str,
    is_method: bool,
    arguments: &[Type],
    unknowns: &mut Unknowns,
) -> Option<Resolution> {
    let mut found = None::<Resolution>;
    for overload in OVERLOADS
        .iter()
        .filter(|it| it.name == name && it.is_method == is_method)
    {
        let fresh = [unknowns.fresh(), unknowns.fresh()];
        let instance = |it: &Type| it.with(&|number| fresh[number].clone());
        let wanted: Vec<_> = overload.arguments.iter().map(instance).collect();
        if !unknowns.fit(arguments, &wanted) {
            continue;
        }
        let result = unknowns.resolve(&instance(&overload.result));
        found = Some(match found {
            None => Resolution {
                result,
                only: Some(&overload.arguments),
            },
            Some(earlier) if earlier.result == result => Resolution { result, only: None },
            Some(_) => Resolution {
                result: Type::Dyn,
                only: None,
            },
        });
    }
    found
}

/// Returns the type of a call that Kubernetes refuses only because it mixes types, as in
/// `ready ? 'yes' : null`. Such a call has a clear meaning, which it also has there with `dyn(...)`.
pub(super) fn resolve_mixed(name: &str, arguments: &[Type]) -> Option<Type> {
    let can_be_equal = |left: &Type, right: &Type| {
        let names = [left.name(), right.name()];
        names.contains(&"null_type")
            || names
                .iter()
                .all(|name| NUMBERS.split(' ').any(|it| it == *name))
    };
    let is_mixed = match (name, arguments) {
        ("_?_:_", [test, ..]) => matches!(test.name(), "bool" | "dyn"),
        ("_+_", [left, right]) => [left.name(), right.name()] == ["list"; 2],
        ("or", [left, right]) => [left.name(), right.name()] == ["optional"; 2],
        ("orValue", [left, _]) => left.name() == "optional",
        ("_==_" | "_!=_", [left, right]) => {
            return can_be_equal(left, right).then(|| Type::plain("bool"));
        }
        ("@in", [item, list]) if list.name() == "list" => {
            return can_be_equal(item, &list.parameters()[0]).then(|| Type::plain("bool"));
        }
        _ => false,
    };
    is_mixed.then_some(Type::Dyn)
}
