//! Writes the body of a request. Each turn is encoded once, so a long history costs only a copy.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use bytes::Bytes;

use super::adapt::{self, Style};
use super::ask::Ask;
use super::dialect::Protocol;
use super::{Message, OnProgress, Part, Role, lock};
use crate::Json;

/// Turns of finished conversations are dropped once the cache has doubled, and grown by this much.
const SLACK_BYTES: usize = 1 << 20;

type Turn<'a> = &'a [Arc<Message>];
type Sources = Vec<Weak<Message>>;

#[derive(Default)]
pub(super) struct History(Mutex<Cache>);

#[derive(Default)]
struct Cache {
    /// By the address of the first message, which its `Weak` keeps from being used again.
    turns: HashMap<(usize, Style), (Sources, Bytes)>,
    bytes: usize,
    bytes_after_sweep: usize,
}

impl History {
    pub async fn body(&self, ask: &Ask<'_>, progress: OnProgress<'_>) -> Vec<u8> {
        let dialect = ask.dialect();
        let (opening, middle, closing) = frame(ask);
        let turns: Vec<Turn> = middle.chunk_by(|one, next| side(one) == side(next)).collect();
        let known: Vec<_> = {
            let cache = lock(&self.0);
            turns.iter().map(|turn| cache.get(turn, ask.style)).collect()
        };

        let mut items = Vec::with_capacity(turns.len() + 3);
        if let Some(system) = ask.system_prompt().and_then(|text| dialect.system_turn(text)) {
            items.push(join(&[system]));
        }
        if !opening.is_empty() {
            items.push(encode(&opening, ask, progress).await);
        }
        for (turn, known) in turns.into_iter().zip(known) {
            items.push(match known {
                Some(encoded) => encoded,
                None => {
                    let encoded = encode(turn, ask, progress).await;
                    lock(&self.0).insert(turn, ask.style, encoded.clone());
                    encoded
                }
            });
        }
        if !closing.is_empty() {
            items.push(encode(&closing, ask, progress).await);
        }
        if let Some(last) = items.last_mut() {
            dialect.mark_cache_point(last, ask);
        }
        assemble(ask, &items)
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

async fn encode(turn: Turn<'_>, ask: &Ask<'_>, progress: OnProgress<'_>) -> Bytes {
    let (dialect, parts) = (ask.dialect(), adapt::turn(turn, ask, progress).await);
    let (results, words) = parts.split_at(parts.partition_point(|part| matches!(part, Part::ToolResult(_))));
    if ask.style.results_alone && !results.is_empty() && !words.is_empty() {
        let filler = [Part::Text("Noted.".into())];
        let turns = [(Role::User, results), (Role::Assistant, &filler), (Role::User, words)];
        return join(&turns.map(|(role, parts)| dialect.turn(role, parts, ask)).concat());
    }
    join(&dialect.turn(turn.first().map_or(Role::User, |first| side(first)), &parts, ask))
}

fn join(items: &[Json]) -> Bytes {
    let mut encoded = Vec::new();
    for item in items {
        // Writing JSON to memory cannot fail.
        let _ = serde_json::to_writer(&mut encoded, item);
        encoded.push(b',');
    }
    encoded.pop();
    encoded.into_boxed_slice().into()
}

fn assemble(ask: &Ask, items: &[Bytes]) -> Vec<u8> {
    let key = ask.dialect().history_key();
    let mut fields = ask.fields();
    fields.shift_remove(key);
    let separator = if fields.is_empty() { "" } else { "," };
    let mut body = serde_json::to_vec(&fields).unwrap_or_default();
    body.pop();
    body.reserve(items.iter().map(|item| item.len() + 1).sum::<usize>() + 32);
    body.extend_from_slice(format!("{separator}\"{key}\":[").as_bytes());
    for item in items.iter().filter(|item| !item.is_empty()) {
        body.extend_from_slice(item);
        body.push(b',');
    }
    body.pop_if(|last| *last == b',');
    body.extend_from_slice(b"]}");
    body
}

impl Cache {
    fn key(turn: Turn, style: Style) -> (usize, Style) {
        (turn.first().map_or(0, |first| Arc::as_ptr(first).addr()), style)
    }

    fn get(&self, turn: Turn, style: Style) -> Option<Bytes> {
        let (messages, encoded) = self.turns.get(&Self::key(turn, style))?;
        messages.iter().map(Weak::as_ptr).eq(turn.iter().map(Arc::as_ptr)).then(|| encoded.clone())
    }

    fn insert(&mut self, turn: Turn, style: Style, encoded: Bytes) {
        self.bytes += encoded.len();
        self.turns.insert(Self::key(turn, style), (turn.iter().map(Arc::downgrade).collect(), encoded));
        if self.bytes > 2 * self.bytes_after_sweep + SLACK_BYTES {
            self.turns.retain(|_, (messages, _)| messages.iter().all(|message| message.strong_count() > 0));
            self.bytes = self.turns.values().map(|(_, encoded)| encoded.len()).sum();
            self.bytes_after_sweep = self.bytes;
        }
    }
}
