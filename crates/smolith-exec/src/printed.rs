//! Keeps the head and tail of what a step prints.

use std::collections::VecDeque;

const HALF: usize = 512 << 10;

#[derive(Default)]
pub(crate) struct Printed {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    /// How much of `head` has been shown.
    shown: usize,
    pub total: u64,
}

impl Printed {
    /// Adds `bytes`, and returns the whole characters that the user has not seen yet, up to the head's end.
    pub fn push(&mut self, bytes: &[u8]) -> String {
        self.total += bytes.len() as u64;
        let (early, late) = bytes.split_at(bytes.len().min(HALF - self.head.len()));
        self.head.extend(early);
        self.tail.extend(&late[late.len().saturating_sub(HALF)..]);
        self.tail.drain(..self.tail.len().saturating_sub(HALF));

        let unseen = &self.head[self.shown..];
        let cut_short = unseen.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        self.shown = self.head.len() - cut_short;
        String::from_utf8_lossy(&unseen[..unseen.len() - cut_short]).into_owned()
    }

    /// All that was kept, and the end of it that [`push`](Self::push) never returned.
    pub fn finish(mut self) -> (String, String) {
        let omitted = self.total - (self.head.len() + self.tail.len()) as u64;
        if omitted > 0 {
            self.head.extend(format!("\n[{omitted} bytes left out]\n").bytes());
        }
        self.head.extend(self.tail);
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        (text(&self.head), text(&self.head[self.shown..]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_character_split_between_frames_is_shown_whole() {
        let mut printed = Printed::default();
        let (start, end) = "a€".as_bytes().split_at(2);
        assert_eq!([printed.push(start), printed.push(end)], ["a", "€"]);
        assert_eq!(printed.finish(), ("a€".to_owned(), String::new()));
    }
}
