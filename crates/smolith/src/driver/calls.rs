//! Calling tools and managed agents, each at most once however often the step is run.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::join_all;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use smolith_core::prompts;
use smolith_core::text::{head, head_and_tail};
use smolith_core::tool::FINAL_ANSWER;
use tokio::sync::Semaphore;

use super::approve::Verdict;
use super::{Flow, Scope, parent};
use crate::agent::Callable;
use crate::{Approval, EventKind, Json, ToolError, UnknownCall, Value};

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

/// A call as the model or its code made it.
#[derive(Serialize, Deserialize)]
struct Intent {
    tool: String,
    arguments: Value,
}

/// The calls of one step.
pub(super) struct Calls {
    scope: Arc<Scope>,
    step: String,
    /// The number of the next new call, and the calls of an earlier attempt that this one has yet to make.
    ledger: Mutex<(usize, Vec<(usize, Intent)>)>,
    slots: Semaphore,
}

impl Calls {
    pub fn new(scope: &Arc<Scope>) -> Flow<Self> {
        let step = scope.step_id();
        let recorded =
            scope.recorder().map(|recorder| recorder.recall_all(&format!("intent/{step}/"))).transpose()?;
        let numbered = recorded
            .into_iter()
            .flatten()
            .filter_map(|(number, intent)| Some((number.parse().ok()?, intent)));
        let mut earlier: Vec<(usize, Intent)> = numbered.collect();
        earlier.sort_by_key(|(number, _)| *number);
        let next = earlier.last().map_or(0, |(number, _)| number + 1);
        let slots = Semaphore::new(scope.agent.parts.max_parallel_calls.min(Semaphore::MAX_PERMITS));
        Ok(Self { scope: scope.clone(), step, ledger: Mutex::new((next, earlier)), slots })
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> Flow<CallResult> {
        let scope = &self.scope;
        let checked = scope.agent.settings.toolbox.check(tool, &arguments);
        let admitted = checked
            .and_then(|(position, arguments)| Ok((self.admit(position, &arguments)?, position, arguments)));
        let (id, position, arguments) = match admitted {
            Ok(admitted) => admitted,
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

    /// Gives the call its id: that of the same call in an earlier attempt at the step, or a new one.
    fn admit(&self, position: usize, arguments: &Value) -> Result<String, ToolError> {
        let spec = self.scope.agent.settings.toolbox.spec(position);
        let (next, earlier) = &mut *self.ledger.lock();
        let id = |number: usize| format!("{}.{number}", self.step);
        if let Some(at) =
            earlier.iter().position(|(_, call)| call.tool == spec.name && call.arguments == *arguments)
        {
            return Ok(id(earlier.remove(at).0));
        }
        // Arguments made from the clock, say, differ each time. Taking this for a new call could repeat an effect.
        let is_harmless =
            spec.safe_to_repeat && matches!(self.scope.agent.parts.callables[position], Callable::Tool(_));
        let matters =
            |number| self.scope.has_asked(&id(number)) || (!is_harmless && self.has_started(&id(number)));
        if let Some((number, before)) =
            earlier.iter().find(|(number, call)| call.tool == spec.name && matters(*number))
        {
            let outcome = match self.scope.recall::<CallResult>(&format!("result/{}", id(*number)))? {
                Some(Ok(value)) => format!("returned {}", head(&value.to_string(), 1_000)),
                Some(Err(error)) => format!("failed: {error}"),
                None if self.has_started(&id(*number)) => {
                    self.report_unknown(&id(*number), &spec.name, &before.arguments)
                }
                None => "did not run".to_owned(),
            };
            return Err(ToolError::new(prompts::call_changed(&spec.name, &before.arguments, &outcome)));
        }
        let number = std::mem::replace(next, *next + 1);
        let intent = Intent { tool: spec.name.clone(), arguments: arguments.clone() };
        self.scope.record(format!("intent/{}/{number}", self.step), &intent);
        Ok(id(number))
    }

    fn has_started(&self, id: &str) -> bool {
        self.scope.has_recorded(&format!("started/{id}"))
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
        if self.has_started(id) && !spec.safe_to_repeat {
            self.report_unknown(id, &spec.name, &arguments);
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
        if !self.has_started(id) && spec.name != FINAL_ANSWER {
            self.scope.count_tool_call()?;
        }
        if let Some(recorder) = self.scope.recorder() {
            recorder.expect_work(&format!("the call {id} of {}", spec.name), false)?;
            recorder.note(&format!("started/{id}"), &true);
            if !spec.safe_to_repeat {
                recorder.make_durable();
            }
        }
        Ok(self.scope.commit().await?)
    }

    /// Tells the user and the model of a call that a crash interrupted. Returns how to describe its end.
    fn report_unknown(&self, id: &str, tool: &str, arguments: &Value) -> String {
        let (key, call) =
            (format!("unknown/{id}"), UnknownCall { tool: tool.to_owned(), arguments: arguments.to_json() });
        let text = prompts::unknown_outcome(tool, arguments);
        self.scope.warn(&text);
        self.scope.tell_model(text);
        if !self.scope.has_recorded(&key) {
            self.scope.record(key, &call);
            self.scope.results().unknown_calls.push(call);
        }
        "has an unknown outcome".to_owned()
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
