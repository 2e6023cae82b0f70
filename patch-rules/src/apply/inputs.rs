//! This module defines what rules may read besides the current and the desired object.

use serde_json::Value;

use crate::{apply::trace::Trace, model::variable::Variable};

/// Inputs are the objects that rules may read besides the current and the desired one. A rule fails
/// if it reads an input that was not given.
#[derive(Clone, Copy, Debug, Default)]
pub struct Inputs<'a> {
    pub(crate) source: Option<&'a Value>,
    pub(crate) namespace: Option<&'a Value>,
    pub(crate) earlier: Option<&'a Trace>,
}

impl<'a> Inputs<'a> {
    /// Sets the object that the desired one comes from.
    #[must_use]
    pub fn source(self, object: &'a Value) -> Self {
        Self {
            source: Some(object),
            ..self
        }
    }

    /// Sets the virtual Namespace that the object is in.
    #[must_use]
    pub fn namespace(self, object: &'a Value) -> Self {
        Self {
            namespace: Some(object),
            ..self
        }
    }

    /// Gives the trace of an earlier pass over the same source, so that its computed values are
    /// reused.
    #[must_use]
    pub fn after(self, trace: &'a Trace) -> Self {
        Self {
            earlier: Some(trace),
            ..self
        }
    }
}

/// These are all the objects that one rule can read.
#[derive(Clone, Copy)]
pub(crate) struct Objects<'a> {
    pub inputs: Inputs<'a>,
    pub current: Option<&'a Value>,
    pub desired: &'a Value,
}

impl<'a> Objects<'a> {
    pub fn get(self, variable: Variable) -> Result<&'a Value, String> {
        let object = match variable {
            Variable::Object => Some(self.desired),
            Variable::OldObject => Some(self.current.unwrap_or(&Value::Null)),
            Variable::Source => self.inputs.source,
            Variable::Namespace => self.inputs.namespace,
        };
        object.ok_or_else(|| format!("it reads `{}`, and none was given", variable.name()))
    }
}
