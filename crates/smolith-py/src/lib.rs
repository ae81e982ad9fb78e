//! The native half of the Python package, imported as `smolith._native`.
//!
//! No thread of ours ever enters the interpreter. Rust work that needs Python posts a request to a
//! [`job::Job`], and the Python thread or event loop that started the job serves it.

use pyo3::prelude::*;

mod api_model;
mod errors;
mod job;
mod json;
mod mcp;
mod model;
mod port;
mod runtime;
mod tool;
mod value;
mod web;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    api_model::register(module)?;
    errors::register(module)?;
    job::register(module)?;
    mcp::register(module)?;
    model::register(module)?;
    runtime::register(module)?;
    tool::register(module)?;
    value::register(module)?;
    web::register(module)?;
    Ok(())
}
