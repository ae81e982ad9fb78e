//! A tool's result as a value.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use smolith_core::value::Loss;

use crate::{Json, Media, ToolError, Value};

/// What to make of a result that comes both as content blocks and as structured data.
pub(super) enum Reading {
    /// The content blocks alone.
    Blocks,
    /// The structured data, if there is any.
    Data,
    /// The one field in which an SDK wrapped a result that is not an object.
    Field(String),
    /// The structured data or, failing that, text that parses as JSON.
    DataOrJsonText,
}

impl Reading {
    /// The reading for the user's `structured_output` setting, and the schema of what it gives.
    pub fn choose(structured_output: Option<bool>, schema: Option<Json>) -> (Self, Option<Json>) {
        match (structured_output, schema.as_ref().and_then(wrapped_field)) {
            (Some(false), _) => (Self::Blocks, None),
            (Some(true), _) => (Self::DataOrJsonText, schema),
            (None, Some((name, inner))) => (Self::Field(name), Some(inner)),
            (None, None) => (Self::Data, schema),
        }
    }

    pub fn read(&self, mut result: Json) -> Result<Value, ToolError> {
        let mut data = result["structuredContent"].take();
        let blocks = result["content"].as_array().into_iter().flatten().map(block);
        let mut blocks = blocks.collect::<Result<Vec<_>, _>>()?;
        let text = blocks.iter().map(Value::to_string).collect::<Vec<_>>().join("\n");
        if result["isError"] == true {
            let silent = || {
                if data.is_null() {
                    "the tool failed without saying why".to_owned()
                } else {
                    data.to_string()
                }
            };
            return Err(ToolError::new(if text.is_empty() { silent() } else { text }));
        }
        let has_media = blocks.iter().any(|block| !block.wire().1.is_empty());
        let wants_data = !matches!(self, Self::Blocks) || blocks.is_empty();
        if wants_data && !data.is_null() && !has_media {
            let data = match self {
                Self::Field(name) if data.get(name).is_some() => data[name].take(),
                _ => data,
            };
            return Ok(with_every_digit(data, &blocks));
        }
        if blocks.iter().any(|block| block.as_str().is_none()) {
            return Ok(if blocks.len() == 1 { blocks.remove(0) } else { Value::list(blocks) });
        }
        let parsed = matches!(self, Self::DataOrJsonText).then(|| Value::from_json_text(&text).ok());
        Ok(parsed.flatten().unwrap_or_else(|| text.into()))
    }
}

/// The protocol's library rounds whole numbers beyond 64 bits. Servers repeat their data as text, where those are exact:
/// in one block or in one for each item, and with or without the object in which an SDK wrapped it.
fn with_every_digit(data: Json, blocks: &[Value]) -> Value {
    if !Value::may_be_rounded(&data) {
        return data.into();
    }
    let text = blocks.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(",");
    let bare = [format!("[{text}]"), text];
    let wrapped = bare.iter().map(|text| format!(r#"{{"result": {text}}}"#));
    let is_same = |text: &String| serde_json::from_str::<Json>(text).is_ok_and(|rounded| rounded == data);
    let exact = bare.iter().cloned().chain(wrapped).find(is_same);
    exact.and_then(|text| Value::from_json_text(&text).ok()).unwrap_or_else(|| {
        let text = "holds a number beyond 64 bits, whose last digits may have been rounded".to_owned();
        Value::from(data).with_losses(vec![Loss { text, is_for_model: true }])
    })
}

/// Older protocol versions allow only objects, so servers wrap anything else under one of these names.
fn wrapped_field(schema: &Json) -> Option<(String, Json)> {
    let properties = schema["properties"].as_object().filter(|properties| properties.len() == 1)?;
    let (name, inner) = properties.iter().find(|(name, _)| matches!(name.as_str(), "result" | "content"))?;
    let mut inner = inner.as_object()?.clone();
    inner.extend(schema.get("$defs").map(|definitions| ("$defs".to_owned(), definitions.clone())));
    Some((name.clone(), inner.into()))
}

fn block(block: &Json) -> Result<Value, ToolError> {
    let block = block.get("resource").unwrap_or(block);
    if let Some(text) = block["text"].as_str() {
        return Ok(text.into());
    }
    let Some(encoded) = block["data"].as_str().or(block["blob"].as_str()) else {
        // A link, or a kind of block that is newer than this code.
        return Ok(block.clone().into());
    };
    let data = BASE64_STANDARD.decode(encoded.split_whitespace().collect::<String>()).map_err(|error| {
        ToolError::new(format!("the server sent a file that is not valid base64: {error}"))
    })?;
    let mime = block["mimeType"].as_str().unwrap_or("application/octet-stream");
    if ["image/", "audio/", "video/"].iter().any(|kind| mime.starts_with(kind)) {
        return Ok(Media::new(mime, data).into());
    }
    let text = format!("<{mime}, {} bytes>", data.len());
    Ok(Value::from_wire(json!({"$": "bytes", "buf": 0, "text": text}), vec![data.into()]))
}
