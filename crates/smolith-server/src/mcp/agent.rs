//! The tool that hands the agent a task.

use std::pin::pin;
use std::sync::Arc;

use futures_util::StreamExt;
use rmcp::model::ProgressNotificationParam;
use serde::Deserialize;
use serde_json::json;
use smolith::journal::Status;
use smolith::{Ending, EventKind, Json};

use super::{Context, content, python};
use crate::agent::Request;
use crate::error::ApiError;
use crate::limits;
use crate::runs::{ActiveTurn, Followed, RunManager, StopOnDrop, follow};

#[derive(Deserialize)]
pub struct Arguments {
    #[serde(default)]
    task: String,
    run_id: Option<String>,
}

/// The agent's own name, if hosts accept that for a tool.
pub fn name(runs: &RunManager) -> &str {
    let is_plain = |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
    let name = runs.agent_info.name.as_deref().filter(is_plain);
    name.filter(|name| (1..=64).contains(&name.len()) && *name != python::NAME).unwrap_or("run_agent")
}

pub fn describe(runs: &RunManager) -> Json {
    let general = "Has an agent work on a task, step by step, and returns its answer.";
    let properties = json!({
        "task": {"type": "string", "description": "What to do, in full: the agent sees nothing else. Only a paused run needs none."},
        "run_id": {
            "type": "string",
            "description": "An earlier run to follow up, or a paused one to resume once the user has decided. Leave it out to start afresh.",
        },
    });
    json!({
        "name": name(runs),
        "description": runs.agent_info.description.as_deref().unwrap_or(general),
        "inputSchema": {"type": "object", "properties": properties},
    })
}

pub async fn ask(
    runs: &Arc<RunManager>,
    arguments: Arguments,
    context: &Context,
) -> Result<Vec<Json>, ApiError> {
    let has_task = !arguments.task.trim().is_empty();
    limits::NAME.check("the run's id", arguments.run_id.as_ref().map_or(0, String::len))?;
    let request = Request { text: arguments.task, ..Request::default() };
    let (id, request) = match arguments.run_id.filter(|id| !id.is_empty()) {
        Some(id) if runs.journal.run(&id).await?.status == Status::Paused => (id, None),
        _ if !has_task => {
            return Err(ApiError::bad_request("the task is empty: say what the agent should do"));
        }
        Some(id) => (id, Some(request)),
        None => (smolith::journal::new_id(), Some(request)),
    };
    let is_task_unused = has_task && request.is_none();
    let turn = StopOnDrop(runs.start(&id, request, None).await?);
    // The host's model must not be the one to approve, and there is no page here for the user.
    turn.0.defer_approvals();
    report_progress(runs, &id, &turn.0, context).await;

    let (answer, ending, _) = runs.answer(&id, &turn.0).await?;
    let mut notes = vec![format!("run_id: {id}")];
    notes.extend(
        (ending == Ending::OutOfSteps).then(|| "The steps ran out, so this is a best effort.".to_owned()),
    );
    notes.extend(is_task_unused.then(|| {
        "This answers the run's earlier task, which was paused. If the task just given is a new one, give it again."
            .to_owned()
    }));
    notes.extend(content::file_list(&runs.journal.files(&id).await?));
    let mut blocks = vec![content::text(answer.to_string())];
    blocks.extend(answer.media().iter().filter_map(content::media));
    blocks.push(content::text(notes.join("\n")));
    Ok(blocks)
}

/// Tells a host that asked for it of each step, until the turn ends.
async fn report_progress(runs: &Arc<RunManager>, id: &str, active: &ActiveTurn, context: &Context) {
    let Some(token) = context.meta.get_progress_token() else { return };
    let first = active.wait_for(|state| Some(state.first)).await;
    let (mut events, mut steps) = (pin!(follow(runs.clone(), id.to_owned(), first)), 0.0);
    while let Some(Ok(Followed::Event(_, event))) = events.next().await {
        if matches!(event.kind, EventKind::StepStarted { .. }) {
            steps += 1.0;
            let mut progress = ProgressNotificationParam::new(token.clone(), steps);
            progress.message =
                Some(format!("{}: step {}", event.agent.as_deref().unwrap_or("agent"), event.step));
            let _ = context.peer.notify_progress(progress).await;
        }
    }
}
