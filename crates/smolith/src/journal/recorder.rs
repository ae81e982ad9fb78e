//! Writing one turn of a run, and reading back what an earlier attempt at it wrote.

use std::collections::BTreeMap;

use bytes::Bytes;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use smolith_core::code::Checkpoint;

use super::replay::Expected;
use super::store::{Batch, Claim};
use super::{Journal, RunInfo, decode};
use crate::driver::now;
use crate::{Event, EventKind, File, Json, Result, Spent};

pub(crate) struct Recorder {
    pub(super) journal: Journal,
    pub(super) id: String,
    pub(super) turn: u32,
    /// What the turn had recorded when it was opened.
    pub(super) recorded: BTreeMap<String, Bytes>,
    /// Its events until then, where the entries do not say enough: in a replay, and if version 0.1.0 began it.
    pub(super) events: Vec<Event>,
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

    /// The entries whose keys start with `prefix`, without it, unread.
    pub fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a Bytes)> {
        self.recorded
            .range(prefix.to_owned()..)
            .map_while(move |(key, value)| Some((key.strip_prefix(prefix)?, value)))
    }

    /// The saved state of the sandbox of the agent at `path`.
    pub async fn guest_parts(&self, path: &str) -> Result<Vec<(String, Bytes)>> {
        match self.follows_earlier_work(path) {
            true => self.last_guest_parts(path).await,
            false => Ok(Vec::new()),
        }
    }

    /// The state in which the record leaves that sandbox.
    pub async fn last_guest_parts(&self, path: &str) -> Result<Vec<(String, Bytes)>> {
        self.journal.store.entries(&self.id, &self.guest_prefix(path)).await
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
        self.compare_rerun(key, value);
        self.put(self.full_key(key), Some(encode(value)));
    }

    pub fn forget(&self, key: &str) {
        self.put(self.full_key(key), None);
    }

    pub fn note_file(&self, file: &File) {
        self.put(format!("turn/{}/file/{}", self.turn, file.name()), Some(file.bytes()));
    }

    /// Notes a step and the state in which it left the sandbox at `path`. No commit can come between the two.
    pub fn note_with_guest(&self, key: &str, value: &impl Serialize, path: &str, changes: Checkpoint) {
        self.compare_rerun(key, value);
        if !self.is_replay() {
            let (prefix, step) = (self.guest_prefix(path), (self.full_key(key), Some(encode(value))));
            let parts = changes.into_iter().map(|(part, data)| (format!("{prefix}{part}"), data));
            self.pending.lock().batch.entries.extend(parts.chain([step]));
        }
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

    fn full_key(&self, key: &str) -> String {
        format!("turn/{}/{key}", self.turn)
    }

    pub(super) fn put(&self, key: String, value: Option<Bytes>) {
        if !self.is_replay() {
            self.pending.lock().batch.entries.push((key, value));
        }
    }

    /// Notes that something begins. If it must be `durable`, the next commit waits for the disk.
    pub fn mark(&self, key: String, durable: bool) -> Mark<'_> {
        self.note(&key, &true);
        self.pending.lock().batch.durable |= durable;
        Mark { recorder: self, key: Some(key) }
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

/// Unless it is kept, it is taken back: a call whose commit failed or was cancelled is known not to have run.
pub(crate) struct Mark<'a> {
    recorder: &'a Recorder,
    key: Option<String>,
}

impl Mark<'_> {
    pub fn keep(mut self) {
        self.key = None;
    }
}

impl Drop for Mark<'_> {
    fn drop(&mut self) {
        if let Some(key) = &self.key {
            self.recorder.forget(key);
        }
    }
}

pub(super) fn encode(value: &impl Serialize) -> Bytes {
    // Only maps with keys that are not text can fail, and no record has one.
    serde_json::to_vec(value).unwrap_or_default().into()
}
