//! `smolith chat`.

use std::path::PathBuf;

use clap::Args;
use smolith::{Result, Task};

use super::run::with_files;
use super::session::{OutputArgs, Session, stop_signal};
use crate::config::{AgentArgs, JournalArgs};
use crate::console;
use crate::exit::Exit;

const HELP: &str = "Type a task. /file PATH attaches a file to the next one, /resume goes on after an error, \
                    Ctrl-C stops a turn, and /exit or Ctrl-D leaves.";

#[derive(Args)]
pub struct ChatArgs {
    /// A file for the agent to work on. Its code finds a copy in its current folder
    #[arg(long, short, value_name = "PATH")]
    file: Vec<PathBuf>,
    /// The conversation's name in the journal. If it has that one already, the chat continues it
    #[arg(long, value_name = "ID")]
    run_id: Option<String>,
    #[command(flatten)]
    agent: AgentArgs,
    #[command(flatten)]
    journal: JournalArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub async fn chat(arguments: ChatArgs) -> Result<Exit> {
    let mut files = arguments.file;
    drop(with_files(Task::default(), &files)?);
    let mut session =
        Session::open(arguments.agent, arguments.journal.open()?, arguments.run_id, arguments.output).await?;
    if console::can_ask() {
        console::note(HELP);
    }
    let mut exit = Exit::Success;
    loop {
        let line = tokio::select! {
            line = console::read_line("> ") => line,
            () = stop_signal() => None,
        };
        let Some(line) = line else { break };
        let (word, rest) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
        let turn = match word {
            "" => continue,
            "/exit" | "/quit" => break,
            "/help" => {
                console::note(HELP);
                continue;
            }
            "/file" => {
                let path = PathBuf::from(rest.trim().trim_matches(['"', '\'']));
                with_files(Task::default(), std::slice::from_ref(&path))
                    .map(|_| files.push(path))
                    .map(|()| exit)
            }
            "/resume" => session.turn(None).await,
            _ => session.turn(Some(files.drain(..).fold(Task::new(line.trim()), Task::file))).await,
        };
        exit = turn.unwrap_or_else(|error| {
            console::error(&error);
            Exit::from(&error)
        });
    }
    session.close().await;
    // A person has seen each error. A script has only this.
    Ok(if console::can_ask() { Exit::Success } else { exit })
}
