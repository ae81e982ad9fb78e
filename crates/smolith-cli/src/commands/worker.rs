//! `smolith worker`. A cluster's agents are Python objects, so the Python package does the work.

use std::ffi::OsString;
use std::process::Command;

use clap::Args;
use smolith::{Error, Result};

use crate::exit::Exit;

#[derive(Args)]
#[command(disable_help_flag = true)]
pub struct WorkerArgs {
    /// The agents' files and the worker's options, which `smolith worker --help` lists
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

pub fn worker(WorkerArgs { arguments }: WorkerArgs) -> Result<Exit> {
    let python = std::env::var_os("SMOLITH_PYTHON").unwrap_or_else(|| "python3".into());
    let mut command = Command::new(&python);
    command.args(["-m", "smolith.temporal"]).args(arguments);
    // Python takes this process's place, so that a supervisor's signals reach it.
    #[cfg(unix)]
    let error = std::os::unix::process::CommandExt::exec(&mut command);
    #[cfg(not(unix))]
    let error = match command.status() {
        Ok(status) => std::process::exit(status.code().unwrap_or(1)),
        Err(error) => error,
    };
    let remedy = "set SMOLITH_PYTHON to a Python that has smolith[temporal]";
    Err(Error::config(format!("cannot start {} ({error}): {remedy}", python.display())))
}
