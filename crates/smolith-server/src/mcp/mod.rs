//! `smolith mcp`: the agent and its sandbox, as tools for an MCP host.

mod agent;
mod content;
mod python;
mod sessions;

use std::sync::Arc;

use axum::Router;
use axum::middleware::from_fn_with_state;
use python::Interpreters;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde::de::DeserializeOwned;
use sessions::Sessions;
use smolith::{Error, Json, Result};

use crate::error::ApiError;
use crate::limits;
use crate::runs::RunManager;

/// Where messages go over stdio.
pub type Output = Box<dyn tokio::io::AsyncWrite + Send + Unpin>;
type Context = RequestContext<RoleServer>;

#[derive(Clone)]
pub struct McpServer {
    runs: Arc<RunManager>,
    interpreters: Option<Arc<Interpreters>>,
    sessions: Arc<Sessions>,
}

impl McpServer {
    pub fn new(runs: Arc<RunManager>) -> Self {
        let interpreters = runs.agent.interpreter().map(|agent| Arc::new(Interpreters::new(agent)));
        Self { runs, interpreters, sessions: Arc::new(Sessions::new()) }
    }

    /// Serves until the host hangs up.
    pub async fn serve_stdio(self, output: Output) -> Result<()> {
        let serving = self.serve((tokio::io::stdin(), output)).await;
        let serving =
            serving.map_err(|error| Error::config(format!("no MCP host spoke on stdin: {error}")))?;
        let _ = serving.waiting().await;
        Ok(())
    }

    pub fn routes(self) -> Router {
        // `Access` has checked the host, and knows the names that the user allowed.
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_max_request_body_bytes(limits::BODY.max);
        let (manager, track) =
            (self.sessions.manager.clone(), from_fn_with_state(self.sessions.clone(), sessions::track));
        let service = StreamableHttpService::new(move || Ok(self.clone()), manager, config);
        Router::new().route_service("/mcp", service).layer(track)
    }

    /// Stops the code that is running, and removes the sandboxes.
    pub async fn close(&self) {
        if let Some(interpreters) = &self.interpreters {
            interpreters.close().await;
        }
        self.sessions.keep(0).await;
    }

    /// The content of the tool's result, and whether it tells of a failure.
    async fn call(
        &self,
        name: &str,
        arguments: Json,
        context: &Context,
    ) -> Option<Result<(Vec<Json>, bool), ApiError>> {
        Some(match &self.interpreters {
            Some(interpreters) if name == python::NAME => {
                async { interpreters.run(&self.runs, read(arguments)?, context).await }.await
            }
            _ if name == agent::name(&self.runs) => {
                async { Ok((agent::ask(&self.runs, read(arguments)?, context).await?, false)) }.await
            }
            _ => return None,
        })
    }
}

impl ServerHandler for McpServer {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("smolith", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListToolsResult, ErrorData> {
        let mut tools = vec![agent::describe(&self.runs)];
        tools.extend(self.interpreters.iter().map(|interpreters| interpreters.describe()));
        Ok(ListToolsResult::with_all_items(typed(tools.into())?))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        limits::NAME
            .check("the tool's name", call.name.len())
            .map_err(|error| ErrorData::invalid_params(error.message, None))?;
        let arguments = call.arguments.unwrap_or_default().into();
        // A cancelled call is dropped, which stops its run or its code.
        let Some(result) = context.ct.run_until_cancelled(self.call(&call.name, arguments, &context)).await
        else {
            return Err(ErrorData::internal_error("the call was cancelled", None));
        };
        let unknown = || ErrorData::invalid_params(format!("there is no tool {:?}", call.name), None);
        let (content, failed) =
            result.ok_or_else(unknown)?.unwrap_or_else(|error| (vec![content::text(error.message)], true));
        let content = typed(content.into())?;
        Ok(if failed { CallToolResult::error(content) } else { CallToolResult::success(content) }.into())
    }
}

fn read<T: DeserializeOwned>(arguments: Json) -> Result<T, ApiError> {
    serde_json::from_value(arguments)
        .map_err(|error| ApiError::bad_request(format!("wrong arguments: {error}")))
}

fn typed<T: DeserializeOwned>(json: Json) -> Result<T, ErrorData> {
    serde_json::from_value(json).map_err(|error| ErrorData::internal_error(error.to_string(), None))
}
