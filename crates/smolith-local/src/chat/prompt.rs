//! Puts a conversation into the model's own chat template.

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, Serde};
use minijinja::{Environment, ErrorKind, Value};
use serde_json::json;
use smolith_core::message::{Message, Part, Role, ToolCall};
use smolith_core::model::{Expect, Request};
use smolith_core::{Error, Json, Result};

use super::Vocabulary;
use super::calls::{self, Style, spaced_json};
use crate::files::Template;

/// A template comes with a download, so its steps are bounded.
const FUEL: u64 = 20_000_000;

pub struct Prompter {
    jinja: Environment<'static>,
    pub style: Style,
}

impl Prompter {
    pub fn new(template: &Template) -> Result<Self> {
        let broken = |error| Error::config(format!("its chat template cannot be read: {error}"));
        let mut jinja = Environment::new();
        // From here on, the same surroundings that transformers gives a template.
        jinja.set_syntax(
            SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build().map_err(broken)?,
        );
        jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        jinja.add_filter("tojson", |value: Value, _: Kwargs| spaced_json(&value));
        jinja.add_function("raise_exception", |reason: String| {
            Err::<(), _>(minijinja::Error::new(ErrorKind::InvalidOperation, reason))
        });
        jinja.add_global("bos_token", template.bos_token.clone());
        jinja.add_global("eos_token", template.eos_token.clone());
        jinja.set_fuel(Some(FUEL));
        jinja.add_template_owned("chat", template.source.clone()).map_err(broken)?;
        let knows_tools = template.source.contains(calls::OPEN) && template.source.contains("tools");
        Ok(Self { jinja, style: if knows_tools { Style::Template } else { Style::List } })
    }

    /// The text that the model is to continue.
    pub fn render(&self, request: &Request, vocabulary: &Vocabulary, thinking: bool) -> Result<String> {
        let writer = Writer { vocabulary, style: self.style };
        let mut messages: Vec<Json> =
            request.messages.iter().flat_map(|message| writer.message(message)).collect();
        let mut tools = writer.tools(request);
        if self.style == Style::List && !tools.is_empty() {
            describe_tools(&mut messages, &std::mem::take(&mut tools));
        }
        let context = json!({
            "messages": messages,
            "tools": (!tools.is_empty()).then_some(tools),
            "add_generation_prompt": true,
            "enable_thinking": thinking,
        });
        let text = self.jinja.get_template("chat").and_then(|chat| chat.render(Serde(&context)));
        text.map_err(|error| {
            Error::config(format!("The model's chat template refuses this conversation: {error}"))
        })
    }
}

/// Adds to the system message what a template that knows tools would.
fn describe_tools(messages: &mut Vec<Json>, tools: &[Json]) {
    let (before, after) = Style::List.frame();
    let example = r#"{"name": "the tool's name", "arguments": {"a parameter's name": "its value"}}"#;
    let tools = spaced_json(&tools);
    let guide = format!(
        "You can call these tools:\n<tools>{tools}</tools>\n\nWrite a call like this:\n{before}{example}{after}"
    );
    match messages.first_mut().filter(|first| first["role"] == "system") {
        Some(system) => {
            system["content"] =
                format!("{}\n\n{guide}", system["content"].as_str().unwrap_or_default()).into();
        }
        None => messages.insert(0, json!({"role": "system", "content": guide})),
    }
}

/// Turns our types into the dictionaries that templates expect, with all foreign text defused.
struct Writer<'a> {
    vocabulary: &'a Vocabulary,
    style: Style,
}

impl Writer<'_> {
    fn tools(&self, request: &Request) -> Vec<Json> {
        let offered =
            request.tools.iter().filter(|_| matches!(request.expect, Expect::Any | Expect::ToolCalls));
        let described = offered.map(|tool| {
            let function =
                json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters});
            self.defuse(&json!({"type": "function", "function": function}))
        });
        described.collect()
    }

    fn message(&self, message: &Message) -> Vec<Json> {
        let (mut text, mut reasoning, mut results) = (String::new(), String::new(), Vec::new());
        for part in &message.parts {
            match part {
                Part::Text(more) => text += more,
                Part::Media(media) => {
                    text += &format!("\n[A file of type {} that you cannot see.]\n", media.mime())
                }
                Part::Reasoning(more) => reasoning += &more.text,
                Part::ToolResult(result) => results.push(self.vocabulary.defuse(&result.text)),
                _ => {}
            }
        }
        let text = self.vocabulary.defuse(&text);
        match message.role {
            Role::System => vec![json!({"role": "system", "content": text})],
            Role::Assistant => vec![self.reply(text, &reasoning, message)],
            Role::Tool => self.results(&results),
            _ => vec![json!({"role": "user", "content": text})],
        }
    }

    fn reply(&self, text: String, reasoning: &str, message: &Message) -> Json {
        let calls: Vec<Json> = message.tool_calls().map(|call| self.call(call)).collect();
        let mut reply = json!({"role": "assistant", "content": text});
        if !reasoning.is_empty() {
            reply["reasoning_content"] = self.vocabulary.defuse(reasoning).into();
        }
        match self.style {
            _ if calls.is_empty() => {}
            Style::List => {
                reply["content"] =
                    format!("{text}{}{}{}", calls::OPEN, spaced_json(&calls), calls::CLOSE).into();
            }
            Style::Template => {
                reply["tool_calls"] =
                    calls.iter().map(|call| json!({"type": "function", "function": call})).collect();
            }
        }
        reply
    }

    fn call(&self, call: &ToolCall) -> Json {
        let arguments = smolith_core::Value::from_json_text(&call.arguments)
            .map_or_else(|_| json!(call.arguments), |arguments| arguments.to_json());
        self.defuse(&json!({"name": call.name, "arguments": arguments}))
    }

    fn results(&self, results: &[String]) -> Vec<Json> {
        match self.style {
            Style::Template => results.iter().map(|text| json!({"role": "tool", "content": text})).collect(),
            Style::List => {
                let blocks: Vec<_> =
                    results.iter().map(|text| format!("<tool_response>\n{text}\n</tool_response>")).collect();
                vec![json!({"role": "user", "content": blocks.join("\n")})]
            }
        }
    }

    fn defuse(&self, json: &Json) -> Json {
        match json {
            Json::String(text) => self.vocabulary.defuse(text).into(),
            Json::Array(items) => items.iter().map(|item| self.defuse(item)).collect(),
            Json::Object(fields) => {
                fields.iter().map(|(key, value)| (self.vocabulary.defuse(key), self.defuse(value))).collect()
            }
            other => other.clone(),
        }
    }
}
