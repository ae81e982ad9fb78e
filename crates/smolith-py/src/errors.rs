//! Rust's errors as Python's exceptions.

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use smolith::{Error, ErrorKind, ToolError};

pyo3::create_exception!(smolith._native, ToolFailure, PyException, "A native tool failed.");

/// The exception that `smolith.utils` has for this kind of error.
pub fn raise(error: Error) -> PyErr {
    Python::attach(|py| {
        let make = || {
            let kind = crate::json::to_py(py, &error.kind())?;
            py.import("smolith._types.errors")?.call_method1("of_kind", (kind, error.to_string()))
        };
        make().map_or_else(|failure| failure, PyErr::from_value)
    })
}

/// An error that Python describes as `(kind, message)`.
pub fn from_py(described: &Bound<'_, PyAny>) -> PyResult<Error> {
    let (kind, message): (ErrorKind, String) = crate::json::from_py(described)?;
    Ok(Error::new(kind, message))
}

/// Reads `(result, None)` or `(None, (exception name, message))`, where the exception's class may follow its message.
pub fn unless_failed<T>(
    answer: &Bound<'_, PyAny>,
    read: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<T>,
) -> PyResult<Result<T, ToolError>> {
    let (result, failure): (Bound<'_, PyAny>, Bound<'_, PyAny>) = answer.extract()?;
    #[derive(serde::Deserialize)]
    struct Raised(Option<String>, String, #[serde(default)] Option<String>);
    Ok(match crate::json::from_py(&failure)? {
        None => Ok(read(&result)?),
        Some(Raised(None, message, _)) => Err(ToolError::new(message)),
        Some(Raised(Some(name), message, class)) => {
            Err(ToolError::new(message).raised_as(name).of_class(class))
        }
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("ToolFailure", module.py().get_type::<ToolFailure>())
}
