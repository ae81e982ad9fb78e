//! Rust's models in Python.

use std::sync::Arc;

use pyo3::prelude::*;
use serde::{Deserialize, Serialize};
use smolith::models::{Expect, Message, Progress, Request};
use smolith::{Json, Model, ToolSpec};

use crate::job::Job;
use crate::json::{self, Plain};

/// A model written in Rust.
#[pyclass(frozen, module = "smolith._native")]
pub struct NativeModel(pub Arc<dyn Model>);

/// A [`Request`] as plain data.
#[derive(Serialize, Deserialize)]
struct Question {
    messages: Vec<Arc<Message>>,
    tools: Vec<Arc<ToolSpec>>,
    stop: Vec<String>,
    stream: bool,
    /// The JSON Schema that the reply must fit.
    schema: Option<Json>,
    /// Whether the reply must call a tool (`true`), must not (`false`), or may.
    calls: Option<bool>,
}

impl From<Question> for Request {
    fn from(question: Question) -> Self {
        let mut request = Request::new(question.messages);
        request.tools = question.tools;
        request.stop = question.stop;
        request.stream = question.stream;
        request.expect = match (question.schema, question.calls) {
            (Some(schema), _) => Expect::Json(schema),
            (None, Some(true)) => Expect::ToolCalls,
            (None, Some(false)) => Expect::Text,
            (None, None) => Expect::Any,
        };
        request
    }
}

#[pymethods]
impl NativeModel {
    /// A job that posts `text` and `warning` letters, and whose result is the reply.
    fn generate(&self, question: &Bound<'_, PyAny>) -> PyResult<Job> {
        let (model, request) = (self.0.clone(), Request::from(json::from_py::<Question>(question)?));
        Job::new(|port| async move {
            let progress = |news| match news {
                Progress::Text(text) => port.tell("text", text),
                Progress::Retry(reason) => port.tell("retry", reason),
                Progress::Warning(text) => port.tell("warning", text),
                _ => {}
            };
            model.generate(&request, &progress).await.map(Plain)
        })
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<NativeModel>()
}
