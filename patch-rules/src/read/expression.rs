//! Reads an `expression`, and finds its faults' places in the file.

use std::sync::Arc;

use crate::{
    model::{
        error::{Error, Place},
        expression::Expression,
        rules::Spent,
        variable::{Fault, Variable},
    },
    read::yaml::Node,
};

/// The objects that a rule may not read, each with the reason.
pub(crate) type Hidden<'a> = &'a [(Variable, &'static str)];

pub(crate) fn expression(
    node: &Node,
    hidden: Hidden<'_>,
    spent: &mut Spent,
) -> Result<Arc<Expression>, Error> {
    let text = node.text()?;
    let expression = Arc::new(Expression::new(text, node.place.clone()));
    if spent.defers_expressions {
        return Ok(expression);
    }
    let error = |fault: &Fault| place_of(&node.place, text, fault.offset).error(&fault.message);
    let program = expression.program().map_err(error)?;
    for (variable, why) in hidden {
        if program.reads.iter().any(|read| read.variable == *variable) {
            let name = variable.name();
            return Err(error(&Fault::at_word(
                text,
                name,
                format!("`{name}` {why}"),
            )));
        }
    }
    let at_start = |why| node.place.error(why);
    // Most nodes get another around them, which counts their cost.
    spent.values(2 * program.nodes).map_err(at_start)?;
    for pattern in &program.patterns {
        spent.regex(pattern).map_err(at_start)?;
    }
    Ok(expression)
}

/// Where the byte at `offset` of a scalar's text is. The file has the text's characters in their
/// order, among quotes, escapes and other white space.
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
    // An alias's text is elsewhere.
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
