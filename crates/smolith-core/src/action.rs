//! What a reply asks for. Journals store these types, so that a resumed turn acts as it did when it was recorded.

use serde::{Deserialize, Serialize};

use crate::message::{Message, Part, Role, ToolCall};
use crate::model::Reply;
use crate::reply::{defines, find_calls, find_code, without_reasoning};
use crate::settings::{Settings, Style};
use crate::text::head_and_tail;
use crate::tool::{FINAL_ANSWER, ToolError};
use crate::{Json, Value, prompts};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Parsed {
    /// What the model will see of its reply, if not all of it.
    pub said: Option<String>,
    pub action: Action,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Code {
        thought: String,
        code: String,
    },
    Calls(Vec<(ToolCall, Route)>),
    /// Nothing runs, and the model is told `reason`.
    Refused {
        code: Option<String>,
        reason: String,
    },
}

/// What becomes of one call in a reply.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    Run(Value),
    Refuse(ToolError),
    Answer(Value),
}

/// A reply and its reading, for an action whose `code` the user wrote.
pub fn users_code(code: String, settings: &Settings) -> (Reply, Parsed) {
    let ((open, close), thought) = (&settings.code_tags, prompts::USERS_CODE.to_owned());
    let text = match settings.code_in_json {
        true => serde_json::json!({"thought": thought, "code": code}).to_string(),
        false => format!("{thought}\n{open}\n{code}\n{close}"),
    };
    (Reply::from_text(text), Parsed { said: None, action: Action::Code { thought, code } })
}

/// Reads the action of step `number` out of `reply`.
pub(crate) fn parse(reply: &Reply, number: u32, settings: &Settings) -> Parsed {
    let text = reply.message.text();
    let found = match settings.style {
        _ if reply.truncated => Err(prompts::CUT_OFF.to_owned()),
        Style::Code => code(&text, settings),
        Style::ToolCalling => calls(&reply.message, &text, number, settings),
    };
    found.unwrap_or_else(|reason| Parsed {
        said: Some(head_and_tail(&text, settings.observation_limit()).into_owned()),
        action: Action::Refused { code: None, reason },
    })
}

fn code(text: &str, settings: &Settings) -> Result<Parsed, String> {
    let (open, close) = &settings.code_tags;
    if settings.code_in_json
        && let Ok(fields) = serde_json::from_str::<Json>(without_reasoning(text))
        && let Some(code) = fields["code"].as_str()
    {
        let is_wrapped = code.starts_with(open) || code.starts_with("```");
        let unwrapped = find_code(code, (open, close)).filter(|_| is_wrapped);
        let code = unwrapped.map_or_else(|| code.to_owned(), |found| found.code);
        let action =
            Action::Code { thought: fields["thought"].as_str().unwrap_or_default().to_owned(), code };
        return Ok(Parsed { said: Some(without_reasoning(text).to_owned()), action });
    }
    let found = find_code(text, (open, close)).ok_or_else(|| prompts::no_code(open, close))?;
    // The model sees a well-formed reply again, and nothing that it made up after its code.
    let tidy = format!("{}\n{open}\n{}\n{close}", found.thought, found.code);
    let action = match settings.toolbox.specs().find(|tool| defines(&found.code, &tool.name)) {
        Some(tool) => Action::Refused { code: Some(found.code), reason: prompts::redefined(tool) },
        None => Action::Code { thought: found.thought, code: found.code },
    };
    Ok(Parsed { said: Some(tidy.trim_start().to_owned()), action })
}

fn calls(reply: &Message, text: &str, number: u32, settings: &Settings) -> Result<Parsed, String> {
    let (mut calls, mut said): (Vec<_>, _) = (reply.tool_calls().cloned().collect(), None);
    if calls.is_empty() {
        let (written, around) = find_calls(text)?;
        let call =
            |(index, (name, arguments))| ToolCall::new(format!("call_{number}_{index}"), name, arguments);
        (calls, said) = (written.into_iter().enumerate().map(call).collect(), Some(around.to_owned()));
    }
    if calls.is_empty() {
        return Err(prompts::NO_CALL.to_owned());
    }
    let routes: Vec<_> = calls.iter().map(|call| route(call, calls.len(), settings)).collect();
    Ok(Parsed { said, action: Action::Calls(calls.into_iter().zip(routes).collect()) })
}

/// What becomes of `call`, in a reply that makes `count` calls.
pub(crate) fn route(call: &ToolCall, count: usize, settings: &Settings) -> Route {
    let is_answer = call.name == FINAL_ANSWER;
    if is_answer && count > 1 {
        return Route::Refuse(ToolError::new(prompts::ANSWER_ALONE));
    }
    let toolbox = &settings.toolbox;
    let routed = toolbox.parse(&call.name, &call.arguments).and_then(|arguments| {
        if !is_answer || toolbox.position(FINAL_ANSWER).is_some() {
            return toolbox.check(&call.name, &arguments).map(|_| Route::Run(arguments));
        }
        let fields = arguments.fields();
        match fields.iter().find(|(name, _)| name == "answer") {
            Some((_, answer)) => Ok(Route::Answer(answer.clone())),
            None => Err(ToolError::new(prompts::ANSWER_MISSING)),
        }
    });
    routed.unwrap_or_else(Route::Refuse)
}

/// How many of the calls are to run.
pub(crate) fn runnable(routes: &[Route]) -> usize {
    routes.iter().filter(|route| matches!(route, Route::Run(_))).count()
}

/// `reply` with its reasoning, and `text` in place of all else.
pub(crate) fn saying(reply: &Message, text: &str) -> Message {
    let reasoning = reply.parts.iter().filter(|part| matches!(part, Part::Reasoning(_))).cloned();
    Message::new(Role::Assistant, reasoning.chain([Part::Text(text.to_owned())]).collect())
}
