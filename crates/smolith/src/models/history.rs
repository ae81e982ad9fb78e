//! Writes the body of a request. Each turn is encoded once, so a long history costs only a copy.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use super::adapt::{self, Style};
use super::ask::Ask;
use super::dialect::Protocol;
use super::{Message, OnProgress, Part, Role, lock};
use crate::Json;

/// Finished conversations are dropped once the cache has doubled, and grown by this much.
const SLACK_BYTES: usize = 1 << 20;

type Turn<'a> = &'a [Arc<Message>];
/// The address of a conversation's first message, which its `Weak` keeps from being used again.
type Key = (usize, Style);

#[derive(Default)]
pub(super) struct History(Mutex<Cache>);

#[derive(Default)]
struct Cache {
    transcripts: HashMap<Key, Transcript>,
    bytes: usize,
    bytes_after_sweep: usize,
}

/// A conversation as it was last sent.
#[derive(Default)]
struct Transcript {
    sources: Vec<Weak<Message>>,
    /// Its turns, each followed by a comma.
    encoded: Vec<u8>,
    /// How many messages and bytes there are up to the end of each turn.
    ends: Vec<(usize, usize)>,
}

impl History {
    pub async fn body(&self, ask: &Ask<'_>, progress: OnProgress<'_>) -> Vec<u8> {
        let dialect = ask.dialect();
        let (opening, middle, closing) = frame(ask);
        let mut body = fields_before_history(ask);
        if let Some(system) = ask.system_prompt().and_then(|text| dialect.system_turn(text)) {
            append(&mut body, &[system]);
        }
        encode(&mut body, &opening, ask, progress).await;
        if let Some(first) = middle.first() {
            let key = (Arc::as_ptr(first).addr(), ask.style);
            let mut transcript = lock(&self.0).take(&key);
            transcript.update(middle, ask, progress).await;
            body.reserve(transcript.encoded.len() + 64);
            body.extend_from_slice(&transcript.encoded);
            lock(&self.0).put(key, transcript);
        }
        encode(&mut body, &closing, ask, progress).await;
        body.pop_if(|last| *last == b',');
        dialect.mark_cache_point(&mut body, ask);
        body.extend_from_slice(b"]}");
        body
    }
}

impl Transcript {
    /// Keeps the turns with which `messages` still begin, and encodes the rest.
    async fn update(&mut self, messages: Turn<'_>, ask: &Ask<'_>, progress: OnProgress<'_>) {
        let pairs = self.sources.iter().zip(messages);
        let same = pairs.take_while(|(old, new)| old.as_ptr() == Arc::as_ptr(new)).count();
        let has_grown =
            |end: usize| messages.get(end).is_some_and(|next| side(next) == side(&messages[end - 1]));
        while self.ends.pop_if(|(end, _)| *end > same || has_grown(*end)).is_some() {}
        let (kept, bytes) = self.ends.last().copied().unwrap_or_default();
        self.sources.truncate(kept);
        self.encoded.truncate(bytes);
        for turn in messages[kept..].chunk_by(|one, next| side(one) == side(next)) {
            encode(&mut self.encoded, turn, ask, progress).await;
            self.sources.extend(turn.iter().map(Arc::downgrade));
            self.ends.push((self.sources.len(), self.encoded.len()));
        }
    }
}

/// Splits off the user's first and last turn where they need words of ours, or are missing.
fn frame<'a>(ask: &Ask<'a>) -> (Vec<Arc<Message>>, Turn<'a>, Vec<Arc<Message>>) {
    let user = |text: &str| Arc::new(Message::from_text(Role::User, text));
    let is_user = |message: &&Arc<Message>| side(message) == Role::User;
    let strict = !matches!(ask.style.protocol, Protocol::Chat | Protocol::Responses);
    let (mut opening, mut middle, mut closing) = (Vec::new(), ask.turns, Vec::new());

    if let Some(reminder) = &ask.reminder {
        let (rest, last) = middle.split_at(middle.len() - middle.iter().rev().take_while(is_user).count());
        (middle, closing) = (rest, [last, &[user(reminder)]].concat());
    } else if strict && middle.last().filter(is_user).is_none() {
        closing.push(user("Go on."));
    }
    if ask.system_prompt().is_none() && !ask.system.trim().is_empty() {
        let (first, rest) = middle.split_at(middle.iter().take_while(is_user).count());
        (opening, middle) = ([&[user(&ask.system)], first].concat(), rest);
        if middle.is_empty() {
            opening.append(&mut closing);
        }
    } else if strict && middle.first().is_some_and(|first| !is_user(&first)) {
        opening.push(user("Begin."));
    }
    (opening, middle, closing)
}

/// Many models insist that two sides take turns.
fn side(message: &Message) -> Role {
    if message.role == Role::Assistant { Role::Assistant } else { Role::User }
}

async fn encode(into: &mut Vec<u8>, turn: Turn<'_>, ask: &Ask<'_>, progress: OnProgress<'_>) {
    let Some(first) = turn.first() else { return };
    let (dialect, parts) = (ask.dialect(), adapt::turn(turn, ask, progress).await);
    let (results, words) = parts.split_at(parts.partition_point(|part| matches!(part, Part::ToolResult(_))));
    if ask.style.results_alone && !results.is_empty() && !words.is_empty() {
        let filler = [Part::Text("Noted.".into())];
        let turns = [(Role::User, results), (Role::Assistant, &filler), (Role::User, words)];
        return append(into, &turns.map(|(role, parts)| dialect.turn(role, parts, ask)).concat());
    }
    append(into, &dialect.turn(side(first), &parts, ask));
}

fn append(into: &mut Vec<u8>, items: &[Json]) {
    for item in items {
        // Writing JSON to memory cannot fail.
        let _ = serde_json::to_writer(&mut *into, &super::dialect::Verbatim(item));
        into.push(b',');
    }
}

/// The body up to and including the bracket that opens its list of turns.
fn fields_before_history(ask: &Ask) -> Vec<u8> {
    let key = ask.dialect().history_key();
    let mut fields = ask.fields();
    fields.shift_remove(key);
    let separator = if fields.is_empty() { "" } else { "," };
    let mut body = serde_json::to_vec(&fields).unwrap_or_default();
    body.pop();
    body.extend_from_slice(format!("{separator}\"{key}\":[").as_bytes());
    body
}

impl Cache {
    fn take(&mut self, key: &Key) -> Transcript {
        let transcript = self.transcripts.remove(key).unwrap_or_default();
        self.bytes -= transcript.encoded.len();
        transcript
    }

    fn put(&mut self, key: Key, transcript: Transcript) {
        self.take(&key);
        self.bytes += transcript.encoded.len();
        self.transcripts.insert(key, transcript);
        if self.bytes > 2 * self.bytes_after_sweep + SLACK_BYTES {
            let is_live = |first: &Weak<Message>| first.strong_count() > 0;
            self.transcripts.retain(|_, transcript| transcript.sources.first().is_some_and(is_live));
            self.bytes = self.transcripts.values().map(|transcript| transcript.encoded.len()).sum();
            self.bytes_after_sweep = self.bytes;
        }
    }
}
