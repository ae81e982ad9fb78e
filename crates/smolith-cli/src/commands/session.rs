//! An agent at the terminal: its trace, its approvals, and Ctrl-C.

use std::io::IsTerminal;

use ::console::Term;
use parking_lot::Mutex;
use smolith::{Cancel, Conversation, ErrorKind, Event, Journal, Result, Task};

use super::flags::{OutputArgs, SessionArgs, StartArgs};
use super::results;
use crate::config::{AgentArgs, Assembled, Servers};
use crate::console::{self, Trace};
use crate::exit::Exit;
use crate::signal::stop_signal;

pub struct Session {
    conversation: Conversation,
    output: OutputArgs,
    is_recorded: bool,
    servers: Servers,
}

impl Session {
    /// Opens a session for new tasks.
    pub async fn start(arguments: StartArgs) -> Result<Self> {
        let journal = arguments.session.journal.open()?;
        Self::open(arguments.session, journal, arguments.run_id).await
    }

    /// Builds the agent of the flags. If the journal has the run `id`, its flags stand wherever these say nothing.
    pub async fn open(arguments: SessionArgs, journal: Option<Journal>, id: Option<String>) -> Result<Self> {
        let SessionArgs { agent: mut flags, output, .. } = arguments;
        if let (Some(journal), Some(id)) = (&journal, &id) {
            flags = stored_flags(&flags, journal, id).await?;
        }
        let Assembled { mut builder, defers_approvals, setup, servers, .. } = flags.assemble().await?;
        builder = builder.stream_outputs(output.json || std::io::stderr().is_terminal());
        if !defers_approvals && console::can_ask() {
            builder = builder.approver(console::ask_approval);
        }
        let is_recorded = journal.is_some();
        let agent = journal.into_iter().fold(builder, smolith::AgentBuilder::journal).build()?;

        let mut conversation = agent.conversation().with_id(id.unwrap_or_else(smolith::journal::new_id));
        conversation.set_setup(setup);
        let conversation = match output {
            OutputArgs { json: true, .. } => conversation.on_event(print_json),
            OutputArgs { quiet: true, .. } => conversation,
            _ => {
                let trace = Mutex::new(Trace::new(Term::stderr()));
                conversation.on_event(move |event| trace.lock().show(event))
            }
        };
        Ok(Self { conversation, output, is_recorded, servers })
    }

    /// Solves `task`, or resumes the unfinished one, and prints what came of it.
    pub async fn turn(&mut self, task: Option<Task>) -> Result<Exit> {
        let cancel = Cancel::new();
        self.conversation.cancel_on(cancel.clone());
        let stopped = stop_signal();
        let watcher = tokio::spawn(async move {
            stopped.await;
            cancel.cancel();
        });
        let result = match task {
            Some(task) => self.conversation.run(task).await,
            None => self.conversation.resume().await,
        };
        watcher.abort();

        let id = self.conversation.id().unwrap_or_default();
        let quoted = shlex::try_quote(id).unwrap_or_default();
        let outcome = result.inspect_err(|error| {
            if self.is_recorded && matches!(error.kind(), ErrorKind::Model | ErrorKind::Cancelled) {
                console::note(&format!("To go on later: smolith resume {quoted}"));
            }
        })?;
        for approval in outcome.approvals() {
            console::note(&console::waiting(approval));
        }
        if !outcome.approvals().is_empty() {
            console::note(&format!(
                "Decide with `smolith runs approve {quoted}` or `reject`, then `smolith resume {quoted}`."
            ));
        }
        results::deliver(&outcome, id, &self.output)?;
        Ok(outcome.ending().into())
    }

    pub async fn close(self) {
        drop(self.conversation);
        self.servers.close().await;
    }
}

/// `flags` over those with which the run `id` was last started.
pub async fn stored_flags(flags: &AgentArgs, journal: &Journal, id: &str) -> Result<AgentArgs> {
    match journal.setup(id).await? {
        Some(smolith::Json::Object(stored)) => flags.over(&stored),
        _ => Ok(flags.clone()),
    }
}

pub fn print_json(event: &Event) {
    // A reader that has gone must not end the run: the journal still wants it.
    let _ = console::output(&serde_json::to_string(event).unwrap_or_default());
}
