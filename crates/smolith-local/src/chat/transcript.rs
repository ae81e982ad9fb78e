//! Gathers a reply from the bytes of its tokens, and streams the part that is certain.

use smolith_core::message::{Message, Part, Reasoning, Role};
use smolith_core::model::{Expect, OnProgress, Progress, Request};

use super::{THINK, calls};

pub struct Transcript<'a> {
    progress: OnProgress<'a>,
    stops: Vec<&'a str>,
    may_call: bool,
    is_reasoning: bool,
    has_stopped: bool,
    reasoning: String,
    text: String,
    /// The start of a character whose end is in a later token.
    unfinished: Vec<u8>,
    /// How much of `text` has been streamed.
    sent: usize,
}

impl<'a> Transcript<'a> {
    /// A reply that is guided ends where its grammar does, and never at a stop.
    pub fn new(request: &'a Request, prompt: &str, is_guided: bool, progress: OnProgress<'a>) -> Self {
        Self {
            progress,
            stops: request
                .stop
                .iter()
                .map(String::as_str)
                .filter(|stop| !is_guided && !stop.is_empty())
                .collect(),
            may_call: !request.tools.is_empty() && matches!(request.expect, Expect::Any | Expect::ToolCalls),
            is_reasoning: prompt.trim_end().ends_with(THINK.0),
            has_stopped: false,
            reasoning: String::new(),
            text: String::new(),
            unfinished: Vec::new(),
            sent: 0,
        }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn has_stopped(&self) -> bool {
        self.has_stopped
    }

    /// Whether a token with these bytes belongs to the model's reasoning, or is a tag around it.
    pub fn is_reasoning(&self, token: &[u8]) -> bool {
        self.is_reasoning
            || (token == THINK.0.as_bytes() && self.text.trim().is_empty() && self.reasoning.is_empty())
    }

    pub fn push(&mut self, token: &[u8]) {
        if !self.is_reasoning(token) {
            let more = self.decode(token);
            self.text += &more;
            self.cut_at_stop();
            self.send(self.certain());
        } else if token == THINK.0.as_bytes() || token == THINK.1.as_bytes() {
            self.is_reasoning = token == THINK.0.as_bytes();
        } else {
            let more = self.decode(token);
            let more = if self.reasoning.is_empty() { more.trim_start() } else { &more };
            self.reasoning += more;
            if !more.is_empty() {
                (self.progress)(Progress::Reasoning(more.to_owned()));
            }
        }
    }

    pub fn finish(mut self) -> Message {
        let mut calls = Vec::new();
        if let Some(start) = self.start_of_calls()
            && let Some(parsed) = calls::parse(&self.text[start..])
        {
            self.text.truncate(start);
            calls = parsed;
        }
        self.send(self.text.len());
        let reasoning = self.reasoning.trim_end();
        let reasoning = (!reasoning.is_empty()).then(|| Part::Reasoning(Reasoning::new(reasoning, None)));
        let text = (!self.text.is_empty()).then_some(Part::Text(self.text));
        let parts = reasoning.into_iter().chain(text).chain(calls.into_iter().map(Part::ToolCall));
        Message::new(Role::Assistant, parts.collect())
    }

    /// The characters that `token` completes.
    fn decode(&mut self, token: &[u8]) -> String {
        self.unfinished.extend(token);
        let tail = self.unfinished.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let rest = self.unfinished.split_off(self.unfinished.len() - tail);
        String::from_utf8_lossy(&std::mem::replace(&mut self.unfinished, rest)).into_owned()
    }

    fn cut_at_stop(&mut self) {
        if let Some(start) = self.stops.iter().filter_map(|stop| self.text[self.sent..].find(stop)).min() {
            self.text.truncate(self.sent + start);
            self.has_stopped = true;
        }
    }

    fn start_of_calls(&self) -> Option<usize> {
        self.text[self.sent..].find(calls::OPEN).filter(|_| self.may_call).map(|start| self.sent + start)
    }

    /// Where the text ends that can no longer turn out to be a stop or a call.
    fn certain(&self) -> usize {
        let unsent = &self.text[self.sent..];
        let marks = || self.stops.iter().copied().chain(self.may_call.then_some(calls::OPEN));
        let doubtful =
            unsent.char_indices().find(|&(at, _)| marks().any(|mark| mark.starts_with(&unsent[at..])));
        self.start_of_calls().or(doubtful.map(|(at, _)| self.sent + at)).unwrap_or(self.text.len())
    }

    fn send(&mut self, end: usize) {
        if end > self.sent {
            (self.progress)(Progress::Text(self.text[self.sent..end].to_owned()));
            self.sent = end;
        }
    }
}
