//! The agent loop of smolith and the types it speaks. Nothing here does I/O.
//!
//! This crate is a part of `smolith` and has no stable interface of its own: depend on `smolith`.

pub mod code;
pub mod error;
pub mod message;
pub mod model;
pub mod tool;
pub mod value;

pub use error::{Error, ErrorKind, Result};
pub use value::Value;

/// Plain JSON, as opposed to a [`Value`], which can also hold Python's richer types.
pub type Json = serde_json::Value;

/// What the methods of [`Model`](model::Model) and [`Tool`](tool::Tool) return: `Box::pin(async move { … })`.
pub type BoxFuture<'a, T> = std::pin::Pin<Box<dyn Future<Output = T> + Send + 'a>>;
