//! `smolith run` and `smolith resume`.

use std::path::PathBuf;

use clap::Args;
use smolith::{Error, Result, Task};

use super::session::{OutputArgs, Session};
use crate::config::{AgentArgs, JournalArgs, read_text};
use crate::exit::Exit;

#[derive(Args)]
#[command(after_help = "Examples:
  smolith run 'Plot sales by month' --file sales.csv --import pandas,matplotlib
  smolith run 'Tidy my notes' --mcp servers.json --approve-tool write_file
  smolith run 'And by region?' --run-id 3f9a1c07b2de")]
pub struct RunArgs {
    /// What to do, or - to read that from stdin
    task: String,
    /// A file for the agent to work on. Its code finds a copy in its current folder
    #[arg(long, short, value_name = "PATH")]
    file: Vec<PathBuf>,
    /// Accept only an answer that fits the JSON Schema in this file
    #[arg(long, value_name = "FILE")]
    output_schema: Option<PathBuf>,
    /// The run's name in the journal. If it has that run already, this is a follow-up turn
    #[arg(long, value_name = "ID")]
    run_id: Option<String>,
    #[command(flatten)]
    agent: AgentArgs,
    #[command(flatten)]
    journal: JournalArgs,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(Args)]
pub struct ResumeArgs {
    /// The run, as `smolith runs` lists it. It keeps the flags that it had, unless you give others
    run_id: String,
    #[command(flatten)]
    agent: AgentArgs,
    #[command(flatten)]
    journal: JournalArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub async fn run(arguments: RunArgs) -> Result<Exit> {
    let text = match arguments.task.as_str() {
        "-" => std::io::read_to_string(std::io::stdin())
            .map_err(|error| Error::config(format!("cannot read the task from stdin: {error}")))?,
        text => text.to_owned(),
    };
    if text.trim().is_empty() {
        return Err(Error::config(
            "the task is empty: say what to do, as in smolith run 'What is 2 ** 100?'",
        ));
    }
    let mut task = with_files(Task::new(text), &arguments.file)?;
    if let Some(path) = &arguments.output_schema {
        let schema = serde_json::from_str(&read_text(path)?);
        task = task.output_schema(
            schema.map_err(|error| Error::config(format!("{} is not JSON: {error}", path.display())))?,
        );
    }
    let session =
        Session::open(arguments.agent, arguments.journal.open()?, arguments.run_id, arguments.output).await?;
    last_turn(session, Some(task)).await
}

pub async fn resume(arguments: ResumeArgs) -> Result<Exit> {
    let (journal, id) = (arguments.journal.require()?, arguments.run_id);
    journal.run(&id).await?;
    if journal.setup(&id).await?.is_none()
        && arguments.agent.model.is_none()
        && arguments.agent.config.is_none()
    {
        let message = format!(
            "the run {id:?} was started by a program: resume it there, or name its --model and tools here"
        );
        return Err(Error::config(message));
    }
    last_turn(Session::open(arguments.agent, Some(journal), Some(id), arguments.output).await?, None).await
}

async fn last_turn(mut session: Session, task: Option<Task>) -> Result<Exit> {
    let exit = session.turn(task).await;
    session.close().await;
    exit
}

/// Attaches `paths`. A mistyped one is reported now, before anything is started for the task.
pub fn with_files(task: Task, paths: &[PathBuf]) -> Result<Task> {
    paths.iter().try_fold(task, |task, path| match path.metadata() {
        Ok(found) if !found.is_dir() => Ok(task.file(path)),
        Ok(_) => Err(Error::config(format!(
            "{} is a folder: give each file, or pass --allow-read",
            path.display()
        ))),
        Err(error) => Err(Error::config(format!("cannot read {}: {error}. Check the path", path.display()))),
    })
}
