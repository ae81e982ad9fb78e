//! One reply, written as each provider would send it.

use serde_json::json;
use smolith::Json;

use crate::server::Answer;

pub const SIGNATURE: &str = "c2lnbmVk";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Wire {
    Chat,
    Responses,
    Anthropic,
    Gemini,
    Bedrock,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Why {
    #[default]
    Done,
    Limit,
    Refused,
}

/// Unless `no_usage`, it costs 100 tokens in, 60 of them cached, and 20 out.
#[derive(Clone, Default)]
pub struct Say {
    pub thought: &'static str,
    pub text: &'static str,
    /// The id, name and arguments of each call.
    pub calls: &'static [(&'static str, &'static str, &'static str)],
    pub why: Why,
    pub no_usage: bool,
}

impl Say {
    pub fn text(text: &'static str) -> Self {
        Self { text, ..Self::default() }
    }

    fn usage(&self, usage: Json) -> Json {
        if self.no_usage { Json::Null } else { usage }
    }

    fn reason(&self, names: [&'static str; 3]) -> &'static str {
        names[self.why as usize]
    }
}

impl Wire {
    pub fn answer(self, say: &Say, stream: bool) -> Answer {
        let (whole, events) = match self {
            Self::Chat => chat(say),
            Self::Responses => responses(say),
            Self::Anthropic => anthropic(say),
            Self::Gemini => gemini(say),
            Self::Bedrock => bedrock(say),
        };
        if stream { self.stream(&events) } else { Answer::json(200, &whole) }
    }

    pub fn stream(self, events: &[Json]) -> Answer {
        if self == Self::Bedrock {
            let frames = events.iter().map(|event| frame("event", event));
            return Answer::new(200, "application/vnd.amazon.eventstream", frames.collect());
        }
        let lines = events.iter().map(|event| format!(": keep-alive\n\ndata: {event}\r\n\r\n").into_bytes());
        let done = (self == Self::Chat).then(|| b"data: [DONE]\n\n".to_vec());
        Answer::new(200, "text/event-stream", lines.chain(done).collect())
    }

    pub fn failure(self, status: u16, message: &str) -> Answer {
        let body = match self {
            Self::Bedrock => json!({"message": message}),
            Self::Anthropic => json!({"type": "error", "error": {"type": "api_error", "message": message}}),
            Self::Gemini => json!({"error": {"code": status, "message": message, "status": "UNKNOWN"}}),
            _ => json!({"error": {"message": message, "type": "error", "param": null, "code": null}}),
        };
        Answer::json(status, &body)
    }

    /// The event with which a stream says that the provider is overloaded.
    pub fn overload(self) -> Vec<u8> {
        let event = match self {
            Self::Bedrock => return frame("exception", &json!({"throttlingException": {"message": "Busy"}})),
            Self::Responses => json!({"type": "response.failed", "response": {"error": {"message": "Busy"}}}),
            Self::Anthropic => {
                json!({"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}})
            }
            _ => json!({"error": {"code": 503, "message": "Busy"}}),
        };
        format!("data: {event}\n\n").into_bytes()
    }
}

fn pieces(text: &str) -> Vec<String> {
    text.chars().collect::<Vec<_>>().chunks(3).map(String::from_iter).collect()
}

fn parsed(arguments: &str) -> Json {
    serde_json::from_str(arguments).unwrap_or_else(|_| json!({}))
}

fn chat(say: &Say) -> (Json, Vec<Json>) {
    let mut message = json!({"role": "assistant", "content": (!say.text.is_empty()).then_some(say.text)});
    let mut deltas = vec![json!({"role": "assistant", "content": null})];
    if !say.thought.is_empty() {
        let detail = |text: &str, signature| json!([{"type": "reasoning.text", "index": 0, "text": text, "signature": signature}]);
        message["reasoning"] = say.thought.into();
        message["reasoning_details"] = detail(say.thought, SIGNATURE);
        deltas.extend(
            pieces(say.thought)
                .iter()
                .map(|text| json!({"reasoning": text, "reasoning_details": detail(text, "")})),
        );
        deltas.push(json!({"reasoning_details": detail("", SIGNATURE)}));
    }
    deltas.extend(pieces(say.text).iter().map(|text| json!({"content": text})));
    let mut calls = Vec::new();
    for (index, (id, name, arguments)) in say.calls.iter().enumerate() {
        calls.push(json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}));
        deltas.push(json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name}}]}));
        let more = |text| json!({"tool_calls": [{"index": index, "function": {"arguments": text}}]});
        deltas.extend(pieces(arguments).into_iter().map(more));
    }
    message["tool_calls"] = calls.into();
    let reason = say.reason(["stop", "length", "content_filter"]);
    let usage = say.usage(json!({"prompt_tokens": 100, "completion_tokens": 20, "prompt_tokens_details": {"cached_tokens": 60}}));
    let mut events: Vec<_> =
        deltas.iter().map(|delta| json!({"choices": [{"index": 0, "delta": delta}]})).collect();
    events.push(json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}));
    events.push(json!({"choices": [], "usage": usage}));
    (json!({"choices": [{"message": message, "finish_reason": reason}], "usage": usage}), events)
}

fn responses(say: &Say) -> (Json, Vec<Json>) {
    let (mut output, mut events) =
        (Vec::new(), vec![json!({"type": "response.created", "response": {"error": null}})]);
    let mut add = |start: Json, kind: &str, text: &str, item: Json| {
        let index = output.len();
        events.push(json!({"type": "response.output_item.added", "output_index": index, "item": start}));
        let kind = format!("response.{kind}.delta");
        events.extend(
            pieces(text).iter().map(|text| json!({"type": kind, "output_index": index, "delta": text})),
        );
        events.push(json!({"type": "response.output_item.done", "output_index": index, "item": item}));
        output.push(item);
    };
    if !say.thought.is_empty() {
        let summary = json!([{"type": "summary_text", "text": say.thought}]);
        let item =
            json!({"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": SIGNATURE});
        add(json!({"type": "reasoning", "id": "rs_1"}), "reasoning_summary_text", say.thought, item);
    }
    let item = json!({"type": "message", "phase": "commentary", "content": [{"type": "output_text", "text": say.text}]});
    add(json!({"type": "message"}), "output_text", say.text, item);
    for (id, name, arguments) in say.calls {
        let item =
            |arguments| json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments});
        add(item(""), "function_call_arguments", arguments, item(arguments));
    }
    let status = say.reason(["completed", "incomplete", "incomplete"]);
    let whole = json!({
        "status": status,
        "error": null,
        "incomplete_details": {"reason": say.reason(["", "max_output_tokens", "content_filter"])},
        "output": output,
        "usage": say.usage(json!({"input_tokens": 100, "output_tokens": 20, "input_tokens_details": {"cached_tokens": 60}})),
    });
    events.push(json!({"type": format!("response.{status}"), "response": whole}));
    (whole, events)
}

fn anthropic(say: &Say) -> (Json, Vec<Json>) {
    let usage = |output| {
        say.usage(json!({"input_tokens": 30, "cache_creation_input_tokens": 10, "cache_read_input_tokens": 60, "output_tokens": output}))
    };
    let (mut content, mut events) =
        (Vec::new(), vec![json!({"type": "message_start", "message": {"usage": usage(1)}})]);
    let deltas = |kind, field: &str, text| {
        pieces(text).iter().map(|text| json!({"type": kind, field: text})).collect::<Vec<_>>()
    };
    let mut add = |start: Json, deltas: Vec<Json>, block: Json| {
        let index = content.len();
        events.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        events.extend(
            deltas.iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})),
        );
        events.extend([json!({"type": "content_block_stop", "index": index}), json!({"type": "ping"})]);
        content.push(block);
    };
    if !say.thought.is_empty() {
        let block =
            |thought, signature| json!({"type": "thinking", "thinking": thought, "signature": signature});
        let both = [
            deltas("thinking_delta", "thinking", say.thought),
            deltas("signature_delta", "signature", SIGNATURE),
        ];
        add(block("", ""), both.concat(), block(say.thought, SIGNATURE));
        let redacted = json!({"type": "redacted_thinking", "data": "aGlkZGVu"});
        add(redacted.clone(), Vec::new(), redacted);
    }
    if !say.text.is_empty() {
        let block = |text| json!({"type": "text", "text": text});
        add(block(""), deltas("text_delta", "text", say.text), block(say.text));
    }
    for (id, name, arguments) in say.calls {
        let block = |input| json!({"type": "tool_use", "id": id, "name": name, "input": input});
        add(
            block(json!({})),
            deltas("input_json_delta", "partial_json", arguments),
            block(parsed(arguments)),
        );
    }
    let reason = say.reason(["end_turn", "max_tokens", "refusal"]);
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": say.usage(json!({"output_tokens": 20}))}));
    events.push(json!({"type": "message_stop"}));
    (json!({"type": "message", "content": content, "stop_reason": reason, "usage": usage(20)}), events)
}

fn gemini(say: &Say) -> (Json, Vec<Json>) {
    let mut parts: Vec<_> =
        pieces(say.thought).iter().map(|text| json!({"text": text, "thought": true})).collect();
    parts.extend(pieces(say.text).iter().map(|text| json!({"text": text})));
    let signed_at = parts.len();
    for (id, name, arguments) in say.calls {
        parts.push(json!({"functionCall": {"id": id, "name": name, "args": parsed(arguments)}}));
    }
    parts.push(json!({"text": ""}));
    if !say.thought.is_empty() {
        parts[signed_at]["thoughtSignature"] = SIGNATURE.into();
    }
    let usage = say.usage(json!({"promptTokenCount": 100, "cachedContentTokenCount": 60, "candidatesTokenCount": 15, "thoughtsTokenCount": 5}));
    let reply = |parts: &[Json], reason: Option<&str>| json!({"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": reason}], "usageMetadata": usage});
    let reason = Some(say.reason(["STOP", "MAX_TOKENS", "SAFETY"]));
    (
        reply(&parts, reason),
        parts.chunks(1).map(|part| reply(part, None)).chain([reply(&[], reason)]).collect(),
    )
}

fn bedrock(say: &Say) -> (Json, Vec<Json>) {
    let (mut content, mut events) = (Vec::new(), vec![json!({"messageStart": {"role": "assistant"}})]);
    let mut add = |start: Option<Json>, deltas: Vec<Json>, block: Json| {
        let index = content.len();
        events.extend(
            start.map(|start| json!({"contentBlockStart": {"contentBlockIndex": index, "start": start}})),
        );
        events.extend(
            deltas
                .iter()
                .map(|delta| json!({"contentBlockDelta": {"contentBlockIndex": index, "delta": delta}})),
        );
        events.push(json!({"contentBlockStop": {"contentBlockIndex": index}}));
        content.push(block);
    };
    if !say.thought.is_empty() {
        let deltas = pieces(say.thought).into_iter().map(|text| json!({"reasoningContent": {"text": text}}));
        let deltas = deltas.chain([json!({"reasoningContent": {"signature": SIGNATURE}})]).collect();
        add(
            None,
            deltas,
            json!({"reasoningContent": {"reasoningText": {"text": say.thought, "signature": SIGNATURE}}}),
        );
        let redacted = json!({"reasoningContent": {"redactedContent": "aGlkZGVu"}});
        add(None, vec![redacted.clone()], redacted);
    }
    add(None, pieces(say.text).iter().map(|text| json!({"text": text})).collect(), json!({"text": say.text}));
    for (id, name, arguments) in say.calls {
        let deltas = pieces(arguments).iter().map(|text| json!({"toolUse": {"input": text}})).collect();
        let block = json!({"toolUse": {"toolUseId": id, "name": name, "input": parsed(arguments)}});
        add(Some(json!({"toolUse": {"toolUseId": id, "name": name}})), deltas, block);
    }
    let reason = say.reason(["end_turn", "max_tokens", "guardrail_intervened"]);
    let usage = say.usage(json!({"inputTokens": 30, "cacheWriteInputTokens": 10, "cacheReadInputTokens": 60, "outputTokens": 20}));
    events.extend([json!({"messageStop": {"stopReason": reason}}), json!({"metadata": {"usage": usage}})]);
    (json!({"output": {"message": {"content": content}}, "stopReason": reason, "usage": usage}), events)
}

/// A frame of AWS's event stream, from an object with one field.
fn frame(kind: &str, event: &Json) -> Vec<u8> {
    let (name, payload) = event.as_object().unwrap().iter().next().unwrap();
    let header = |name: &str, value: &str| {
        [&[name.len() as u8], name.as_bytes(), &[7, 0, value.len() as u8], value.as_bytes()].concat()
    };
    let headers = [header(":message-type", kind), header(&format!(":{kind}-type"), name)].concat();
    let payload = payload.to_string().into_bytes();
    let mut frame =
        [headers.len() + payload.len() + 16, headers.len()].map(|size| (size as u32).to_be_bytes()).concat();
    frame.extend(crc32(&frame));
    frame.extend([headers, payload].concat());
    frame.extend(crc32(&frame));
    frame
}

fn crc32(data: &[u8]) -> [u8; 4] {
    let bit = |crc: u32, _| (crc >> 1) ^ (0xedb8_8320 * (crc & 1));
    (!data.iter().fold(!0, |crc, byte| (0..8).fold(crc ^ u32::from(*byte), bit))).to_be_bytes()
}
