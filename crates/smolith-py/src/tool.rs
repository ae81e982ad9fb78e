//! Rust's tools in Python.

use std::sync::Arc;

use pyo3::prelude::*;
use smolith::Tool;

use crate::job::Job;
use crate::value::Crossing;
use crate::{json, value};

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

type Failure = (Option<String>, String);

/// What a tool gave, as `(value, None)` or `(None, (exception name, message))`.
pub fn result_to_py(
    result: Result<smolith::Value, smolith::ToolError>,
) -> (Option<Crossing>, Option<Failure>) {
    match result {
        Ok(value) => (Some(Crossing(value)), None),
        Err(error) => (None, Some((error.exception().map(str::to_owned), error.message().to_owned()))),
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<NativeTool>()
}
