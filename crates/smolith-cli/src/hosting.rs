//! What `smolith serve` and `smolith mcp` share: their arguments, and a server's life from start to stop.

use std::ffi::OsString;
use std::sync::Arc;

use clap::{Args, Parser};
use smolith::{Error, Journal, Result};

use crate::config::{AgentArgs, Assembled, JournalArgs};
use crate::exit::Exit;
pub use crate::mcp_server::Output;
use crate::serve::hub::Hub;
use crate::serve::listen::{Port, ServerOptions};
use crate::serve::served::{Configured, Served};
use crate::signal::stop_signal;
use crate::{Cli, Command, mcp_server, serve};

#[derive(Args)]
pub struct ServeArgs {
    /// An agent defined in Python, or a function that makes one, such as app:agent or app.py:agent
    #[arg(long, value_name = "MODULE:NAME", help_heading = "Agent")]
    agent: Option<String>,
    #[command(flatten)]
    server: ServerOptions,
    #[command(flatten)]
    flags: AgentArgs,
    #[command(flatten)]
    journal: JournalArgs,
}

#[derive(Args)]
pub struct McpArgs {
    /// Speak streamable HTTP in place of stdio. --port implies it
    #[arg(long, help_heading = "Server")]
    http: bool,
    #[command(flatten)]
    shared: ServeArgs,
}

#[derive(Clone, Copy, PartialEq)]
enum Protocol {
    Web,
    McpHttp,
    McpStdio,
}

/// A server that has yet to be given its agent.
pub struct Hosting {
    protocol: Protocol,
    arguments: ServeArgs,
}

impl From<ServeArgs> for Hosting {
    fn from(arguments: ServeArgs) -> Self {
        Self { protocol: Protocol::Web, arguments }
    }
}

impl From<McpArgs> for Hosting {
    fn from(McpArgs { http, shared }: McpArgs) -> Self {
        let is_http = http || shared.server.port.is_some();
        Self { protocol: if is_http { Protocol::McpHttp } else { Protocol::McpStdio }, arguments: shared }
    }
}

impl Hosting {
    /// Reads the arguments of either command, for the Python package.
    pub fn parse(arguments: Vec<OsString>) -> Result<Self> {
        let refused =
            |error: clap::Error| Error::config(error.to_string().lines().next().unwrap_or_default());
        match Cli::try_parse_from(arguments).map_err(refused)?.command {
            Command::Serve(arguments) => Ok(arguments.into()),
            Command::Mcp(arguments) => Ok(arguments.into()),
            _ => Err(Error::config("this command starts no server")),
        }
    }

    /// The value of `--agent`.
    pub fn python_agent(&self) -> Result<Option<&str>> {
        let ServeArgs { agent, flags, .. } = &self.arguments;
        let setup = flags.to_setup();
        match setup.as_object().and_then(|given| given.keys().next()).filter(|_| agent.is_some()) {
            Some(flag) => Err(Error::config(format!(
                "--{} does not apply to an agent given by --agent: set it in Python",
                flag.replace('_', "-")
            ))),
            None => Ok(agent.as_deref()),
        }
    }

    pub fn speaks_on_stdout(&self) -> bool {
        self.protocol == Protocol::McpStdio
    }

    /// Serves the agent of the flags until Ctrl-C.
    pub(crate) async fn run_configured(self) -> Result<Exit> {
        if self.python_agent()?.is_some() {
            return Err(Error::config("--agent needs the Python package: run this as `python -m smolith …`"));
        }
        let Assembled { builder, setup, servers, .. } = self.arguments.flags.assemble().await?;
        let agent = builder.stream_outputs(self.protocol == Protocol::Web).build()?;
        let agent = Arc::new(Configured { agent, setup });
        let served = self.run(agent, None, Box::new(tokio::io::stdout()), stop_signal()).await;
        servers.close().await;
        served.map(|()| Exit::Success)
    }

    /// Serves `agent` until `stop` completes, or an MCP host hangs up.
    pub async fn run(
        &self,
        agent: Arc<dyn Served>,
        own_journal: Option<Journal>,
        stdout: Output,
        stop: impl Future<Output = ()>,
    ) -> Result<()> {
        let ServeArgs { server, journal, .. } = &self.arguments;
        let own_journal = own_journal.filter(|_| journal.journal.is_none() && !journal.no_journal);
        let scratch;
        let journal = match own_journal.map_or_else(|| journal.open(), |own| Ok(Some(own)))? {
            Some(journal) => journal,
            // Everything that a server shows is read from a journal, so it gets one that ends with it.
            None => {
                scratch = tempfile::tempdir()
                    .map_err(|error| Error::config(format!("cannot make a temporary folder: {error}")))?;
                Journal::open(scratch.path().join("runs.db"))?
            }
        };
        let hub = Hub::new(agent, journal, server.max_runs);
        let serving = async {
            match self.protocol {
                Protocol::Web => serve::serve(hub.clone(), Port::open(server).await?).await,
                Protocol::McpHttp => mcp_server::over_http(hub.clone(), Port::open(server).await?).await,
                Protocol::McpStdio => mcp_server::over_stdio(hub.clone(), stdout).await,
            }
        };
        let served = tokio::select! { served = serving => served, () = stop => Ok(()) };
        hub.shut_down().await;
        served
    }
}
