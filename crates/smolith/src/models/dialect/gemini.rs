//! Google's Gemini API.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::{Dialect, PDF, add_arguments, append, arguments, base64, count, escape, items, text};
use crate::Json;
use crate::models::adapt::wire_name;
use crate::models::ask::{Ask, Choice};
use crate::models::draft::{Draft, Ending};
use crate::models::fault::Fault;
use crate::models::{Part, Reasoning, Role};

const SIGNATURE: &str = "thoughtSignature";
/// Google's stand-in for the signature of a call that it did not make, or whose history was edited.
const UNSIGNED: &str = "skip_thought_signature_validator";

pub(super) struct Gemini;

impl Dialect for Gemini {
    fn route(&self, ask: &Ask) -> String {
        let method = if ask.stream { "streamGenerateContent?alt=sse" } else { "generateContent" };
        format!("models/{}:{method}", escape(&ask.endpoint.id))
    }

    fn takes(&self, mime: &str) -> bool {
        match mime.split_once('/') {
            Some(("image", format)) => ["png", "jpeg", "webp", "heic", "heif"].contains(&format),
            Some(("audio", format)) => ["wav", "mpeg", "aiff", "aac", "ogg", "flac"].contains(&format),
            Some(("video", format)) => format != "x-matroska",
            _ => mime == PDF,
        }
    }

    fn fields(&self, ask: &Ask) -> Json {
        let mut body =
            json!({"systemInstruction": ask.system_prompt().map(|text| json!({"parts": [{"text": text}]}))});
        if !ask.tools.is_empty() {
            let tools = ask.tools.iter().map(|tool| {
                let name = wire_name(&tool.name);
                json!({"name": name, "description": tool.description, "parametersJsonSchema": tool.parameters})
            });
            let mode = match ask.choice {
                Choice::Auto => "AUTO",
                Choice::Required => "ANY",
                Choice::None => "NONE",
            };
            body["tools"] = json!([{"functionDeclarations": tools.collect::<Json>()}]);
            body["toolConfig"] = json!({"functionCallingConfig": {"mode": mode}});
        }
        if let Some(stops) = ask.server_stops(5) {
            body["generationConfig"]["stopSequences"] = stops.into();
        }
        if let Some(schema) = ask.schema {
            body["generationConfig"]["responseMimeType"] = "application/json".into();
            body["generationConfig"]["responseJsonSchema"] = schema.clone();
        }
        body
    }

    fn setting(&self, name: &str, value: &Json, _: &Ask) -> Json {
        let config = match name {
            "temperature" | "seed" => json!({name: value}),
            "top_p" => json!({"topP": value}),
            "top_k" => json!({"topK": value}),
            "presence_penalty" => json!({"presencePenalty": value}),
            "frequency_penalty" => json!({"frequencyPenalty": value}),
            "max_tokens" | "max_completion_tokens" => json!({"maxOutputTokens": value}),
            "response_format" => json!({"responseMimeType": "application/json"}),
            "reasoning_effort" => {
                json!({"thinkingConfig": {"thinkingLevel": text(value).to_uppercase(), "includeThoughts": true}})
            }
            _ => return json!({name: value}),
        };
        json!({"generationConfig": config})
    }

    fn history_key(&self) -> &'static str {
        "contents"
    }

    fn turn(&self, role: Role, parts: &[Part], _: &Ask) -> Vec<Json> {
        let mut sent: Vec<Json> = Vec::new();
        for part in parts {
            add_part(part, &mut sent);
        }
        if let Some(first_call) = sent.iter_mut().find(|part| part["functionCall"].is_object())
            && first_call[SIGNATURE].is_null()
        {
            first_call[SIGNATURE] = BASE64_STANDARD.encode(UNSIGNED).into();
        }
        // A turn of results must hold nothing else.
        let role = if role == Role::Assistant { "model" } else { "user" };
        let is_result = |part: &Json| part["functionResponse"].is_object();
        let turns = sent.chunk_by(|one, next| is_result(one) == is_result(next));
        turns.map(|parts| json!({"role": role, "parts": parts})).collect()
    }

    fn read_reply(&self, reply: &Json, draft: &mut Draft) -> Result<(), Fault> {
        self.read_event(reply, draft)?;
        if reply["candidates"][0]["content"].is_object() {
            draft.end(Ending::Complete);
        }
        if draft.has_ended() { Ok(()) } else { Err(Fault::passing("the reply has no candidates")) }
    }

    fn read_event(&self, event: &Json, draft: &mut Draft) -> Result<(), Fault> {
        let candidate = &event["candidates"][0];
        items(&candidate["content"]["parts"]).iter().for_each(|part| read_part(part, draft));
        let input = ["/promptTokenCount", "/toolUsePromptTokenCount"];
        let output = ["/candidatesTokenCount", "/thoughtsTokenCount"];
        count(draft, &event["usageMetadata"], &input, &output, &["/cachedContentTokenCount"]);
        if let Some(reason) = event["promptFeedback"]["blockReason"].as_str() {
            draft.end(Ending::Refused(format!("the prompt was blocked: {reason}")));
        }
        match text(&candidate["finishReason"]) {
            "" | "FINISH_REASON_UNSPECIFIED" => {}
            "STOP" => draft.end(Ending::Complete),
            "MAX_TOKENS" | "CONTINUATION" => draft.end(Ending::Truncated),
            reason @ ("SAFETY"
            | "RECITATION"
            | "LANGUAGE"
            | "BLOCKLIST"
            | "PROHIBITED_CONTENT"
            | "SPII"
            | "IMAGE_SAFETY"
            | "IMAGE_PROHIBITED_CONTENT"
            | "IMAGE_RECITATION"
            | "ESCALATION"
            | "PUP_LIMITED_DISABLED"
            | "MODEL_ARMOR") => {
                draft.end(Ending::Refused(format!("the reply was blocked: {reason}")));
            }
            reason => return Err(Fault::passing(format!("the reply ended with {reason}"))),
        }
        Ok(())
    }
}

fn add_part(part: &Part, sent: &mut Vec<Json>) {
    let part = match part {
        Part::Text(text) => json!({"text": text}),
        Part::Media(media) => json!({"inlineData": {"mimeType": media.mime(), "data": base64(media)}}),
        Part::ToolCall(call) => {
            let mut part =
                json!({"functionCall": {"id": call.id, "name": call.name, "args": arguments(call)}});
            append(
                &mut part,
                SIGNATURE,
                call.native.as_ref().map_or(&Json::Null, |native| &native[SIGNATURE]),
            );
            part
        }
        Part::ToolResult(result) => {
            let response = json!({if result.is_error { "error" } else { "output" }: result.text});
            json!({"functionResponse": {"id": result.id, "name": result.name, "response": response}})
        }
        Part::Reasoning(Reasoning { text, native: Some(native), .. }) => match sent.last_mut() {
            _ if native["thought"] == true => {
                json!({"text": text, "thought": true, SIGNATURE: native[SIGNATURE]})
            }
            Some(said) if said["text"].is_string() && said[SIGNATURE].is_null() => {
                return said[SIGNATURE] = native[SIGNATURE].clone();
            }
            _ => json!({"text": "", SIGNATURE: native[SIGNATURE]}),
        },
        _ => return,
    };
    sent.push(part);
}

fn read_part(part: &Json, draft: &mut Draft) {
    let signed = part[SIGNATURE].as_str().map(|signature| json!({SIGNATURE: signature}));
    let function = &part["functionCall"];
    if function.is_object() {
        let call = draft.open_call(&Json::Null, &function["id"], &function["name"]);
        add_arguments(call, &function["args"]);
        call.native = signed;
    } else if part["thought"] == true {
        draft.reasoning(&part["text"]);
        if signed.is_some() {
            *draft.signed() = json!({"thought": true, SIGNATURE: part[SIGNATURE]});
        }
    } else {
        draft.text(&part["text"]);
        // A text has no place of its own for a signature, so it travels just behind it.
        if signed.is_some() {
            draft.open_reasoning(signed);
        }
    }
    if part[SIGNATURE].is_string() {
        draft.close_reasoning();
    }
}
