//! Finds the reply proper in what a model writes: after inline reasoning, and before the first stop.

use smolith_core::reply::REASONING_TAGS as TAGS;

use super::{OnProgress, Progress};

#[derive(Debug, PartialEq)]
pub(super) struct Split<'a> {
    pub reasoning: &'a str,
    pub text: &'a str,
    pub stopped: bool,
}

pub(super) fn split<'a>(written: &'a str, stops: &[&str]) -> Split<'a> {
    let (reasoning, text) = split_reasoning(written);
    let stop = first_stop(text, stops);
    let said = &text[..stop.unwrap_or(text.len())];
    let said = if text.len() < written.len() { said.trim_start() } else { said };
    Split { reasoning: reasoning.trim(), text: said, stopped: stop.is_some() }
}

/// All that was written before the first stop outside reasoning, if there is such a stop.
pub fn before_stop<'a>(written: &'a str, stops: &[&str]) -> Option<&'a str> {
    let (_, text) = split_reasoning(written);
    Some(&written[..written.len() - text.len() + first_stop(text, stops)?])
}

fn split_reasoning(written: &str) -> (&str, &str) {
    match opening_tag(written) {
        Some((start, close)) => written[start..].split_once(close).unwrap_or((&written[start..], "")),
        None => unopened_reasoning(written).unwrap_or(("", written)),
    }
}

/// Where the reasoning starts, and the tag that will end it.
fn opening_tag(written: &str) -> Option<(usize, &'static str)> {
    let inside =
        |(open, close)| Some((written.len() - written.trim_start().strip_prefix(open)?.len(), close));
    TAGS.into_iter().find_map(inside)
}

/// Some chat templates open the reasoning themselves. A tag within a line or within code is only text.
fn unopened_reasoning(written: &str) -> Option<(&str, &str)> {
    let (open, close) = TAGS[0];
    let (before, after) = written.split_once(close)?;
    let count = |mark| before.matches(mark).count();
    let in_code =
        count("<code>") > count("</code>") || ["```", "\"\"\"", "'''"].map(count).iter().any(|n| n % 2 == 1);
    let at_line_edge = before.ends_with('\n') || after.starts_with(['\r', '\n']);
    (at_line_edge && !in_code && count(open) == 0).then_some((before, after))
}

fn first_stop(text: &str, stops: &[&str]) -> Option<usize> {
    stops.iter().filter_map(|stop| text.find(stop)).min()
}

/// Does the same while the text arrives, holding back whatever may yet become a tag or a stop.
#[derive(Default)]
pub(super) struct LiveText {
    held: String,
    place: Place,
}

#[derive(Default, Clone, Copy, PartialEq)]
enum Place {
    #[default]
    Start,
    Reasoning(&'static str),
    AfterReasoning,
    Text,
    Stopped,
}

impl LiveText {
    pub fn push(&mut self, more: &str, stops: &[&str], progress: OnProgress) {
        if self.place == Place::Stopped {
            return;
        }
        self.held += more;
        if self.place == Place::Start {
            if let Some((start, close)) = opening_tag(&self.held) {
                self.held.drain(..start);
                self.place = Place::Reasoning(close);
            } else if !TAGS.iter().any(|(open, _)| open.starts_with(self.held.trim_start())) {
                self.place = Place::Text;
            }
        }
        if let Place::Reasoning(close) = self.place
            && self.show_until(&[close], Progress::Reasoning, progress)
        {
            self.held.drain(..close.len());
            self.place = Place::AfterReasoning;
        }
        if self.place == Place::AfterReasoning && !self.held.trim_start().is_empty() {
            self.held = self.held.trim_start().to_owned();
            self.place = Place::Text;
        }
        if self.place == Place::Text && self.show_until(stops, Progress::Text, progress) {
            self.place = Place::Stopped;
        }
    }

    /// Shows what was held back, now that nothing follows.
    pub fn finish(&mut self, progress: OnProgress) {
        match self.place {
            Place::Start | Place::Text => self.show_until(&[], Progress::Text, progress),
            Place::Reasoning(_) => self.show_until(&[], Progress::Reasoning, progress),
            Place::AfterReasoning | Place::Stopped => false,
        };
    }

    /// Shows the text that surely comes before any of `ends`, and says whether one was found.
    fn show_until(&mut self, ends: &[&str], news: fn(String) -> Progress, progress: OnProgress) -> bool {
        let found = first_stop(&self.held, ends);
        let mut starts = self.held.char_indices().map(|(at, _)| at);
        let begun = || starts.find(|&at| ends.iter().any(|end| end.starts_with(&self.held[at..])));
        let safe = found.or_else(begun).unwrap_or(self.held.len());
        if safe > 0 {
            progress(news(self.held.drain(..safe).collect()));
        }
        found.is_some()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;

    const STOPS: &[&str] = &["\n</code>", "Observation:"];

    #[test]
    fn stops_count_only_outside_reasoning() {
        for (written, reasoning, text, stopped) in [
            ("a\n</code>b", "", "a", true),
            ("<think>x\n</code></think>\n\na Observation: b", "x\n</code>", "a ", true),
            ("x\n</code>\n</think>\na", "x\n</code>", "a", false),
            ("<code>s = '''\n</think>\n'''\n</code>", "", "<code>s = '''\n</think>\n'''", true),
            ("<think>x\n</code>", "x\n</code>", "", false),
            ("s.split('</think>')\n", "", "s.split('</think>')\n", false),
        ] {
            assert_eq!(split(written, STOPS), Split { reasoning, text, stopped });
        }
    }

    #[test]
    fn live_text_agrees_with_the_whole_however_it_is_cut() {
        let mut random = fastrand::Rng::with_seed(5);
        let words = ["é", "\n", "</code>", "<", "Observation", ":", " a", "<thin", "日本"];
        for _ in 0..2000 {
            let opening = ["", " <think>x\n</code>é</think>\n"][random.usize(..2)];
            let body: String = (0..random.usize(..8)).map(|_| words[random.usize(..words.len())]).collect();
            let written = format!("{opening}b{body}");
            let shown = Mutex::new(String::new());
            let progress = |news| {
                if let Progress::Text(text) = news {
                    shown.lock().unwrap().push_str(&text);
                }
            };
            let mut live = LiveText::default();
            for piece in written.chars().collect::<Vec<_>>().chunks(random.usize(1..6)) {
                live.push(&String::from_iter(piece), STOPS, &progress);
            }
            live.finish(&progress);
            assert_eq!(*shown.lock().unwrap(), split(&written, STOPS).text, "{written:?}");
        }
    }
}
