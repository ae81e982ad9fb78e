//! What the user asks in one turn.

use serde::{Deserialize, Serialize};

use crate::code::File;
use crate::message::Media;
use crate::{Json, Value};

/// A task with all that comes with it, in the form in which a journal keeps it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Assignment {
    pub text: String,
    pub media: Vec<Media>,
    pub variables: Vec<(String, Value)>,
    pub files: Vec<File>,
    /// The JSON Schema that the answer must fit.
    pub answer_schema: Option<Json>,
    /// Overrides the agent's own limit.
    pub max_steps: Option<u32>,
}
