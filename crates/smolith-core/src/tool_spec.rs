//! What the model is told about a tool.

use serde::{Deserialize, Serialize};

use crate::Json;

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
