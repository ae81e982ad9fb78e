//! Tools from Model Context Protocol servers, over stdio or streamable HTTP.

mod config;
mod connection;
mod log;
mod names;
mod results;
mod tool;

use std::path::Path;
use std::sync::Arc;

use futures_util::future::join_all;

use self::config::Server;
use self::connection::Connection;
use self::tool::McpTool;
use crate::{Error, Json, Result, Tool};

/// Connections to MCP servers, and their tools.
///
/// A server runs until [`close`](Self::close), or until the client and all of its tools are dropped.
pub struct McpClient {
    connections: Vec<Arc<Connection>>,
    tools: Vec<Arc<dyn Tool>>,
}

impl McpClient {
    /// Connects to the servers in a JSON file of the usual form, `{"mcpServers": {NAME: SERVER, …}}`.
    /// In the file, `${NAME}` and `${NAME:-default}` stand for environment variables, and comments are allowed.
    pub async fn from_config_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref().to_owned();
        let servers = tokio::task::spawn_blocking(move || config::from_file(&path)).await;
        Self::connect(servers.map_err(|error| Error::config(format!("cannot read the servers: {error}")))??)
            .await
    }

    /// Connects to `{"mcpServers": {…}}`, to one server, or to a list of servers.
    /// A server is `{"command": …, "args": […], "env": {…}}` or `{"url": …, "headers": {…}}`.
    pub async fn from_config(config: &Json) -> Result<Self> {
        Self::connect(config::servers(config)?).await
    }

    async fn connect(servers: Vec<Server>) -> Result<Self> {
        let mut client = Self { connections: Vec::new(), tools: Vec::new() };
        let mut offered = Vec::new();
        let mut failure = None;
        for opened in join_all(servers.into_iter().map(Connection::open)).await {
            match opened {
                Ok((connection, tools)) => {
                    let connection = Arc::new(connection);
                    offered.extend(tools.into_iter().map(|tool| (connection.clone(), tool)));
                    client.connections.push(connection);
                }
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        if let Some(error) = failure {
            client.close().await;
            return Err(error);
        }
        let wanted = offered.iter().map(|(connection, tool)| (&*connection.server.name, &*tool.name));
        let names = names::assign(&wanted.collect::<Vec<_>>(), names::RESERVED_TOOLS);
        for ((connection, tool), name) in offered.into_iter().zip(names) {
            client.tools.push(Arc::new(McpTool::new(connection, &tool, name)));
        }
        Ok(client)
    }

    /// The tools of every server, each under a distinct name that is a Python identifier.
    pub fn tools(&self) -> Vec<Arc<dyn Tool>> {
        self.tools.clone()
    }

    /// Ends the connections, and waits for the programs that were started for them to exit.
    pub async fn close(&self) {
        join_all(self.connections.iter().map(|connection| connection.close())).await;
    }
}

impl std::fmt::Debug for McpClient {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let servers: Vec<_> = self.connections.iter().map(|connection| &connection.server.name).collect();
        f.debug_struct("McpClient").field("servers", &servers).finish_non_exhaustive()
    }
}
