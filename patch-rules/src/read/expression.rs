//! This module reads an `expression`, and finds the line and column of its errors in the file.

use std::sync::Arc;

use crate::{
    model::{
        error::{Error, Place},
        expression::Expression,
        rules::Usage,
        variable::{ExpressionError, Variable},
    },
    read::yaml::Node,
};

/// This lists the objects that a rule may not read, each with the reason.
pub(crate) type Forbidden<'a> = &'a [(Variable, &'static str)];

pub(crate) fn expression(
    node: &Node,
    forbidden: Forbidden<'_>,
    usage: &mut Usage,
) -> Result<Arc<Expression>, Error> {
    let text = node.text()?;
    let expression = Arc::new(Expression::new(text, node.place.clone()));
    if usage.defers_expressions {
        return Ok(expression);
    }
    let error =
        |fault: &ExpressionError| place_of(&node.place, text, fault.offset).error(&fault.message);
    let program = expression.program().map_err(error)?;
    for (variable, why) in forbidden {
        if program.reads.iter().any(|read| read.variable == *variable) {
            let name = variable.name();
            return Err(error(&ExpressionError::at_word(
                text,
                name,
                format!("`{name}` {why}"),
            )));
        }
    }
    let at_start = |why| node.place.error(why);
    // Each node counts twice, since it takes about the memory of two values.
    usage.values(2 * program.nodes).map_err(at_start)?;
    for pattern in &program.patterns {
        usage.regex(pattern).map_err(at_start)?;
    }
    Ok(expression)
}

/// Finds the line and column of the byte at `offset` in a scalar's text. The file has the same
/// characters in the same order, but with quotes, escapes and other white space between them.
fn place_of(start: &Place, text: &str, offset: usize) -> Place {
    let visible = text.char_indices().filter(|(_, c)| !c.is_whitespace());
    let mut wanted = visible.take_while(|(at, _)| *at <= offset).peekable();
    let lines = (1..)
        .zip(start.source.text.lines())
        .skip(start.line.saturating_sub(1));
    let mut characters = lines
        .flat_map(|(line, text)| {
            (1..)
                .zip(text.chars())
                .map(move |(column, c)| (line, column, c))
        })
        .skip(start.column - 1)
        .peekable();
    // The text of a YAML alias is elsewhere in the file, so the error points at the alias.
    if characters.peek().is_some_and(|(.., first)| *first == '*') {
        return start.clone();
    }
    for (line, column, character) in characters {
        if wanted.next_if(|(_, c)| *c == character).is_some() && wanted.peek().is_none() {
            return Place {
                line,
                column,
                ..start.clone()
            };
        }
    }
    start.clone()
}
