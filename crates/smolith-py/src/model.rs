//! Rust's models in Python, and Python's in Rust.

use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use pyo3::types::PyString;
use serde::{Deserialize, Serialize};
use smolith::models::{Expect, Message, OnProgress, Progress, Reply, Request};
use smolith::{BoxFuture, Json, Model, Result, ToolSpec};
use smolith_core::tool::FINAL_ANSWER;
use tokio::sync::mpsc;

use crate::job::Job;
use crate::json::{self, Plain};
use crate::port::Port;
use crate::runtime::lock;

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

/// A model written in Python.
pub struct PythonModel {
    port: Port,
    id: String,
    /// The last prompt that Python was sent, so that it gets only what is new.
    sent: Option<Mutex<Vec<Arc<Message>>>>,
}

impl PythonModel {
    /// A model that serves several conversations at once is sent each prompt whole.
    pub fn new(port: Port, id: String, has_one_conversation: bool) -> Self {
        Self { port, id, sent: has_one_conversation.then(Mutex::default) }
    }
}

/// Hands the text that a Python model streams to the run.
#[pyclass(frozen, module = "smolith._native")]
struct TextSink(mpsc::UnboundedSender<String>);

#[pymethods]
impl TextSink {
    fn send(&self, text: &Bound<'_, PyString>) {
        let _ = self.0.send(text.to_string_lossy().into_owned());
    }
}

impl Model for PythonModel {
    fn id(&self) -> &str {
        &self.id
    }

    fn generate<'a>(
        &'a self,
        request: &'a Request,
        progress: OnProgress<'a>,
    ) -> BoxFuture<'a, Result<Reply>> {
        Box::pin(async move {
            let kept = self.sent.as_ref().map_or(0, |sent| {
                let mut sent = lock(sent);
                let kept =
                    sent.iter().zip(&request.messages).take_while(|(old, new)| Arc::ptr_eq(old, new)).count();
                sent.splice(kept.., request.messages[kept..].iter().cloned());
                kept
            });
            let question = Question {
                messages: request.messages[kept..].to_vec(),
                // Python has the tools themselves, so it needs only to hear of one that the loop added.
                tools: request.tools.iter().filter(|tool| tool.name == FINAL_ANSWER).cloned().collect(),
                stop: request.stop.clone(),
                stream: request.stream,
                schema: if let Expect::Json(schema) = &request.expect { Some(schema.clone()) } else { None },
                calls: Some(request.expect == Expect::ToolCalls),
            };
            let (sink, mut texts) = mpsc::unbounded_channel();
            let reply = self.port.ask("model", (kept, Plain(question), TextSink(sink)), json::from_py);
            let mut reply = std::pin::pin!(reply);
            loop {
                tokio::select! {
                    biased;
                    Some(text) = texts.recv() => progress(Progress::Text(text)),
                    reply = &mut reply => return reply,
                }
            }
        })
    }
}

/// A model whose replies with tool calls wait until Python has seen, and perhaps changed, them.
pub struct HeldModel {
    pub port: Port,
    pub model: Arc<dyn Model>,
}

impl Model for HeldModel {
    fn id(&self) -> &str {
        self.model.id()
    }

    fn provider(&self) -> &str {
        self.model.provider()
    }

    fn generate<'a>(
        &'a self,
        request: &'a Request,
        progress: OnProgress<'a>,
    ) -> BoxFuture<'a, Result<Reply>> {
        Box::pin(async move {
            let reply = self.model.generate(request, progress).await?;
            if request.expect != Expect::ToolCalls || reply.message.tool_calls().next().is_none() {
                return Ok(reply);
            }
            self.port.ask("held", Plain(reply), json::from_py).await
        })
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<NativeModel>()
}
