//! A value as it is stored: JSON, with its larger binary data in chunks that all runs share.
//!
//! If it has any, a line before the JSON names them: `#`, then for each piece of data the hashes of its chunks, with
//! commas between chunks and spaces between pieces.

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use smolith_core::binary;

use super::Journal;
use super::store::Chunks;
use crate::{Error, ErrorKind, Result};

/// No database is handed more at once, and a change to a large array stores little more than it touched.
const CHUNK_BYTES: usize = 1 << 20;

#[derive(Clone, PartialEq)]
pub(crate) struct Record {
    json: Bytes,
    pieces: Vec<Bytes>,
}

impl Record {
    pub(super) fn of(value: &impl Serialize) -> Self {
        Self::writing(|| encode(value))
    }

    pub(super) fn writing(json: impl FnOnce() -> Bytes) -> Self {
        let (json, pieces) = binary::set_apart(json);
        Self { json, pieces }
    }

    pub(super) fn read<T: DeserializeOwned>(&self) -> Result<T> {
        binary::put_back(&self.pieces, || decode(&self.json))
    }

    /// Whether it is a record of `value`. Format 1 set no data apart.
    pub(super) fn holds(&self, value: &impl Serialize) -> bool {
        *self == Self::of(value) || self.json == encode(value)
    }

    /// What is stored under its key, and the chunks that this names.
    pub(super) fn pack(self) -> (Bytes, Chunks) {
        let mut chunks = Chunks::new();
        if self.pieces.is_empty() {
            return (self.json, chunks);
        }
        let mut name = |piece: &Bytes| {
            let hashes = piece.chunks(CHUNK_BYTES).map(|chunk| {
                let hash = hash(chunk);
                chunks.push((hash.clone(), Some(piece.slice_ref(chunk))));
                hash
            });
            hashes.collect::<Vec<_>>().join(",")
        };
        let line = format!("#{}\n", self.pieces.iter().map(&mut name).collect::<Vec<_>>().join(" "));
        ([line.as_bytes(), &self.json].concat().into(), chunks)
    }
}

/// The names of the pieces of a `stored` record, and its JSON.
pub(super) fn split(stored: &[u8]) -> (Vec<&str>, &[u8]) {
    let parted = || {
        let rest = stored.strip_prefix(b"#")?;
        let (line, json) = rest.split_at(rest.iter().position(|byte| *byte == b'\n')?);
        Some((str::from_utf8(line).ok()?.split(' ').collect(), &json[1..]))
    };
    parted().unwrap_or((Vec::new(), stored))
}

/// The chunks that a copy of a `stored` record needs.
pub(super) fn chunks_of(stored: &[u8]) -> Chunks {
    split(stored).0.iter().flat_map(|name| name.split(',')).map(|hash| (hash.to_owned(), None)).collect()
}

impl Journal {
    pub(super) async fn unpack(&self, stored: &Bytes) -> Result<Record> {
        let (names, json) = split(stored);
        let mut pieces = Vec::new();
        for name in names {
            pieces.push(self.piece(name).await?);
        }
        Ok(Record { json: stored.slice_ref(json), pieces })
    }

    pub(super) async fn piece(&self, name: &str) -> Result<Bytes> {
        let mut data = Vec::new();
        for wanted in name.split(',') {
            let chunk = self.store.chunk(wanted).await?.filter(|chunk| hash(chunk) == wanted);
            data.extend_from_slice(&chunk.ok_or_else(|| damaged(&"some of its data is missing or changed"))?);
        }
        data.shrink_to_fit();
        Ok(data.into())
    }
}

fn hash(chunk: &[u8]) -> String {
    blake3::hash(chunk).to_string()
}

pub(super) fn encode(value: &impl Serialize) -> Bytes {
    // Only maps with keys that are not text can fail, and no record has one.
    serde_json::to_vec(value).unwrap_or_default().into()
}

pub(super) fn decode<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(|error| damaged(&error))
}

pub(super) fn damaged(how: &dyn std::fmt::Display) -> Error {
    let message = format!("a record of this run is damaged ({how}): delete the run, or restore a backup");
    Error::new(ErrorKind::Journal, message)
}
