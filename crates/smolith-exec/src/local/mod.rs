//! The local executor: a fork of this machine's Python that confines itself before it runs anything.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(test, not(target_os = "linux")))]
mod macos;
mod process;
mod reach;
mod server;
mod usage;
mod watch;
mod workspace;

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use smolith_core::{BoxFuture, Result};

#[cfg(target_os = "linux")]
use linux as system;
#[cfg(not(target_os = "linux"))]
use macos as system;

use self::process::LocalProcess;
use self::reach::Reach;
use self::server::Server;
use self::watch::Watched;
use self::workspace::Workspace;
use crate::check::Check;
use crate::failure;
use crate::guest::Program;
use crate::link::{Link, Starter};
use crate::notices::refusal;
use crate::policy::Policy;
use crate::programs::Programs;

const START_LIMIT: Duration = Duration::from_secs(60);

/// How one guest is confined.
#[derive(Default)]
struct Confinement {
    /// A Landlock ruleset for the guest to apply.
    ruleset: Option<OwnedFd>,
    /// A seccomp program for the guest to apply.
    filter: Option<Bytes>,
    /// A program, with its options, that starts Python inside a sandbox.
    wrapper: Vec<String>,
}

pub(crate) struct LocalStarter {
    programs: Programs,
    workspace: Option<Arc<Workspace>>,
}

impl LocalStarter {
    pub fn new(programs: Programs) -> Self {
        Self { programs, workspace: None }
    }

    async fn start_guest(&mut self, policy: &Policy, known_files: &[&str]) -> Result<Link> {
        let server = Server::of(&self.programs).await?;
        let _turn = server.turn().await;
        let workspace = match self.workspace.take().filter(|workspace| workspace.is_usable()) {
            Some(workspace) => workspace,
            None => Arc::new(Workspace::new(server.clone())?),
        };
        self.workspace = Some(workspace.clone());
        let reach = Reach::new(&server.python, &workspace, policy);
        let confinement = system::confinement(&self.programs, &server.python, &reach, policy)?;

        let cannot = |error| failure(format!("cannot start a sandbox: {error}; run fewer agents at once"));
        let (process, stream) =
            LocalProcess::spawn(workspace.clone(), confinement.ruleset, reach.write).map_err(cannot)?;
        let slot = process.watched.clone();
        let mut link = Link::new(stream, Box::new(process), policy);
        let hello = link.hello().await;
        let hello = hello
            .map_err(|_| failure("cannot start a sandbox: the machine is out of processes or memory"))?;
        let watched = Watched {
            pid: hello.pid,
            is_many: policy.subprocess || !confinement.wrapper.is_empty(),
            workspace: workspace.root.clone(),
            server: server.clone(),
            policy: policy.clone(),
            state: Default::default(),
        };
        let _ = slot.set(watched.start().map_err(cannot)?);

        if !confinement.wrapper.is_empty() {
            let program = Program::new("worker", None);
            let python =
                [server.python.executable.to_string_lossy().into_owned(), "-c".into(), program.starter()];
            let argv = [confinement.wrapper, python.into()].concat();
            link.send("start", &serde_json::json!({"exec": argv}), &[]);
            // Sent sooner, the program would be read by the process that is about to be replaced.
            link.hello().await.map_err(|why| refusal(&why))?;
            link.send_raw(program.0.into());
            link.hello().await.map_err(|why| refusal(&why))?;
        }

        let mut settings = policy.settings(known_files);
        let covers_decoy =
            |grants: &[std::path::PathBuf]| grants.iter().any(|path| workspace.root.starts_with(path));
        settings["local"] = true.into();
        settings["root"] = workspace.root.to_string_lossy().into();
        settings["may_read"] = covers_decoy(&policy.read).into();
        settings["forbidden"] =
            (!covers_decoy(&policy.write)).then(|| workspace.decoy().display().to_string()).into();
        link.start(&settings, confinement.filter.as_slice()).await.map_err(|why| refusal(&why))?;
        Ok(link)
    }
}

impl Starter for LocalStarter {
    fn start<'a>(
        &'a mut self,
        policy: &'a Policy,
        _: &'a [String],
        known: &'a [&'a str],
    ) -> BoxFuture<'a, Result<Link>> {
        Box::pin(async move {
            let started = tokio::time::timeout(START_LIMIT, self.start_guest(policy, known)).await;
            started.unwrap_or_else(|_| {
                Err(failure("Python did not start within a minute: is the machine overloaded?"))
            })
        })
    }

    fn folder(&self) -> Option<String> {
        self.workspace.as_ref()?.root.to_str().map(str::to_owned)
    }

    fn keeps_files(&self) -> bool {
        self.workspace.as_ref().is_some_and(|workspace| workspace.is_usable())
    }

    fn discard_files(&mut self) {
        self.workspace = None;
    }
}

/// What is enforced on a guest that has passed its start-up check.
pub(crate) fn findings(programs: &Programs, policy: &Policy) -> Vec<Check> {
    let granted = policy.read.len() + policy.write.len();
    let files = format!("only Python, system libraries, the workspace and {granted} granted paths");
    let allowed = |is_allowed| if is_allowed { "allowed" } else { "denied" };
    vec![
        Check::new("sandbox", true, system::describe(programs)),
        Check::new("files", true, files),
        Check::new("network", true, allowed(policy.network)),
        Check::new("programs", true, allowed(policy.subprocess)),
    ]
}
