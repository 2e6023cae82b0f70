//! This module walks a compiled expression. Each node costs a step, and so does each item and each
//! 16 bytes of text that an operation reads or makes.

use serde_json::Value;

use crate::{
    apply::{
        evaluate::{functions, json, maps, text},
        inputs::Objects,
    },
    model::{
        cel::{
            tree::{Macro, Node, Part, Program},
            value::{Level, Val, no_overload},
        },
        cost::Budget,
    },
};

type Outcome<'a> = Result<Val<'a>, String>;

pub(super) fn run(
    program: &Program,
    objects: Objects<'_>,
    budget: &Budget,
) -> Result<Value, String> {
    // An input that was not given is a failure, even where `||` would pass over it.
    for read in &program.reads {
        objects.get(read.variable)?;
    }
    let mut interpreter = Interpreter {
        objects,
        budget,
        items: Vec::new(),
    };
    let outcome = interpreter.evaluate(&program.tree);
    // `||` and `&&` pass over failures, so there can be a value although the budget was exceeded.
    budget.pay(0)?;
    json::write(&outcome?, budget)
}

struct Interpreter<'a> {
    objects: Objects<'a>,
    budget: &'a Budget,
    /// These are the current items of the enclosing loops.
    items: Vec<Val<'a>>,
}

impl<'a> Interpreter<'a> {
    fn evaluate(&mut self, node: &'a Node) -> Outcome<'a> {
        self.budget.pay(1)?;
        match node {
            Node::Constant(value) => Ok(value.clone()),
            Node::Variable(variable) => {
                json::read(self.objects.get(*variable)?, Level::Object, self.budget)
            }
            Node::Item(number) => Ok(self.items[*number].clone()),
            Node::List(parts) => {
                let items = parts.iter().filter_map(|part| self.part(part).transpose());
                Ok(Val::List(items.collect::<Result<_, _>>()?))
            }
            Node::Map(entries) => {
                let entries = entries.iter().map(|(key, value)| {
                    let key = self.evaluate(key)?;
                    maps::pay_for_key(&key, self.budget)?;
                    Ok((key, self.part(value)?))
                });
                Ok(Val::map(entries.collect::<Result<_, String>>()?))
            }
            Node::Access {
                base,
                keys,
                is_test,
            } => self.access(base, keys, *is_test),
            Node::Call {
                name,
                only,
                arguments,
            } => {
                if let Some(outcome) = self.lazy_call(name, arguments) {
                    return outcome;
                }
                let arguments = arguments.iter().map(|it| self.evaluate(it));
                functions::call(
                    name,
                    *only,
                    &arguments.collect::<Result<Vec<_>, _>>()?,
                    self.budget,
                )
            }
            Node::Search {
                finds,
                text,
                pattern,
            } => text::search(*finds, &self.evaluate(text)?, pattern, self.budget),
            Node::Loop { kind, range, test } => self.each(kind, range, test),
        }
    }

    /// Returns a list's item or a map's value, or nothing for an empty optional after a `?`.
    fn part(&mut self, part: &'a Part) -> Result<Option<Val<'a>>, String> {
        match self.evaluate(&part.node)? {
            value if !part.is_optional => Ok(Some(value)),
            Val::Optional(inner) => Ok(inner.as_deref().cloned()),
            other => Err(no_overload("?", &[other])),
        }
    }

    fn test(&mut self, node: &'a Node) -> Result<bool, String> {
        match self.evaluate(node)? {
            Val::Bool(flag) => Ok(flag),
            other => Err(format!(
                "expected true or false, not a value of the type {}",
                other.type_name()
            )),
        }
    }

    /// Follows a chain of keys. From its first optional part on, an absent key is no failure.
    fn access(&mut self, base: &'a Node, keys: &'a [Part], is_test: bool) -> Outcome<'a> {
        let absent = if is_test {
            Val::Bool(false)
        } else {
            Val::Optional(None)
        };
        let (mut value, mut is_optional) = (self.evaluate(base)?, false);
        while let Val::Optional(inner) = value {
            (value, is_optional) = match inner.as_deref() {
                None => return Ok(absent),
                Some(Val::Quantity(_)) => return Err("a quantity has no fields".into()),
                Some(inner) => (inner.clone(), true),
            };
        }
        for (position, part) in (1..).zip(keys) {
            is_optional |= part.is_optional;
            let key = self.evaluate(&part.node)?;
            if is_test && position == keys.len() {
                return maps::has(&value, &key, self.budget).map(Val::Bool);
            }
            value = match maps::index(&value, &key, self.budget)? {
                Some(found) => found,
                None if is_optional => return Ok(absent),
                None => return Err(maps::missing(&value, &key)),
            };
        }
        Ok(if is_optional {
            Val::optional(Some(value))
        } else {
            value
        })
    }

    /// Runs the call if it is one that evaluates only the arguments that it needs.
    fn lazy_call(&mut self, name: &str, arguments: &'a [Node]) -> Option<Outcome<'a>> {
        Some(match (name, arguments) {
            ("_&&_" | "_||_", _) => {
                decide(name == "_||_", arguments.iter().map(|it| self.test(it)))
            }
            ("_?_:_", [test, yes, no]) => self
                .test(test)
                .and_then(|holds| self.evaluate(if holds { yes } else { no })),
            ("or" | "orValue", [first, second]) => match self.evaluate(first) {
                Ok(Val::Optional(None)) => self.evaluate(second),
                Ok(Val::Optional(Some(inner))) if name == "orValue" => Ok(Val::clone(&inner)),
                other => other,
            },
            _ => return None,
        })
    }

    fn each(&mut self, kind: &'a Macro, range: &'a Node, test: &'a Node) -> Outcome<'a> {
        let items = match self.evaluate(range)? {
            Val::List(items) => items,
            other => maps::keys(&other, self.budget)?.into(),
        };
        // A loop that has run out of steps ends at once, though it passes over other failures.
        let budget = self.budget;
        let items = items.iter().take_while(|_| budget.pay(0).is_ok());
        match kind {
            Macro::All | Macro::Exists => {
                let verdicts = items.map(|item| self.with(item, |it| it.test(test)));
                decide(matches!(kind, Macro::Exists), verdicts)
            }
            Macro::ExistsOne => {
                let passed = items.map(|item| self.with(item, |it| it.test(test)).map(usize::from));
                Ok(Val::Bool(passed.sum::<Result<usize, _>>()? == 1))
            }
            Macro::Collect(value) => {
                let collect =
                    |it: &mut Self| it.test(test)?.then(|| it.evaluate(value)).transpose();
                let values = items.filter_map(|item| self.with(item, collect).transpose());
                Ok(Val::List(values.collect::<Result<_, _>>()?))
            }
        }
    }

    fn with<T>(&mut self, item: &Val<'a>, work: impl FnOnce(&mut Self) -> T) -> T {
        self.items.push(item.clone());
        let outcome = work(self);
        self.items.pop();
        outcome
    }
}

/// Returns `decisive` as soon as one verdict is that, even if an earlier one failed.
fn decide(
    decisive: bool,
    verdicts: impl Iterator<Item = Result<bool, String>>,
) -> Outcome<'static> {
    let mut failure = None;
    for verdict in verdicts {
        match verdict {
            Ok(verdict) if verdict == decisive => return Ok(Val::Bool(decisive)),
            Ok(_) => {}
            Err(why) => failure = failure.or(Some(why)),
        }
    }
    failure.map_or(Ok(Val::Bool(!decisive)), Err)
}
