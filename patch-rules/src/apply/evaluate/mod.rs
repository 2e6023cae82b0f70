//! This module evaluates an expression as a Kubernetes API server would.

#[cfg(feature = "cel")]
mod functions;
#[cfg(feature = "cel")]
mod interpreter;
#[cfg(feature = "cel")]
mod json;
#[cfg(feature = "cel")]
mod maps;
#[cfg(feature = "cel")]
mod operators;
#[cfg(feature = "cel")]
mod text;

use serde_json::Value;

use crate::{
    apply::inputs::Objects,
    model::{cost::Budget, expression::Expression},
};

impl Expression {
    /// Returns the expression's value. An empty optional becomes null.
    #[cfg_attr(not(feature = "cel"), expect(unused_variables))]
    pub fn evaluate(&self, objects: Objects<'_>, budget: &Budget) -> Result<Value, String> {
        let program = self.program().map_err(|fault| fault.message.clone())?;
        #[cfg(feature = "cel")]
        return interpreter::run(program, objects, budget);
        #[cfg(not(feature = "cel"))]
        unreachable!("without the feature, no expression compiles")
    }
}
