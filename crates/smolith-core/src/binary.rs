//! Binary data in JSON. It is written as base64, unless a journal has asked to [`set_apart`] the larger pieces.

use std::cell::RefCell;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::Json;

const MAX_INLINE_BYTES: usize = 4096;

thread_local! {
    /// serde has no way to hand anything to the types that it visits.
    static APART: RefCell<Option<Vec<Bytes>>> = const { RefCell::new(None) };
}

/// While `write` runs, each large piece is written as its index in the list that is returned.
pub fn set_apart<T>(write: impl FnOnce() -> T) -> (T, Vec<Bytes>) {
    with_pieces(Vec::new(), write)
}

/// While `read` runs, an index stands for that one of `pieces`.
pub fn put_back<T>(pieces: &[Bytes], read: impl FnOnce() -> T) -> T {
    with_pieces(pieces.to_vec(), read).0
}

fn with_pieces<T>(pieces: Vec<Bytes>, work: impl FnOnce() -> T) -> (T, Vec<Bytes>) {
    let outer = APART.replace(Some(pieces));
    let done = work();
    (done, APART.replace(outer).unwrap_or_default())
}

pub fn to_json(data: &Bytes) -> Json {
    APART.with_borrow_mut(|apart| match apart.as_mut().filter(|_| data.len() > MAX_INLINE_BYTES) {
        Some(pieces) => {
            pieces.push(data.clone());
            (pieces.len() - 1).into()
        }
        None => BASE64_STANDARD.encode(data).into(),
    })
}

pub fn from_json<E: serde::de::Error>(json: &Json) -> Result<Bytes, E> {
    if let Some(text) = json.as_str() {
        return BASE64_STANDARD.decode(text).map(Bytes::from).map_err(E::custom);
    }
    let piece =
        APART.with_borrow(|apart| apart.as_ref()?.get(usize::try_from(json.as_u64()?).ok()?).cloned());
    piece.ok_or_else(|| E::custom("binary data must be a string of base64"))
}

pub(crate) fn serialize<S: serde::Serializer>(data: &Bytes, to: S) -> Result<S::Ok, S::Error> {
    to_json(data).serialize(to)
}

pub(crate) fn deserialize<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Bytes, D::Error> {
    from_json(&Json::deserialize(from)?)
}
