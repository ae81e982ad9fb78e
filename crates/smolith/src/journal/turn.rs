//! Beginning, resuming and ending a turn in the journal.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;
use smolith_core::settings::Style;
use smolith_core::task::Assignment;
use smolith_core::text::head;

use super::recorder::{Mode, Pending, Recorder, encode};
use super::store::Batch;
use super::{Journal, RunInfo, Status, check_id, no_such_run, queue};
use crate::{Ending, Error, ErrorKind, Memory, Result, Spent, Value};

pub(super) const TASK_BYTES: usize = 200;

impl Recorder {
    /// Claims the run `id`, which may be new.
    pub async fn open(journal: &Journal, id: &str) -> Result<Self> {
        check_id(id)?;
        let claim = journal.claim(id).await?;
        let info = journal.stored_run(id).await?.unwrap_or_else(|| RunInfo::new(id));
        Ok(Self::new(journal, info, Mode::Write(claim.into())))
    }

    pub(super) fn new(journal: &Journal, info: RunInfo, mode: Mode) -> Self {
        let (id, turn) = (info.id.clone(), info.turns);
        let pending = Mutex::new(Pending { info, batch: Batch::default() });
        Self {
            journal: journal.clone(),
            id,
            turn,
            recorded: BTreeMap::new(),
            events: Vec::new(),
            mode,
            pending,
        }
    }

    /// The memory with which a follow-up turn begins, unless the caller has it: because the run is new, or
    /// because the caller itself wrote the run last, at `recorded_at`.
    pub async fn stored_conversation(&self, recorded_at: Option<f64>) -> Result<Option<Memory>> {
        let RunInfo { status, updated, .. } = self.pending.lock().info;
        let is_unfinished = matches!(status, Status::Running | Status::Interrupted | Status::Paused);
        if self.turn == 0
            || recorded_at == Some(updated)
            || (recorded_at.is_some() && status == Status::Running)
        {
            return Ok(None);
        }
        if is_unfinished {
            return Err(unfinished(&self.id));
        }
        self.journal.entry(&self.id, "memory/end").await
    }

    pub fn begin_turn(&mut self, style: Style, task: &Assignment, memory: &Memory) {
        self.turn += 1;
        self.put(queue::ORDER.to_owned(), None);
        self.put(queue::CANCELLED.to_owned(), None);
        self.note("agent", &kind(style));
        if self.turn == 1 && memory.steps().len() > 0 {
            self.put("memory/first".to_owned(), Some(encode(memory)));
        }
        self.note("task", task);
        self.put("memory/start".to_owned(), Some(encode(memory)));
        let info = &mut self.pending.get_mut().info;
        (info.turns, info.status) = (self.turn, Status::Running);
        if self.turn == 1 {
            info.task = head(&task.text, TASK_BYTES).into_owned();
        }
    }

    /// The task of the last turn, and the memory with which that began.
    pub async fn resume_turn(&mut self, style: Style) -> Result<(Assignment, Memory)> {
        let task = self.load_turn().await?;
        if let Some(then) = self.recall::<String>("agent")?.filter(|then| then != kind(style)) {
            let (id, then) = (&self.id, then.replace('_', "-"));
            return Err(Error::config(format!(
                "the run {id:?} is a {then} agent's: resume it with that agent"
            )));
        }
        self.pending.get_mut().info.status = Status::Running;
        self.put(queue::CANCELLED.to_owned(), None);
        Ok((task, self.journal.entry(&self.id, "memory/start").await?.unwrap_or_default()))
    }

    pub(super) async fn load_turn(&mut self) -> Result<Assignment> {
        self.recorded = self
            .journal
            .store
            .entries(&self.id, &format!("turn/{}/", self.turn))
            .await?
            .into_iter()
            .collect();
        if self.is_replay() || self.is_released("") {
            self.events = self.journal.events(&self.id, 0).await?;
            self.events.retain(|event| event.turn == self.turn);
        }
        self.recall("task")?.ok_or_else(|| no_such_run(&self.id))
    }

    pub fn end_turn(&self, ended: &Result<(Ending, Value)>, memory: &Memory) {
        self.put("memory/end".to_owned(), Some(encode(memory)));
        if let Some((_, answer)) = ended.as_ref().ok().filter(|(ending, _)| ending.has_answer()) {
            self.note("answer", answer);
        }
        self.pending.lock().info.status = match ended {
            Ok((Ending::Answered, _)) => Status::Answered,
            Ok((Ending::OutOfSteps, _)) => Status::OutOfSteps,
            Ok((Ending::Paused, _)) => Status::Paused,
            Ok(_) => Status::OverBudget,
            Err(error) if error.kind() == ErrorKind::Cancelled => Status::Cancelled,
            Err(error) if *error == handed_on() => Status::Interrupted,
            Err(_) => Status::Failed,
        };
    }

    /// Fails if the process is winding down, and so wants no further step.
    pub fn expect_step(&self) -> Result<()> {
        if self.journal.is_winding_down.load(Ordering::Relaxed) { Err(handed_on()) } else { Ok(()) }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn turn(&self) -> u32 {
        self.turn
    }

    /// When the run was last written.
    pub fn updated(&self) -> Option<f64> {
        (!self.is_replay()).then(|| self.pending.lock().info.updated)
    }

    pub(super) fn spent(&self) -> Spent {
        self.pending.lock().info.spent
    }
}

fn kind(style: Style) -> &'static str {
    match style {
        Style::Code => "code",
        Style::ToolCalling => "tool_calling",
    }
}

pub(super) fn unfinished(id: &str) -> Error {
    Error::config(format!("the run {id:?} is unfinished: resume it, or use another id"))
}

fn handed_on() -> Error {
    Error::new(ErrorKind::Journal, "this process is shutting down: resume the run in another")
}
