//! Rust's tools in Python, and Python's in Rust.

use std::sync::Arc;

use pyo3::prelude::*;
use smolith::{BoxFuture, Tool, ToolError, ToolSpec, Value};

use crate::job::Job;
use crate::message::messages;
use crate::port::Port;
use crate::value::Crossing;
use crate::{json, value};

messages! {
    /// Answered with a [`Returned`].
    request CallTool { name: String, arguments: Crossing, is_concurrent: bool }
    /// Answered with whether this call needs the user's approval.
    request NeedsApproval { name: String, arguments: Crossing }
}

/// A tool written in Rust.
#[pyclass(frozen, module = "smolith._native")]
pub struct NativeTool(pub Arc<dyn Tool>);

#[pymethods]
impl NativeTool {
    fn spec<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        json::to_py(py, &self.0.spec())
    }

    /// A job whose result is `(value, None)` or `(None, (exception name, message))`.
    fn call(&self, arguments: &Bound<'_, PyAny>) -> PyResult<Job> {
        let (tool, arguments) = (self.0.clone(), value::from_py(arguments)?);
        Job::new(|_| async move { Ok(result_to_py(tool.call(arguments).await)) })
    }
}

/// A tool of a Python agent.
pub struct PythonTool {
    /// Does the work, if the Python object only wraps it.
    pub native: Option<Arc<dyn Tool>>,
    pub port: Port,
    pub spec: ToolSpec,
    pub approval: Approval,
}

/// When a tool needs the user's approval.
#[derive(Clone, Copy, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Approval {
    Never,
    Always,
    /// A Python function of the arguments decides.
    Depends,
}

impl Tool for PythonTool {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    fn call(&self, arguments: Value) -> BoxFuture<'_, Result<Value, ToolError>> {
        match &self.native {
            Some(tool) => tool.call(arguments),
            None => Box::pin(call(&self.port, &self.spec.name, arguments)),
        }
    }

    fn needs_approval<'a>(&'a self, arguments: &'a Value) -> BoxFuture<'a, bool> {
        Box::pin(async move {
            match self.approval {
                Approval::Never => match &self.native {
                    Some(tool) => tool.needs_approval(arguments).await,
                    None => false,
                },
                Approval::Always => true,
                Approval::Depends => {
                    let call = NeedsApproval {
                        name: self.spec.name.clone(),
                        arguments: Crossing(arguments.clone()),
                    };
                    self.port.ask(call, |answer| answer.is_truthy()).await.unwrap_or(true)
                }
            }
        })
    }
}

/// Has Python call its tool of this name.
pub async fn call(port: &Port, name: &str, arguments: Value) -> Result<Value, ToolError> {
    let is_concurrent = smolith_exec::is_concurrent_call();
    port.ask(
        CallTool { name: name.to_owned(), arguments: Crossing(arguments), is_concurrent },
        result_from_py,
    )
    .await?
}

/// The reverse of [`result_to_py`].
pub fn result_from_py(result: &Bound<'_, PyAny>) -> PyResult<Result<Value, ToolError>> {
    let (value, failure): (Crossing, Bound<'_, PyAny>) = result.extract()?;
    Ok(match json::from_py::<Option<Failure>>(&failure)? {
        None => Ok(value.0),
        Some((None, message)) => Err(ToolError::new(message)),
        Some((Some(exception), message)) => Err(ToolError::new(message).raised_as(exception)),
    })
}

type Failure = (Option<String>, String);

/// What a tool gave, as `(value, None)` or `(None, (exception name, message))`.
pub type Returned = (Option<Crossing>, Option<Failure>);

pub fn result_to_py(result: Result<Value, ToolError>) -> Returned {
    match result {
        Ok(value) => (Some(Crossing(value)), None),
        Err(error) => (None, Some((error.exception().map(str::to_owned), error.message().to_owned()))),
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    register_messages(module)?;
    module.add_class::<NativeTool>()
}
