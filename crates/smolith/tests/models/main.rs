//! One conformance suite for every provider, streamed and not, against a scripted server.

mod agents;
mod faults;
mod learning;
mod media;
mod replies;
mod server;
mod sharing;
#[path = "../../../../tests/support/skip.rs"]
mod skip;
mod wire;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use smolith::models::{
    ApiModel, ApiModelBuilder, Expect, Message, Part, Progress, Reply, Request, Role, ToolResult,
};
use smolith::{Model, Result, ToolSpec};

use server::{Answer, Server};
use wire::{Say, Wire};

const KEY: &str = "sk-very-secret";

const PROVIDERS: &[(&str, Wire)] = &[
    ("openai", Wire::Chat),
    ("azure", Wire::Chat),
    ("huggingface", Wire::Chat),
    ("ollama", Wire::Chat),
    ("vllm", Wire::Chat),
    ("llamacpp", Wire::Chat),
    ("openrouter", Wire::Chat),
    ("deepseek", Wire::Chat),
    ("groq", Wire::Chat),
    ("mistral", Wire::Chat),
    ("together", Wire::Chat),
    ("xai", Wire::Chat),
    ("openai/responses", Wire::Responses),
    ("anthropic", Wire::Anthropic),
    ("gemini", Wire::Gemini),
    #[cfg(feature = "bedrock")]
    ("bedrock", Wire::Bedrock),
];

/// One provider, streamed or not, with a server of its own.
struct Case {
    provider: &'static str,
    wire: Wire,
    stream: bool,
    server: Server,
    news: Mutex<Vec<Progress>>,
}

async fn for_every_provider(test: impl AsyncFn(&Case)) {
    for_providers(|_, _| true, test).await;
}

async fn for_providers(wanted: impl Fn(&str, Wire) -> bool, test: impl AsyncFn(&Case)) {
    let mut cases = Vec::new();
    for &(provider, wire) in PROVIDERS.iter().filter(|(provider, wire)| wanted(provider, *wire)) {
        for stream in [false, true] {
            cases.push(Case::new(provider, wire, stream).await);
        }
    }
    assert!(!cases.is_empty());
    join_all(cases.iter().map(|case| test(case))).await;
}

impl Case {
    async fn new(provider: &'static str, wire: Wire, stream: bool) -> Self {
        Self { provider, wire, stream, server: Server::start().await, news: Mutex::default() }
    }

    fn builder(&self) -> ApiModelBuilder {
        ApiModel::builder(format!("{}/test-model", self.provider))
            .api_base(&self.server.base)
            .api_key(KEY)
            .region("us-east-1")
            .retry_delay(Duration::from_millis(1))
    }

    fn model(&self) -> ApiModel {
        self.builder().build().unwrap()
    }

    fn answer(&self, say: &Say) -> Answer {
        self.wire.answer(say, self.stream)
    }

    fn will_say(&self, say: &Say) {
        self.server.will(self.answer(say));
    }

    fn will_fail(&self, status: u16, message: &str) {
        self.server.will(self.wire.failure(status, message));
    }

    async fn ask(&self, model: &impl Model, request: &Request) -> Result<Reply> {
        let mut request = request.clone();
        request.stream = self.stream;
        model.generate(&request, &|news| self.news.lock().unwrap().push(news)).await
    }

    /// The text that a watcher is left with.
    fn shown(&self) -> String {
        self.news.lock().unwrap().iter().fold(String::new(), |shown, news| match news {
            Progress::Text(text) => shown + text,
            Progress::Retry(_) => String::new(),
            _ => shown,
        })
    }

    fn retries(&self) -> usize {
        self.news.lock().unwrap().iter().filter(|news| matches!(news, Progress::Retry(_))).count()
    }

    fn warnings(&self) -> usize {
        self.news.lock().unwrap().iter().filter(|news| matches!(news, Progress::Warning(_))).count()
    }

    /// The body of the latest request, as text.
    fn sent(&self) -> String {
        self.server.bodies().last().unwrap().to_string()
    }
}

/// Says which case failed.
impl Drop for Case {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let (requests, news) = (self.server.bodies().len(), self.news.lock().unwrap());
            eprintln!(
                "{} stream={}: {requests} requests, then {:?}",
                self.provider,
                self.stream,
                news.last()
            );
        }
    }
}

fn question() -> Request {
    Request::new([Message::from_text(Role::System, "Be brief."), Message::from_text(Role::User, "Hello?")])
}

fn question_with_tools() -> Request {
    let parameters = json!({"type": "object", "properties": {"city": {"type": "string"}}});
    let mut request = question();
    request.tools = vec![Arc::new(ToolSpec::new("weather", "Tells the weather.", parameters))];
    request.expect = Expect::ToolCalls;
    request
}

/// The request that follows a reply: each of its calls is answered, or else the user speaks.
fn follow_up(request: &Request, reply: &Reply) -> Request {
    let results: Vec<_> = reply
        .message
        .tool_calls()
        .map(|call| Part::ToolResult(ToolResult::new(call, "sunny", false)))
        .collect();
    let next = if results.is_empty() {
        Message::from_text(Role::User, "And?")
    } else {
        Message::new(Role::Tool, results)
    };
    let mut request = request.clone();
    request.messages.extend([Arc::new(reply.message.clone()), Arc::new(next)]);
    request
}

fn reasoning(reply: &Reply) -> String {
    let thoughts = reply.message.parts.iter().filter_map(|part| match part {
        Part::Reasoning(reasoning) => Some(reasoning.text.as_str()),
        _ => None,
    });
    thoughts.collect()
}
