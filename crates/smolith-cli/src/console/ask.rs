//! Questions at the terminal.

use std::io::{IsTerminal, Write};
use std::sync::LazyLock;

use console::style;
use smolith::{Approval, Decision, Error, Result};
use tokio::io::{AsyncBufReadExt, BufReader, Lines, Stdin};
use tokio::sync::Mutex;

use super::{highlight, inert, line};

/// One reader for the whole process, so that a question cut short by Ctrl-C swallows no later line.
static INPUT: LazyLock<Mutex<Lines<BufReader<Stdin>>>> =
    LazyLock::new(|| Mutex::new(BufReader::new(tokio::io::stdin()).lines()));
/// Parallel calls ask one after another.
static QUESTION: Mutex<()> = Mutex::const_new(());

pub fn can_ask() -> bool {
    std::io::stdin().is_terminal()
}

/// The next line of stdin, or `None` at its end.
pub async fn read_line(prompt: &str) -> Result<Option<String>> {
    if can_ask() {
        let _ = write!(std::io::stderr(), "{}", style(prompt).for_stderr().bold());
    }
    let line = INPUT.lock().await.next_line().await;
    let line = line.map_err(|error| Error::config(format!("cannot read stdin as UTF-8: {error}")))?;
    Ok(line.map(|line| line.trim_start_matches('\u{feff}').to_owned()))
}

/// What the user types, unless they are gone.
async fn ask(prompt: &str) -> Option<String> {
    read_line(prompt).await.ok().flatten()
}

pub async fn ask_approval(approval: Approval) -> Decision {
    let _one_at_a_time = QUESTION.lock().await;
    // Shown whole, since the trace shortens things and the user must see all that they approve.
    line(&match (&approval.tool, approval.input.as_str()) {
        (None, Some(code)) => format!("Run this code?\n{}", highlight::python(&inert(code))),
        (tool, _) => {
            inert(&format!("Call {} with {:#}?", tool.as_deref().unwrap_or_default(), approval.input))
        }
    });
    loop {
        let Some(reply) = ask("[y]es, [n]o, [e]dit or [l]ater: ").await else {
            return Decision::Reject(String::new());
        };
        match reply.trim().to_lowercase().as_str() {
            "y" | "yes" => return Decision::Approve,
            "n" | "no" => return Decision::Reject(ask("Why not? ").await.unwrap_or_default()),
            "l" | "later" => return Decision::Defer,
            "e" | "edit" if approval.tool.is_none() => return Decision::Edit(read_code().await.into()),
            "e" | "edit" => {
                match serde_json::from_str(&ask("The arguments, as JSON: ").await.unwrap_or_default()) {
                    Ok(arguments @ serde_json::Value::Object(_)) => return Decision::Edit(arguments),
                    _ => line("That is not a JSON object."),
                }
            }
            _ => {}
        }
    }
}

async fn read_code() -> String {
    line("Type the code to run instead, then a line with only a full stop.");
    let mut lines = Vec::new();
    while let Some(typed) = ask("").await.filter(|typed| typed.trim() != ".") {
        lines.push(typed);
    }
    lines.join("\n")
}
