//! Language models.

pub use smolith_core::message::{Message, Part, Reasoning, Role, ToolCall, ToolResult};
pub use smolith_core::model::{Expect, OnProgress, Progress, Reply, Request};
