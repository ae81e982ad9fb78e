//! The blocks of a tool's result, in the protocol's JSON.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use smolith::{File, Json, Media};
use smolith_core::text::head;

const FILE_LIST_BYTES: usize = 2_000;

pub fn text(text: impl Into<String>) -> Json {
    json!({"type": "text", "text": text.into()})
}

pub fn media(media: &Media) -> Option<Json> {
    let kind = media.mime().split('/').next().filter(|kind| matches!(*kind, "image" | "audio"))?;
    Some(json!({"type": kind, "mimeType": media.mime(), "data": BASE64_STANDARD.encode(media.data())}))
}

pub fn file_list(files: &[File]) -> Option<String> {
    let names: Vec<_> =
        files.iter().map(|file| format!("{} ({} bytes)", file.name(), file.data().len())).collect();
    (!names.is_empty()).then(|| format!("Files written: {}", head(&names.join(", "), FILE_LIST_BYTES)))
}
