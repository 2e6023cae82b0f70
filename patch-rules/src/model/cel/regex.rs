//! This module reads a regex as Kubernetes does, in Go's syntax, and rewrites it for our engine.
//!
//! The two syntaxes give different meanings to the same text, such as `\s`, `\<`, `[a&&b]` and
//! `(?i)k`. So each character and class is written out as explicit ranges.

use std::ops::RangeInclusive;

use crate::model::{error::quote, pattern::Pattern};

/// Go allows no higher count in `{...}`, and multiplies the counts that are nested.
const MAX_COUNT: u32 = 1000;
/// Our engine allows no deeper groups.
const MAX_DEPTH: usize = 50;

/// Each named class is given as pairs of a first and a last character.
const CLASSES: [(&str, &str); 17] = [
    ("d", "09"),
    ("s", "\t\n\x0c\r  "),
    ("w", "09AZ__az"),
    ("alnum", "09AZaz"),
    ("alpha", "AZaz"),
    ("ascii", "\0\x7f"),
    ("blank", "\t\t  "),
    ("cntrl", "\0\x1f\x7f\x7f"),
    ("digit", "09"),
    ("graph", "!~"),
    ("lower", "az"),
    ("print", " ~"),
    ("punct", "!/:@[`{~"),
    ("space", "\t\r  "),
    ("upper", "AZ"),
    ("word", "09AZ__az"),
    ("xdigit", "09AFaf"),
];

type Ranges = Vec<RangeInclusive<char>>;

pub(super) fn compile(text: &str) -> Result<Pattern, String> {
    let mut reader = Reader {
        rest: text,
        written: String::new(),
    };
    let outcome = reader.sequence(false, 0).and_then(|_| match reader.rest {
        "" => Ok(()),
        _ => Err("a `)` closes nothing".into()),
    });
    outcome.map_err(|why| format!("{} is not a regex that is offered: {why}", quote(text)))?;
    Pattern::new(&reader.written)
        .map_err(|why| why.replacen(&quote(&reader.written), &quote(text), 1))
}

struct Reader<'a> {
    rest: &'a str,
    written: String,
}

impl<'a> Reader<'a> {
    fn take(&mut self, prefix: &str) -> bool {
        self.rest
            .strip_prefix(prefix)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    fn take_until(&mut self, end: &str) -> Result<&'a str, String> {
        let taken;
        (taken, self.rest) = self
            .rest
            .split_once(end)
            .ok_or(format!("a `{end}` is missing"))?;
        Ok(taken)
    }

    fn next(&mut self) -> Result<char, String> {
        let next = self.rest.chars().next().ok_or("it ends too early")?;
        self.rest = &self.rest[next.len_utf8()..];
        Ok(next)
    }

    /// Reads up to the end of a group, and returns the highest product of nested counts in it.
    fn sequence(&mut self, mut ignores_case: bool, depth: usize) -> Result<u32, String> {
        if depth > MAX_DEPTH {
            return Err("its groups are nested too deep".into());
        }
        // `last` is the product of counts in what came last, if that can be repeated.
        let (mut highest, mut last) = (1, None);
        while !self.rest.is_empty() && !self.rest.starts_with(')') {
            last = if let Some(count) = self.repetition() {
                let product = count.saturating_mul(
                    last.ok_or("a repetition follows nothing that can be repeated")?,
                );
                if product > MAX_COUNT {
                    return Err("its counts in {...} come to more than 1000".into());
                }
                highest = highest.max(product);
                None
            } else if self.take("|") {
                self.written.push('|');
                None
            } else if self.take("(") {
                self.group(&mut ignores_case, depth)?
            } else {
                self.atom(ignores_case)?;
                Some(1)
            };
            highest = highest.max(last.unwrap_or(1));
        }
        Ok(highest)
    }

    /// Reads a repetition, and returns its count. A `{` that begins none is a plain character.
    fn repetition(&mut self) -> Option<u32> {
        let (length, count) = if self.rest.starts_with(['*', '+', '?']) {
            (1, 1)
        } else {
            let (counts, _) = self.rest.strip_prefix('{')?.split_once('}')?;
            let number = |text: &str| {
                let is_plain = text == "0" || text.starts_with(|c| matches!(c, '1'..='9'));
                (is_plain && text.bytes().all(|it| it.is_ascii_digit()))
                    .then(|| text.parse().unwrap_or(u32::MAX))
            };
            let count: u32 = match counts.split_once(',') {
                None => number(counts)?,
                Some((least, "")) => number(least)?,
                Some((least, most)) => number(least)?.max(number(most)?),
            };
            (counts.len() + 2, count)
        };
        let length = length + usize::from(self.rest[length..].starts_with('?'));
        self.written += &self.rest[..length];
        self.rest = &self.rest[length..];
        Some(count.max(1))
    }

    /// Reads a group, or flags such as `(?i)`, which last to the end of the enclosing group.
    fn group(
        &mut self,
        outer_ignores_case: &mut bool,
        depth: usize,
    ) -> Result<Option<u32>, String> {
        let (mut ignores_case, mut flags) = (*outer_ignores_case, String::new());
        if self.take("?P<") || self.take("?<") {
            let name = self.take_until(">")?;
            if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
                return Err("a group's name is not valid, and there is no look-behind".into());
            }
        } else if self.take("?") {
            let mut previous = '?';
            loop {
                let flag = self.next()?;
                match flag {
                    'i' => ignores_case = !flags.contains('-'),
                    'm' | 's' | 'U' => flags.push(flag),
                    '-' if !flags.contains('-') => flags.push(flag),
                    ':' if previous != '-' => break,
                    ')' if previous != '-' => {
                        *outer_ignores_case = ignores_case;
                        if !flags.trim_end_matches('-').is_empty() {
                            self.written += &format!("(?{})", flags.trim_end_matches('-'));
                        }
                        return Ok(None);
                    }
                    _ => {
                        return Err(
                            "the flags are i, m, s and U, and there is no look-ahead".into()
                        );
                    }
                }
                previous = flag;
            }
        }
        self.written += &format!("(?{}:", flags.trim_end_matches('-'));
        let product = self.sequence(ignores_case, depth + 1)?;
        self.take_until(")")?;
        self.written.push(')');
        Ok(Some(product))
    }

    fn atom(&mut self, ignores_case: bool) -> Result<(), String> {
        if let Some(same) = [".", "^", "$", r"\A", r"\z", r"\b", r"\B"]
            .into_iter()
            .find(|it| self.take(it))
        {
            // Without a group, our engine would read `\b{2}` as a special boundary.
            self.written += &if same == r"\b" {
                format!("(?:{same})")
            } else {
                same.into()
            };
            return Ok(());
        }
        let ranges = if self.take("[") {
            self.class(ignores_case)?
        } else if let Some(ranges) = self.escaped_class(ignores_case)? {
            ranges
        } else {
            let character = self.character()?;
            folded(vec![character..=character], ignores_case)?
        };
        let escape = |c: &char| regex_lite::escape(&c.to_string());
        self.written += &match &ranges[..] {
            [] => return Err("a class has no character".into()),
            [only] if only.start() == only.end() => escape(only.start()),
            _ => {
                let ranges = ranges
                    .iter()
                    .map(|it| format!("{}-{}", escape(it.start()), escape(it.end())));
                format!("[{}]", ranges.collect::<String>())
            }
        };
        Ok(())
    }

    fn class(&mut self, ignores_case: bool) -> Result<Ranges, String> {
        let (is_negated, mut ranges, mut is_first) = (self.take("^"), Ranges::new(), true);
        // A `]` that comes first is a plain character.
        while std::mem::take(&mut is_first) || !self.take("]") {
            if self.rest.starts_with("[:") && self.rest[2..].contains(":]") {
                self.take("[:");
                let (is_negated, name) = (self.take("^"), self.take_until(":]")?);
                let class = named(name).filter(|_| name.len() > 1);
                let class = class.ok_or_else(|| format!("there is no class {}", quote(name)))?;
                ranges.extend(negated(folded(class, ignores_case)?, is_negated));
            } else if let Some(class) = self.escaped_class(ignores_case)? {
                ranges.extend(class);
            } else {
                let first = self.character()?;
                let is_range = !self.rest.starts_with("-]") && self.take("-");
                let last = if is_range { self.character()? } else { first };
                if last < first {
                    return Err("a range ends before it begins".into());
                }
                ranges.extend(folded(vec![first..=last], ignores_case)?);
            }
        }
        Ok(negated(ranges, is_negated))
    }

    /// Reads `\d`, `\s` or `\w`, or its opposite in upper case.
    fn escaped_class(&mut self, ignores_case: bool) -> Result<Option<Ranges>, String> {
        let letter = self
            .rest
            .strip_prefix('\\')
            .and_then(|rest| rest.get(..1))
            .unwrap_or_default();
        let Some(class) = named(&letter.to_ascii_lowercase()) else {
            return Ok(None);
        };
        self.rest = &self.rest[2..];
        Ok(Some(negated(
            folded(class, ignores_case)?,
            matches!(letter, "D" | "S" | "W"),
        )))
    }

    fn character(&mut self) -> Result<char, String> {
        if !self.take("\\") {
            return self.next();
        }
        Ok(match self.next()? {
            'a' => '\x07',
            'f' => '\x0c',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\x0b',
            'x' => {
                let digits = match self.take("{") {
                    true => self.take_until("}")?.into(),
                    false => String::from_iter([self.next()?, self.next()?]),
                };
                let code = u32::from_str_radix(&digits, 16)
                    .ok()
                    .filter(|_| !digits.starts_with('+'));
                code.and_then(char::from_u32)
                    .ok_or(r"a `\x` names no character")?
            }
            sign if sign.is_ascii() && !sign.is_ascii_alphanumeric() => sign,
            other => {
                return Err(format!(
                    "it has the escape {}",
                    quote(&format!("\\{other}"))
                ));
            }
        })
    }
}

fn named(name: &str) -> Option<Ranges> {
    let (_, ends) = CLASSES.iter().find(|(known, _)| *known == name)?;
    Some(
        ends.as_bytes()
            .chunks(2)
            .map(|pair| pair[0].into()..=pair[1].into())
            .collect(),
    )
}

/// Adds the other cases of each letter. In Unicode, `k` and `s` have a third one.
fn folded(mut ranges: Ranges, ignores_case: bool) -> Result<Ranges, String> {
    if !ignores_case {
        return Ok(ranges);
    }
    let has_case =
        |c: char| !c.is_ascii() && (c.to_lowercase().ne([c]) || c.to_uppercase().ne([c]));
    // Unicode has no letter with a case beyond its first two planes.
    if ranges
        .iter()
        .any(|range| range.clone().take_while(|c| *c < '\u{20000}').any(has_case))
    {
        return Err("with the flag i, only ASCII letters are offered".into());
    }
    for letter in 'a'..='z' {
        let cases = [letter, letter.to_ascii_uppercase()];
        if ranges
            .iter()
            .any(|range| cases.iter().any(|case| range.contains(case)))
        {
            let third = [('k', '\u{212a}'), ('s', '\u{17f}')]
                .into_iter()
                .filter(|it| it.0 == letter);
            ranges.extend(
                cases
                    .into_iter()
                    .chain(third.map(|it| it.1))
                    .map(|case| case..=case),
            );
        }
    }
    Ok(ranges)
}

fn negated(mut ranges: Ranges, is_negated: bool) -> Ranges {
    if !is_negated {
        return ranges;
    }
    ranges.sort_by_key(|range| *range.start());
    let (mut gaps, mut next) = (Ranges::new(), Some('\0'));
    for range in ranges {
        let Some(first) = next else { break };
        gaps.extend((first..*range.start()).next_back().map(|last| first..=last));
        next = (*range.end()..=char::MAX)
            .nth(1)
            .map(|after| after.max(first));
    }
    gaps.extend(next.map(|first| first..=char::MAX));
    gaps
}
