//! Scripted agents, in a world that outlasts their crashes and remembers all that they did to it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use smolith::journal::Status;
use smolith::{
    Agent, AgentBuilder, BoxFuture, Conversation, Error, ErrorKind, Event, EventKind, Journal, Json, Model,
    Outcome, Result, Task, Tool, ToolError, ToolSpec, Usage, Value,
};
use smolith_core::message::{Message, Part, Role, ToolCall};
use smolith_core::model::{OnProgress, Reply, Request};

#[derive(Clone, Default)]
pub struct World {
    effects: Arc<Mutex<Vec<String>>>,
    prompts: Arc<Mutex<Vec<Request>>>,
    /// While it is set, a call with the text "slow" has its effect but does not return.
    pub is_slow: Arc<Mutex<bool>>,
}

impl World {
    /// A code agent with the tools `send` and `look`. The second is safe to repeat.
    pub fn coder(&self, steps: &[&str]) -> AgentBuilder {
        self.with_tools(Agent::code(self.model_of(steps)))
    }

    pub fn model_of(&self, steps: &[&str]) -> impl Model + use<> {
        Script(
            self.clone(),
            steps.iter().map(|code| Reply::from_text(format!("<code>\n{code}\n</code>"))).collect(),
        )
    }

    pub fn tool(&self, name: &'static str) -> impl Tool + use<> {
        Effect(self.clone(), name)
    }

    /// A tool-calling agent. Each step is a list of `[tool, arguments]`.
    pub fn caller(&self, steps: Json) -> AgentBuilder {
        let reply = |(step, calls): (usize, &Json)| {
            let calls = calls.as_array().unwrap().iter().enumerate().map(|(at, call)| {
                let name = call[0].as_str().unwrap();
                Part::ToolCall(ToolCall::new(format!("call-{step}-{at}"), name, call[1].to_string()))
            });
            Reply::new(Message::new(Role::Assistant, calls.collect()))
        };
        let replies = steps.as_array().unwrap().iter().enumerate().map(reply);
        self.with_tools(Agent::tool_calling(Script(self.clone(), replies.collect())))
    }

    /// A tool-calling agent that sends each of `texts` in a step of its own, then answers "done".
    pub fn sender(&self, texts: &[&str]) -> AgentBuilder {
        let sends = texts.iter().map(|text| json!([["send", {"text": text}]]));
        self.caller(sends.chain([json!([["final_answer", {"answer": "done"}]])]).collect())
    }

    fn with_tools(&self, agent: AgentBuilder) -> AgentBuilder {
        agent.tool(self.tool("send")).tool(self.tool("look"))
    }

    pub fn effects(&self) -> Vec<String> {
        self.effects.lock().clone()
    }

    pub fn model_calls(&self) -> usize {
        self.prompts.lock().len()
    }

    /// All that the model was last shown after the system prompt, its own replies left out.
    pub fn last_prompt(&self) -> String {
        let mut messages = self.prompts.lock().last().unwrap().messages.clone();
        messages.retain(|message| !matches!(message.role, Role::System | Role::Assistant));
        serde_json::to_string(&messages).unwrap()
    }

    /// Starts the run "r", and returns once its call with the text "slow" is under way.
    pub async fn start_slow(&self, agent: &Agent) -> tokio::task::JoinHandle<Result<Outcome>> {
        *self.is_slow.lock() = true;
        let mut conversation = agent.conversation().with_id("r");
        let run = tokio::spawn(async move { conversation.run("Go.").await });
        until(async || self.effects().iter().any(|effect| effect.ends_with("slow"))).await;
        run
    }

    /// Crashes the run "r" during its call with the text "slow".
    pub async fn crash_in_call(&self, agent: &Agent) {
        let run = self.start_slow(agent).await;
        run.abort();
        assert!(run.await.unwrap_err().is_cancelled());
        *self.is_slow.lock() = false;
    }
}

/// Its reply depends on the prompt alone, as it must to serve a resumed run. Past its end, it fails.
struct Script(World, Vec<Reply>);

impl Model for Script {
    fn id(&self) -> &str {
        "script"
    }

    fn generate<'a>(&'a self, request: &'a Request, _: OnProgress<'a>) -> BoxFuture<'a, Result<Reply>> {
        self.0.prompts.lock().push(request.clone());
        let step = request.messages.iter().filter(|message| message.role == Role::Assistant).count();
        Box::pin(async move {
            let mut reply =
                self.1.get(step).cloned().ok_or(Error::new(ErrorKind::Model, "the model is down"))?;
            reply.usage = Some(Usage::new(100, 10));
            Ok(reply)
        })
    }
}

struct Effect(World, &'static str);

impl Tool for Effect {
    fn spec(&self) -> ToolSpec {
        let parameters =
            json!({"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]});
        let mut spec = ToolSpec::new(self.1, "Has an effect.", parameters);
        spec.safe_to_repeat = self.1 == "look";
        spec
    }

    fn call(&self, arguments: Value) -> BoxFuture<'_, Result<Value, ToolError>> {
        Box::pin(async move {
            let text = arguments.to_json()["text"].as_str().unwrap().to_owned();
            self.0.effects.lock().push(format!("{} {text}", self.1));
            while text == "slow" && *self.0.is_slow.lock() {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            Ok(text.to_uppercase().into())
        })
    }
}

pub trait Build {
    fn on(self, journal: &Journal) -> Agent;

    /// As the managed agent `clerk`.
    fn clerk(self) -> Agent;
}

impl Build for AgentBuilder {
    fn on(self, journal: &Journal) -> Agent {
        self.journal(journal.clone()).build().unwrap()
    }

    fn clerk(self) -> Agent {
        self.name("clerk").description("Helps.").build().unwrap()
    }
}

/// Takes a turn of the run "r", from a fresh start.
pub async fn run(agent: &Agent) -> Result<Outcome> {
    agent.conversation().with_id("r").run("Go.").await
}

/// Ends the turn at the first event that `is_fatal`, with nothing more written, as `kill -9` would.
/// Says whether there was one.
pub async fn crash(
    conversation: Conversation,
    task: impl Into<Task>,
    is_fatal: impl Fn(&Event) -> bool + Send + Sync + 'static,
) -> bool {
    let task = task.into();
    let mut conversation = conversation.on_event(move |event| {
        if is_fatal(event) {
            std::panic::resume_unwind(Box::new(()));
        }
    });
    tokio::spawn(async move { conversation.run(task).await.unwrap() }).await.is_err()
}

pub fn step_starts(number: u32) -> impl Fn(&Event) -> bool {
    move |event| event.step == number && matches!(event.kind, EventKind::StepStarted { .. })
}

pub async fn until(holds: impl AsyncFn() -> bool) {
    let wait = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), wait).await.expect("waited in vain");
}

pub async fn until_status(journal: &Journal, status: Status) {
    until(async || journal.run("r").await.is_ok_and(|run| run.status == status)).await;
}

#[track_caller]
pub fn assert_has(text: impl ToString, part: &str) {
    assert!(text.to_string().contains(part), "{part:?} is not in {}", text.to_string());
}
