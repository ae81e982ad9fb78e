//! Filling in a step: what the reply asks for, and what the model is told came of it.

use crate::code::CodeOutcome;
use crate::memory::{ActionStep, Memory, Mistake, MistakeKind};
use crate::message::{Message, Part, Role, ToolCall, ToolResult};
use crate::model::Reply;
use crate::reply::{defines, find_calls, find_code, without_reasoning};
use crate::settings::{Settings, Style};
use crate::text::head_and_tail;
use crate::tool::{FINAL_ANSWER, ToolError};
use crate::{Json, Value, prompts};

/// What a reply asks for.
pub enum Action {
    Code { thought: String, code: String },
    Calls(Vec<(String, Value)>),
}

/// Reads the action out of `reply`. If there is none, `step` says why.
pub fn action(step: &mut ActionStep, reply: Reply, settings: &Settings) -> Option<Action> {
    let text = reply.message.text();
    let found = match settings.style {
        _ if reply.truncated => Err(prompts::CUT_OFF.to_owned()),
        Style::Code => code_action(step, &reply.message, &text, settings),
        Style::ToolCalling => call_action(step, &reply.message, &text, settings),
    };
    found
        .map_err(|problem| {
            if step.code.is_none() {
                step.reply =
                    Some(saying(&reply.message, &head_and_tail(&text, settings.observation_limit())));
            }
            step.error = Some(Mistake::new(MistakeKind::Parsing, problem));
        })
        .ok()
}

fn code_action(
    step: &mut ActionStep,
    reply: &Message,
    text: &str,
    settings: &Settings,
) -> Result<Action, String> {
    let (open, close) = &settings.code_tags;
    if settings.code_in_json
        && let Ok(fields) = serde_json::from_str::<Json>(without_reasoning(text))
        && let Some(code) = fields["code"].as_str()
    {
        let is_wrapped = code.starts_with(open) || code.starts_with("```");
        let unwrapped = find_code(code, (open, close)).filter(|_| is_wrapped);
        let code = unwrapped.map_or_else(|| code.to_owned(), |found| found.code);
        (step.reply, step.code) = (Some(saying(reply, without_reasoning(text))), Some(code.clone()));
        return Ok(Action::Code { thought: fields["thought"].as_str().unwrap_or_default().to_owned(), code });
    }
    let found = find_code(text, (open, close)).ok_or_else(|| prompts::no_code(open, close))?;
    // The model sees a well-formed reply again, and nothing that it made up after its code.
    let tidy = format!("{}\n{open}\n{}\n{close}", found.thought, found.code);
    step.reply = Some(saying(reply, tidy.trim_start()));
    step.code = Some(found.code.clone());
    if let Some(tool) = settings.toolbox.specs().find(|tool| defines(&found.code, &tool.name)) {
        return Err(prompts::redefined(tool));
    }
    Ok(Action::Code { thought: found.thought, code: found.code })
}

fn call_action(
    step: &mut ActionStep,
    reply: &Message,
    text: &str,
    settings: &Settings,
) -> Result<Action, String> {
    step.calls = reply.tool_calls().cloned().collect();
    step.reply = Some(reply.clone());
    if step.calls.is_empty() {
        let (written, said) = find_calls(text)?;
        let call = |(index, (name, arguments))| {
            ToolCall::new(format!("call_{}_{index}", step.number), name, arguments)
        };
        step.calls = written.into_iter().enumerate().map(call).collect();
        step.reply = Some(saying(reply, said));
    }
    if step.calls.is_empty() {
        return Err(prompts::NO_CALL.to_owned());
    }
    let runnable = step.calls.iter().filter_map(|call| match route(call, step, settings) {
        Route::Run(arguments) => Some((call.name.clone(), arguments)),
        Route::Refuse(_) | Route::Answer(_) => None,
    });
    Ok(Action::Calls(runnable.collect()))
}

/// What becomes of one call in a reply.
pub enum Route {
    Run(Value),
    Refuse(ToolError),
    Answer(Value),
}

pub fn route(call: &ToolCall, step: &ActionStep, settings: &Settings) -> Route {
    let is_answer = call.name == FINAL_ANSWER;
    if is_answer && step.calls.len() > 1 {
        return Route::Refuse(ToolError::new(prompts::ANSWER_ALONE));
    }
    let toolbox = &settings.toolbox;
    let routed = toolbox.parse(&call.name, &call.arguments).and_then(|arguments| {
        if !is_answer || toolbox.position(FINAL_ANSWER).is_some() {
            return Ok(Route::Run(toolbox.check(&call.name, &arguments)?.1));
        }
        let fields = arguments.fields();
        match fields.iter().find(|(name, _)| name == "answer") {
            Some((_, answer)) => Ok(Route::Answer(answer.clone())),
            None => Err(ToolError::new(prompts::ANSWER_MISSING)),
        }
    });
    routed.unwrap_or_else(Route::Refuse)
}

/// Records `results`, which belong to those of the step's calls that could run.
pub fn calls(step: &mut ActionStep, results: Vec<Result<Value, ToolError>>, settings: &Settings) {
    let limit = settings.observation_limit() / step.calls.len().max(1);
    let mut results = results.into_iter();
    for call in step.calls.clone() {
        let result = match route(&call, step, settings) {
            Route::Answer(answer) => Ok(answer),
            Route::Refuse(error) => Err((MistakeKind::ToolCall, error.message().to_owned())),
            Route::Run(_) => match results.next() {
                Some(result) => result.map_err(|error| (MistakeKind::ToolFailure, error.to_string())),
                None => continue,
            },
        };
        let result = match result {
            Ok(answer) if call.name == FINAL_ANSWER => {
                (step.output, step.is_final) = (Some(answer), true);
                ToolResult::new(&call, "Received.", false)
            }
            Ok(value) => {
                step.media.extend(value.media());
                let limit = limit.max(settings.observation_limit() / 8);
                ToolResult::new(&call, head_and_tail(&value.to_string(), limit), false)
            }
            Err((kind, problem)) => {
                let problem = head_and_tail(&problem, limit.max(500));
                step.error.get_or_insert_with(|| Mistake::new(kind, format!("{}: {problem}", call.name)));
                ToolResult::new(&call, format!("Error: {problem}"), true)
            }
        };
        step.results.push(result);
    }
}

/// Records what the step's code did.
pub fn code(step: &mut ActionStep, outcome: CodeOutcome, settings: &Settings, memory: &mut Memory) {
    let limit = settings.observation_limit();
    let mut told = Vec::new();
    if !outcome.printed.trim().is_empty() {
        told.push(within(outcome.printed.trim_end(), limit, "_printed"));
    }
    step.media = outcome.media;
    if let Some(value) = outcome.value.as_ref().filter(|_| !outcome.is_final) {
        told.push(within(&prompts::show(value), limit / 2, "_"));
        step.media.extend(value.media());
        if outcome.printed.is_empty() {
            told.push(prompts::GO_ON.to_owned());
        }
    }
    if told.is_empty() && outcome.error.is_none() && !outcome.is_final {
        told.push(prompts::NOTHING_PRINTED.to_owned());
    }
    step.observation = (!told.is_empty()).then(|| told.join("\n"));
    let traceback =
        outcome.error.map(|traceback| head_and_tail(traceback.trim_end(), limit / 2).into_owned());
    step.error = traceback.map(|traceback| Mistake::new(MistakeKind::Execution, traceback));
    (step.output, step.is_final) = (outcome.value, outcome.is_final && step.error.is_none());
    if !outcome.variables.is_empty() {
        memory.variables = outcome.variables;
    }
}

/// `text` cut to `limit`, with a pointer to the variable that holds all of it.
fn within(text: &str, limit: usize, variable: &str) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    format!("{}\n[In your next step, the variable `{variable}` holds all of it.]", head_and_tail(text, limit))
}

/// `reply` with its reasoning, and `text` in place of all else.
pub fn saying(reply: &Message, text: &str) -> Message {
    let reasoning = reply.parts.iter().filter(|part| matches!(part, Part::Reasoning(_))).cloned();
    Message::new(Role::Assistant, reasoning.chain([Part::Text(text.to_owned())]).collect())
}
