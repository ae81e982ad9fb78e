//! `smolith serve` and `smolith mcp` for a Python agent, which takes each turn through its own `run`.

use std::ffi::OsString;
use std::os::fd::{FromRawFd, RawFd};
use std::sync::Arc;

use pyo3::prelude::*;
use smolith::{BoxFuture, Result};
use smolith_cli::hosting::{self, Output};
use smolith_cli::serve::served::{About, Served, Talk, Turn};
use tokio::sync::Notify;

use crate::agent::Agent;
use crate::errors;
use crate::job::Job;
use crate::journal::Journal;
use crate::port::Port;

/// A server, from the arguments of its command.
#[pyclass(frozen, module = "smolith._native")]
struct Hosting {
    hosting: Arc<hosting::Hosting>,
    stop: Arc<Notify>,
}

#[pymethods]
impl Hosting {
    #[new]
    fn new(arguments: Vec<OsString>) -> PyResult<Self> {
        let hosting = hosting::Hosting::parse(arguments).map_err(errors::raise)?;
        Ok(Self { hosting: Arc::new(hosting), stop: Arc::default() })
    }

    fn agent_name(&self) -> PyResult<Option<&str>> {
        self.hosting.python_agent().map_err(errors::raise)
    }

    fn speaks_on_stdout(&self) -> bool {
        self.hosting.speaks_on_stdout()
    }

    /// A job that asks for each `turn`, and tells when a conversation is `over`. It takes `stdout` for its own.
    fn run(
        &self,
        outline: &Agent,
        interpreter: Option<&Agent>,
        journal: Option<&Journal>,
        stdout: Option<RawFd>,
    ) -> PyResult<Job> {
        let (hosting, stop) = (self.hosting.clone(), self.stop.clone());
        let (about, interpreter) = (About::of(&outline.agent), interpreter.map(|lent| lent.agent.clone()));
        let journal = journal.map(|journal| journal.0.clone());
        let stdout: Output = match stdout {
            // SAFETY: the caller has just duplicated the descriptor, and never uses it again.
            Some(descriptor) => Box::new(unsafe { tokio::fs::File::from_raw_fd(descriptor) }),
            None => Box::new(tokio::io::sink()),
        };
        Job::new(|port| async move {
            let agent = Arc::new(PythonAgent { port, about, interpreter });
            hosting.run(agent, journal, stdout, stop.notified()).await
        })
    }

    /// Has the job put its runs to rest, and end.
    fn stop(&self) {
        self.stop.notify_one();
    }
}

struct PythonAgent {
    port: Port,
    about: About,
    interpreter: Option<smolith::Agent>,
}

impl Served for PythonAgent {
    fn about(&self) -> About {
        self.about.clone()
    }

    fn converse(&self) -> Box<dyn Talk> {
        Box::new(PythonTalk { port: self.port.clone(), key: smolith::journal::new_id() })
    }

    fn interpreter(&self) -> Option<smolith::Agent> {
        self.interpreter.clone()
    }
}

/// Python keeps the conversation's desk under `key`.
struct PythonTalk {
    port: Port,
    key: String,
}

impl Talk for PythonTalk {
    fn take_turn(&mut self, turn: Turn) -> BoxFuture<'_, Result<()>> {
        Box::pin(self.port.ask("turn", (self.key.clone(), ServedTurn(Arc::new(turn))), |_| Ok(())))
    }
}

impl Drop for PythonTalk {
    fn drop(&mut self) {
        self.port.tell("over", self.key.clone());
    }
}

/// A turn that a server wants taken. A conversation that is given it reports to that server.
#[pyclass(frozen, module = "smolith._native")]
pub struct ServedTurn(pub Arc<Turn>);

#[pymethods]
impl ServedTurn {
    #[getter]
    fn run_id(&self) -> &str {
        &self.0.run_id
    }

    /// `None` if the run is to be resumed.
    #[getter]
    fn task(&self) -> Option<&str> {
        self.0.request.as_ref().map(|request| request.text.as_str())
    }

    #[getter]
    fn has_files(&self) -> bool {
        self.0.request.as_ref().is_some_and(|request| !request.files.is_empty())
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Hosting>()?;
    module.add_class::<ServedTurn>()
}
