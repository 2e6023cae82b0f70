//! This module defines the conditions under `when`.

use std::{slice, sync::Arc};

use serde_json::Value;

use crate::model::{error::Place, expression::Expression, pattern::Pattern, variable::Read};

#[derive(Clone, Debug)]
pub(crate) enum Condition {
    Path {
        read: Read,
        place: Place,
        test: Test,
        negated: bool,
    },
    Expression(Arc<Expression>),
}

#[derive(Clone, Debug)]
pub(crate) enum Test {
    Exists,
    In(Arc<[Literal]>),
    Matches(Arc<Pattern>),
}

/// A literal keeps its spelling beside its value, so that `equals: 10` matches both the label "10"
/// and the number 10.
#[derive(Clone, Debug)]
pub(crate) struct Literal {
    pub value: Value,
    pub text: Option<String>,
}

impl Condition {
    pub fn reads(&self) -> &[Read] {
        match self {
            Self::Path { read, .. } => slice::from_ref(read),
            Self::Expression(expression) => expression.reads(),
        }
    }

    pub fn place(&self) -> &Place {
        match self {
            Self::Path { place, .. } => place,
            Self::Expression(expression) => &expression.place,
        }
    }
}
