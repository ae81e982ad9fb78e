//! Values that cross the sandbox.
//!
//! A value is JSON plus binary buffers. What JSON lacks is an object whose `"$"` names its type. The host
//! reads four of its keys and carries the rest unread:
//!
//! | Key | Meaning |
//! |---|---|
//! | `v` | An encoded stand-in: a tuple's list, a date's ISO text, a record's fields |
//! | `text` | A short description, for prompts and traces |
//! | `buf` | The index of its buffer |
//! | `mime` | The buffer is an image, a sound or a video of this type |
//!
//! A dict with a key that is not text, or is `"$"`, is `{"$": "dict", "v": [[key, value], …]}`.
//!
//! A guest can write anything under these keys. Before a call is judged, shown or made, [`Value::decode`] writes them anew.

mod compare;
mod decode;
pub(crate) mod numbers;
mod parse;
pub(crate) mod write;

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

pub use self::decode::Writer;
pub(crate) use self::decode::{UNCHECKED, integer_of_digits};
use crate::message::Media;
use crate::{Json, binary};

pub(crate) const TAG: &str = "$";

/// An argument, result, variable or answer: JSON, or a Python value that JSON cannot hold. Cheap to clone.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Value {
    encoded: Arc<Json>,
    buffers: Vec<Bytes>,
    losses: Option<Arc<[Loss]>>,
}

/// How a tool's result or a variable differs from what it was made of. The user is told once.
#[doc(hidden)]
#[derive(Debug, Clone, PartialEq)]
pub struct Loss {
    /// Goes on from "The result of `tool`" or "The variable `name`".
    pub text: String,
    /// Whether the model must hear it too, since the value does not show it.
    pub is_for_model: bool,
}

impl Value {
    /// Converts anything that serde can write as JSON.
    pub fn new(value: impl Serialize) -> Result<Self, serde_json::Error> {
        // serde's tree has no room for a 128-bit number, but its text has.
        let by_text = |_| Self::from_json_text(&serde_json::to_string(&value)?);
        serde_json::to_value(&value).map(Self::from).or_else(by_text)
    }

    /// An object with these fields.
    pub fn object(fields: impl IntoIterator<Item = (String, Value)>) -> Self {
        let mut buffers = Vec::new();
        let fields = fields.into_iter().map(|(name, value)| (name, value.move_into(&mut buffers))).collect();
        Self::from_wire(escape_object(fields), buffers)
    }

    /// A list of these items.
    pub fn list(items: impl IntoIterator<Item = Value>) -> Self {
        let mut buffers = Vec::new();
        let items = items.into_iter().map(|item| item.move_into(&mut buffers)).collect();
        Self::from_wire(items, buffers)
    }

    /// Reads the value as a Rust type, by way of [`to_json`](Self::to_json).
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, serde_json::Error> {
        // Only from its text can a number beyond 64 bits be read as an `i128` or a `u128`.
        serde_json::from_value(self.to_json())
            .or_else(|error| serde_json::from_str(&self.to_json_text()).map_err(|_| error))
    }

    /// The nearest plain JSON: a tuple becomes a list, a date its ISO text, a data frame its description.
    /// A whole number beyond 64 bits becomes its digits, as text. A dict whose keys collide as text becomes its pairs.
    pub fn to_json(&self) -> Json {
        plain(&self.encoded)
    }

    /// The text, if the value is a string.
    pub fn as_str(&self) -> Option<&str> {
        self.encoded.as_str()
    }

    /// Whether the value is `None`.
    pub fn is_null(&self) -> bool {
        self.encoded.is_null()
    }

    /// Whether JSON holds the value without loss.
    pub fn is_plain(&self) -> bool {
        is_plain(&self.encoded)
    }

    /// Whether [`to_json`](Self::to_json) has the data of a [decoded](Self::decode) value, and not a mere description.
    pub(crate) fn has_json_form(&self) -> bool {
        has_json_form(&self.encoded)
    }

    /// The fields, if the value is an object.
    pub fn fields(&self) -> Vec<(String, Value)> {
        match (self.encoded.get(TAG), self.encoded.as_object()) {
            (None, Some(fields)) => {
                fields.iter().map(|(name, field)| (name.clone(), self.part(field))).collect()
            }
            (Some(tag), _) if tag == "dict" => {
                let pairs = self.encoded["v"].as_array().into_iter().flatten();
                pairs.map(|pair| (text_of(plain(&pair[0])), self.part(&pair[1]))).collect()
            }
            _ => Vec::new(),
        }
    }

    /// The images, sounds and videos anywhere in the value.
    pub fn media(&self) -> Vec<Media> {
        let mut found = Vec::new();
        if !self.buffers.is_empty() {
            each_buffer(&mut Json::clone(&self.encoded), &mut |index, mime| {
                if let (Some(mime), Some(data)) = (mime, self.buffer(index)) {
                    found.push(Media::shared(mime.to_owned(), data));
                }
            });
        }
        found
    }

    /// Wraps the encoded form, which need not be trusted.
    #[doc(hidden)]
    pub fn from_wire(encoded: Json, buffers: Vec<Bytes>) -> Self {
        Self { encoded: Arc::new(encoded), buffers, losses: None }
    }

    #[doc(hidden)]
    #[must_use]
    pub fn with_losses(self, losses: Vec<Loss>) -> Self {
        Self { losses: (!losses.is_empty()).then(|| losses.into()), ..self }
    }

    /// They are not stored, nor passed on to a value that is made from this one.
    #[doc(hidden)]
    pub fn losses(&self) -> &[Loss] {
        self.losses.as_deref().unwrap_or_default()
    }

    /// The encoded form.
    #[doc(hidden)]
    pub fn wire(&self) -> (&Json, &[Bytes]) {
        (&self.encoded, &self.buffers)
    }

    /// A piece of the encoded form as a value of its own, with only the buffers that it uses.
    #[doc(hidden)]
    pub fn part(&self, encoded: &Json) -> Self {
        let mut buffers = Vec::new();
        let encoded = self.renumber(encoded.clone(), &mut buffers);
        Self::from_wire(encoded, buffers)
    }

    /// The encoded form, renumbered to share `buffers` with other values.
    #[doc(hidden)]
    pub fn move_into(mut self, buffers: &mut Vec<Bytes>) -> Json {
        let encoded = Arc::unwrap_or_clone(std::mem::take(&mut self.encoded));
        self.renumber(encoded, buffers)
    }

    fn renumber(&self, mut encoded: Json, buffers: &mut Vec<Bytes>) -> Json {
        each_buffer(&mut encoded, &mut |index, _| {
            buffers.push(self.buffer(index).unwrap_or_default());
            *index = json!(buffers.len() - 1);
        });
        encoded
    }

    fn buffer(&self, index: &Json) -> Option<Bytes> {
        self.buffers.get(usize::try_from(index.as_u64()?).ok()?).cloned()
    }
}

/// Visits the `buf` entry, and the `mime` beside it, of every typed form.
fn each_buffer(encoded: &mut Json, visit: &mut impl FnMut(&mut Json, Option<&str>)) {
    match encoded {
        Json::Array(items) => items.iter_mut().for_each(|item| each_buffer(item, visit)),
        Json::Object(object) => {
            if object.contains_key(TAG) {
                let mime = object.get("mime").and_then(Json::as_str).map(str::to_owned);
                if let Some(index) = object.get_mut("buf") {
                    visit(index, mime.as_deref());
                }
            }
            object.values_mut().for_each(|field| each_buffer(field, visit));
        }
        _ => {}
    }
}

fn is_plain(encoded: &Json) -> bool {
    match encoded {
        Json::Array(items) => items.iter().all(is_plain),
        Json::Object(object) => !object.contains_key(TAG) && object.values().all(is_plain),
        _ => true,
    }
}

fn has_json_form(encoded: &Json) -> bool {
    match encoded {
        Json::Array(items) => items.iter().all(has_json_form),
        Json::Object(object) => match object.get(TAG).and_then(Json::as_str) {
            None => object.values().all(has_json_form),
            Some("float") => false,
            Some(tag) => tag == "int" || object.get("v").is_some_and(has_json_form),
        },
        _ => true,
    }
}

pub(crate) fn plain(encoded: &Json) -> Json {
    match encoded {
        Json::Array(items) => items.iter().map(plain).collect(),
        Json::Object(object) => match (object.get(TAG), object.get("v")) {
            (None, _) => object.iter().map(|(name, field)| (name.clone(), plain(field))).collect(),
            (Some(tag), Some(Json::Array(pairs))) if tag == "dict" => {
                let pairs: Vec<_> = pairs.iter().map(|pair| [plain(&pair[0]), plain(&pair[1])]).collect();
                let names: Vec<_> = pairs.iter().map(|[key, _]| text_of(key.clone())).collect();
                match names.iter().collect::<std::collections::HashSet<_>>().len() == names.len() {
                    true => names.into_iter().zip(pairs).map(|(name, [_, item])| (name, item)).collect(),
                    false => pairs.into_iter().collect(),
                }
            }
            (Some(_), stand_in) => stand_in.or(object.get("text")).map_or(Json::Null, plain),
        },
        scalar => scalar.clone(),
    }
}

pub(crate) fn text_of(json: Json) -> String {
    match json {
        Json::String(text) => text,
        other => other.to_string(),
    }
}

fn escape(json: Json) -> Json {
    match json {
        Json::Array(items) => items.into_iter().map(escape).collect(),
        Json::Object(object) => {
            escape_object(object.into_iter().map(|(name, v)| (name, escape(v))).collect())
        }
        scalar => scalar,
    }
}

fn escape_object(fields: serde_json::Map<String, Json>) -> Json {
    if !fields.contains_key(TAG) {
        return Json::Object(fields);
    }
    let pairs: Vec<Json> =
        fields.into_iter().map(|(name, field)| Json::Array(vec![name.into(), field])).collect();
    json!({TAG: "dict", "v": pairs})
}

impl From<Json> for Value {
    fn from(json: Json) -> Self {
        Self::from_wire(escape(json), Vec::new())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Json::String(text).into()
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<Media> for Value {
    fn from(media: Media) -> Self {
        let encoded = json!({TAG: "media", "mime": media.mime(), "buf": 0, "text": format!("{media:?}")});
        Self::from_wire(encoded, vec![media.data])
    }
}

/// Text as it is, a described value by its description, and anything else as JSON.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.as_text() {
            Some(text) => f.write_str(text),
            None => f.write_str(&self.to_json_text()),
        }
    }
}

/// The encoded form, with each buffer in place of its index, as base64.
impl Serialize for Value {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut encoded = Json::clone(&self.encoded);
        each_buffer(&mut encoded, &mut |index, _| {
            *index = binary::to_json(&self.buffer(index).unwrap_or_default());
        });
        encoded.serialize(to)
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let mut encoded = Json::deserialize(from)?;
        let mut buffers = Vec::new();
        each_buffer(&mut encoded, &mut |data, _| {
            buffers.push(binary::from_json(data));
            *data = json!(buffers.len() - 1);
        });
        let buffers = buffers.into_iter().collect::<Result<_, D::Error>>()?;
        Ok(Self::from_wire(encoded, buffers))
    }
}
