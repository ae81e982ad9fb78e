//! An agent as another agent's tool.

use smolith_core::prompts;

use crate::driver::Parent;
use crate::{Agent, BoxFuture, Task, ToolError, Value};

/// Whatever takes tasks from a manager. Its conversation must be put [`under`](crate::Conversation::under)
/// `parent`, so that events, spending and the journal roll up.
pub trait Delegate: Send + Sync {
    /// Solves `task` and reports to the manager.
    fn solve(
        &self,
        task: String,
        variables: Vec<(String, Value)>,
        parent: Parent,
    ) -> BoxFuture<'_, Result<Value, ToolError>>;
}

impl Delegate for Agent {
    fn solve(
        &self,
        task: String,
        variables: Vec<(String, Value)>,
        parent: Parent,
    ) -> BoxFuture<'_, Result<Value, ToolError>> {
        Box::pin(async move {
            let failed =
                |error| ToolError::new(format!("{} failed: {error}", self.name().unwrap_or("The agent")));
            let task = Task::new(prompts::brief(&self.settings, &task).map_err(failed)?);
            let task = variables.into_iter().fold(task, |task, (name, value)| task.variable(name, value));
            let outcome = self.conversation().under(parent).run(task).await.map_err(failed)?;
            let work = self.parts.reports_steps.then(|| outcome.memory());
            prompts::report(&self.settings, outcome.ending(), outcome.answer(), work)
        })
    }
}
