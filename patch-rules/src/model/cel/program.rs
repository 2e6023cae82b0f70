//! This module turns the text of an expression into a program.

use crate::model::{
    cel::{compile::compile, syntax::parse, tree::Program},
    variable::ExpressionError,
};

const MAX_TEXT_BYTES: usize = 8 << 10;
/// The parser recurses along a chain such as `1+1+1` with no limit. This stack is enough for the
/// longest allowed text, and only the pages that are touched take memory.
const PARSER_STACK_BYTES: usize = 64 << 20;

impl Program {
    pub fn compile(text: &str) -> Result<Self, ExpressionError> {
        if text.len() > MAX_TEXT_BYTES {
            return Err(ExpressionError::at_start(
                "the expression is longer than 8 KiB",
            ));
        }
        stacker::grow(PARSER_STACK_BYTES, || {
            let program = compile(text, &parse(text)?)?;
            refuse_exists_one(text)?;
            Ok(program)
        })
    }
}

/// The parser reads `existsOne` as `exists_one`, which Kubernetes does not, and the tree no longer
/// shows the spelling. Under another name a call of it fails, while a text or a field does not.
fn refuse_exists_one(text: &str) -> Result<(), ExpressionError> {
    let renamed = text.replace("existsOne", "existsTwo");
    if renamed == text || compile(&renamed, &parse(&renamed)?).is_ok() {
        return Ok(());
    }
    let why = "unknown function `existsOne`; did you mean `exists_one`?";
    Err(ExpressionError::at_word(text, "existsOne", why.into()))
}
