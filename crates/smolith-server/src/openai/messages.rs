//! A chat client's messages, as a request to an agent.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use smolith::{Json, Media};

use crate::agent::Request;
use crate::error::ApiError;
use crate::limits;

#[derive(Deserialize)]
pub struct Message {
    role: String,
    /// Text, a list of parts, or null.
    #[serde(default)]
    content: Json,
}

impl Message {
    pub fn from_agent(text: &str) -> Self {
        Self { role: "assistant".to_owned(), content: text.into() }
    }

    fn parts(&self) -> &[Json] {
        self.content.as_array().map_or(&[], Vec::as_slice)
    }

    fn text(&self) -> String {
        let texts = self.parts().iter().filter_map(|part| part["text"].as_str());
        self.content.as_str().into_iter().chain(texts).collect::<Vec<_>>().join("\n")
    }
}

/// Recognises a chat when its client sends it again.
pub fn fingerprint<'a>(messages: impl IntoIterator<Item = &'a Message>) -> u64 {
    let mut hasher = DefaultHasher::new();
    for message in messages {
        let attached: Vec<_> = message.parts().iter().filter(|part| part["type"] != "text").collect();
        (&message.role, message.text().trim(), attached).hash(&mut hasher);
    }
    hasher.finish()
}

/// The last message is the task. The agent is told of those before it.
pub fn request(messages: &[Message]) -> Result<Request, ApiError> {
    let Some((last, earlier)) = messages.split_last().filter(|(last, _)| last.role == "user") else {
        return Err(ApiError::bad_request("`messages` must end with a message from the user"));
    };
    let mut request = Request { text: last.text(), ..Request::default() };
    if !earlier.is_empty() {
        let said: String =
            earlier.iter().map(|message| format!("{}: {}\n\n", message.role, message.text())).collect();
        request.text = format!(
            "{}\n\nThis message continues a conversation. So far:\n\n{}",
            request.text,
            said.trim_end()
        );
    }
    // A file that is sent again replaces the older one.
    let mut files = BTreeMap::new();
    for part in messages.iter().flat_map(Message::parts) {
        match part["type"].as_str().unwrap_or_default() {
            "text" | "refusal" => {}
            "image_url" => {
                let (mime, data) = decode_url(&part["image_url"]["url"])?;
                request.media.push(Media::new(mime, data));
            }
            "input_audio" => {
                let (format, data) = (&part["input_audio"]["format"], &part["input_audio"]["data"]);
                let mime = if format == "mp3" { "audio/mpeg" } else { "audio/wav" };
                request.media.push(Media::new(mime, decode(data.as_str().unwrap_or_default())?));
            }
            "file" => {
                let (name, data) =
                    (part["file"]["filename"].as_str().unwrap_or("file"), &part["file"]["file_data"]);
                let data = match data.as_str() {
                    Some(bare) if !bare.starts_with("data:") => decode(bare)?,
                    _ => decode_url(data)?.1,
                };
                files.insert(name, limits::checked_file(name, data.into())?);
            }
            other => {
                limits::NAME.check("a part's type", other.len())?;
                return Err(ApiError::bad_request(format!("content of the type {other:?} is not supported")));
            }
        }
    }
    request.files = files.into_values().collect();
    if request.text.trim().is_empty() && request.media.is_empty() && request.files.is_empty() {
        return Err(ApiError::bad_request("the message is empty: say what the agent should do"));
    }
    Ok(request)
}

fn decode_url(url: &Json) -> Result<(&str, Vec<u8>), ApiError> {
    let parts = url.as_str().and_then(|url| url.strip_prefix("data:")?.split_once(";base64,"));
    let (mime, data) = parts.ok_or_else(|| {
        ApiError::bad_request("the server fetches nothing: send content as a base64 data URL")
    })?;
    Ok((mime, decode(data)?))
}

fn decode(base64: &str) -> Result<Vec<u8>, ApiError> {
    BASE64_STANDARD
        .decode(base64)
        .map_err(|error| ApiError::bad_request(format!("an attachment is not base64: {error}")))
}
