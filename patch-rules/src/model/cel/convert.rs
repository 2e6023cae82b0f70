//! This module has CEL's conversions, such as `int(...)`. Kubernetes reads and writes numbers with
//! Go's library, so the spellings here are Go's.

use crate::model::{
    cel::value::{Val, no_overload},
    error::quote,
};

pub(crate) const CONVERSIONS: [&str; 7] =
    ["bool", "double", "dyn", "int", "string", "type", "uint"];
pub(crate) const TOO_LARGE: &str = "a number is too large";

pub(crate) fn convert<'a>(to: &str, value: &Val<'a>) -> Result<Val<'a>, String> {
    let converted = match (to, value) {
        ("type", _) => Some(Val::Type(value.type_name())),
        _ if to == "dyn" || to == value.type_name() => Some(value.clone()),
        ("string", Val::Bool(flag)) => Some(Val::text(&flag.to_string())),
        ("string", Val::Int(number)) => Some(Val::text(&number.to_string())),
        ("string", Val::Uint(number)) => Some(Val::text(&number.to_string())),
        ("string", Val::Double(number)) => Some(Val::text(&write_double(*number))),
        (_, Val::Text(text)) => {
            let unfit = || format!("{} cannot be converted to {to}", quote(text));
            Some(read(to, text).ok_or_else(unfit)?)
        }
        ("double", Val::Int(_) | Val::Uint(_)) => value.as_double().map(Val::Double),
        ("uint", Val::Double(number)) if *number < 0.0 => None,
        ("int" | "uint", Val::Int(_) | Val::Uint(_)) => whole(to, value.as_whole()),
        ("int" | "uint", Val::Double(number)) => whole(to, Val::Double(number.trunc()).as_whole()),
        _ => return Err(no_overload(to, std::slice::from_ref(value))),
    };
    converted.ok_or_else(|| format!("a number is outside the range of {to}"))
}

/// Returns the number as an `int` or a `uint`, if it fits.
pub(crate) fn whole(type_name: &str, number: Option<i128>) -> Option<Val<'static>> {
    match type_name {
        "int" => number?.try_into().ok().map(Val::Int),
        _ => number?.try_into().ok().map(Val::Uint),
    }
}

fn read(to: &str, text: &str) -> Option<Val<'static>> {
    match (to, text) {
        ("bool", "1" | "t" | "T" | "true" | "True" | "TRUE") => Some(Val::Bool(true)),
        ("bool", "0" | "f" | "F" | "false" | "False" | "FALSE") => Some(Val::Bool(false)),
        ("int", _) => text.parse().ok().map(Val::Int),
        ("uint", _) if !text.starts_with('+') => text.parse().ok().map(Val::Uint),
        ("double", _) => read_double(&text.to_ascii_lowercase()).map(Val::Double),
        _ => None,
    }
}

/// Writes the shortest digits that give the number back, with an exponent from a million up and
/// below 0.0001.
fn write_double(number: f64) -> String {
    // Of two spellings that are equally near, Go takes the one with an even last digit. Rust does
    // that only when it is told how many digits to write.
    let shortest = format!("{number:e}");
    let digits = shortest
        .bytes()
        .take_while(|it| *it != b'e')
        .filter(u8::is_ascii_digit)
        .count();
    let even = format!("{number:.*e}", digits.saturating_sub(1));
    let scientific = if even.parse() == Ok(number) {
        even
    } else {
        shortest
    };
    let parts = scientific.split_once('e');
    match parts.and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((_, exponent @ -4..6)) => {
            format!(
                "{number:.*}",
                usize::try_from(digits as i32 - 1 - exponent).unwrap_or(0)
            )
        }
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None if number.is_nan() => "NaN".into(),
        None if number > 0.0 => "+Inf".into(),
        None => "-Inf".into(),
    }
}

/// Reads a number in lower case. Unlike Rust, Go takes hexadecimal digits and `_` between digits,
/// and refuses a signed NaN and a number that is too large.
fn read_double(text: &str) -> Option<f64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    if text == "nan" || matches!(unsigned, "inf" | "infinity") {
        return text.parse().ok();
    }
    let is_hex = unsigned.starts_with("0x");
    let is_digit = |c: char| c.is_digit(if is_hex { 16 } else { 10 });
    for (at, _) in unsigned.match_indices('_') {
        let (before, after) = (&unsigned[..at], &unsigned[at + 1..]);
        if !((before == "0x" || before.ends_with(is_digit)) && after.starts_with(is_digit)) {
            return None;
        }
    }
    let number = match is_hex {
        true if text.starts_with('-') => -read_hex(&unsigned[2..].replace('_', ""))?,
        true => read_hex(&unsigned[2..].replace('_', ""))?,
        false => text.replace('_', "").parse().ok()?,
    };
    number.is_finite().then_some(number)
}

/// Reads the rest of a number such as `0x1.8p3`.
fn read_hex(text: &str) -> Option<f64> {
    let (digits, exponent) = text.split_once('p')?;
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let is_whole = exponent.bytes().skip(1).all(|digit| digit.is_ascii_digit());
    let exponent: f64 = exponent
        .parse()
        .ok()
        .filter(|_| is_whole && !exponent.starts_with('.'))?;
    let mut twos = exponent - 4.0 * fraction.len() as f64;
    let mut bits = None::<u128>;
    for digit in whole.chars().chain(fraction.chars()) {
        let (digit, bits) = (u128::from(digit.to_digit(16)?), bits.get_or_insert(0));
        if *bits >> 120 == 0 {
            *bits = *bits << 4 | digit;
        } else {
            // Of the digits that a double has no room for, rounding needs to know only that there are some.
            *bits |= u128::from(digit != 0);
            twos += 4.0;
        }
    }
    // The power is applied in halves, since it may be out of range when the product is not.
    let twos = twos.clamp(-2000.0, 2000.0) as i32;
    Some(bits? as f64 * 2f64.powi(twos / 2) * 2f64.powi(twos - twos / 2))
}
