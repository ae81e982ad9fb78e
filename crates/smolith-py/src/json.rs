//! Python's plain data as serde's, and back.

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use serde::Serialize;
use serde::de::DeserializeOwned;
use smolith::Json;

/// Deeper data is circular, or would overflow a stack.
const MAX_DEPTH: usize = 400;

/// Reads dicts, lists, tuples and scalars as a Rust type.
pub fn from_py<T: DeserializeOwned>(object: &Bound<'_, PyAny>) -> PyResult<T> {
    serde_json::from_value(read(object)?).map_err(|error| PyValueError::new_err(error.to_string()))
}

/// Writes a Rust value as dicts, lists and scalars.
pub fn to_py<'py>(py: Python<'py>, value: &impl Serialize) -> PyResult<Bound<'py, PyAny>> {
    write(py, &serde_json::to_value(value).map_err(|error| PyValueError::new_err(error.to_string()))?)
}

/// A Rust value that crosses as plain data.
pub struct Plain<T>(pub T);

impl<'py, T: Serialize> IntoPyObject<'py> for Plain<T> {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        to_py(py, &self.0)
    }
}

/// Reads dicts, lists, tuples and scalars as JSON.
pub fn read(object: &Bound<'_, PyAny>) -> PyResult<Json> {
    read_within(object, MAX_DEPTH)
}

fn read_within(object: &Bound<'_, PyAny>, depth: usize) -> PyResult<Json> {
    let Some(depth) = depth.checked_sub(1) else {
        return Err(PyValueError::new_err(format!("The data is circular or nested over {MAX_DEPTH} deep.")));
    };
    if object.is_none() {
        Ok(Json::Null)
    } else if let Ok(text) = object.cast::<PyString>() {
        Ok(text.to_string_lossy().into())
    } else if let Ok(flag) = object.cast::<PyBool>() {
        Ok(flag.is_true().into())
    } else if object.is_instance_of::<PyInt>() {
        object.extract::<i64>().map(Json::from).or_else(|_| object.extract::<u64>().map(Json::from))
    } else if let Ok(number) = object.cast::<PyFloat>() {
        Ok(number.value().into())
    } else if let Ok(fields) = object.cast::<PyDict>() {
        let field = |(name, field): (Bound<'_, PyAny>, Bound<'_, PyAny>)| {
            Ok((name.str()?.to_string_lossy().into_owned(), read_within(&field, depth)?))
        };
        fields.iter().map(field).collect::<PyResult<_>>().map(Json::Object)
    } else if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
        object.try_iter()?.map(|item| read_within(&item?, depth)).collect()
    } else {
        Err(PyTypeError::new_err(format!("An object of type {} is not JSON.", object.get_type().name()?)))
    }
}

/// Writes JSON as dicts, lists and scalars.
pub fn write<'py>(py: Python<'py>, json: &Json) -> PyResult<Bound<'py, PyAny>> {
    match json {
        Json::Null => Ok(py.None().into_bound(py)),
        Json::Bool(flag) => flag.into_bound_py_any(py),
        Json::Number(number) => match (number.as_i64(), number.as_u64()) {
            (Some(whole), _) => whole.into_bound_py_any(py),
            (_, Some(whole)) => whole.into_bound_py_any(py),
            _ => number.as_f64().into_bound_py_any(py),
        },
        Json::String(text) => text.into_bound_py_any(py),
        Json::Array(items) => {
            items.iter().map(|item| write(py, item)).collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
        }
        Json::Object(fields) => {
            let dict = PyDict::new(py);
            for (name, field) in fields {
                dict.set_item(name, write(py, field)?)?;
            }
            Ok(dict.into_any())
        }
    }
}
