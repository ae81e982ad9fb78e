//! The MCP client in Python.

use pyo3::prelude::*;

use crate::runtime::{self, Owned};
use crate::tool::NativeTool;
use crate::{errors, json};

/// Open connections to MCP servers.
#[pyclass(frozen, module = "smolith._native")]
struct McpClient(Owned<smolith::mcp::McpClient>);

#[pymethods]
impl McpClient {
    #[new]
    fn new(py: Python<'_>, config: &Bound<'_, PyAny>) -> PyResult<Self> {
        let config = json::read(config)?;
        let client = runtime::block_on(py, smolith::mcp::McpClient::from_config(&config))?;
        Ok(Self(Owned::new(client.map_err(errors::raise)?)))
    }

    fn tools(&self) -> Vec<NativeTool> {
        self.0.tools().into_iter().map(NativeTool).collect()
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        runtime::block_on(py, self.0.close())
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<McpClient>()
}
