//! Calling tools and managed agents, each at most once however often the step is run.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::join_all;
use smolith_core::prompts;
use smolith_core::text::head_and_tail;
use smolith_core::tool::FINAL_ANSWER;
use tokio::sync::Semaphore;

use super::approve::Verdict;
use super::ledger::Ledger;
use super::{Flow, Scope, parent};
use crate::agent::Callable;
use crate::{Approval, EventKind, Json, ToolError, Value};

/// The most of a result that an event carries.
const SHOWN_BYTES: usize = 10_000;

type CallResult = Result<Value, ToolError>;

/// Runs the calls of one reply side by side. One that stops the run lets the others end first.
pub(super) async fn call_all(scope: &Arc<Scope>, calls: Vec<(String, Value)>) -> Flow<Vec<CallResult>> {
    let step = Calls::new(scope)?;
    join_all(calls.iter().map(|(tool, arguments)| step.call(tool, arguments.clone())))
        .await
        .into_iter()
        .collect()
}

/// The calls of one step.
pub(super) struct Calls {
    scope: Arc<Scope>,
    pub ledger: Ledger,
    slots: Semaphore,
}

impl Calls {
    pub fn new(scope: &Arc<Scope>) -> Flow<Self> {
        let slots = Semaphore::new(scope.agent.parts.max_parallel_calls.min(Semaphore::MAX_PERMITS));
        Ok(Self { scope: scope.clone(), ledger: Ledger::new(scope)?, slots })
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> Flow<CallResult> {
        let scope = &self.scope;
        let (position, arguments) = match scope.agent.settings.toolbox.check(tool, &arguments) {
            Ok(checked) => checked,
            Err(error) => return Ok(Err(error)),
        };
        let id =
            match self.ledger.admit(&scope.agent.settings.toolbox.spec(position).name, &arguments).await? {
                Ok(id) => id,
                Err(error) => return Ok(Err(error)),
            };
        if let Some(result) = scope.recall(&format!("result/{id}"))? {
            return Ok(result);
        }

        scope.emit(|| EventKind::ToolCalled {
            id: id.clone(),
            name: tool.to_owned(),
            arguments: arguments.to_json(),
        });
        let result = match self.approved(&id, position, arguments).await? {
            Ok(arguments) => self.run(&id, position, arguments).await?,
            Err(error) => Err(error),
        };
        scope.record(format!("result/{id}"), &result);
        scope.emit(|| {
            let output = result.as_ref().map_or_else(ToolError::to_string, Value::to_string);
            let output = head_and_tail(&output, SHOWN_BYTES).into_owned();
            EventKind::ToolReturned { id, name: tool.to_owned(), output, is_error: result.is_err() }
        });
        scope.commit().await?;
        Ok(result)
    }

    /// The arguments with which the call may run, or why it may not.
    async fn approved(&self, id: &str, position: usize, arguments: Value) -> Flow<CallResult> {
        let (scope, toolbox) = (&self.scope, &self.scope.agent.settings.toolbox);
        let name = &toolbox.spec(position).name;
        let is_needed = scope.has_asked(id)
            || scope.agent.parts.tools_needing_approval.contains(name)
            || matches!(&scope.agent.parts.callables[position], Callable::Tool(tool) if tool.needs_approval(&arguments).await);
        if !is_needed {
            return Ok(Ok(arguments));
        }
        Ok(
            match scope.approve(Approval::new(id.to_owned(), Some(name.clone()), arguments.to_json())).await?
            {
                Verdict::Approved => Ok(arguments),
                Verdict::Rejected(reason) => Err(ToolError::new(reason).raised_as("PermissionError")),
                Verdict::Edited(edited) => {
                    scope.tell_model(prompts::edited(&format!("your call of {name}"), &edited.to_string()));
                    toolbox.check(name, &with_edits(&arguments, edited)).map(|(_, arguments)| arguments)
                }
            },
        )
    }

    async fn run(&self, id: &str, position: usize, arguments: Value) -> Flow<CallResult> {
        let scope = &self.scope;
        let spec = scope.agent.settings.toolbox.spec(position);
        let _slot = self.slots.acquire().await;
        if self.ledger.has_started(id) && !spec.safe_to_repeat {
            self.ledger.report_unknown(id, &spec.name, &arguments);
            return Ok(Err(ToolError::new(prompts::unknown_outcome(&spec.name, &arguments))));
        }
        let tool = match &scope.agent.parts.callables[position] {
            Callable::Tool(tool) => tool,
            Callable::Agent(agent) => {
                self.start(id, position).await?;
                return parent::delegate(scope, id, agent.as_ref(), &arguments).await;
            }
        };
        let _running = scope.running_tools().read().await;
        self.start(id, position).await?;
        let result = AssertUnwindSafe(async { tool.call(arguments).await }).catch_unwind().await;
        Ok(result.unwrap_or_else(|_| Err(ToolError::new(format!("the tool {} crashed", spec.name)))))
    }

    /// Counts the call and writes down that it begins. Only then may it have an effect.
    async fn start(&self, id: &str, position: usize) -> Flow<()> {
        let spec = self.scope.agent.settings.toolbox.spec(position);
        let is_first_try = !self.ledger.has_started(id);
        if is_first_try && spec.name != FINAL_ANSWER {
            self.scope.count_tool_call()?;
        }
        let Some(recorder) = self.scope.recorder() else { return Ok(()) };
        recorder.expect_work(&format!("the call {id} of {}", spec.name), false)?;
        let mark = is_first_try.then(|| recorder.mark(format!("started/{id}"), !spec.safe_to_repeat));
        self.scope.commit().await?;
        mark.into_iter().for_each(|mark| mark.keep());
        Ok(())
    }
}

/// The user saw `arguments` as JSON. Those that they left alone stay what they were, data frames and all.
fn with_edits(arguments: &Value, edited: Json) -> Value {
    let before = arguments.fields();
    Value::object(Value::from(edited).fields().into_iter().map(|(name, value)| {
        let unchanged =
            before.iter().find(|(old_name, old)| *old_name == name && old.to_json() == value.to_json());
        unchanged.cloned().unwrap_or((name, value))
    }))
}
