//! This module defines a CEL expression, and which objects it reads.

use std::sync::OnceLock;

#[cfg(feature = "cel")]
use crate::model::cel::tree::Program;
use crate::model::{
    error::Place,
    variable::{ExpressionError, Read},
};

#[derive(Debug)]
pub(crate) struct Expression {
    text: String,
    pub place: Place,
    program: OnceLock<Result<Program, ExpressionError>>,
}

impl Expression {
    pub fn new(text: &str, place: Place) -> Self {
        Self {
            text: text.into(),
            place,
            program: OnceLock::new(),
        }
    }

    /// Returns the compiled program, and compiles the expression on first use.
    pub fn program(&self) -> Result<&Program, &ExpressionError> {
        self.program
            .get_or_init(|| Program::compile(&self.text))
            .as_ref()
    }

    pub fn reads(&self) -> &[Read] {
        self.program().map_or(&[], |program| &program.reads)
    }
}

/// Without the feature `cel`, this type stands in for the real program, and compiling always fails.
#[cfg(not(feature = "cel"))]
#[derive(Debug)]
pub(crate) struct Program {
    pub reads: Vec<Read>,
    pub nodes: usize,
    pub patterns: Vec<std::sync::Arc<crate::model::pattern::Pattern>>,
    pub mixed_types: Option<String>,
}

#[cfg(not(feature = "cel"))]
impl Program {
    fn compile(_: &str) -> Result<Self, ExpressionError> {
        Err(ExpressionError::at_start(
            "this program was built without expressions; build it with the feature `cel`",
        ))
    }
}
