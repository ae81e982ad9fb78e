//! Tool calls as text. Qwen and SmolLM both write JSON between the same two tags.

use std::collections::HashMap;
use std::io;

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};
use serde_json::value::RawValue;
use smolith_core::message::ToolCall;

pub const OPEN: &str = "<tool_call>";
pub const CLOSE: &str = "</tool_call>";

/// Who presents the tools, and so how the model writes a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// The chat template does. Each call has its own tags.
    Template,
    /// We do. The calls stand in a list, as SmolLM2 was trained to write them.
    List,
}

impl Style {
    /// What comes before and after a call's JSON.
    pub fn frame(self) -> (String, String) {
        match self {
            Self::Template => (format!("{OPEN}\n"), format!("\n{CLOSE}")),
            Self::List => (format!("{OPEN}["), format!("]{CLOSE}")),
        }
    }
}

/// Reads `text`, which starts with [`OPEN`], if it holds calls and nothing broken.
pub fn parse(text: &str) -> Option<Vec<ToolCall>> {
    type Call<'a> = HashMap<String, &'a RawValue>;
    let (mut calls, mut rest) = (Vec::new(), text);
    while let Some((_, body)) = rest.split_once(OPEN) {
        // The JSON says where it ends, since a string in it may spell a tag.
        let mut values = serde_json::Deserializer::from_str(body).into_iter::<&RawValue>();
        let json = values.next()?.ok()?.get();
        rest = &body[values.byte_offset()..];
        let one = || serde_json::from_str::<Call>(json).map(|call| vec![call]);
        for call in serde_json::from_str::<Vec<Call>>(json).or_else(|_| one()).ok()? {
            let name: String = serde_json::from_str(call.get("name")?.get()).ok()?;
            let arguments = call.get("arguments").map_or("{}", |arguments| arguments.get());
            calls.push(ToolCall::new(format!("call_{:016x}", fastrand::u64(..)), name, arguments));
        }
    }
    (!calls.is_empty()).then_some(calls)
}

/// Writes JSON with Python's spaces, which is how models saw it in training.
pub fn spaced_json(value: &impl Serialize) -> String {
    let mut bytes = Vec::new();
    let written = value.serialize(&mut Serializer::with_formatter(&mut bytes, Spaced));
    written.ok().and_then(|()| String::from_utf8(bytes).ok()).unwrap_or_default()
}

struct Spaced;

impl Formatter for Spaced {
    fn begin_array_value<W: io::Write + ?Sized>(&mut self, to: &mut W, first: bool) -> io::Result<()> {
        to.write_all(if first { b"" } else { b", " })
    }

    fn begin_object_key<W: io::Write + ?Sized>(&mut self, to: &mut W, first: bool) -> io::Result<()> {
        self.begin_array_value(to, first)
    }

    fn begin_object_value<W: io::Write + ?Sized>(&mut self, to: &mut W) -> io::Result<()> {
        to.write_all(b": ")
    }
}
