//! Writing one turn of a run, and reading back what an earlier attempt at it wrote.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::record::Record;
use super::replay::Expected;
use super::store::{Batch, Chunks, Claim};
use super::{Journal, RunInfo};
use crate::driver::now;
use crate::{Event, EventKind, File, Json, Memory, Result, Spent};

pub(crate) struct Recorder {
    pub(super) journal: Journal,
    pub(super) id: String,
    pub(super) turn: u32,
    /// What the turn had recorded when it was opened.
    pub(super) recorded: BTreeMap<String, Record>,
    /// The files that it had made by then.
    pub files: Vec<File>,
    /// Its events until then, where the entries do not say enough: in a replay, and if version 0.1.0 began it.
    pub(super) events: Vec<Event>,
    /// The top agent's memory as the journal has it, with what is noted.
    pub(super) stored_memory: Mutex<Memory>,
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

    pub fn is_new_fork(&self) -> bool {
        self.pending.lock().info.status == super::Status::Forked
    }

    pub fn recall<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        self.recorded.get(key).map(Record::read).transpose()
    }

    /// The entries whose keys start with `prefix`, without it.
    pub fn recall_all<T: DeserializeOwned>(&self, prefix: &str) -> Result<Vec<(String, T)>> {
        self.under(prefix).map(|(key, value)| Ok((key.to_owned(), value.read()?))).collect()
    }

    /// The entries whose keys start with `prefix`, without it, unread.
    pub fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a Record)> {
        self.recorded
            .range(prefix.to_owned()..)
            .map_while(move |(key, value)| Some((key.strip_prefix(prefix)?, value)))
    }
}

/// Writing. What is noted is written by the next commit, all at once.
impl Recorder {
    pub fn note(&self, key: &str, value: &impl Serialize) {
        self.compare_rerun(key, value);
        self.put(self.full_key(key), value);
    }

    pub fn forget(&self, key: &str) {
        self.remove(self.full_key(key));
    }

    pub fn note_setup(&self, setup: &Json) {
        self.put("setup", setup);
    }

    pub fn note_event(&self, event: &Event) {
        let is_fleeting = matches!(
            event.kind,
            EventKind::Text { .. } | EventKind::Reasoning { .. } | EventKind::Printed { .. }
        );
        if !is_fleeting && !self.is_replay() {
            let (event, chunks) = Record::of(event).pack();
            self.put_event(String::from_utf8_lossy(&event).into_owned(), chunks);
        }
    }

    pub(super) fn put_event(&self, stored: String, chunks: Chunks) {
        let Pending { info, batch } = &mut *self.pending.lock();
        batch.events.push((info.events, stored));
        batch.chunks.extend(chunks);
        info.events += 1;
    }

    pub(super) fn full_key(&self, key: &str) -> String {
        format!("turn/{}/{key}", self.turn)
    }

    pub(super) fn put(&self, key: impl Into<String>, value: &impl Serialize) {
        if !self.is_replay() {
            self.put_all([(key.into(), Record::of(value))]);
        }
    }

    /// No commit can come between them.
    pub(super) fn put_all(&self, records: impl IntoIterator<Item = (String, Record)>) {
        let packed: Vec<_> = records.into_iter().map(|(key, record)| (key, record.pack())).collect();
        let batch = &mut self.pending.lock().batch;
        for (key, (stored, chunks)) in packed {
            batch.entries.push((key, Some(stored)));
            batch.chunks.extend(chunks);
        }
    }

    pub(super) fn remove(&self, key: impl Into<String>) {
        if !self.is_replay() {
            self.pending.lock().batch.entries.push((key.into(), None));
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
        let (entries, events, chunks) = (batch.entries.len(), batch.events.len(), batch.chunks.len());
        claim.write(batch).await?;
        let batch = &mut self.pending.lock().batch;
        batch.entries.drain(..entries);
        batch.events.drain(..events);
        batch.chunks.drain(..chunks);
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
