//! Asking the user before an action.

use serde::{Deserialize, Serialize};

use crate::Json;

/// An action that waits for the user's decision.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Approval {
    /// Names the request within its turn.
    pub id: String,
    /// The tool to be called, or `None` for a step of code.
    pub tool: Option<String>,
    /// The tool's arguments, or the code as a string.
    pub input: Json,
}

impl Approval {
    #[doc(hidden)]
    pub fn new(id: String, tool: Option<String>, input: Json) -> Self {
        Self { id, tool, input }
    }
}

/// The user's answer to an [`Approval`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Decision {
    /// Go ahead.
    Approve,
    /// Go ahead with this in place of [`Approval::input`].
    Edit(Json),
    /// Do not, and tell the model this reason.
    Reject(String),
    /// Pause the run, to be resumed from its journal once somebody has decided.
    Defer,
}
