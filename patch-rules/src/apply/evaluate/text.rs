//! This module has CEL's functions for text. Positions count characters, not bytes.
//!
//! The caller has paid for reading the arguments. A function whose result can be far larger pays
//! for it before it does the work.

use crate::model::{
    cel::value::{Val, no_overload},
    cost::Budget,
    pattern::Pattern,
};

type Outcome = Result<Val<'static>, String>;

const OUT_OF_RANGE: &str = "a position in a text is out of range";

/// Returns `None` if text has no such method.
pub(super) fn call(name: &str, text: &str, rest: &[Val<'_>], budget: &Budget) -> Option<Outcome> {
    Some(match (name, rest) {
        ("size", []) => Ok(Val::Int(length(text))),
        ("trim", []) => Ok(Val::text(text.trim())),
        ("lowerAscii", []) => Ok(Val::text(&text.to_ascii_lowercase())),
        ("upperAscii", []) => Ok(Val::text(&text.to_ascii_uppercase())),
        ("contains", [Val::Text(part)]) => Ok(Val::Bool(text.contains(&**part))),
        ("startsWith", [Val::Text(part)]) => Ok(Val::Bool(text.starts_with(&**part))),
        ("endsWith", [Val::Text(part)]) => Ok(Val::Bool(text.ends_with(&**part))),
        ("charAt", [Val::Int(at)]) => substring(text, *at, at.saturating_add(1).min(length(text))),
        ("substring", [Val::Int(start)]) => substring(text, *start, length(text)),
        ("substring", [Val::Int(start), Val::Int(end)]) => substring(text, *start, *end),
        ("indexOf", [Val::Text(part)]) => Ok(position(text, text.find(&**part))),
        ("lastIndexOf", [Val::Text(part)]) => Ok(position(text, text.rfind(&**part))),
        ("indexOf" | "lastIndexOf", [Val::Text(part), Val::Int(from)]) => {
            search_from(name == "indexOf", text, part, *from)
        }
        ("replace", [Val::Text(from), Val::Text(to)]) => replace(text, from, to, -1, budget),
        ("replace", [Val::Text(from), Val::Text(to), Val::Int(most)]) => {
            replace(text, from, to, *most, budget)
        }
        ("split", [Val::Text(separator)]) => split(text, separator, -1, budget),
        ("split", [Val::Text(separator), Val::Int(most)]) => split(text, separator, *most, budget),
        _ => return None,
    })
}

/// Runs `find`, or else `matches`. In Kubernetes, both look inside an optional.
pub(super) fn search(finds: bool, value: &Val<'_>, pattern: &Pattern, budget: &Budget) -> Outcome {
    let text = match value {
        Val::Text(text) => text,
        Val::Optional(Some(inner)) => return search(finds, inner, pattern, budget),
        other => {
            let name = if finds { "find" } else { "matches" };
            return Err(no_overload(name, &[other.clone(), Val::text("")]));
        }
    };
    budget.pay_for_search(pattern, text.len())?;
    if !finds {
        return Ok(Val::Bool(pattern.regex.is_match(text)));
    }
    let found = pattern.regex.find(text).map_or("", |found| found.as_str());
    budget.pay_for_text(found.len())?;
    Ok(Val::text(found))
}

fn length(text: &str) -> i64 {
    text.chars().count() as i64
}

/// Returns the byte at which a character begins. The end of the text counts as a position too.
fn offset(text: &str, position: i64) -> Option<usize> {
    let offsets = text.char_indices().map(|(offset, _)| offset);
    offsets.chain([text.len()]).nth(position.try_into().ok()?)
}

fn position(text: &str, offset: Option<usize>) -> Val<'static> {
    Val::Int(offset.map_or(-1, |offset| length(&text[..offset])))
}

fn substring(text: &str, start: i64, end: i64) -> Outcome {
    let part = offset(text, start)
        .zip(offset(text, end))
        .and_then(|(start, end)| text.get(start..end));
    Ok(Val::text(part.ok_or(OUT_OF_RANGE)?))
}

/// Finds the first match that begins at `from` or later, or the last that begins there or earlier.
fn search_from(is_forward: bool, text: &str, part: &str, from: i64) -> Outcome {
    if part.is_empty() {
        return Ok(Val::Int(from));
    }
    if from < 0 {
        return Err(OUT_OF_RANGE.into());
    }
    let start = offset(text, from).filter(|start| *start < text.len());
    let found = start.and_then(|start| match is_forward {
        true => Some(start + text[start..].find(part)?),
        false => text[..text.floor_char_boundary(start + part.len())].rfind(part),
    });
    Ok(position(text, found))
}

/// A negative limit on a count means that there is none.
fn limit(most: i64) -> usize {
    most.try_into().unwrap_or(usize::MAX)
}

fn replace(text: &str, from: &str, to: &str, most: i64, budget: &Budget) -> Outcome {
    let count = text.matches(from).take(limit(most)).count();
    budget.pay_for_text(count.saturating_mul(to.len() + 1))?;
    Ok(Val::text(&text.replacen(from, to, count)))
}

fn split(text: &str, separator: &str, most: i64, budget: &Budget) -> Outcome {
    // Rust matches an empty separator at both ends of the text too, while CEL matches it only
    // between characters.
    let ends = usize::from(separator.is_empty());
    let parts = (text.splitn(limit(most).saturating_add(ends), separator))
        .filter(|part| ends == 0 || !part.is_empty());
    let parts = parts
        .take(limit(most))
        .map(|part| budget.pay(2).map(|()| Val::text(part)));
    Ok(Val::List(parts.collect::<Result<_, _>>()?))
}

pub(super) fn join(items: &[Val<'_>], separator: &str, budget: &Budget) -> Outcome {
    let parts = items.iter().map(|item| match item {
        Val::Text(part) => {
            budget.pay_for_text(part.len() + separator.len())?;
            Ok(&**part)
        }
        other => Err(format!(
            "`join` needs a list of text, not of {}",
            other.type_name()
        )),
    });
    Ok(Val::text(
        &parts.collect::<Result<Vec<_>, _>>()?.join(separator),
    ))
}
