//! The user's say on answers and on finished steps.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Driver, Flow};
use crate::memory::{Step, Timing};
use crate::{EventKind, Memory, Value};

/// What a step's record cannot be worked out from: when it ran, and what callbacks made of the memory.
#[derive(Serialize, Deserialize)]
struct Reviewed {
    timing: Option<Timing>,
    edit: Option<(usize, Vec<Arc<Step>>)>,
}

impl Driver {
    /// Why `answer` is refused, if it is.
    pub(super) async fn check(&self, answer: &Value, memory: &Memory) -> Flow<Option<String>> {
        let key = self.key("verdict");
        if let Some(verdict) = self.scope.recall(&key)? {
            return Ok(verdict);
        }
        let mut checks = self.type_check.iter().chain(&self.scope.agent.parts.checks);
        let mut refusal = checks.find_map(|check| check(answer, memory).err());
        if let Some(hooks) = self.hooks.as_ref().filter(|_| refusal.is_none()) {
            refusal = hooks.check(answer, memory).await?;
        }
        self.scope.record(key, &refusal);
        Ok(refusal)
    }

    pub(super) async fn review(&self, memory: &mut Memory) -> Flow<()> {
        let Some(step) = memory.steps().next_back().cloned() else { return Ok(()) };
        let is_answer = matches!(*step, Step::FinalAnswer(_));
        let key = self.key(if is_answer { "answer-reviewed" } else { "reviewed" });
        if let Some(Reviewed { timing, edit }) = self.scope.recall(&key)? {
            timing.into_iter().for_each(|timing| memory.set_last_timing(timing));
            edit.into_iter().for_each(|(kept, steps)| memory.rewrite(kept, steps));
            return Ok(());
        }
        if !is_answer {
            self.scope.emit(|| EventKind::StepFinished { record: step.clone() });
        }

        let callbacks = &self.scope.agent.parts.reviews;
        let edits_matter = self.scope.recorder().is_some() && (self.hooks.is_some() || !callbacks.is_empty());
        let before: Option<Vec<_>> = edits_matter.then(|| memory.steps().cloned().collect());
        callbacks.iter().for_each(|callback| callback(memory));
        if let Some(hooks) = &self.hooks {
            hooks.review(memory).await?;
        }
        let edit = before.and_then(|before| {
            let kept =
                before.iter().zip(memory.steps()).take_while(|(old, new)| Arc::ptr_eq(old, new)).count();
            (kept < before.len().max(memory.steps().len()))
                .then(|| (kept, memory.steps().skip(kept).cloned().collect()))
        });
        self.scope.record(key, &Reviewed { timing: step.timing(), edit });
        if let Step::Action(step) = &*step {
            self.scope.record_point(step.number, memory);
        }
        Ok(())
    }
}
