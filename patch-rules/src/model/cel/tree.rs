//! This module defines a compiled expression.

use std::sync::Arc;

use crate::model::{
    cel::{types::Type, value::Val},
    pattern::Pattern,
    variable::{Read, Variable},
};

#[derive(Debug)]
pub(crate) struct Program {
    pub tree: Node,
    pub reads: Vec<Read>,
    /// This is the size of the tree, for the limit on what rule files may hold.
    pub nodes: usize,
    pub patterns: Vec<Arc<Pattern>>,
    /// This says where the expression mixes types, which Kubernetes allows only inside `dyn(...)`.
    pub mixed_types: Option<String>,
}

#[derive(Debug)]
pub(crate) enum Node {
    Constant(Val<'static>),
    Variable(Variable),
    /// This is the variable of an enclosing loop. The outermost loop has the number 0.
    Item(usize),
    List(Vec<Part>),
    Map(Vec<(Node, Part)>),
    /// This is a whole chain of fields and indexes, such as `a.b[0].?c`.
    Access {
        base: Box<Node>,
        keys: Vec<Part>,
        /// This is true inside `has(...)`, which asks only whether the last key is there.
        is_test: bool,
    },
    /// This is a call of a function or an operator. A method's receiver is the first argument.
    Call {
        name: &'static str,
        /// If the types allow only one overload, Kubernetes tries no other when the call runs.
        only: Option<&'static [Type]>,
        arguments: Vec<Node>,
    },
    /// This is `find`, or else `matches`.
    Search {
        finds: bool,
        text: Box<Node>,
        pattern: Arc<Pattern>,
    },
    Loop {
        kind: Macro,
        range: Box<Node>,
        test: Box<Node>,
    },
}

/// A part is a list's item, a map's value or a key in a chain. A `?` before it makes it optional.
#[derive(Debug)]
pub(crate) struct Part {
    pub node: Node,
    pub is_optional: bool,
}

impl Node {
    pub fn constant(&self) -> Option<Val<'static>> {
        match self {
            Self::Constant(value) => Some(value.clone()),
            _ => None,
        }
    }
}

impl Part {
    pub fn constant(&self) -> Option<Val<'static>> {
        self.node.constant().filter(|_| !self.is_optional)
    }
}

#[derive(Debug)]
pub(crate) enum Macro {
    All,
    Exists,
    ExistsOne,
    /// Both `map` and `filter` collect this value for each item that passes the test.
    Collect(Box<Node>),
}
