//! Errors that end a run. What the model can mend is not an error: it goes back to the model.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A result whose error ends the run.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a run ended early, or could not start.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument, setting or file that the user has to correct.
    Config,
    /// A key is missing or was rejected.
    Auth,
    /// The model could not be reached or kept failing. The run can be continued.
    Model,
    /// The model or its provider declined to answer.
    Refusal,
    /// The prompt is too long for the model.
    ContextFull,
    /// The sandbox could not start, or is not safe on this machine.
    Executor,
    /// The journal could not be read or written, or another process drives the run.
    Journal,
    /// A replayed run did something other than what was recorded.
    Diverged,
    /// One of the user's callbacks failed.
    Callback,
    /// The user stopped the run.
    Cancelled,
}

/// An error, as one line that names the cause and the remedy.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// Makes an error. `message` is shown to users and stored, so it must hold no key.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// Shorthand for an error of kind [`ErrorKind::Config`].
    pub fn config(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Config, message)
    }

    /// What went wrong, for programs.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
