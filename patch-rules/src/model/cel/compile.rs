//! This module checks the names and types in a parsed expression, and builds the tree that runs.

use std::{collections::BTreeSet, slice, sync::Arc};

use cel::{
    IdedExpr,
    common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, ListExpr, LiteralValue, MapExpr},
};

use crate::model::{
    cel::{
        calls,
        convert::{CONVERSIONS, convert},
        regex,
        syntax::{MAX_DEPTH, too_deep},
        tree::{Macro, Node, Part, Program},
        types::{Type, Unknowns},
        value::{Val, no_overload_for, spelling},
    },
    cost::BYTES_PER_STEP,
    error::{quote, unknown},
    path::{Path, Segment},
    pattern::{MAX_REGEX_BYTES, Pattern},
    variable::{ExpressionError, Read, Variable},
};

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

type Typed<T = Node> = Result<(T, Type), ExpressionError>;

pub(super) fn compile(text: &str, parsed: &IdedExpr) -> Result<Program, ExpressionError> {
    let mut compiler = Compiler {
        text,
        ..Compiler::default()
    };
    let tree = compiler.node(parsed);
    compiler.check_literals();
    if compiler.unknowns.is_exhausted() {
        return Err(ExpressionError::at_start(
            "the expression's types are too complex; split it into several conditions",
        ));
    }
    Ok(Program {
        tree: tree?.0,
        reads: compiler.reads,
        nodes: compiler.nodes,
        patterns: compiler.patterns,
        mixed_types: compiler.mixed_types,
    })
}

#[derive(Default)]
struct Compiler<'a> {
    text: &'a str,
    depth: u16,
    /// These are the variables of the loops that enclose the current node.
    items: Vec<(&'a str, Type)>,
    unknowns: Unknowns,
    /// These are the types of each list's items, and of each map's keys and values.
    literals: Vec<Vec<Type>>,
    reads: Vec<Read>,
    nodes: usize,
    patterns: Vec<Arc<Pattern>>,
    mixed_types: Option<String>,
}

impl<'a> Compiler<'a> {
    fn fault<T>(&self, word: &str, message: impl Into<String>) -> Result<T, ExpressionError> {
        Err(ExpressionError::at_word(self.text, word, message.into()))
    }

    fn node(&mut self, parsed: &'a IdedExpr) -> Typed {
        if self.depth > MAX_DEPTH {
            return Err(too_deep());
        }
        self.nodes += 1;
        self.depth += 1;
        let typed = match &parsed.expr {
            Expr::Literal(literal) => self.literal(literal),
            Expr::Ident(name) => self.name(name),
            Expr::Select(select) => self.field(&select.operand, &select.field, false, select.test),
            Expr::List(list) => self.list(list),
            Expr::Map(map) => self.map(map),
            Expr::Call(call) => self.call(call),
            Expr::Comprehension(each) => self.each(each),
            Expr::Struct(message) => self.fault(
                &message.type_name,
                "there are no message types here; write a map, as in {'key': 1}",
            ),
            Expr::Unspecified => Err(not_cel()),
        };
        self.depth -= 1;
        typed
    }

    fn literal(&mut self, literal: &LiteralValue) -> Typed {
        let value = match literal {
            LiteralValue::Null => Val::Null,
            LiteralValue::Boolean(flag) => Val::Bool(*flag.inner()),
            LiteralValue::Int(number) => Val::Int(*number.inner()),
            LiteralValue::UInt(number) => Val::Uint(*number.inner()),
            LiteralValue::Double(number) => Val::Double(*number.inner()),
            LiteralValue::String(text) => {
                self.nodes += text.len() / BYTES_PER_STEP;
                Val::text(text)
            }
            LiteralValue::Bytes(_) => {
                return self.fault(
                    "b",
                    "bytes are not offered, since no object has any; write text",
                );
            }
        };
        let found = Type::plain(value.type_name());
        Ok((Node::Constant(value), found))
    }

    fn name(&mut self, name: &str) -> Typed {
        if let Some(number) = self.items.iter().rposition(|(item, _)| *item == name) {
            let found = self.items[number].1.clone();
            self.check_optional(name, &found)?;
            return Ok((Node::Item(number), found));
        }
        if let Some(variable) = Variable::ALL.into_iter().find(|it| it.name() == name) {
            let path = Path(Vec::new().into());
            self.reads.push(Read { variable, path });
            return Ok((Node::Variable(variable), Type::Dyn));
        }
        let Some(name) = TYPES.into_iter().find(|known| *known == name) else {
            return self.fault(
                name,
                unknown("variable", name, &Variable::ALL.map(Variable::name)),
            );
        };
        let named = match name {
            "list" => Type::of(name, &[Type::Dyn]),
            "map" => Type::of(name, &[Type::Dyn, Type::Dyn]),
            _ => Type::plain(name),
        };
        Ok((Node::Constant(Val::Type(name)), Type::of("type", &[named])))
    }

    /// Refuses the optionals whose content Kubernetes loses in a loop's variable or in `?:`.
    fn check_optional(&mut self, word: &str, found: &Type) -> Result<(), ExpressionError> {
        match self.unknowns.resolve(found).unwrapped().map(Type::name) {
            Some(inner @ ("optional" | "quantity" | "type")) => self.fault(
                word,
                format!("an optional {inner} is not offered in a loop's variable or in `?:`; use `orValue` first"),
            ),
            _ => Ok(()),
        }
    }

    fn field(
        &mut self,
        operand: &'a IdedExpr,
        field: &str,
        is_optional: bool,
        is_test: bool,
    ) -> Typed {
        let read = self.reads.len();
        let (operand, found) = self.node(operand)?;
        let found = self.unknowns.resolve(&found);
        let value = match found.unwrapped().unwrap_or(&found) {
            Type::Named("map", parameters) => parameters[1].clone(),
            named @ Type::Named(..) => {
                return self.fault(
                    field,
                    format!("a value of the type {named} has no field {}", quote(field)),
                );
            }
            open => {
                self.unknowns.fit(&[Type::Dyn], slice::from_ref(open));
                Type::Dyn
            }
        };
        let result = match is_optional || found.unwrapped().is_some() {
            _ if is_test => Type::plain("bool"),
            true => Type::of("optional", &[value]),
            false => value,
        };
        let node = Node::Constant(Val::text(field));
        Ok((
            self.access(operand, read, Part { node, is_optional }, is_test),
            result,
        ))
    }

    /// Adds a key to a chain. If the chain starts at a variable, `read` is its place in `reads`.
    fn access(&mut self, operand: Node, read: usize, key: Part, is_test: bool) -> Node {
        let (base, mut keys) = match operand {
            Node::Access {
                base,
                keys,
                is_test: false,
            } => (base, keys),
            other => (other.into(), Vec::new()),
        };
        if let (Node::Variable(_), Node::Constant(Val::Text(name))) = (&*base, &key.node)
            && let Read { path, .. } = &mut self.reads[read]
            && path.0.len() == keys.len()
        {
            path.0 = (path.0.iter().cloned())
                .chain([Segment::Key((**name).into())])
                .collect();
        }
        keys.push(key);
        Node::Access {
            base,
            keys,
            is_test,
        }
    }

    fn list(&mut self, list: &'a ListExpr) -> Typed {
        let items = (list.elements.iter().enumerate())
            .map(|(at, item)| self.part(item, list.optional_indices.contains(&at)));
        let (parts, types): (Vec<_>, _) = items.collect::<Result<_, _>>()?;
        let node = match parts.iter().map(Part::constant).collect() {
            Some(values) => Node::Constant(Val::List(values)),
            None => Node::List(parts),
        };
        Ok((node, Type::of("list", &[self.common(types)])))
    }

    fn map(&mut self, map: &'a MapExpr) -> Typed {
        let (mut entries, mut keys, mut values) = (Vec::new(), Vec::new(), Vec::new());
        for entry in &map.entries {
            let EntryExpr::MapEntry(entry) = &entry.expr else {
                return Err(not_cel());
            };
            let (key, value) = (
                self.node(&entry.key)?,
                self.part(&entry.value, entry.optional)?,
            );
            entries.push((key.0, value.0));
            keys.push(key.1);
            values.push(value.1);
        }
        let parameters = [self.common(keys), self.common(values)];
        let constants = entries
            .iter()
            .map(|(key, value)| Some((key.constant()?, Some(value.constant()?))));
        let node = match constants.collect() {
            Some(entries) => Node::Constant(Val::map(entries)),
            None => Node::Map(entries),
        };
        Ok((node, Type::of("map", &parameters)))
    }

    fn part(&mut self, parsed: &'a IdedExpr, is_optional: bool) -> Typed<Part> {
        let (node, found) = self.node(parsed)?;
        let found = match found.unwrapped() {
            _ if !is_optional => found,
            Some(inner) => inner.clone(),
            None if found == Type::Dyn => {
                self.mixed_types.get_or_insert(
                    "`?` stands before a value that is not known to be optional".into(),
                );
                found
            }
            None => return self.fault("?", format!("`?` needs an optional here, not {found}")),
        };
        Ok((Part { node, is_optional }, found))
    }

    /// Returns the type that all the items, keys or values of one literal have.
    fn common(&mut self, types: Vec<Type>) -> Type {
        let common = types.iter().cloned().reduce(|earlier, next| {
            match self
                .unknowns
                .fit(slice::from_ref(&earlier), slice::from_ref(&next))
            {
                true => earlier.wider(next),
                false => Type::Dyn,
            }
        });
        self.literals.push(types);
        common.unwrap_or_else(|| self.unknowns.fresh())
    }

    /// Notes a literal that mixes types. That shows only at the end, when all unknowns are settled.
    fn check_literals(&mut self) {
        for types in &self.literals {
            let mut types = types
                .iter()
                .map(|it| self.unknowns.resolve(it).with(&|_| Type::Dyn));
            if let Some(first) = types.next()
                && let Some(other) = types.find(|other| *other != first)
            {
                self.mixed_types
                    .get_or_insert(format!("a list or a map has both {first} and {other}"));
            }
        }
    }

    fn call(&mut self, call: &'a CallExpr) -> Typed {
        if let ("_?._", [operand, field]) = (&*call.func_name, &call.args[..]) {
            return self.field(operand, text_of(field).ok_or_else(not_cel)?, true, false);
        }
        let (name, receiver) = match call.target.as_deref() {
            Some(IdedExpr {
                expr: Expr::Ident(space),
                ..
            }) if space == "optional" && !self.items.iter().any(|(item, _)| item == space) => {
                (format!("optional.{}", call.func_name), None)
            }
            receiver => (call.func_name.clone(), receiver),
        };
        let Some(name) = calls::names().find(|known| *known == name) else {
            let functions: BTreeSet<_> = calls::names()
                .filter(|it| it.starts_with(char::is_alphabetic))
                .collect();
            return self.fault(
                &name,
                unknown("function", &name, &Vec::from_iter(functions)),
            );
        };
        let read = self.reads.len();
        let arguments = receiver
            .into_iter()
            .chain(&call.args)
            .map(|it| self.node(it));
        let (arguments, types): (Vec<_>, Vec<_>) = arguments.collect::<Result<_, _>>()?;
        let (result, only) = self.resolve(name, receiver.is_some(), &types)?;
        if name == "_?_:_" {
            self.check_optional("?", &result)?;
        }
        let node = match (name, &call.args[..]) {
            ("find" | "matches", [.., regex]) => self.search(name, arguments, regex)?,
            ("_[_]" | "_[?_]", _) => {
                let [operand, node] = arguments.try_into().map_err(|_| not_cel())?;
                if matches!(&node, Node::Constant(key) if !key.is_scalar()) {
                    return self.fault("[", "an index must be text, a number or a boolean");
                }
                let is_optional = name == "_[?_]";
                self.access(operand, read, Part { node, is_optional }, false)
            }
            // Kubernetes does not evaluate what is looked for in a constant list with no items.
            ("@in", _)
                if types[1].name() == "list"
                    && matches!(&arguments[1], Node::Constant(Val::List(items)) if items.is_empty()) =>
            {
                Node::Constant(Val::Bool(false))
            }
            _ => self.plain_call(name, only, arguments)?,
        };
        Ok((node, result))
    }

    fn resolve(
        &mut self,
        name: &str,
        is_method: bool,
        types: &[Type],
    ) -> Result<(Type, Option<&'static [Type]>), ExpressionError> {
        if let Some(found) = calls::resolve(name, is_method, types, &mut self.unknowns) {
            // Kubernetes has one implementation for all the overloads of an operator and of these.
            let has_several =
                name.starts_with(char::is_alphabetic) && !matches!(name, "size" | "or" | "orValue");
            return Ok((found.result, found.only.filter(|_| has_several)));
        }
        let types: Vec<_> = types.iter().map(|it| self.unknowns.resolve(it)).collect();
        let shown: Vec<_> = types.iter().map(Type::to_string).collect();
        let why = no_overload_for(name, &shown.join(", "));
        let Some(result) = calls::resolve_mixed(name, &types) else {
            return self.fault(&spelling(name), why);
        };
        self.mixed_types.get_or_insert(why);
        Ok((result, None))
    }

    fn plain_call(
        &self,
        name: &'static str,
        only: Option<&'static [Type]>,
        arguments: Vec<Node>,
    ) -> Result<Node, ExpressionError> {
        let is_new_quantity = |node: &Node| {
            matches!(
                node,
                Node::Call {
                    name: "quantity" | "add" | "sub",
                    ..
                }
            )
        };
        let tests_optional = |node: &Node| matches!(node, Node::Access { keys, is_test: true, .. } if keys.iter().any(|key| key.is_optional));
        match (name, &arguments[..]) {
            // Kubernetes converts a constant when it compiles, and refuses the expression if that fails.
            (_, [Node::Constant(value)]) if CONVERSIONS.contains(&name) => convert(name, value)
                .map(Node::Constant)
                .or_else(|why| self.fault(name, why)),
            // In Kubernetes these results depend on what was done with the same quantity before.
            ("add" | "sub" | "asInteger" | "isInteger", [receiver, ..])
                if !is_new_quantity(receiver) =>
            {
                self.fault(
                    name,
                    format!("`{name}` is offered only right after `quantity(...)`, `add` or `sub`"),
                )
            }
            // Kubernetes gives an optional in place of true or false.
            ("_?_:_", [_, branches @ ..]) if branches.iter().any(tests_optional) => self.fault(
                "has",
                "`has` with `?` in its path is not offered as a branch of `?:`; use `hasValue`",
            ),
            _ => Ok(Node::Call {
                name,
                only,
                arguments,
            }),
        }
    }

    /// Compiles a regex while the file loads, so that one that is too large is refused with its
    /// line and column.
    fn search(
        &mut self,
        name: &str,
        mut arguments: Vec<Node>,
        regex: &IdedExpr,
    ) -> Result<Node, ExpressionError> {
        let Some(regex) = text_of(regex) else {
            return self.fault(
                name,
                format!("the regex of {} must be plain text in quotes", quote(name)),
            );
        };
        let pattern = Arc::new(regex::compile(regex).or_else(|why| self.fault(name, why))?);
        self.patterns.push(pattern.clone());
        if self.patterns.iter().map(|it| it.bytes()).sum::<usize>() > MAX_REGEX_BYTES {
            return self.fault(name, "the expression's regexes need more than 16 MiB");
        }
        Ok(Node::Search {
            finds: name == "find",
            text: arguments.swap_remove(0).into(),
            pattern,
        })
    }

    fn each(&mut self, each: &'a ComprehensionExpr) -> Typed {
        let (range, found) = self.node(&each.iter_range)?;
        let item = match self.unknowns.resolve(&found) {
            Type::Named("list" | "map", parameters) => parameters[0].clone(),
            named @ Type::Named(..) => {
                return self.fault(
                    &each.iter_var,
                    format!("a loop needs a list or a map, not {named}"),
                );
            }
            open => {
                self.unknowns.fit(&[Type::Dyn], &[open]);
                Type::Dyn
            }
        };
        self.items.push((&each.iter_var, item));
        let (kind, test, collected) = unexpanded(each).ok_or_else(not_cel)?;
        let always = || Ok((Node::Constant(Val::Bool(true)), Type::Dyn));
        let (test, found) = test.map_or_else(always, |test| self.node(test))?;
        if !self
            .unknowns
            .fit(slice::from_ref(&found), &[Type::plain("bool")])
        {
            return self.fault(
                &each.iter_var,
                format!("a loop's test must give true or false, not {found}"),
            );
        }
        let (kind, result) = match (kind, collected) {
            (Some(kind), _) => (kind, Type::plain("bool")),
            (None, collected) => {
                let (value, found) = self.node(collected.ok_or_else(not_cel)?)?;
                (
                    Macro::Collect(value.into()),
                    Type::of("list", &[self.unknowns.resolve(&found)]),
                )
            }
        };
        self.items.pop();
        Ok((
            Node::Loop {
                kind,
                range: range.into(),
                test: test.into(),
            },
            result,
        ))
    }
}

/// The parser expands each macro into a general loop. This finds what was written: the kind of a
/// macro that gives true or false, the test, and what `map` or `filter` collects.
fn unexpanded(
    each: &ComprehensionExpr,
) -> Option<(Option<Macro>, Option<&IdedExpr>, Option<&IdedExpr>)> {
    Some(match (&each.accu_init.expr, operation(&each.loop_step)?) {
        (_, ("_&&_", [_, test])) => (Some(Macro::All), Some(test), None),
        (_, ("_||_", [_, test])) => (Some(Macro::Exists), Some(test), None),
        (Expr::Literal(_), (_, [test, ..])) => (Some(Macro::ExistsOne), Some(test), None),
        (_, ("_?_:_", [test, step, _])) => (None, Some(test), appended(step)),
        _ => (None, None, appended(&each.loop_step)),
    })
}

/// Returns the item in a step of the form `result + [item]`.
fn appended(step: &IdedExpr) -> Option<&IdedExpr> {
    match &operation(step)?.1.last()?.expr {
        Expr::List(list) => list.elements.first(),
        _ => None,
    }
}

fn operation(parsed: &IdedExpr) -> Option<(&str, &[IdedExpr])> {
    match &parsed.expr {
        Expr::Call(call) => Some((&call.func_name, &call.args)),
        _ => None,
    }
}

fn text_of(parsed: &IdedExpr) -> Option<&str> {
    match &parsed.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}

fn not_cel() -> ExpressionError {
    ExpressionError::at_start("not valid CEL")
}
