//! Agents that act by writing Python, run in a kernel sandbox.

#![warn(missing_docs)]

#[doc(hidden)]
pub mod http;
#[cfg(feature = "mcp")]
pub mod mcp;
pub mod models;
pub mod tools;

pub use smolith_core::code::File;
pub use smolith_core::message::Media;
pub use smolith_core::model::{Model, Usage};
pub use smolith_core::tool::{Tool, ToolError, ToolSpec};
pub use smolith_core::{BoxFuture, Error, ErrorKind, Json, Result, Value};
