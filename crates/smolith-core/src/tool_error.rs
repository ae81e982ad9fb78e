//! How a tool fails.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A failure that goes back to the model. Any `std::error::Error` converts into one with `?`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolError {
    message: String,
    exception: Option<String>,
    /// JSON text from which the guest makes an exception of the tool's own class.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    class: Option<Box<str>>,
}

impl ToolError {
    /// A failure that `message` explains to the model.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), exception: None, class: None }
    }

    /// Names the Python exception, such as `KeyError`, that the calling code sees and can catch.
    #[must_use]
    pub fn raised_as(mut self, exception: impl Into<String>) -> Self {
        self.exception = Some(exception.into());
        self
    }

    #[doc(hidden)]
    #[must_use]
    pub fn of_class(self, class: Option<String>) -> Self {
        Self { class: class.map(Into::into), ..self }
    }

    #[doc(hidden)]
    pub fn class(&self) -> Option<&str> {
        self.class.as_deref()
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
