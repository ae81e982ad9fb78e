//! An agent as another agent's tool.

use smolith_core::call::{Call, Prepared};
use smolith_core::prompts;

use crate::driver::Parent;
use crate::{Agent, BoxFuture, Task, ToolError, Value};

/// Whatever takes tasks from a manager. Its conversation must be put [`under`](crate::Conversation::under)
/// `parent`, so that events, spending and the journal roll up.
pub trait Delegate: Send + Sync {
    /// Settles what the agent will get: a `task`, and perhaps `additional_args`.
    fn prepare(&self, call: Call) -> BoxFuture<'_, Result<Prepared, ToolError>>;

    /// Solves the task and reports to the manager.
    fn solve(&self, call: Prepared, parent: Parent) -> BoxFuture<'_, Result<Value, ToolError>>;
}

impl Delegate for Agent {
    fn prepare(&self, call: Call) -> BoxFuture<'_, Result<Prepared, ToolError>> {
        Box::pin(std::future::ready(
            call.parameters.confirm_as_data(&call.arguments, true).map(Prepared::from),
        ))
    }

    fn solve(&self, call: Prepared, parent: Parent) -> BoxFuture<'_, Result<Value, ToolError>> {
        let fields = call.arguments.fields();
        let field = |name| fields.iter().find(|(found, _)| found == name).map(|(_, value)| value);
        let task = field("task").map(Value::to_string).unwrap_or_default();
        let variables = field("additional_args").map(Value::fields).unwrap_or_default();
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
