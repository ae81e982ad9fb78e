//! One run as a single document, with the files of each of its turns.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use smolith::{Event, EventKind, Journal, Json, Result};

use super::{assemble, download_type, event};

/// An export holds the run's files up to this size in all, and names the others.
const EXPORTED_FILE_BYTES: usize = 20 << 20;

/// A page that needs no server.
pub async fn export(journal: &Journal, id: &str) -> Result<String> {
    Ok(assemble(&document(journal, id, event).await?, "").1)
}

/// For programs.
pub async fn export_json(journal: &Journal, id: &str) -> Result<Json> {
    document(journal, id, |event| json!(event)).await
}

async fn document(journal: &Journal, id: &str, to_json: fn(&Event) -> Json) -> Result<Json> {
    let (run, events) = (journal.run(id).await?, journal.events(id, 0).await?);
    let writes = events.iter().filter(|event| matches!(event.kind, EventKind::FileWritten { .. }));
    let turns: BTreeSet<_> = writes.map(|event| event.turn).collect();
    let (mut files, mut room) = (Vec::new(), EXPORTED_FILE_BYTES);
    // The latest turn has the first claim on the room.
    for turn in turns.into_iter().rev() {
        for file in journal.files_of_turn(id, turn).await? {
            let (name, size) = (file.name(), file.data().len());
            let data = room.checked_sub(size).map(|left| {
                room = left;
                BASE64_STANDARD.encode(file.data())
            });
            files.push(
                json!({"turn": turn, "name": name, "size": size, "mime": download_type(name), "data": data}),
            );
        }
    }
    let events: Vec<_> = events.iter().map(to_json).collect();
    Ok(json!({"version": 1, "run": run, "events": events, "files": files}))
}
