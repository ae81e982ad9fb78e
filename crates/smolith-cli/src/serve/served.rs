//! What a server needs of an agent. A Rust [`Agent`] is one such thing, and a Python agent another.

use std::sync::Arc;

use serde::Serialize;
use smolith::internal::Listener;
use smolith::{
    Agent, Approval, BoxFuture, Cancel, Conversation, Decision, File, Journal, Json, Media, Result, Task,
    ToolSpec,
};
use smolith_core::settings::Style;

pub type Approver = Arc<dyn Fn(Approval) -> BoxFuture<'static, Decision> + Send + Sync>;

/// An agent that can hold many conversations at once.
pub trait Served: Send + Sync {
    fn about(&self) -> About;

    /// A conversation with a memory and a sandbox of its own.
    fn converse(&self) -> Box<dyn Talk>;

    /// An agent with the same sandbox and tools, to run a client's code. `None` if code would not be confined.
    fn interpreter(&self) -> Option<Agent>;
}

/// One conversation. Its results are read from its events and its journal.
pub trait Talk: Send {
    fn take_turn(&mut self, turn: Turn) -> BoxFuture<'_, Result<()>>;
}

#[derive(Debug, Clone, Serialize)]
pub struct About {
    pub name: Option<String>,
    pub description: Option<String>,
    /// Tools and managed agents.
    pub tools: Vec<Arc<ToolSpec>>,
}

/// What a client asks.
#[derive(Debug, Clone, Default)]
pub struct Request {
    pub text: String,
    pub files: Vec<File>,
    pub media: Vec<Media>,
    pub output_schema: Option<Json>,
}

pub struct Turn {
    pub run_id: String,
    /// `None` resumes the run's last turn.
    pub request: Option<Request>,
    pub journal: Journal,
    pub listener: Listener,
    pub approver: Approver,
    pub cancel: Cancel,
}

impl Turn {
    /// Has `agent` take this turn in `conversation`. An approver of its own comes before the server's.
    pub fn attach(&self, conversation: &mut Conversation, agent: Agent) {
        let agent = if agent.has_approver() { agent } else { agent.with_approver(self.approver.clone()) };
        conversation.set_agent(agent.with_journal(self.journal.clone()));
        conversation.set_id(self.run_id.clone());
        conversation.set_listener(Some(self.listener.clone()));
        conversation.cancel_on(self.cancel.clone());
    }
}

impl Request {
    /// Adds to `task` all that came with the text.
    pub fn furnish(&self, task: Task) -> Task {
        let task = self.files.iter().cloned().fold(task, Task::attach);
        let task = self.media.iter().cloned().fold(task, Task::media);
        self.output_schema.iter().cloned().fold(task, Task::output_schema)
    }
}

impl About {
    pub fn of(agent: &Agent) -> Self {
        Self {
            name: agent.name().map(str::to_owned),
            description: agent.description().map(str::to_owned),
            tools: agent.settings().toolbox.specs().cloned().collect(),
        }
    }
}

/// An agent from the command's flags, and the record of them that lets `smolith resume` build it again.
pub struct Configured {
    pub agent: Agent,
    pub setup: Json,
}

impl Served for Configured {
    fn about(&self) -> About {
        About::of(&self.agent)
    }

    fn converse(&self) -> Box<dyn Talk> {
        let mut conversation = self.agent.conversation();
        conversation.set_setup(self.setup.clone());
        Box::new((self.agent.clone(), conversation))
    }

    fn interpreter(&self) -> Option<Agent> {
        (self.agent.settings().style == Style::Code).then(|| self.agent.clone())
    }
}

impl Talk for (Agent, Conversation) {
    fn take_turn(&mut self, turn: Turn) -> BoxFuture<'_, Result<()>> {
        let (agent, conversation) = self;
        turn.attach(conversation, agent.clone());
        Box::pin(async move {
            match turn.request {
                Some(request) => conversation.run(request.furnish(Task::new(&request.text))).await.map(drop),
                None => conversation.resume().await.map(drop),
            }
        })
    }
}
