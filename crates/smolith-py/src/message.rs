//! How the messages to Python are declared: requests, which it answers, and news.
//!
//! To add one, list it in the [`messages!`] of the file that sends it, declare it in `_native.pyi`, and add it to a
//! union there. mypy then shows which `match` lacks it, and a test compares the two declarations.

use std::sync::Mutex;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use smolith::{Error, ErrorKind, Result};
use tokio::sync::oneshot;

use crate::runtime::lock;

/// Data that becomes a Python object once a thread of the interpreter takes it.
pub struct Deferred(Box<Convert>);

type Convert = dyn FnOnce(Python<'_>) -> PyResult<Py<PyAny>> + Send;

impl Deferred {
    pub fn new(convert: impl FnOnce(Python<'_>) -> PyResult<Py<PyAny>> + Send + 'static) -> Self {
        Self(Box::new(convert))
    }

    pub fn of(data: impl for<'py> IntoPyObject<'py> + Send + 'static) -> Self {
        Self::new(move |py| data.into_py_any(py))
    }
}

impl<'py> IntoPyObject<'py> for Deferred {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        Ok(self.0(py)?.into_bound(py))
    }
}

/// A message that needs no answer.
pub trait News {
    fn defer(self) -> Deferred;
}

impl News for Deferred {
    fn defer(self) -> Deferred {
        self
    }
}

/// A message that Python answers.
pub trait Request {
    fn defer(self, responder: Responder) -> Deferred;
}

/// Declares each message as a struct and as a Python class with the same fields, and defines `register_messages`.
macro_rules! messages {
    ($($(#[$doc:meta])* $kind:ident $name:ident { $($field:ident: $type:ty),* $(,)? })*) => {
        $(
            $(#[$doc])*
            pub struct $name { $(pub $field: $type),* }
            $crate::message::messages!(@send $kind $name { $($field),* });
        )*

        mod classes {
            use pyo3::prelude::*;
            $(
                $crate::message::messages!(@class $kind $name { $($field),* });

                #[pymethods]
                impl $name {
                    #[classattr]
                    fn _rust_fields() -> &'static str {
                        concat!($(stringify!($field), ": ", stringify!($type), ";"),*)
                    }
                }
            )*
        }

        pub fn register_messages(module: &pyo3::Bound<'_, pyo3::types::PyModule>) -> pyo3::PyResult<()> {
            $(pyo3::types::PyModuleMethods::add_class::<classes::$name>(module)?;)*
            Ok(())
        }
    };
    (@class news $name:ident { $($field:ident),* }) => {
        #[pyclass(frozen, module = "smolith._native")]
        pub struct $name { $(#[pyo3(get)] pub $field: Py<PyAny>),* }
    };
    (@class request $name:ident { $($field:ident),* }) => {
        #[pyclass(frozen, extends = $crate::message::Responder, module = "smolith._native")]
        pub struct $name { $(#[pyo3(get)] pub $field: Py<PyAny>),* }
    };
    (@send news $name:ident { $($field:ident),* }) => {
        impl $crate::message::News for $name {
            fn defer(self) -> $crate::message::Deferred {
                $crate::message::Deferred::new(move |py| {
                    let news = classes::$name { $($field: pyo3::IntoPyObjectExt::into_py_any(self.$field, py)?),* };
                    Ok(pyo3::Py::new(py, news)?.into_any())
                })
            }
        }
    };
    (@send request $name:ident { $($field:ident),* }) => {
        impl $crate::message::Request for $name {
            fn defer(self, responder: $crate::message::Responder) -> $crate::message::Deferred {
                $crate::message::Deferred::new(move |py| {
                    let request = classes::$name { $($field: pyo3::IntoPyObjectExt::into_py_any(self.$field, py)?),* };
                    Ok(pyo3::Py::new(py, pyo3::PyClassInitializer::from(responder).add_subclass(request))?.into_any())
                })
            }
        }
    };
}
pub(crate) use messages;

/// Where the answer to one request goes.
trait Slot: Send {
    fn is_wanted(&self) -> bool;
    fn fill(self: Box<Self>, answer: Result<&Bound<'_, PyAny>>);
}

struct Reader<T, F> {
    sender: oneshot::Sender<Result<T>>,
    read: F,
}

impl<T: Send, F: Fn(&Bound<'_, PyAny>) -> PyResult<T> + Send> Slot for Reader<T, F> {
    fn is_wanted(&self) -> bool {
        !self.sender.is_closed()
    }

    fn fill(self: Box<Self>, answer: Result<&Bound<'_, PyAny>>) {
        let unreadable = |error: PyErr| Error::new(ErrorKind::Callback, error.to_string());
        let _ = self.sender.send(answer.and_then(|object| (self.read)(object).map_err(unreadable)));
    }
}

/// The base class of requests, through which any thread can answer one.
#[pyclass(frozen, subclass, name = "Request", module = "smolith._native")]
pub struct Responder {
    #[pyo3(get)]
    id: u64,
    slot: Mutex<Option<Box<dyn Slot>>>,
}

impl Responder {
    /// Python's answer is converted by `read`, and sent to `sender`.
    pub fn new<T: Send + 'static>(
        id: u64,
        sender: oneshot::Sender<Result<T>>,
        read: impl Fn(&Bound<'_, PyAny>) -> PyResult<T> + Send + 'static,
    ) -> Self {
        Self { id, slot: Mutex::new(Some(Box::new(Reader { sender, read }))) }
    }

    fn fill(&self, answer: Result<&Bound<'_, PyAny>>) {
        let slot = lock(&self.slot).take();
        if let Some(slot) = slot {
            slot.fill(answer);
        }
    }
}

#[pymethods]
impl Responder {
    /// Whether anybody still waits for the answer.
    #[getter]
    fn wanted(&self) -> bool {
        lock(&self.slot).as_ref().is_some_and(|slot| slot.is_wanted())
    }

    fn respond(&self, answer: &Bound<'_, PyAny>) {
        self.fill(Ok(answer));
    }

    /// Answers with an error, given as `(kind, message)`.
    fn fail(&self, error: &Bound<'_, PyAny>) -> PyResult<()> {
        self.fill(Err(crate::errors::from_py(error)?));
        Ok(())
    }
}
