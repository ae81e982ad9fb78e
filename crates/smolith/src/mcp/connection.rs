//! One server: starting it, calling it, and saying what became of it.

use std::process::Stdio;
use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ClientCapabilities, ClientConfig, Implementation,
    ProtocolVersion, Tool,
};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};
use rmcp::{Peer, RoleClient, ServiceError};
use tokio::process::Command;
use tokio::time::timeout;

use super::config::{Server, Transport};
use super::log::Log;
use crate::tools::report::{explain, redact};
use crate::{Error, Json, Result, ToolError, http};

const MAX_MESSAGE_BYTES: usize = 64 << 20;
/// What a server inherits. Keys reach it only through its own `env`.
const INHERITED: &str = "APPDATA HOME HOMEDRIVE HOMEPATH HTTPS_PROXY HTTP_PROXY LANG LC_ALL LOCALAPPDATA LOGNAME \
    NODE_EXTRA_CA_CERTS NO_PROXY PATH PATHEXT SHELL SSL_CERT_DIR SSL_CERT_FILE SYSTEMDRIVE SYSTEMROOT TEMP TERM \
    TMPDIR TZ USER USERNAME USERPROFILE";

type Service = RunningService<RoleClient, ClientConfig>;

pub(super) struct Connection {
    pub server: Server,
    peer: Peer<RoleClient>,
    service: tokio::sync::Mutex<Option<Service>>,
    log: Arc<Log>,
}

impl Connection {
    pub async fn open(server: Server) -> Result<(Self, Vec<Tool>)> {
        let log = Arc::new(Log::default());
        let opening = async {
            let service = negotiate(&server, &log).await?;
            match service.list_all_tools().await {
                Ok(tools) => Ok((service, tools)),
                // It offers only resources or prompts.
                Err(ServiceError::McpError(error))
                    if error.code == rmcp::model::ErrorCode::METHOD_NOT_FOUND =>
                {
                    Ok((service, Vec::new()))
                }
                Err(error) => Err(format!("could not list its tools: {}", explain(&error))),
            }
        };
        let limit = server.connect_timeout;
        let late =
            |_| Err(format!("timed out after {limit:?} while connecting: raise its \"connect_timeout\""));
        match timeout(limit, opening).await.unwrap_or_else(late) {
            Ok((service, tools)) => {
                Ok((Self { server, peer: service.peer().clone(), service: Some(service).into(), log }, tools))
            }
            Err(what) => Err(Error::config(describe(&server, &(what + &log.last_words().await)))),
        }
    }

    /// The result as the server sent it. Dropping the future tells the server to cancel the call.
    pub async fn call(
        &self,
        tool: &str,
        arguments: serde_json::Map<String, Json>,
    ) -> Result<Json, ToolError> {
        let request = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        let limit = self.server.call_timeout;
        let (what, exception) = match timeout(limit, self.peer.call_tool_once(request)).await {
            Ok(Ok(CallToolResponse::Complete(result))) => return Ok(serde_json::to_value(result)?),
            Ok(Ok(_)) => (
                "wants more input, or a background task, and neither is supported".to_owned(),
                "RuntimeError",
            ),
            Ok(Err(ServiceError::McpError(error))) => {
                (format!("refused the call: {}", error.message), "RuntimeError")
            }
            Ok(Err(ServiceError::ResponseTooLarge { .. })) => {
                (format!("sent a result of more than {MAX_MESSAGE_BYTES} bytes"), "RuntimeError")
            }
            Ok(Err(_)) if self.service.lock().await.is_none() => {
                ("has been closed".to_owned(), "ConnectionError")
            }
            Ok(Err(error)) => (
                format!("has exited or disconnected: {}{}", explain(&error), self.log.last_words().await),
                "ConnectionError",
            ),
            Err(_) => (format!("timed out after {limit:?} on {tool}"), "TimeoutError"),
        };
        Err(ToolError::new(describe(&self.server, &what)).raised_as(exception))
    }

    pub async fn close(&self) {
        // Holding the lock makes a second caller wait for the same exit.
        let mut service = self.service.lock().await;
        if let Some(service) = service.take() {
            // An error here means that it has already ended.
            let _ = service.cancel().await;
        }
    }
}

fn describe(server: &Server, what: &str) -> String {
    format!("the MCP server {:?} {}", server.name, redact(what, server.secrets()))
}

async fn negotiate(server: &Server, log: &Arc<Log>) -> Result<Service, String> {
    let newest_first = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::LATEST],
        legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
    };
    let started = match start(server, log, newest_first).await? {
        // Some older servers crash on a method that they do not know.
        Err(_) => start(server, log, ClientLifecycleMode::Initialize).await?,
        started => started,
    };
    started.map_err(|error| match &server.transport {
        Transport::Http { .. } if error.is_authorization_required() => {
            "wants authorization: give it a valid key in \"headers\"".to_owned()
        }
        Transport::Http { url, .. } if url.path().trim_end_matches('/').ends_with("/sse") => {
            "seems to use the legacy SSE transport, which is not supported: use its streamable HTTP address"
                .to_owned()
        }
        _ => format!("failed to connect: {}", explain(&error)),
    })
}

/// The outer error is one that no other handshake would mend.
async fn start(
    server: &Server,
    log: &Arc<Log>,
    mode: ClientLifecycleMode,
) -> Result<Result<Service, ClientInitializeError>, String> {
    let identity = Implementation::new("smolith", env!("CARGO_PKG_VERSION"));
    let mut client = ClientConfig::new(ClientCapabilities::default(), identity);
    if matches!(mode, ClientLifecycleMode::Initialize) {
        client.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
    }
    match &server.transport {
        Transport::Stdio { command, args, env, cwd } => {
            let is_inherited =
                |name: &str| INHERITED.split_whitespace().any(|known| known.eq_ignore_ascii_case(name));
            let inherited = std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_inherited));
            let mut program = Command::new(command);
            program.args(args).env_clear().envs(inherited).envs(env.iter().cloned()).kill_on_drop(true);
            if let Some(cwd) = cwd {
                program.current_dir(cwd);
            }
            let child =
                TokioChildProcess::builder(program).stderr(Stdio::piped()).max_line_length(MAX_MESSAGE_BYTES);
            let (child, stderr) = child.spawn().map_err(|error| {
                format!("could not be started: {error}. Check that {command:?} is installed, and any \"cwd\" exists")
            })?;
            if let Some(stderr) = stderr {
                log.follow(stderr);
            }
            Ok(client.serve_with_lifecycle(child, mode).await)
        }
        Transport::Http { url, headers } => {
            let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
                .max_sse_event_size(MAX_MESSAGE_BYTES)
                .max_json_response_size(MAX_MESSAGE_BYTES);
            for (name, value) in headers {
                let header = name.parse().ok().zip(value.parse().ok());
                let (name, value) = header.ok_or_else(|| format!("has an invalid header, {name:?}"))?;
                config.custom_headers.insert(name, value);
            }
            // Servers redirect `/mcp` to `/mcp/`.
            let http =
                http::client().redirect(http::within_origin()).build().map_err(|error| explain(&error))?;
            Ok(client
                .serve_with_lifecycle(StreamableHttpClientTransport::with_client(http, config), mode)
                .await)
        }
    }
}
