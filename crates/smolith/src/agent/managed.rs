//! An agent as another agent's tool.

use smolith_core::call::{Call, Prepared};
use smolith_core::prompts;

use crate::driver::Parent;
use crate::{Agent, BoxFuture, Task, ToolError, Value};

/// Whatever takes tasks from a manager. Its conversation must be put [`under`](crate::Conversation::under)
/// `parent`, so that events, spending and the journal roll up.
pub trait Delegate: Send + Sync {
    /// Settles what the agent will get: a `task`, and perhaps `additional_args` and `images`.
    fn prepare(&self, call: Call) -> BoxFuture<'_, Result<Prepared, ToolError>>;

    /// Whether it knows the manager's variables, and so replaces their names in a call by itself.
    fn looks_up_names(&self) -> bool {
        true
    }

    /// Solves the task and reports to the manager.
    fn solve(&self, call: Prepared, parent: Parent) -> BoxFuture<'_, Result<Value, ToolError>>;
}

impl Delegate for Agent {
    fn looks_up_names(&self) -> bool {
        false
    }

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
        let images = field("images").cloned().unwrap_or_default();
        Box::pin(async move {
            let items = images.wire().0.as_array().into_iter().flatten();
            if items.map(|item| images.part(item)).any(|item| item.media().is_empty()) {
                let problem =
                    "`images` takes images, or the names of variables that hold one. Name a file in the task";
                return Err(ToolError::new(problem).raised_as("TypeError"));
            }
            let failed =
                |error| ToolError::new(format!("{} failed: {error}", self.name().unwrap_or("The agent")));
            let task = Task::new(prompts::brief(&self.settings, &task).map_err(failed)?);
            let task = variables.into_iter().fold(task, |task, (name, value)| task.variable(name, value));
            let task = images.media().into_iter().fold(task, Task::media);
            let outcome = self.conversation().under(parent).run(task).await.map_err(failed)?;
            let work = self.parts.reports_steps.then(|| outcome.memory());
            prompts::report(&self.settings, outcome.ending(), outcome.answer(), work)
        })
    }
}
