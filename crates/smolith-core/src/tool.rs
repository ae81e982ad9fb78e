//! What an agent can call.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::call::{Call, Prepared};
use crate::{BoxFuture, Json, Value};

/// The name of the tool that ends a run. A user's tool of this name replaces the built-in one.
pub const FINAL_ANSWER: &str = "final_answer";

/// A function that runs on the host at the model's word. Implement it for a tool with state;
/// for a plain function use `#[tool]`.
pub trait Tool: Send + Sync {
    /// What the model is told about the tool.
    fn spec(&self) -> ToolSpec;

    /// Runs the tool on an object of arguments that already fit [`ToolSpec::parameters`].
    fn call(&self, arguments: Value) -> BoxFuture<'_, Result<Value, ToolError>>;

    /// Whether the user must approve this call first. It is given the arguments that [`call`](Self::call) will get.
    fn needs_approval<'a>(&'a self, _arguments: &'a Value) -> BoxFuture<'a, bool> {
        Box::pin(async { false })
    }

    /// Settles what the tool will get, and judges whether that needs approval.
    #[doc(hidden)]
    fn prepare(&self, call: Call) -> BoxFuture<'_, Result<Prepared, ToolError>> {
        Box::pin(async move {
            let mut prepared = Prepared::from(call.parameters.confirm_as_data(&call.arguments, false)?);
            if let Some(unconverted) = &call.unconverted {
                prepared.needs_approval = self.needs_approval(&prepared.arguments).await
                    || (*unconverted != prepared.arguments && self.needs_approval(unconverted).await);
            }
            Ok(prepared)
        })
    }

    #[doc(hidden)]
    fn call_prepared(&self, call: Prepared) -> BoxFuture<'_, Result<Value, ToolError>> {
        self.call(call.arguments)
    }
}

impl<T: Tool + ?Sized> Tool for Arc<T> {
    fn spec(&self) -> ToolSpec {
        (**self).spec()
    }

    fn call(&self, arguments: Value) -> BoxFuture<'_, Result<Value, ToolError>> {
        (**self).call(arguments)
    }

    fn needs_approval<'a>(&'a self, arguments: &'a Value) -> BoxFuture<'a, bool> {
        (**self).needs_approval(arguments)
    }

    fn prepare(&self, call: Call) -> BoxFuture<'_, Result<Prepared, ToolError>> {
        (**self).prepare(call)
    }

    fn call_prepared(&self, call: Prepared) -> BoxFuture<'_, Result<Value, ToolError>> {
        (**self).call_prepared(call)
    }
}

/// A tool's name, purpose and types.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolSpec {
    /// A Python identifier.
    pub name: String,
    /// What it does and what it returns.
    pub description: String,
    /// The JSON Schema of an object. Code may also pass its properties by position, in this order.
    pub parameters: Json,
    /// The JSON Schema of the result, if known.
    #[serde(default)]
    pub returns: Option<Json>,
    /// Whether a call may be made again when a crash left its outcome unknown.
    #[serde(default)]
    pub safe_to_repeat: bool,
}

impl ToolSpec {
    /// Describes a tool whose arguments fit the JSON Schema `parameters`.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Json) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            parameters,
            returns: None,
            safe_to_repeat: false,
        }
    }
}

/// A failure that goes back to the model. Any `std::error::Error` converts into one with `?`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolError {
    message: String,
    exception: Option<String>,
}

impl ToolError {
    /// A failure that `message` explains to the model.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), exception: None }
    }

    /// Names the Python exception, such as `KeyError`, that the calling code sees and can catch.
    #[must_use]
    pub fn raised_as(mut self, exception: impl Into<String>) -> Self {
        self.exception = Some(exception.into());
        self
    }

    /// The explanation.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The name given to [`raised_as`](Self::raised_as).
    pub fn exception(&self) -> Option<&str> {
        self.exception.as_deref()
    }
}

impl<E: std::error::Error> From<E> for ToolError {
    fn from(error: E) -> Self {
        Self::new(error.to_string())
    }
}

impl fmt::Display for ToolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.exception {
            Some(exception) => write!(f, "{exception}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}
