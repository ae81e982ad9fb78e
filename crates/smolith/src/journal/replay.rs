//! Running a recorded turn again, as a test, and saying where it differs.

use std::sync::Arc;

use smolith_core::message::Message;
use smolith_core::task::Assignment;
use smolith_core::text::head;

use super::recorder::{Mode, Recorder};
use super::{Journal, RunInfo};
use crate::{Ending, Error, ErrorKind, Event, EventKind, Result, Value};

/// How much of a run a replay takes from its record. The model's replies always come from there.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Replay {
    /// Results of code and tools too, so nothing runs. This tests prompts, settings and the tools' descriptions.
    #[default]
    Recorded,
    /// Code runs again, but tools do not: each call must be one that was recorded.
    RerunCode,
    /// Code and tools run again, with their effects. This tests the tools as well.
    RerunAll,
}

/// What the turn did when it was recorded.
pub(super) struct Expected {
    replay: Replay,
    prompts: Vec<Event>,
    answer: Option<Value>,
}

impl Recorder {
    pub async fn replay(
        journal: &Journal,
        id: &str,
        turn: u32,
        replay: Replay,
    ) -> Result<(Self, Assignment)> {
        let mut prompts = journal.events(id, 0).await?;
        prompts.retain(|event| event.turn == turn && matches!(event.kind, EventKind::Prompted { .. }));
        let answer = journal.entry(id, &format!("turn/{turn}/answer")).await?;
        let info = RunInfo { turns: turn, ..journal.run(id).await? };
        let mut recorder = Self::new(journal, info, Mode::Replay(Expected { replay, prompts, answer }));
        let task = recorder.load_turn().await?;

        let is_code = |key: &str| {
            key.starts_with("prepared/")
                || ["/outcome", "/settled", "/verdict"].iter().any(|end| key.ends_with(end))
        };
        let is_call =
            |key: &str| ["intent/", "started/", "result/"].iter().any(|prefix| key.starts_with(prefix));
        recorder.recorded.retain(|key, _| match replay {
            Replay::Recorded => true,
            Replay::RerunCode => !is_code(key),
            Replay::RerunAll => !is_code(key) && !is_call(key),
        });
        Ok((recorder, task))
    }

    fn expected(&self) -> Option<&Expected> {
        match &self.mode {
            Mode::Replay(expected) => Some(expected),
            Mode::Write(_) => None,
        }
    }

    pub fn is_replay(&self) -> bool {
        self.expected().is_some()
    }

    pub fn runs_code(&self) -> bool {
        self.expected().is_none_or(|expected| expected.replay != Replay::Recorded)
    }

    /// Fails if a replay is about to do `work` that it should have found in the record.
    pub fn expect_work(&self, work: &str, is_code: bool) -> Result<()> {
        match self.expected().map(|expected| expected.replay) {
            None | Some(Replay::RerunAll) => Ok(()),
            Some(Replay::RerunCode) if is_code => Ok(()),
            Some(_) => Err(self.not_recorded(work)),
        }
    }

    /// Fails if this is a replay, since the recorded `call` now has other arguments.
    pub fn expect_arguments(&self, call: &str, then: &Value, now: &Value) -> Result<()> {
        let how = || format!("the call {call} {}", contrast(&then.to_string(), &now.to_string()));
        self.expected().map_or(Ok(()), |_| Err(self.diverged(&how())))
    }

    /// Fails if this is a replay, since the recorded `call` was left out.
    pub fn expect_no_call(&self, call: &str) -> Result<()> {
        self.expected().map_or(Ok(()), |_| Err(self.diverged(&format!("the call {call} is no longer made"))))
    }

    /// Fails unless the model was asked the same at this step, and its reply was recorded.
    pub fn expect_prompt(&self, now: &Event, has_reply: bool) -> Result<()> {
        let Some(expected) = self.expected() else { return Ok(()) };
        let step = format!(
            "step {}{}",
            now.step,
            now.agent.as_ref().map(|name| format!(" of {name}")).unwrap_or_default()
        );
        if !has_reply {
            return Err(self.not_recorded(&format!("a model call at {step}")));
        }
        let at_step =
            || expected.prompts.iter().filter(|then| (&then.parent, then.step) == (&now.parent, now.step));
        if at_step().any(|then| then.kind == now.kind) {
            return Ok(());
        }
        let difference = at_step().next().map(|then| difference(&then.kind, &now.kind));
        Err(self.diverged(&format!(
            "at {step}, {}",
            difference.unwrap_or_else(|| "no prompt was recorded".to_owned())
        )))
    }

    /// Fails unless the turn ended with the recorded answer.
    pub fn expect_answer(&self, ending: Ending, answer: &Value) -> Result<()> {
        match self.expected().and_then(|expected| expected.answer.as_ref()) {
            Some(then) if !ending.has_answer() || then.to_json() != answer.to_json() => {
                Err(self
                    .diverged(&format!("the answer {}", contrast(&then.to_string(), &answer.to_string()))))
            }
            _ => Ok(()),
        }
    }

    fn not_recorded(&self, work: &str) -> Error {
        if self.expected().is_some_and(|expected| expected.answer.is_none()) {
            let message = format!("the record of turn {} of {:?} ends before {work}", self.turn, self.id);
            return Error::new(ErrorKind::Cancelled, message);
        }
        self.diverged(&format!("{work} is not in the record"))
    }

    fn diverged(&self, how: &str) -> Error {
        Error::new(
            ErrorKind::Diverged,
            format!("the replay of {:?} diverges in turn {}: {how}", self.id, self.turn),
        )
    }
}

fn difference(then: &EventKind, now: &EventKind) -> String {
    let (
        EventKind::Prompted { messages: then, tools: tools_then, .. },
        EventKind::Prompted { kept, messages: now, tools: tools_now },
    ) = (then, now)
    else {
        return "the prompt differs".to_owned();
    };
    let same = then.iter().zip(now).take_while(|(then, now)| then == now).count();
    if same == then.len().max(now.len()) {
        return format!("the list of tools {}", contrast(&json(tools_then), &json(tools_now)));
    }
    let parts = |messages: &[Arc<Message>]| {
        messages.get(same).map(|message| json(&message.parts)).unwrap_or_default()
    };
    format!("message {} of the prompt {}", kept + same + 1, contrast(&parts(then), &parts(now)))
}

fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

/// Two texts, from just before the place where they part.
fn contrast(then: &str, now: &str) -> String {
    let same = then.bytes().zip(now.bytes()).take_while(|(then, now)| then == now).count();
    let from = then.floor_char_boundary(same.saturating_sub(30));
    let piece = |text: &str| head(text.get(from..).unwrap_or(text), 150).into_owned();
    format!("was `{}` and is now `{}`", piece(then), piece(now))
}
