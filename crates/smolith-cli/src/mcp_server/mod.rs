//! `smolith mcp`: the agent and its sandbox, as tools for an MCP host.

mod agent;
mod content;
mod python;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use python::Interpreters;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde::de::DeserializeOwned;
use smolith::{Error, Json, Result};

use crate::console;
use crate::serve::hub::Hub;
use crate::serve::listen::Port;
use crate::serve::problem::Problem;

/// Long, because a host's user who went to lunch would lose their variables to it.
const IDLE_SESSION: Duration = Duration::from_secs(24 * 60 * 60);

/// Where messages go over stdio.
pub type Output = Box<dyn tokio::io::AsyncWrite + Send + Unpin>;
type Context = RequestContext<RoleServer>;

#[derive(Clone)]
struct Server {
    hub: Arc<Hub>,
    interpreters: Option<Arc<Interpreters>>,
}

pub async fn over_stdio(hub: Arc<Hub>, output: Output) -> Result<()> {
    let serving = Server::new(hub).serve((tokio::io::stdin(), output)).await;
    let serving = serving.map_err(|error| Error::config(format!("no MCP host spoke on stdin: {error}")))?;
    let _ = serving.waiting().await;
    Ok(())
}

pub async fn over_http(hub: Arc<Hub>, port: Port) -> Result<()> {
    console::output(&format!("{}/mcp?token={}", port.origin(), port.token_in_address()))?;
    console::note("Give that address to an MCP host. The token may go in `Authorization: Bearer` instead.");
    let (server, mut sessions) = (Server::new(hub), LocalSessionManager::default());
    sessions.session_config.keep_alive = Some(IDLE_SESSION);
    // The port's guard has checked the host, and knows the names that the user allowed.
    let config = StreamableHttpServerConfig::default().disable_allowed_hosts();
    let service = StreamableHttpService::new(move || Ok(server.clone()), Arc::new(sessions), config);
    port.serve(Router::new().route_service("/mcp", service)).await
}

impl Server {
    fn new(hub: Arc<Hub>) -> Self {
        Self { interpreters: hub.agent.interpreter().map(|agent| Arc::new(Interpreters::new(agent))), hub }
    }

    /// The content of the tool's result, and whether it tells of a failure.
    async fn call(
        &self,
        name: &str,
        arguments: Json,
        context: &Context,
    ) -> Option<Result<(Vec<Json>, bool), Problem>> {
        Some(match &self.interpreters {
            Some(interpreters) if name == python::NAME => {
                async { interpreters.run(&self.hub, read(arguments)?, context).await }.await
            }
            _ if name == agent::name(&self.hub) => {
                async { Ok((agent::ask(&self.hub, read(arguments)?, context).await?, false)) }.await
            }
            _ => return None,
        })
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("smolith", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListToolsResult, ErrorData> {
        let mut tools = vec![agent::describe(&self.hub)];
        tools.extend(self.interpreters.iter().map(|interpreters| interpreters.describe()));
        Ok(ListToolsResult::with_all_items(typed(tools.into())?))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = call.arguments.unwrap_or_default().into();
        // Dropping the work is what stops it.
        let Some(result) = context.ct.run_until_cancelled(self.call(&call.name, arguments, &context)).await
        else {
            return Err(ErrorData::internal_error("the call was cancelled", None));
        };
        let unknown = || ErrorData::invalid_params(format!("there is no tool {:?}", call.name), None);
        let (content, failed) = result
            .ok_or_else(unknown)?
            .unwrap_or_else(|problem| (vec![content::text(problem.message)], true));
        let content = typed(content.into())?;
        Ok(if failed { CallToolResult::error(content) } else { CallToolResult::success(content) }.into())
    }
}

fn read<T: DeserializeOwned>(arguments: Json) -> Result<T, Problem> {
    serde_json::from_value(arguments)
        .map_err(|error| Problem::bad_request(format!("wrong arguments: {error}")))
}

fn typed<T: DeserializeOwned>(json: Json) -> Result<T, ErrorData> {
    serde_json::from_value(json).map_err(|error| ErrorData::internal_error(error.to_string(), None))
}
