//! This module parses an expression with the `cel` crate, checks it, and makes it count its own
//! cost.
//!
//! That crate's interpreter has no budget. So each loop, and each operand whose size decides an
//! operation's cost, is wrapped here in a function that charges the budget first.

use std::{mem, sync::Arc};

use cel::{
    IdedExpr, ParseErrors,
    common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, operators},
    parser::PrattParser,
};

use crate::model::{
    cost::BYTES_PER_STEP,
    error::{quote, unknown},
    path::{Path, Segment},
    pattern::{MAX_REGEX_BYTES, Pattern},
    variable::{ExpressionError, Read, Variable},
};

const MAX_TEXT_BYTES: usize = 8 << 10;
/// Nesting is limited because the interpreter recurses once for each level.
const MAX_DEPTH: u16 = 32;
/// The parser recurses along a chain such as `1+1+1` with no limit. This stack is enough for the
/// longest allowed text, and only the pages that are touched take memory.
const PARSER_STACK_BYTES: usize = 64 << 20;

/// This function charges for a value's size.
pub(crate) const WEIGHED: &str = "@weighed";
/// This function charges for a value and everything in it, and copies it into a form that can be
/// compared.
pub(crate) const WHOLE: &str = "@whole";
/// This function does what [`WHOLE`] does, for the right side of `in`, but does not copy a map,
/// since only its keys are searched.
pub(crate) const SEARCHED: &str = "@searched";
/// This function charges for a loop's body once for each item.
pub(crate) const LOOPED: &str = "@looped";
/// CEL's macros collect a loop's result in this variable.
const ACCUMULATOR: &str = "@result";

/// The cost of these functions is linear in the size of their arguments.
const LINEAR: [&str; 29] = [
    "asApproximateFloat",
    "bool",
    "charAt",
    "compareTo",
    "contains",
    "double",
    "dyn",
    "endsWith",
    "hasValue",
    "int",
    "isGreaterThan",
    "isLessThan",
    "isQuantity",
    "lowerAscii",
    "optional.none",
    "optional.of",
    "optional.ofNonZeroValue",
    "or",
    "orValue",
    "quantity",
    "size",
    "startsWith",
    "string",
    "substring",
    "trim",
    "type",
    "uint",
    "upperAscii",
    "value",
];
/// These functions can cost far more than the size of their arguments, so each call goes to our own
/// version, whose name starts with `@`.
const COSTLY: [&str; 7] = [
    "find",
    "indexOf",
    "join",
    "lastIndexOf",
    "matches",
    "replace",
    "split",
];
const TYPES: [&str; 9] = [
    "bool",
    "bytes",
    "double",
    "int",
    "list",
    "map",
    "null_type",
    "string",
    "uint",
];

#[derive(Debug)]
pub(crate) struct Program {
    pub tree: IdedExpr,
    pub reads: Vec<Read>,
    /// This is the cost of one pass over the tree, in steps.
    pub nodes: usize,
    /// The tree refers to each of these regexes by a variable that [`pattern_name`] names.
    pub patterns: Vec<Arc<Pattern>>,
}

pub(crate) fn pattern_name(index: usize) -> String {
    format!("@pattern{index}")
}

impl Program {
    pub fn compile(text: &str) -> Result<Self, ExpressionError> {
        if text.len() > MAX_TEXT_BYTES {
            return Err(at_start("the expression is longer than 8 KiB"));
        }
        stacker::grow(PARSER_STACK_BYTES, || {
            let parser = PrattParser::new()
                .enable_optional_syntax(true)
                .max_recursion_depth(MAX_DEPTH);
            let mut tree = parser
                .parse(text)
                .map_err(|errors| not_cel(text, &errors))?;
            let mut walk = Walk {
                text,
                ..Walk::default()
            };
            walk.node(&mut tree, 0)?;
            Ok(Self {
                tree,
                reads: walk.reads,
                nodes: walk.nodes,
                patterns: walk.patterns,
            })
        })
    }
}

fn at_start(message: &str) -> ExpressionError {
    ExpressionError {
        offset: 0,
        message: message.into(),
    }
}

fn too_deep() -> ExpressionError {
    at_start("the expression is nested more than 32 deep; split it into several conditions")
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
        return at_start("not valid CEL");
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

#[derive(Default)]
struct Walk<'a> {
    text: &'a str,
    /// These are the variables of the loops that enclose the current node.
    bound: Vec<String>,
    reads: Vec<Read>,
    nodes: usize,
    patterns: Vec<Arc<Pattern>>,
    /// This is true if the current node is the operand of a field access that is already in
    /// `reads`.
    in_read: bool,
}

impl Walk<'_> {
    fn node(&mut self, node: &mut IdedExpr, depth: u16) -> Result<(), ExpressionError> {
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        self.nodes += 1;
        let noted = mem::take(&mut self.in_read);
        if let Some((variable, keys)) = self.read(node, MAX_DEPTH) {
            self.in_read = !keys.is_empty();
            if !noted {
                self.reads.push(Read {
                    variable,
                    path: Path(keys.into()),
                });
            }
        }
        match &mut node.expr {
            Expr::Literal(LiteralValue::String(text)) => self.nodes += text.len() / BYTES_PER_STEP,
            Expr::Literal(LiteralValue::Bytes(bytes)) => self.nodes += bytes.len() / BYTES_PER_STEP,
            Expr::Literal(_) => {}
            Expr::Ident(name) if self.bound.contains(name) => {
                self.nodes += name.len() / BYTES_PER_STEP;
                wrap(node, WEIGHED);
            }
            Expr::Ident(name) => self.check_name(name)?,
            Expr::Select(select) => {
                self.nodes += select.field.len() / BYTES_PER_STEP;
                self.node(&mut select.operand, depth + 1)?;
            }
            Expr::List(list) => {
                for item in &mut list.elements {
                    self.node(item, depth + 1)?;
                }
            }
            Expr::Map(map) => {
                for entry in &mut map.entries {
                    let EntryExpr::MapEntry(entry) = &mut entry.expr else {
                        return Err(at_start("not valid CEL"));
                    };
                    self.node(&mut entry.key, depth + 1)?;
                    self.node(&mut entry.value, depth + 1)?;
                    wrap(&mut entry.key, WEIGHED);
                }
            }
            Expr::Call(call) => self.call(call, depth + 1)?,
            Expr::Comprehension(each) => self.each(each, depth + 1)?,
            Expr::Struct(message) => {
                let why = "there are no message types here; write a map, as in {'key': 1}";
                return Err(ExpressionError::at_word(
                    self.text,
                    &message.type_name,
                    why.into(),
                ));
            }
            Expr::Unspecified => return Err(at_start("not valid CEL")),
        }
        Ok(())
    }

    /// Returns the variable and the fields, if the node is a plain field access such as
    /// `object.spec.nodeName`.
    fn read(&self, node: &IdedExpr, levels: u16) -> Option<(Variable, Vec<Segment>)> {
        let (operand, key) = match &node.expr {
            Expr::Ident(name) if !self.bound.contains(name) => {
                let variable = Variable::ALL
                    .into_iter()
                    .find(|known| known.name() == name)?;
                return Some((variable, Vec::new()));
            }
            Expr::Select(select) => (&*select.operand, select.field.as_str()),
            Expr::Call(call) if is_access(call) => {
                (call.args.first()?, text_of(call.args.get(1)?)?)
            }
            _ => return None,
        };
        let (variable, mut keys) = self.read(operand, levels.checked_sub(1)?)?;
        keys.push(Segment::Key(key.into()));
        Some((variable, keys))
    }

    fn check_name(&self, name: &str) -> Result<(), ExpressionError> {
        let known = Variable::ALL.map(Variable::name);
        if name == ACCUMULATOR || known.contains(&name) || TYPES.contains(&name) {
            return Ok(());
        }
        Err(ExpressionError::at_word(
            self.text,
            name,
            unknown("variable", name, &known),
        ))
    }

    fn each(&mut self, each: &mut ComprehensionExpr, depth: u16) -> Result<(), ExpressionError> {
        self.node(&mut each.iter_range, depth)?;
        let before = self.nodes;
        self.bound.push(each.iter_var.clone());
        self.node(&mut each.loop_cond, depth)?;
        self.node(&mut each.loop_step, depth)?;
        self.bound.pop();
        let body = LiteralValue::Int(((self.nodes - before) as i64).into());
        let range = mem::take(&mut each.iter_range);
        each.iter_range = call_of(
            LOOPED,
            vec![
                range,
                IdedExpr {
                    id: 0,
                    expr: Expr::Literal(body),
                },
            ],
        );
        Ok(())
    }

    fn call(&mut self, call: &mut CallExpr, depth: u16) -> Result<(), ExpressionError> {
        if call
            .target
            .take_if(|target| is_named(target, "optional"))
            .is_some()
        {
            call.func_name.insert_str(0, "optional.");
        }
        let name = call.func_name.clone();
        let is_operator = name.starts_with(['_', '@', '!', '-'])
            && name.contains(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        if COSTLY.contains(&name.as_str()) {
            call.args
                .splice(..0, call.target.take().map(|target| *target));
            call.func_name.insert(0, '@');
        } else if !is_operator && !LINEAR.contains(&name.as_str()) {
            let why = unknown("function", &name, &[&LINEAR[..], &COSTLY].concat());
            return Err(ExpressionError::at_word(self.text, &name, why));
        }
        let has_literal = call
            .args
            .iter()
            .any(|arg| matches!(arg.expr, Expr::Literal(_)));
        let accumulates = call
            .args
            .first()
            .is_some_and(|first| is_named(first, ACCUMULATOR));
        let accesses = is_access(call);
        let operands = call.target.as_deref_mut().into_iter().chain(&mut call.args);
        for (position, operand) in operands.enumerate() {
            if position == 1 && matches!(name.as_str(), "find" | "matches") {
                operand.expr = Expr::Ident(self.pattern(&name, operand)?);
                continue;
            }
            self.node(operand, depth)?;
            match (name.as_str(), position) {
                // The interpreter appends to a loop's result in place only if the step has its
                // usual shape, so it must not be wrapped.
                _ if accumulates => {}
                (_, 0) if accesses => {}
                (
                    operators::CONDITIONAL
                    | operators::LOGICAL_AND
                    | operators::LOGICAL_OR
                    | operators::LOGICAL_NOT
                    | operators::NOT_STRICTLY_FALSE,
                    _,
                ) => {}
                (operators::EQUALS | operators::NOT_EQUALS, _) if has_literal => {}
                (operators::EQUALS | operators::NOT_EQUALS, _) | (operators::IN, 0) => {
                    wrap(operand, WHOLE)
                }
                (operators::IN, _) => wrap(operand, SEARCHED),
                _ => wrap(operand, WEIGHED),
            }
        }
        Ok(())
    }

    /// Compiles a regex while the file loads, so that one that is too large is refused with its
    /// line and column.
    fn pattern(&mut self, function: &str, operand: &IdedExpr) -> Result<String, ExpressionError> {
        let fault = |why| ExpressionError::at_word(self.text, function, why);
        let text = text_of(operand).ok_or_else(|| {
            fault(format!(
                "the regex of {} must be plain text in quotes",
                quote(function)
            ))
        })?;
        self.patterns
            .push(Pattern::new(text).map_err(fault)?.into());
        if self
            .patterns
            .iter()
            .map(|pattern| pattern.bytes())
            .sum::<usize>()
            > MAX_REGEX_BYTES
        {
            return Err(fault(
                "the expression's regexes need more than 16 MiB".into(),
            ));
        }
        Ok(pattern_name(self.patterns.len() - 1))
    }
}

fn is_access(call: &CallExpr) -> bool {
    [
        operators::INDEX,
        operators::OPT_INDEX,
        operators::OPT_SELECT,
    ]
    .contains(&call.func_name.as_str())
}

fn is_named(node: &IdedExpr, name: &str) -> bool {
    matches!(&node.expr, Expr::Ident(found) if found == name)
}

fn text_of(node: &IdedExpr) -> Option<&str> {
    match &node.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}

fn call_of(function: &str, args: Vec<IdedExpr>) -> IdedExpr {
    let expr = Expr::Call(CallExpr {
        func_name: function.into(),
        target: None,
        args,
    });
    IdedExpr { id: 0, expr }
}

/// Wraps the node in a call of `function`. A literal is left alone, since its size is already in
/// the cost of its node.
fn wrap(node: &mut IdedExpr, function: &str) {
    let wrapped = matches!(&node.expr, Expr::Call(call) if call.func_name == function);
    if !wrapped && !matches!(node.expr, Expr::Literal(_)) {
        *node = call_of(function, vec![mem::take(node)]);
    }
}
