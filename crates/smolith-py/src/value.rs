//! Values on their way between Rust and Python. Plain JSON crosses as it is. Anything else crosses as
//! [`Encoded`], for the codec that the sandbox also uses.

use bytes::Bytes;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBool, PyByteArray, PyDict, PyFloat, PyInt, PyList, PyString};
use smolith::{Json, Value};
use smolith_core::value::Loss;

use crate::json;

/// Deeper data is left to the codec, which knows the limits.
const PLAIN_DEPTH: usize = 16;

/// A value in its encoded form.
#[pyclass(frozen, module = "smolith._native")]
pub struct Encoded(Value);

#[pymethods]
impl Encoded {
    /// Keeps the buffers without copying them. Each loss comes with whether the model must hear of it.
    #[new]
    #[pyo3(signature = (form, buffers, losses = Vec::new()))]
    fn new(
        form: &Bound<'_, PyAny>,
        buffers: Vec<PyBackedBytes>,
        losses: Vec<(String, bool)>,
    ) -> PyResult<Self> {
        let value = Value::from_wire(json::read(form)?, buffers.into_iter().map(Bytes::from_owner).collect());
        let losses = losses.into_iter().map(|(text, is_for_model)| Loss { text, is_for_model });
        Ok(Self(value.with_losses(losses.collect())))
    }

    fn losses(&self) -> Vec<&str> {
        self.0.losses().iter().map(|loss| loss.text.as_str()).collect()
    }

    /// An object with these fields.
    #[staticmethod]
    fn of_fields(fields: Vec<(String, Crossing)>) -> Self {
        Self(Value::object(fields.into_iter().map(|(name, field)| (name, field.0))))
    }

    /// The value, marked with a number by which Python knows its original.
    #[staticmethod]
    fn labelled(value: Crossing, label: u64) -> Self {
        let mut buffers = Vec::new();
        let form = match value.0.move_into(&mut buffers) {
            Json::Object(mut typed) if typed.contains_key("$") => {
                typed.insert("label".to_owned(), label.into());
                Json::Object(typed)
            }
            form => serde_json::json!({"$": "object", "v": form, "label": label}),
        };
        Self(Value::from_wire(form, buffers))
    }

    /// Equal for two that hold the very same value, as long as either lives.
    fn identity(&self) -> usize {
        std::ptr::from_ref(self.0.wire().0).addr()
    }

    /// The name of its type, if JSON has none for it.
    fn tag(&self) -> Option<&str> {
        self.0.wire().0["$"].as_str()
    }

    fn label(&self) -> Option<u64> {
        let form = self.0.wire().0;
        form.get("$").and(form["label"].as_u64())
    }

    fn fields(&self) -> Vec<(String, Crossing)> {
        self.0.fields().into_iter().map(|(name, field)| (name, Crossing(field))).collect()
    }

    /// The JSON part.
    fn form<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        json::write(py, self.0.wire().0)
    }

    /// Copies of the buffers, writable so that arrays can be laid over them.
    fn buffers<'py>(&self, py: Python<'py>) -> Vec<Bound<'py, PyByteArray>> {
        self.0.wire().1.iter().map(|buffer| PyByteArray::new(py, buffer)).collect()
    }

    /// The nearest plain JSON.
    fn plain<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        json::write(py, &self.0.to_json())
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }
}

/// A [`Value`] that becomes plain data or an [`Encoded`].
pub struct Crossing(pub Value);

impl<'py> IntoPyObject<'py> for Crossing {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        if has_typed_form(self.0.wire().0) {
            Ok(Bound::new(py, Encoded(self.0))?.into_any())
        } else {
            json::write(py, self.0.wire().0)
        }
    }
}

impl<'py> FromPyObject<'_, 'py> for Crossing {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        from_py(&object).map(Self)
    }
}

fn has_typed_form(form: &Json) -> bool {
    match form {
        Json::Array(items) => items.iter().any(has_typed_form),
        Json::Object(fields) => fields.contains_key("$") || fields.values().any(has_typed_form),
        _ => false,
    }
}

/// Reads plain data or an [`Encoded`].
pub fn from_py(object: &Bound<'_, PyAny>) -> PyResult<Value> {
    match object.cast::<Encoded>() {
        Ok(encoded) => Ok(encoded.get().0.clone()),
        Err(_) => json::read(object).map(Value::from),
    }
}

/// Whether JSON holds the object with nothing lost, not even a subclass.
#[pyfunction]
fn is_plain(object: &Bound<'_, PyAny>) -> bool {
    is_plain_within(object, PLAIN_DEPTH)
}

fn is_plain_within(object: &Bound<'_, PyAny>, depth: usize) -> bool {
    let Some(depth) = depth.checked_sub(1) else { return false };
    if let Ok(text) = object.cast_exact::<PyString>() {
        text.to_str().is_ok()
    } else if let Ok(number) = object.cast_exact::<PyFloat>() {
        number.value().is_finite()
    } else if object.is_exact_instance_of::<PyInt>() {
        object.extract::<i64>().is_ok()
    } else if let Ok(items) = object.cast_exact::<PyList>() {
        items.iter().all(|item| is_plain_within(&item, depth))
    } else if let Ok(fields) = object.cast_exact::<PyDict>() {
        fields.iter().all(|(name, field)| {
            name.cast_exact::<PyString>().is_ok_and(|name| name.to_str().is_ok_and(|name| name != "$"))
                && is_plain_within(&field, depth)
        })
    } else {
        object.is_none() || object.is_exact_instance_of::<PyBool>()
    }
}

/// Source that makes the sandbox's codec importable.
#[pyfunction]
fn guest_installer() -> String {
    smolith_exec::guest_installer()
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(guest_installer, module)?)?;
    module.add_class::<Encoded>()?;
    module.add_function(wrap_pyfunction!(is_plain, module)?)
}
