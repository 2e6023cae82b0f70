//! This module parses an expression with the `cel` crate, and rewords its errors.

use cel::{IdedExpr, ParseErrors, parser::PrattParser};

use crate::model::variable::ExpressionError;

/// Nesting is limited because the interpreter recurses once for each level.
pub(super) const MAX_DEPTH: u16 = 32;

pub(super) fn parse(text: &str) -> Result<IdedExpr, ExpressionError> {
    PrattParser::new()
        .enable_optional_syntax(true)
        .max_recursion_depth(MAX_DEPTH)
        .parse(text)
        .map_err(|errors| not_cel(text, &errors))
}

pub(super) fn too_deep() -> ExpressionError {
    ExpressionError::at_start(
        "the expression is nested more than 32 deep; split it into several conditions",
    )
}

fn not_cel(text: &str, errors: &ParseErrors) -> ExpressionError {
    if errors
        .errors
        .iter()
        .any(|error| error.msg.contains("recursion limit"))
    {
        return too_deep();
    }
    let Some(error) = errors.errors.iter().find(|error| error.pos.0 > 0) else {
        return ExpressionError::at_start("not valid CEL");
    };
    let lines = text
        .split_inclusive('\n')
        .take(error.pos.0.unsigned_abs() - 1);
    let message = error.msg.trim_start_matches("Syntax error: ");
    let message: String = message
        .chars()
        .filter(|c| !c.is_control())
        .take(200)
        .collect();
    ExpressionError {
        offset: lines.map(str::len).sum::<usize>() + error.pos.1.unsigned_abs().saturating_sub(1),
        message: format!("not valid CEL: {message}"),
    }
}
