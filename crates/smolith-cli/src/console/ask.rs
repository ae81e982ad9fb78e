//! Questions at the terminal.

use std::io::{IsTerminal, Write};
use std::sync::LazyLock;

use console::style;
use futures_util::FutureExt;
use smolith::{Approval, Decision, Error, Result};
use smolith_core::approval::display::visible;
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
    let decision = decide(approval).await;
    smolith::journal::user_name().into_iter().fold(decision, Decision::by)
}

async fn decide(approval: Approval) -> Decision {
    let _one_at_a_time = QUESTION.lock().await;
    discard_typed_ahead().await;
    if let Some(problem) = &approval.problem {
        line(&inert(&format!("Asking again, since {problem}.")));
    }
    // Shown whole, since the trace shortens things and the user must see all that they approve.
    line(&match approval.tool {
        None => format!("Run this code?\n{}", highlight::python(&inert(&approval.text))),
        Some(_) => format!("Make this call?\n{}", inert(&approval.text)),
    });
    loop {
        let Some(reply) = ask("[y]es, [n]o, [e]dit, [l]ater, or [a]lways in this run: ").await else {
            return Decision::Reject(String::new());
        };
        match reply.trim().to_lowercase().as_str() {
            "y" | "yes" => return Decision::Approve,
            "a" | "always" => return Decision::ApproveForRun,
            "n" | "no" => return Decision::Reject(ask("Why not? ").await.unwrap_or_default()),
            "l" | "later" => return Decision::Defer,
            "e" | "edit" if approval.tool.is_none() => return Decision::Edit(read_code().await.into()),
            "e" | "edit" => {
                line(&format!("The arguments are now: {}", visible(&approval.input.to_string())));
                match Decision::edit_from_json(&ask("All the arguments, as JSON: ").await.unwrap_or_default())
                {
                    Ok(edit) => return edit,
                    Err(error) => super::error(&error),
                }
            }
            _ => {}
        }
    }
}

/// Keys that were pressed before a request is shown were not meant for it.
async fn discard_typed_ahead() {
    if !can_ask() {
        return;
    }
    #[cfg(unix)]
    // SAFETY: the call takes no pointer, and fails harmlessly on a descriptor that is no terminal.
    unsafe {
        libc::tcflush(libc::STDIN_FILENO, libc::TCIFLUSH);
    }
    // A question that was cut short has left its read running, which may have taken a line since.
    let mut input = INPUT.lock().await;
    while let Some(Ok(Some(_))) = input.next_line().now_or_never() {}
}

/// A request that waits in the journal.
pub fn waiting(approval: &Approval) -> String {
    let again =
        approval.problem.as_ref().map(|problem| format!(", again since {problem}")).unwrap_or_default();
    let what = if approval.tool.is_some() { "this call" } else { "this code" };
    format!("Waiting for approval {} of {what}{again}:\n{}", approval.id, approval.text)
}

async fn read_code() -> String {
    line("Type the code to run instead, then a line with only a full stop.");
    let mut lines = Vec::new();
    while let Some(typed) = ask("").await.filter(|typed| typed.trim() != ".") {
        lines.push(typed);
    }
    lines.join("\n")
}
