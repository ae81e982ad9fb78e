//! The flags that `run`, `chat` and `resume` share.

use std::path::{Path, PathBuf};

use clap::Args;
use smolith::{Error, Result};

use crate::config::{AgentArgs, JournalArgs};

#[derive(Args)]
pub struct StartArgs {
    /// A file for the agent to work on. Its code finds a copy in its current folder
    #[arg(long, short, value_name = "PATH")]
    file: Vec<PathBuf>,
    /// The run's name in the journal. If it has that run already, this follows it up
    #[arg(long, value_name = "ID")]
    pub run_id: Option<String>,
    #[command(flatten)]
    pub session: SessionArgs,
}

#[derive(Args)]
pub struct SessionArgs {
    #[command(flatten)]
    pub agent: AgentArgs,
    #[command(flatten)]
    pub journal: JournalArgs,
    #[command(flatten)]
    pub output: OutputArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// Print the events on stdout, one JSON object a line, in place of the trace and the answer
    #[arg(long)]
    pub json: bool,
    /// Print no trace
    #[arg(long, short)]
    pub quiet: bool,
    /// Where to save the files and charts that the code makes [default: smolith-output/<run id>]
    #[arg(long, value_name = "FOLDER")]
    pub output_dir: Option<PathBuf>,
}

impl StartArgs {
    pub fn files(&self) -> Result<Vec<PathBuf>> {
        self.file.iter().map(|path| existing_file(path)).collect()
    }
}

/// Reports a mistyped path now, before anything is started for the task.
pub fn existing_file(path: &Path) -> Result<PathBuf> {
    let problem = match path.metadata() {
        Ok(found) if !found.is_dir() => return Ok(path.to_owned()),
        Ok(_) => format!("{} is a folder: give each file, or pass --allow-read", path.display()),
        Err(error) => format!("cannot read {}: {error}. Check the path", path.display()),
    };
    Err(Error::config(problem))
}
