//! Reading a value once, so that it has one meaning.
//!
//! A typed form says the same thing several times: as the entries from which Python rebuilds it, as `v` and as
//! `text`. Code can make those disagree. So each form is written anew from the first kind alone.

use std::collections::HashSet;

use num_bigint::BigInt;
use serde_json::{Map, json};

use super::{TAG, Value};
use crate::Json;
use crate::text::head;

/// Starts the description of data that only Python reads, unless the host's own Python wrote it.
pub(crate) const UNCHECKED: &str = "(as the code describes it, unchecked) ";
/// Python refuses to write longer whole numbers in decimal, which takes quadratic time.
const MAX_DECIMAL_BITS: u64 = 14_000;
const MAX_SHOWN_BYTES: usize = 200;

/// Who wrote a value's encoded form.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Writer {
    /// A model or its code, which may lie.
    Guest,
    /// The host's Python, from the objects that it holds.
    Host,
}

impl Value {
    /// The value with nothing in it but what its readers agree on, or why it is malformed.
    #[doc(hidden)]
    pub fn decode(&self, writer: Writer) -> Result<Self, String> {
        if self.is_plain() {
            return Ok(Self { encoded: self.encoded.clone(), buffers: Vec::new(), losses: None });
        }
        Ok(self.part(&Decoder { value: self, writer }.any(&self.encoded)?))
    }
}

/// The encoded form of a whole number.
fn integer(number: &BigInt) -> Json {
    if let Ok(small) = i64::try_from(number) {
        return small.into();
    }
    u64::try_from(number).map(Json::from).unwrap_or_else(|_| {
        let hex = format!("{number:#x}");
        let text = if number.bits() < MAX_DECIMAL_BITS { number.to_string() } else { hex.clone() };
        json!({TAG: "int", "hex": hex, "text": text})
    })
}

/// The encoded form of the whole number that `digits` spells.
pub(crate) fn integer_of_digits(digits: &str) -> Option<Json> {
    let unsigned = digits.strip_prefix('-').unwrap_or(digits);
    let is_whole = unsigned.len() <= 4_300 && unsigned.bytes().all(|byte| byte.is_ascii_digit());
    is_whole.then(|| digits.parse().ok()).flatten().map(|number| integer(&number))
}

struct Decoder<'a> {
    value: &'a Value,
    writer: Writer,
}

impl Decoder<'_> {
    fn any(&self, encoded: &Json) -> Result<Json, String> {
        match encoded {
            Json::Array(items) => items.iter().map(|item| self.any(item)).collect(),
            Json::Object(fields) if !fields.contains_key(TAG) => {
                fields.iter().map(|(name, field)| Ok((name.clone(), self.any(field)?))).collect()
            }
            Json::Object(_) => {
                let tag = encoded[TAG].as_str().unwrap_or_default();
                let malformed = || format!("it holds a malformed `{}`", head(tag, 20));
                let mut decoded = self.typed(tag, encoded)?.ok_or_else(malformed)?;
                // By a label, code that runs in the host's own process names the object itself.
                if let Some(label) = encoded["label"].as_u64() {
                    if decoded.get(TAG).is_none() {
                        decoded = json!({TAG: "object", "v": decoded});
                    }
                    decoded["label"] = label.into();
                }
                Ok(decoded)
            }
            scalar => Ok(scalar.clone()),
        }
    }

    fn typed(&self, tag: &str, form: &Json) -> Result<Option<Json>, String> {
        let inner = || self.any(&form["v"]);
        let kept = |keys: &[&str], mut decoded: Json| {
            for key in keys.iter().filter(|key| is_word(&form[key])) {
                decoded[key] = form[key].clone();
            }
            decoded
        };
        Ok(match tag {
            "int" => form["hex"].as_str().and_then(read_hex).map(|number| integer(&number)),
            "float" => ["nan", "inf", "-inf"]
                .iter()
                .find(|name| form["v"] == **name)
                .map(|name| json!({TAG: tag, "v": name})),
            "str" | "bytes" | "bytearray" | "media" => self.buffered(tag, form),
            "dict" => dict(inner()?)?,
            "tuple" | "set" | "frozenset" if !form["v"].is_array() => None,
            "tuple" => Some(kept(&["type", "names", "ref"], json!({TAG: tag, "v": inner()?}))),
            "set" | "frozenset" => Some(json!({TAG: tag, "v": self.sorted(inner()?)})),
            "object" if form.get("v").is_some() => Some(inner()?),
            "object" => form["text"].as_str().map(|text| json!({TAG: tag, "text": text})),
            "record" if form["v"].is_null() || form["v"].get(TAG).is_some() => None,
            "record" => {
                let keys = ["type", "ref", "note", "fits"];
                let keys = if self.writer == Writer::Host { &keys[..] } else { &keys[..3] };
                Some(kept(keys, json!({TAG: tag, "v": inner()?})))
            }
            "date" | "time" | "datetime" | "decimal" | "uuid" => {
                form["v"].as_str().map(|text| kept(&["zone", "fold"], json!({TAG: tag, "v": text})))
            }
            "path" => Some(json!({TAG: tag, "v": inner()?})),
            "timedelta" | "fraction" | "complex" | "range" => of_parts(tag, self.any(&form["parts"])?),
            "numpy" if form.get("array").is_none() => {
                Some(kept(&["dtype"], json!({TAG: tag, "v": inner()?})))
            }
            "numpy" | "ndarray" | "pandas" => {
                let mut decoded = form.clone();
                if form.get("v").is_some() {
                    decoded["v"] = inner()?;
                }
                let text = form["text"].as_str().unwrap_or_default().trim_start_matches(UNCHECKED);
                let is_missing_value = form["kind"] == "NA" || form["kind"] == "NaT";
                if self.writer == Writer::Guest && !is_missing_value {
                    decoded["text"] = format!("{UNCHECKED}{text}").into();
                }
                Some(decoded)
            }
            _ => None,
        })
    }

    fn buffered(&self, tag: &str, form: &Json) -> Option<Json> {
        let data = self.value.buffer(&form["buf"])?;
        let mut decoded = json!({TAG: tag, "buf": form["buf"]});
        decoded["text"] = match tag {
            "str" => match std::str::from_utf8(&data) {
                Ok(text) => return Some(text.into()),
                Err(_) => String::from_utf8_lossy(&data).into_owned(),
            },
            "media" => {
                let mime = form["mime"].as_str().filter(|mime| mime.len() < 100)?;
                decoded["mime"] = mime.into();
                if let Some(pixels) = form.get("exact") {
                    decoded["exact"] = self.any(pixels).ok()?;
                }
                let own = form["text"].as_str().filter(|_| self.writer == Writer::Host);
                own.map_or_else(|| format!("<{mime}, {} bytes>", data.len()), str::to_owned)
            }
            _ if data.len() <= MAX_SHOWN_BYTES => format!("b'{}'", data.escape_ascii()),
            _ => format!("<{} bytes>", data.len()),
        }
        .into();
        Some(decoded)
    }

    /// A set's order differs from process to process, and must not make it look changed.
    fn sorted(&self, items: Json) -> Vec<Json> {
        let Json::Array(items) = items else { return Vec::new() };
        let key = |item: &Json| (item.as_f64(), serde_json::to_string(&self.value.part(item)).ok());
        let mut keyed: Vec<_> = items.into_iter().map(|item| (key(&item), item)).collect();
        keyed.sort_by(|(a, _), (b, _)| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
        keyed.dedup_by(|(a, _), (b, _)| a == b);
        keyed.into_iter().map(|(_, item)| item).collect()
    }
}

/// Whether `entry` is a name, a flag or a list of names, and so hides no further form.
fn is_word(entry: &Json) -> bool {
    match entry {
        Json::Array(names) => names.iter().all(Json::is_string),
        other => !other.is_object() && !other.is_null(),
    }
}

fn read_hex(text: &str) -> Option<BigInt> {
    BigInt::parse_bytes(text.replacen("0x", "", 1).as_bytes(), 16)
}

fn dict(pairs: Json) -> Result<Option<Json>, String> {
    let is_pair = |pair: &Json| pair.as_array().is_some_and(|pair| pair.len() == 2);
    let Some(list) = pairs.as_array().filter(|list| list.iter().all(is_pair)) else { return Ok(None) };
    let mut keys = HashSet::new();
    if let Some(pair) = list.iter().find(|pair| !keys.insert(pair[0].to_string())) {
        return Err(format!("it has the key {} twice", head(&pair[0].to_string(), 100)));
    }
    let named = list.iter().map(|pair| Some((pair[0].as_str()?.to_owned(), pair[1].clone())));
    Ok(Some(match named.collect::<Option<Map<_, _>>>() {
        Some(fields) => super::escape_object(fields),
        None => json!({TAG: "dict", "v": pairs}),
    }))
}

fn of_parts(tag: &str, parts: Json) -> Option<Json> {
    let shown: Vec<_> = parts.as_array()?.iter().map(|part| super::text_of(super::plain(part))).collect();
    let is_number = |part: &Json| part.is_number() || part[TAG] == "int" || part[TAG] == "float";
    if !parts.as_array()?.iter().all(is_number) {
        return None;
    }
    let mut decoded = json!({TAG: tag, "parts": parts});
    decoded["text"] = match (tag, &shown[..]) {
        ("fraction", [above, below]) => format!("{above}/{below}"),
        ("complex", [real, imaginary]) => format!("complex({real}, {imaginary})"),
        ("range", [start, stop, step]) => format!("range({start}, {stop}, {step})"),
        ("timedelta", [days, seconds, micros]) => {
            let whole = parts[0].as_i64()? as f64 * 86_400.0 + parts[1].as_i64()? as f64;
            decoded["v"] = (whole + parts[2].as_i64()? as f64 / 1e6).into();
            format!("timedelta(days={days}, seconds={seconds}, microseconds={micros})")
        }
        _ => return None,
    }
    .into();
    Some(decoded)
}
