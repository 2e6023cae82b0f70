//! This module sets up the interpreter's functions and variables, runs it, and rewords its errors.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, LazyLock},
};

use cel::{Context, Env, ExecutionError, extensions};
use serde_json::Value;

use crate::{
    apply::{
        evaluate::{functions, json, meter, quantity},
        inputs::Objects,
    },
    model::{
        cost::Budget,
        error::quote,
        program::{Program, pattern_name},
        variable::Variable,
    },
};

/// This much stack is enough for the deepest allowed expression. In a debug build, the interpreter
/// overflows a thread's usual 2 MiB.
const STACK_BYTES: usize = 6 << 20;

static FUNCTIONS: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    for declare in [
        extensions::strings,
        meter::declare,
        functions::declare,
        quantity::declare,
    ] {
        declare(&mut env).expect("every expression's test declares them");
    }
    Arc::new(env)
});

pub(super) fn run(
    program: &Program,
    objects: Objects<'_>,
    budget: &Budget,
) -> Result<Value, String> {
    budget.pay(program.nodes)?;
    let mut context = Context::with_env(FUNCTIONS.clone());
    for variable in Variable::ALL {
        if program.reads.iter().any(|read| read.variable == variable) {
            context.add_variable_as_val(variable.name(), json::object(objects.get(variable)?));
        }
    }
    for (index, pattern) in program.patterns.iter().enumerate() {
        context.add_variable_as_val(
            pattern_name(index),
            Box::new(functions::Regex(pattern.clone())),
        );
    }
    let evaluate =
        AssertUnwindSafe(|| json::to_json(&*cel::Value::resolve_val(&program.tree, &context)?));
    let outcome = meter::with_budget(budget, || {
        stacker::maybe_grow(STACK_BYTES, STACK_BYTES, || catch_unwind(evaluate))
    });
    // `||` and `.?` swallow errors, so an expression can return a value although it exceeded the
    // budget.
    budget.pay(0)?;
    match outcome {
        Ok(result) => result.map_err(|error| describe(&error)),
        Err(_) => Err("the interpreter panicked".into()),
    }
}

/// Words an error without its values. The `cel` crate's own messages print whole values, which may
/// be large or confidential.
fn describe(error: &ExecutionError) -> String {
    match error {
        ExecutionError::NoSuchKey(key) => format!("no such key: {}", quote(key)),
        ExecutionError::IndexOutOfBounds(_) => "an index is outside its list".into(),
        ExecutionError::DivisionByZero(_) | ExecutionError::RemainderByZero(_) => {
            "division by zero".into()
        }
        ExecutionError::Overflow(..) => "a number is too large".into(),
        ExecutionError::DuplicateKey(_) => "a map has a key twice".into(),
        ExecutionError::UnsupportedBinaryOperator(operator, left, right) => {
            format!(
                "cannot {operator} {} and {}",
                left.type_of(),
                right.type_of()
            )
        }
        ExecutionError::FunctionError { function, message } => {
            let message: String = message
                .chars()
                .filter(|c| !c.is_control())
                .take(120)
                .collect();
            format!("{function}: {message}")
        }
        ExecutionError::NoSuchOverload(_)
        | ExecutionError::UnexpectedType { .. }
        | ExecutionError::UndeclaredReference(_) => error.to_string().replace('@', ""),
        _ => "a value has the wrong type".into(),
    }
}
