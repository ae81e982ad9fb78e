//! The loop's prompts and parsers, for the Python functions that expose them.

use pyo3::prelude::*;
use pyo3::types::PyString;
use smolith::ToolSpec;
use smolith_core::prompts;
use smolith_core::reply;
use smolith_core::settings::{Style, Templates};
use smolith_core::toolbox::Toolbox;

use crate::value::Crossing;
use crate::{errors, json};

#[pyfunction]
fn default_templates(writes_code: bool) -> Vec<(&'static str, String)> {
    let templates = Templates::new(if writes_code { Style::Code } else { Style::ToolCalling });
    templates.iter().map(|(name, source)| (name, source.to_owned())).collect()
}

/// A tool as a prompt shows it: as a Python function if `for_code`.
#[pyfunction]
fn tool_prompt(spec: &Bound<'_, PyAny>, for_code: bool) -> PyResult<String> {
    let spec: ToolSpec = json::from_py(spec)?;
    Ok(if for_code { prompts::stub(&spec) } else { prompts::listing(&spec) })
}

/// What is wrong with calling the tool with these arguments, if anything.
#[pyfunction]
fn check_arguments(spec: &Bound<'_, PyAny>, arguments: Crossing) -> PyResult<Option<String>> {
    let (spec, mut toolbox) = (json::from_py::<ToolSpec>(spec)?, Toolbox::default());
    let name = spec.name.clone();
    toolbox.add(spec, false).map_err(errors::raise)?;
    Ok(toolbox.check(&name, &arguments.0).err().map(|error| error.message().to_owned()))
}

#[pyfunction]
fn find_code(text: &str, open: &str, close: &str) -> Option<String> {
    reply::find_code(text, (open, close)).map(|found| found.code)
}

#[pyfunction]
fn says_context_is_full(error: &Bound<'_, PyString>) -> bool {
    smolith::models::says_context_is_full(&error.to_string_lossy())
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(says_context_is_full, module)?)?;
    module.add_function(wrap_pyfunction!(check_arguments, module)?)?;
    module.add_function(wrap_pyfunction!(default_templates, module)?)?;
    module.add_function(wrap_pyfunction!(tool_prompt, module)?)?;
    module.add_function(wrap_pyfunction!(find_code, module)?)
}
