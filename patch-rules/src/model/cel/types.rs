//! This module has the types that an expression is checked with before it runs.
//!
//! A field of an object has the type `dyn`, which fits everywhere. A type that is not known yet,
//! such as that of the items of `[]`, is an unknown that its first use settles.

use std::{fmt, sync::Arc};

use crate::model::cel::value::Val;

/// A few nested loops can double a type's size each, so the work on types is limited.
const MAX_STEPS: usize = 500_000;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Type {
    Dyn,
    Unknown(usize),
    /// This is a type's name with its parameters, as in `map(string, int)`.
    Named(&'static str, Arc<[Type]>),
}

impl Type {
    pub fn of(name: &'static str, parameters: &[Self]) -> Self {
        Self::Named(name, parameters.into())
    }

    pub fn plain(name: &'static str) -> Self {
        Self::of(name, &[])
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Named(name, _) => name,
            _ => "dyn",
        }
    }

    pub fn parameters(&self) -> &[Self] {
        match self {
            Self::Named(_, parameters) => parameters,
            _ => &[],
        }
    }

    /// Returns the type inside an optional.
    pub fn unwrapped(&self) -> Option<&Self> {
        (self.parameters().first()).filter(|_| self.name() == "optional")
    }

    /// Returns whether a value has this type. Like Kubernetes, it judges a list by its first item.
    pub fn admits(&self, value: &Val<'_>) -> bool {
        match (self, value) {
            (Self::Named("list", item), Val::List(items)) => {
                items.first().is_none_or(|first| item[0].admits(first))
            }
            (Self::Named(name, _), _) => *name == value.type_name(),
            _ => true,
        }
    }

    /// Returns whichever of two types that fit each other says less.
    pub fn wider(self, other: Self) -> Self {
        if self.covers(&other) { self } else { other }
    }

    fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Dyn | Self::Unknown(_), _)
            | (Self::Named("type", _), Self::Named("type", _)) => true,
            (Self::Named(name, ours), Self::Named(other, theirs)) => {
                name == other && ours.iter().zip(&**theirs).all(|(a, b)| a.covers(b))
            }
            _ => false,
        }
    }

    /// Returns a copy in which each unknown is replaced.
    pub fn with(&self, replace: &impl Fn(usize) -> Self) -> Self {
        match self {
            Self::Unknown(number) => replace(*number),
            Self::Named(name, parameters) if !parameters.is_empty() => {
                Self::Named(name, parameters.iter().map(|it| it.with(replace)).collect())
            }
            _ => self.clone(),
        }
    }
}

impl fmt::Display for Type {
    /// Shows one level of parameters, which keeps a message short.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parameters: Vec<_> = self.parameters().iter().map(Self::name).collect();
        match parameters[..] {
            [] => out.write_str(self.name()),
            _ => write!(out, "{}({})", self.name(), parameters.join(", ")),
        }
    }
}

/// This holds what has been found out about the unknown types of one expression.
#[derive(Default)]
pub(super) struct Unknowns {
    settled: Vec<Option<Type>>,
    /// These are the earlier values of `settled`, for undoing a fit that fails halfway.
    undo: Vec<(usize, Option<Type>)>,
    steps: usize,
}

impl Unknowns {
    pub fn fresh(&mut self) -> Type {
        self.settled.push(None);
        Type::Unknown(self.settled.len() - 1)
    }

    /// Returns whether the limit on work was passed. No answer since then can be trusted.
    pub fn is_exhausted(&self) -> bool {
        self.steps > MAX_STEPS
    }

    fn step(&mut self) -> bool {
        self.steps += 1;
        !self.is_exhausted()
    }

    /// Fills in the unknowns that are settled.
    pub fn resolve(&mut self, it: &Type) -> Type {
        if !self.step() {
            return Type::Dyn;
        }
        match it {
            Type::Unknown(number) => match self.settled[*number].clone() {
                Some(settled) => self.resolve(&settled),
                None => it.clone(),
            },
            Type::Named(name, parameters) if !parameters.is_empty() => {
                Type::Named(name, parameters.iter().map(|it| self.resolve(it)).collect())
            }
            _ => it.clone(),
        }
    }

    /// Returns whether each type fits its counterpart. Only then are unknowns settled to make it so.
    pub fn fit(&mut self, found: &[Type], wanted: &[Type]) -> bool {
        self.undo.clear();
        let fits = self.all_fit(found, wanted);
        while !fits && let Some((number, earlier)) = self.undo.pop() {
            self.settled[number] = earlier;
        }
        fits
    }

    fn all_fit(&mut self, found: &[Type], wanted: &[Type]) -> bool {
        found.len() == wanted.len() && found.iter().zip(wanted).all(|(a, b)| self.fits(a, b))
    }

    fn fits(&mut self, found: &Type, wanted: &Type) -> bool {
        if !self.step() {
            return true;
        }
        match (found, wanted) {
            (other, Type::Unknown(number)) | (Type::Unknown(number), other) => {
                self.settle(*number, other)
            }
            (Type::Dyn, _) | (_, Type::Dyn) | (Type::Named("type", _), Type::Named("type", _)) => {
                true
            }
            (Type::Named("null_type", _), other) | (other, Type::Named("null_type", _)) => {
                matches!(other.name(), "null_type" | "optional" | "quantity")
            }
            (Type::Named(name, ours), Type::Named(other, theirs)) => {
                name == other && self.all_fit(ours, theirs)
            }
        }
    }

    /// Settles an unknown, or widens what it was settled to. No unknown may contain itself.
    fn settle(&mut self, number: usize, to: &Type) -> bool {
        if *to == Type::Unknown(number) {
            return true;
        }
        let earlier = self.settled[number].clone();
        let to = match &earlier {
            Some(earlier) if !self.fits(to, earlier) => return false,
            Some(earlier) => to.clone().wider(earlier.clone()),
            None => to.clone(),
        };
        if self.contains(&to, number) {
            return earlier.is_some() || self.resolve(&to) == Type::Unknown(number);
        }
        self.undo.push((number, self.settled[number].replace(to)));
        true
    }

    fn contains(&mut self, it: &Type, number: usize) -> bool {
        match it {
            _ if !self.step() => true,
            Type::Unknown(found) => {
                *found == number
                    || (self.settled[*found].clone()).is_some_and(|it| self.contains(&it, number))
            }
            _ => it.parameters().iter().any(|it| self.contains(it, number)),
        }
    }
}
