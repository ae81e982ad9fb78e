//! Broken characters in a reply. Each becomes U+FFFD: the reply is paid for, and a retry would only break it again.

use std::borrow::Cow;

use bytes::Bytes;

const ESCAPE_LENGTH: usize = r"\ud83d".len();

/// Makes each chunk of a stream valid UTF-8. A character may be split between two of them.
pub(super) fn lossy_decoder() -> impl FnMut(&[u8]) -> Bytes {
    let mut decoder = encoding_rs::UTF_8.new_decoder_without_bom_handling();
    move |chunk| {
        let mut text = String::with_capacity(decoder.max_utf8_buffer_length(chunk.len()).unwrap_or_default());
        let _ = decoder.decode_to_string(chunk, &mut text, false);
        text.into()
    }
}

/// Mends the escapes of half a surrogate pair, which a JSON parser refuses.
#[derive(Default)]
pub(super) struct Surrogates {
    is_stream: bool,
    /// The first half of a pair, with which an earlier event's text ended.
    waiting: Option<String>,
}

#[derive(PartialEq)]
enum Half {
    First,
    Second,
}

impl Surrogates {
    /// For the events of one stream. Servers that count text in UTF-16 may split a pair between two of them.
    pub fn of_stream() -> Self {
        Self { is_stream: true, waiting: None }
    }

    pub fn mend<'a>(&mut self, json: &'a str) -> Cow<'a, str> {
        let (mut mended, mut copied, mut at) = (String::new(), 0, 0);
        while let Some(found) =
            json.as_bytes().get(at..).and_then(|rest| rest.iter().position(|byte| *byte == b'\\'))
        {
            let (start, end) = (at + found, at + found + ESCAPE_LENGTH);
            let Some(lone) = half(&json[start..]) else {
                at = start + 2;
                continue;
            };
            let (escape, after) = (&json[start..end], &json[end..]);
            if lone == Half::First && half(after) == Some(Half::Second) {
                at = end + ESCAPE_LENGTH;
                continue;
            }
            mended += &json[copied..start];
            (copied, at) = (end, end);
            match (lone, self.waiting.take()) {
                (Half::First, _) if self.is_stream && after.starts_with('"') => {
                    self.waiting = Some(escape.to_owned())
                }
                (Half::Second, Some(first)) if json[..start].ends_with('"') => {
                    mended.extend([&first, escape])
                }
                _ => mended.push(char::REPLACEMENT_CHARACTER),
            }
        }
        if copied == 0 { json.into() } else { (mended + &json[copied..]).into() }
    }
}

fn half(text: &str) -> Option<Half> {
    match u16::from_str_radix(text.get(..ESCAPE_LENGTH)?.strip_prefix(r"\u")?, 16).ok()? {
        0xd800..=0xdbff => Some(Half::First),
        0xdc00..=0xdfff => Some(Half::Second),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(surrogates: &mut Surrogates, json: &str) -> String {
        serde_json::from_str(&surrogates.mend(json)).unwrap()
    }

    #[test]
    fn only_lone_halves_are_replaced() {
        for (json, text) in [
            (r#""a\ud83d""#, "a\u{fffd}"),
            (r#""\uDE00\ud83d\ud83d\ude00 é""#, "\u{fffd}\u{fffd}😀 é"),
            (r#""\\ud83d \u00e9\n""#, "\\ud83d é\n"),
        ] {
            assert_eq!(read(&mut Surrogates::default(), json), text);
        }
        for torn in [r"\", r"\u", r"\é", r"\ud8é", r"\ud83d\"] {
            assert!(serde_json::from_str::<String>(&Surrogates::default().mend(torn)).is_err());
        }
    }

    #[test]
    fn characters_that_a_stream_splits_arrive_whole() {
        let mut surrogates = Surrogates::of_stream();
        assert_eq!([r#""a\ud83d""#, r#""\ude00b""#].map(|json| read(&mut surrogates, json)), ["a", "😀b"]);
        let mut decode = lossy_decoder();
        assert_eq!([decode(b"\xff\xe2\x82"), decode(b"\xac")], ["\u{fffd}", "€"]);
    }
}
