//! A call's arguments as a JSON object within a request or a reply. serde's tree would round their whole numbers
//! beyond 64 bits, so they pass through it as text.

use serde::{Serialize, Serializer};
use serde_json::json;
use serde_json::value::RawValue;

use super::ToolCall;
use crate::{Json, Value};

/// Where the wire formats put the arguments.
const KEYS: [&str; 3] = ["arguments", "args", "input"];
/// The one key of an object that stands for the JSON text under it.
const VERBATIM: &str = "smolith:verbatim";

/// The arguments of a past call, which were made valid before they got here. Write them with [`Verbatim`].
pub(super) fn arguments(call: &ToolCall) -> Json {
    json!({VERBATIM: Value::from_json_text(&call.arguments).unwrap_or_default().to_json_text()})
}

/// Adds to a call's arguments, which come as text or as an object.
pub(super) fn add_arguments(call: &mut ToolCall, more: &Json) {
    match more {
        Json::Null => {}
        Json::String(more) => call.arguments += more,
        whole => call.arguments = verbatim(whole).map_or_else(|| whole.to_string(), str::to_owned),
    }
}

/// Parses a reply or an event, for [`add_arguments`].
pub(in crate::models) fn read_json(text: &str) -> serde_json::Result<Json> {
    let mut json = serde_json::from_str(text)?;
    if Value::may_be_rounded(&json) {
        keep_exact(&mut json, Value::from_json_text(text)?.wire().0);
    }
    Ok(json)
}

fn keep_exact(json: &mut Json, exact: &Json) {
    match json {
        Json::Array(items) => {
            items.iter_mut().enumerate().for_each(|(at, item)| keep_exact(item, &exact[at]))
        }
        Json::Object(fields) => {
            for (name, field) in fields {
                if KEYS.contains(&name.as_str()) && field.is_object() && Value::may_be_rounded(field) {
                    *field =
                        json!({VERBATIM: Value::from_wire(exact[name].clone(), Vec::new()).to_json_text()});
                } else {
                    keep_exact(field, &exact[name]);
                }
            }
        }
        _ => {}
    }
}

fn verbatim(json: &Json) -> Option<&str> {
    json.get(VERBATIM)?.as_str()
}

/// A turn, with the [`arguments`] in it written out.
pub(in crate::models) struct Verbatim<'a>(pub &'a Json);

impl Serialize for Verbatim<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let raw = verbatim(self.0).and_then(|text| serde_json::from_str::<&RawValue>(text).ok());
        match (raw, self.0) {
            (Some(raw), _) => raw.serialize(to),
            (_, Json::Array(items)) => to.collect_seq(items.iter().map(Verbatim)),
            (_, Json::Object(fields)) => {
                to.collect_map(fields.iter().map(|(name, field)| (name, Verbatim(field))))
            }
            (_, scalar) => scalar.serialize(to),
        }
    }
}
