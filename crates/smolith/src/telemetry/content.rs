//! Messages in the JSON of the GenAI conventions.

use serde_json::json;
use smolith_core::message::{Message, Part};

use crate::Json;

pub(super) fn message(message: &Message) -> Json {
    json!({"role": message.role, "parts": message.parts.iter().filter_map(part).collect::<Vec<_>>()})
}

/// A list of one message of text.
pub(super) fn said(role: &str, text: &str, finish_reason: Option<&str>) -> String {
    let mut message = json!({"role": role, "parts": [{"type": "text", "content": text}]});
    if let Some(reason) = finish_reason {
        message["finish_reason"] = reason.into();
    }
    json!([message]).to_string()
}

fn part(part: &Part) -> Option<Json> {
    Some(match part {
        Part::Text(text) => json!({"type": "text", "content": text}),
        Part::Reasoning(reasoning) => json!({"type": "reasoning", "content": reasoning.text}),
        Part::Media(media) => json!({"type": "text", "content": format!("{media:?}")}),
        Part::ToolCall(call) => {
            json!({"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments})
        }
        Part::ToolResult(result) => {
            json!({"type": "tool_call_response", "id": result.id, "response": result.text})
        }
        _ => return None,
    })
}
