//! Writing one turn of a run, and reading back what an earlier attempt at it wrote.

use std::collections::BTreeMap;

use bytes::Bytes;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use smolith_core::code::Checkpoint;
use smolith_core::task::Assignment;
use smolith_core::text::head;

use super::replay::Expected;
use super::store::{Batch, Claim};
use super::{Journal, RunInfo, Status, check_id, decode, no_such_run};
use crate::driver::now;
use crate::{Ending, Error, ErrorKind, Event, EventKind, File, Json, Memory, Result, Spent, Value};

const TASK_BYTES: usize = 200;

pub(crate) struct Recorder {
    pub(super) journal: Journal,
    pub(super) id: String,
    pub(super) turn: u32,
    /// What the turn had recorded when it was opened.
    pub(super) recorded: BTreeMap<String, Bytes>,
    pub(super) mode: Mode,
    pub(super) pending: Mutex<Pending>,
}

pub(super) enum Mode {
    /// The lock keeps commits in order.
    Write(tokio::sync::Mutex<Box<dyn Claim>>),
    Replay(Expected),
}

pub(super) struct Pending {
    pub info: RunInfo,
    pub batch: Batch,
}

/// Turns.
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
        Self { journal: journal.clone(), id, turn, recorded: BTreeMap::new(), mode, pending }
    }

    /// The memory with which a follow-up turn begins, unless the caller has it: because the run is new, or
    /// because the caller itself wrote the run last, at `recorded_at`.
    pub async fn stored_conversation(&self, recorded_at: Option<f64>) -> Result<Option<Memory>> {
        let RunInfo { status, updated, .. } = self.pending.lock().info;
        let is_unfinished = matches!(status, Status::Running | Status::Paused);
        if self.turn == 0
            || recorded_at == Some(updated)
            || (recorded_at.is_some() && status == Status::Running)
        {
            return Ok(None);
        }
        if is_unfinished {
            return Err(Error::config(format!(
                "the run {:?} is unfinished: resume it, or use another id",
                self.id
            )));
        }
        self.journal.entry(&self.id, "memory/end").await
    }

    pub fn begin_turn(&mut self, task: &Assignment, memory: &Memory) {
        self.turn += 1;
        self.note("task", task);
        self.put("memory/start".to_owned(), Some(encode(memory)));
        let info = &mut self.pending.get_mut().info;
        (info.turns, info.status) = (self.turn, Status::Running);
        if self.turn == 1 {
            info.task = head(&task.text, TASK_BYTES).into_owned();
        }
    }

    /// The task of the last turn, and the memory with which that began.
    pub async fn resume_turn(&mut self) -> Result<(Assignment, Memory)> {
        let task = self.load_turn().await?;
        self.pending.get_mut().info.status = Status::Running;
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
            Err(_) => Status::Failed,
        };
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

/// Reading.
impl Recorder {
    pub fn has(&self, key: &str) -> bool {
        self.recorded.contains_key(key)
    }

    pub fn recall<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        self.recorded.get(key).map(|value| decode(value)).transpose()
    }

    /// The entries whose keys start with `prefix`, without it.
    pub fn recall_all<T: DeserializeOwned>(&self, prefix: &str) -> Result<Vec<(String, T)>> {
        self.under(prefix).map(|(key, value)| Ok((key.to_owned(), decode(value)?))).collect()
    }

    pub fn recall_files(&self) -> Result<Vec<File>> {
        self.under("file/").map(|(name, data)| File::shared(name.to_owned(), data.clone())).collect()
    }

    fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a Bytes)> {
        self.recorded
            .range(prefix.to_owned()..)
            .map_while(move |(key, value)| Some((key.strip_prefix(prefix)?, value)))
    }

    /// The saved state of the sandbox of the agent at `path`.
    pub async fn guest_parts(&self, path: &str) -> Result<Vec<(String, Bytes)>> {
        match self.follows_earlier_work(path) {
            true => self.journal.store.entries(&self.id, &self.guest_prefix(path)).await,
            false => Ok(Vec::new()),
        }
    }

    /// Whether the agent at `path` has had a sandbox before, in an earlier turn or attempt.
    pub fn follows_earlier_work(&self, path: &str) -> bool {
        !self.is_replay() && ((path.is_empty() && self.turn > 1) || self.has(&format!("prepared/{path}")))
    }

    /// The top agent's sandbox lasts from turn to turn. A managed agent's lasts for one call.
    fn guest_prefix(&self, path: &str) -> String {
        if path.is_empty() { "guest/main/".to_owned() } else { format!("guest/{}-{path}/", self.turn) }
    }
}

/// Writing. What is noted is written by the next commit, all at once.
impl Recorder {
    pub fn note(&self, key: &str, value: &impl Serialize) {
        self.put(format!("turn/{}/{key}", self.turn), Some(encode(value)));
    }

    pub fn note_file(&self, file: &File) {
        self.put(format!("turn/{}/file/{}", self.turn, file.name()), Some(file.bytes()));
    }

    pub fn note_guest(&self, path: &str, checkpoint: Checkpoint) {
        let prefix = self.guest_prefix(path);
        checkpoint.into_iter().for_each(|(part, data)| self.put(format!("{prefix}{part}"), data));
    }

    pub fn note_setup(&self, setup: &Json) {
        self.put("setup".to_owned(), Some(encode(setup)));
    }

    pub fn note_event(&self, event: &Event) {
        let is_fleeting = matches!(
            event.kind,
            EventKind::Text { .. } | EventKind::Reasoning { .. } | EventKind::Printed { .. }
        );
        if !is_fleeting && !self.is_replay() {
            let event = serde_json::to_string(event).unwrap_or_default();
            let Pending { info, batch } = &mut *self.pending.lock();
            batch.events.push((info.events, event));
            info.events += 1;
        }
    }

    fn put(&self, key: String, value: Option<Bytes>) {
        if !self.is_replay() {
            self.pending.lock().batch.entries.push((key, value));
        }
    }

    /// Has the next commit wait for the disk.
    pub fn make_durable(&self) {
        self.pending.lock().batch.durable = true;
    }

    pub async fn commit(&self, spent: Spent) -> Result<()> {
        let Mode::Write(claim) = &self.mode else { return Ok(()) };
        let claim = claim.lock().await;
        // The batch stays pending until it is written, so that a cancelled or failed commit leaves no gap.
        let batch = {
            let Pending { info, batch } = &mut *self.pending.lock();
            (info.spent, info.updated) = (spent, now());
            Batch {
                summary: serde_json::to_string(info).unwrap_or_default(),
                updated: info.updated,
                ..batch.clone()
            }
        };
        let (entries, events) = (batch.entries.len(), batch.events.len());
        claim.write(batch).await?;
        let batch = &mut self.pending.lock().batch;
        batch.entries.drain(..entries);
        batch.events.drain(..events);
        batch.durable &= !batch.entries.is_empty();
        Ok(())
    }

    pub async fn release(&self) {
        if let Mode::Write(claim) = &self.mode {
            claim.lock().await.release().await;
        }
    }
}

fn encode(value: &impl Serialize) -> Bytes {
    // Only maps with keys that are not text can fail, and no record has one.
    serde_json::to_vec(value).unwrap_or_default().into()
}
