//! Matching the calls of a step that is run again with those of its earlier attempts.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use smolith_core::prompts;
use smolith_core::text::head;

use super::{Flow, Scope};
use crate::agent::Callable;
use crate::{ToolError, UnknownCall, Value};

/// Threads may make their calls in another order. A call that looks changed waits this long for the others.
const REORDERING: Duration = Duration::from_secs(2);

/// A call as the model or its code made it.
#[derive(Clone, Serialize, Deserialize)]
struct Intent {
    tool: String,
    arguments: Value,
}

pub(super) struct Ledger {
    scope: Arc<Scope>,
    step: String,
    book: Mutex<Book>,
}

struct Book {
    /// The number of the next new call.
    next: usize,
    /// The calls of earlier attempts that this one has yet to make, with their ids.
    earlier: Vec<(String, Intent)>,
    has_refused: bool,
}

impl Ledger {
    pub fn new(scope: &Arc<Scope>) -> Flow<Self> {
        let step = scope.step_id();
        let recorded =
            scope.recorder().map(|recorder| recorder.recall_all(&format!("intent/{step}/"))).transpose()?;
        let numbered =
            recorded.into_iter().flatten().filter_map(|(number, call)| Some((number.parse().ok()?, call)));
        let mut earlier: Vec<(usize, Intent)> = numbered.collect();
        earlier.sort_by_key(|(number, _)| *number);
        let next = earlier.last().map_or(0, |(number, _)| number.saturating_add(1));
        let earlier = earlier.into_iter().map(|(number, call)| (format!("{step}.{number}"), call)).collect();
        Ok(Self { scope: scope.clone(), step, book: Mutex::new(Book { next, earlier, has_refused: false }) })
    }

    /// Gives the call its id: that of the same call in an earlier attempt at the step, or a new one.
    pub async fn admit(&self, tool: &str, arguments: &Value) -> Flow<Result<String, ToolError>> {
        let start = Instant::now();
        let (id, before) = loop {
            match self.try_admit(tool, arguments) {
                Ok(id) => return Ok(Ok(id)),
                Err(rival) if self.book.lock().has_refused || start.elapsed() > REORDERING => break rival,
                Err(_) => tokio::time::sleep(REORDERING / 100).await,
            }
        };
        self.book.lock().has_refused = true;
        if let Some(recorder) = self.scope.recorder() {
            recorder.expect_arguments(&format!("{id} of {tool}"), &before.arguments, arguments)?;
        }
        let text = prompts::call_changed(tool, &before.arguments, &self.outcome(&id, &before)?);
        self.scope.warn(&text);
        Ok(Err(ToolError::new(text)))
    }

    /// The error is an earlier call of which this may be a changed form.
    fn try_admit(&self, tool: &str, arguments: &Value) -> Result<String, (String, Intent)> {
        let Book { next, earlier, .. } = &mut *self.book.lock();
        if let Some(at) =
            earlier.iter().position(|(_, call)| call.tool == tool && call.arguments == *arguments)
        {
            return Ok(earlier.remove(at).0);
        }
        // Arguments made from the clock, say, differ each time. Taking this for a new call could repeat an effect.
        let is_rival = |(id, call): &&(String, Intent)| {
            call.tool == tool && (self.scope.has_asked(id) || self.may_have_had_effect(id, call))
        };
        if let Some(rival) = earlier.iter().find(is_rival) {
            return Err(rival.clone());
        }
        let number = std::mem::replace(next, next.saturating_add(1));
        let intent = Intent { tool: tool.to_owned(), arguments: arguments.clone() };
        self.scope.record(format!("intent/{}/{number}", self.step), &intent);
        Ok(format!("{}.{number}", self.step))
    }

    /// The step is over. If it took another way this time, the model must still learn what the first one did.
    pub fn close(&self) -> Flow<()> {
        let earlier = std::mem::take(&mut self.book.lock().earlier);
        for (id, call) in earlier.iter().filter(|(id, call)| self.may_have_had_effect(id, call)) {
            if let Some(recorder) = self.scope.recorder() {
                recorder.expect_no_call(&format!("{id} of {}", call.tool))?;
            }
            self.scope.tell_model(prompts::call_skipped(
                &call.tool,
                &call.arguments,
                &self.outcome(id, call)?,
            ));
        }
        Ok(())
    }

    pub fn has_started(&self, id: &str) -> bool {
        self.scope.has_recorded(&format!("started/{id}"))
    }

    fn may_have_had_effect(&self, id: &str, call: &Intent) -> bool {
        let agent = &self.scope.agent;
        let is_harmless = |at| {
            agent.settings.toolbox.spec(at).safe_to_repeat
                && matches!(agent.parts.callables[at], Callable::Tool(_))
        };
        self.has_started(id) && !agent.settings.toolbox.position(&call.tool).is_some_and(is_harmless)
    }

    /// What became of an earlier call, to follow "which".
    fn outcome(&self, id: &str, call: &Intent) -> Flow<String> {
        Ok(match self.scope.recall::<Result<Value, ToolError>>(&format!("result/{id}"))? {
            Some(Ok(value)) => format!("returned {}", head(&value.to_string(), 1_000)),
            Some(Err(error)) => format!("failed: {error}"),
            None if self.has_started(id) => {
                self.report_unknown(id, &call.tool, &call.arguments);
                "has an unknown outcome".to_owned()
            }
            None => "did not run".to_owned(),
        })
    }

    /// Tells the user and the model of a call that a crash interrupted.
    pub fn report_unknown(&self, id: &str, tool: &str, arguments: &Value) {
        let (scope, key, text) =
            (&self.scope, format!("unknown/{id}"), prompts::unknown_outcome(tool, arguments));
        if !scope.has_recorded(&key) && scope.results().reported.insert(id.to_owned()) {
            let call = UnknownCall { tool: tool.to_owned(), arguments: arguments.to_json() };
            scope.warn(&text);
            scope.tell_model(text);
            scope.record(key, &call);
            scope.results().unknown_calls.push(call);
        }
    }
}
