//! What is said to a model and by it, in no provider's form.

use std::fmt;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::Json;

/// Who speaks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// The standing instructions.
    System,
    /// The task, and what the model observes.
    User,
    /// The model.
    Assistant,
    /// Results of native tool calls: only [`Part::ToolResult`]s, one for each call just before.
    Tool,
}

/// One turn of the conversation with a model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Message {
    /// Who speaks.
    pub role: Role,
    /// What is said, in order.
    pub parts: Vec<Part>,
}

impl Message {
    /// A message of several parts.
    pub fn new(role: Role, parts: Vec<Part>) -> Self {
        Self { role, parts }
    }

    /// A message of text alone.
    pub fn from_text(role: Role, text: impl Into<String>) -> Self {
        Self::new(role, vec![Part::Text(text.into())])
    }

    /// The text parts, joined. Reasoning is not among them.
    pub fn text(&self) -> String {
        let texts = self.parts.iter().filter_map(|part| match part {
            Part::Text(text) => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    /// The native tool calls, in order.
    pub fn tool_calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.parts.iter().filter_map(|part| match part {
            Part::ToolCall(call) => Some(call),
            _ => None,
        })
    }
}

/// A piece of a [`Message`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Part {
    /// Plain text.
    Text(String),
    /// An image, a sound or a video.
    Media(Media),
    /// What the model thought before it replied.
    Reasoning(Reasoning),
    /// A native tool call.
    ToolCall(ToolCall),
    /// What a native tool call gave.
    ToolResult(ToolResult),
}

/// What a model thought, kept apart from what it said.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reasoning {
    /// The readable part, which may be empty.
    pub text: String,
    /// Signed data that the provider wants back unchanged. Editing the history voids and removes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub native: Option<Json>,
}

impl Reasoning {
    /// Reasoning, with the provider's signed form of it if there is one.
    pub fn new(text: impl Into<String>, native: Option<Json>) -> Self {
        Self { text: text.into(), native }
    }
}

/// A model's request to run a tool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// Pairs the call with its result.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// JSON text exactly as the model wrote it, so it may be broken.
    pub arguments: String,
    /// Data that the provider wants back with the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub native: Option<Json>,
}

impl ToolCall {
    /// A call whose `arguments` are JSON text.
    pub fn new(id: impl Into<String>, name: impl Into<String>, arguments: impl Into<String>) -> Self {
        Self { id: id.into(), name: name.into(), arguments: arguments.into(), native: None }
    }
}

/// What the model is told about one [`ToolCall`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolResult {
    /// The call's id.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// The result, or why there is none.
    pub text: String,
    /// Whether the call failed.
    pub is_error: bool,
}

impl ToolResult {
    /// The answer to `call`.
    pub fn new(call: &ToolCall, text: impl Into<String>, is_error: bool) -> Self {
        Self { id: call.id.clone(), name: call.name.clone(), text: text.into(), is_error }
    }
}

/// An encoded image, sound or video.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Media {
    mime: String,
    #[serde(with = "crate::binary")]
    pub(crate) data: Bytes,
}

impl Media {
    /// Wraps the bytes of a file of type `mime`, such as `image/png`.
    pub fn new(mime: impl Into<String>, data: Vec<u8>) -> Self {
        Self::shared(mime.into(), data.into())
    }

    pub(crate) fn shared(mime: String, data: Bytes) -> Self {
        Self { mime, data }
    }

    /// The media type.
    pub fn mime(&self) -> &str {
        &self.mime
    }

    /// The file's bytes.
    pub fn data(&self) -> &[u8] {
        &self.data
    }
}

impl fmt::Debug for Media {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{}, {} bytes>", self.mime, self.data.len())
    }
}
