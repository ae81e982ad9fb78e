//! A model that gives prepared replies and keeps what it was asked, and tools for it to call.

use std::sync::{Arc, Mutex};

use smolith::models::{Message, OnProgress, Part, Reply, Request, Role, ToolCall};
use smolith::{
    BoxFuture, Error, Event, EventKind, Json, Model, Result, Tool, ToolError, ToolSpec, Usage, Value, tool,
};

type Replier = dyn Fn(usize, &Request) -> Result<Reply> + Send + Sync;

#[derive(Clone)]
pub struct Script {
    reply: Arc<Replier>,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Script {
    pub fn of(replies: impl IntoIterator<Item = Reply>) -> Self {
        let replies: Vec<_> = replies.into_iter().collect();
        Self::with(move |at, _| replies.get(at).cloned().ok_or_else(|| Error::config("the script has ended")))
    }

    pub fn with(reply: impl Fn(usize, &Request) -> Result<Reply> + Send + Sync + 'static) -> Self {
        Self { reply: Arc::new(reply), requests: Arc::default() }
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    /// All that request `at` says after the model's last reply.
    pub fn told(&self, at: usize) -> String {
        let messages = &self.requests()[at].messages;
        let after =
            messages.iter().rposition(|message| matches!(message.role, Role::Assistant | Role::System));
        text_of(&messages[after.unwrap() + 1..])
    }
}

pub fn text_of(messages: &[Arc<Message>]) -> String {
    let texts = messages.iter().flat_map(|message| &message.parts).filter_map(|part| match part {
        Part::Text(text) => Some(text.as_str()),
        Part::ToolResult(result) => Some(result.text.as_str()),
        _ => None,
    });
    texts.collect::<Vec<_>>().join("\n")
}

impl Model for Script {
    fn id(&self) -> &str {
        "script"
    }

    fn generate<'a>(&'a self, request: &'a Request, _: OnProgress<'a>) -> BoxFuture<'a, Result<Reply>> {
        let mut requests = self.requests.lock().unwrap();
        requests.push(request.clone());
        let reply = (self.reply)(requests.len() - 1, request).map(|mut reply| {
            reply.usage = Some(Usage::new(100, 10));
            reply
        });
        Box::pin(async { reply })
    }
}

pub fn code(code: &str) -> Reply {
    Reply::from_text(format!("<code>\n{code}\n</code>"))
}

pub fn calls(calls: &[(&str, &str)]) -> Reply {
    let call = |(at, (name, arguments)): (usize, &(&str, &str))| {
        Part::ToolCall(ToolCall::new(format!("c{at}"), *name, *arguments))
    };
    Reply::new(Message::new(Role::Assistant, calls.iter().enumerate().map(call).collect()))
}

pub fn answer(answer: Json) -> Reply {
    calls(&[("final_answer", &serde_json::json!({"answer": answer}).to_string())])
}

/// Adds two numbers.
#[tool]
pub fn add(
    /// The first.
    a: i64,
    /// The second, 1 if left out.
    b: Option<i64>,
) -> i64 {
    a + b.unwrap_or(1)
}

/// A tool with an effect: it keeps each text that it is sent. Those that start with `!` need approval.
#[derive(Clone, Default)]
pub struct Outbox(Arc<Mutex<Vec<String>>>);

impl Outbox {
    pub fn sent(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}

impl Tool for Outbox {
    fn spec(&self) -> ToolSpec {
        let parameters = serde_json::json!({"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]});
        ToolSpec::new("send", "Sends a text.", parameters)
    }

    fn call(&self, arguments: Value) -> BoxFuture<'_, Result<Value, ToolError>> {
        self.0.lock().unwrap().push(arguments.to_json()["text"].as_str().unwrap().to_owned());
        Box::pin(async { Ok("sent".into()) })
    }

    fn needs_approval<'a>(&'a self, arguments: &'a Value) -> BoxFuture<'a, bool> {
        Box::pin(async { arguments.to_json()["text"].as_str().unwrap().starts_with('!') })
    }
}

/// A listener, and the events that it has heard.
pub fn recording() -> (impl Fn(&Event) + Send + Sync + 'static, Arc<Mutex<Vec<Event>>>) {
    let events = Arc::new(Mutex::new(Vec::new()));
    let heard = events.clone();
    (move |event: &Event| heard.lock().unwrap().push(event.clone()), events)
}

pub fn type_of(kind: &EventKind) -> String {
    serde_json::to_value(kind).unwrap()["type"].as_str().unwrap().to_owned()
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
