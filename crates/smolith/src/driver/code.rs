//! Running code, and keeping its sandbox in step with the journal.

use std::sync::Arc;

use parking_lot::Mutex;
use smolith_core::approval::display::with_plain_line_ends;
use smolith_core::attachment::Content;
use smolith_core::code::{Checkpoint, CodeOutcome, Host, Session, Setup};
use smolith_core::prompts;

use super::approve::{Question, Verdict};
use super::calls::Calls;
use super::{Driver, Flow, Scope, Stop};
use crate::{BoxFuture, Error, ErrorKind, EventKind, Result, ToolError, Value};

/// A conversation's interpreter, once it has one.
pub(crate) type Sandbox = Arc<tokio::sync::Mutex<Option<Box<dyn Session>>>>;

impl Driver {
    /// Readies the sandbox for the turn, before any token is spent on code that could not run.
    pub(super) async fn prepare_sandbox(&self, resumed: bool, contents: &[Content]) -> Flow<()> {
        let scope = &self.scope;
        let Some(launcher) = &scope.agent.parts.launcher else { return Ok(()) };
        if scope.recorder().is_some_and(|recorder| !recorder.runs_code()) {
            return Ok(());
        }
        let settings = &scope.agent.settings;
        let tools = settings.toolbox.specs().cloned().collect();
        let mut setup = Setup { tools, imports: settings.imports.clone(), ..Setup::default() };

        let mut sandbox = self.sandbox.lock().await;
        if sandbox.is_some() && resumed {
            return Ok(());
        }
        let session = match sandbox.take() {
            Some(mut session) => {
                // The sandbox may be older than the run, whose journal then has none of its state.
                if scope.recorder().is_some_and(|recorder| !recorder.follows_earlier_work(scope.path())) {
                    session.forget_checkpoints();
                }
                sandbox.insert(session)
            }
            None => sandbox.insert(self.restore(launcher.launch().await?, &setup).await?),
        };
        let key = format!("prepared/{}", scope.path());
        if scope.has_recorded(&key) {
            return Ok(());
        }
        let tables = self.table_variables(contents).await?;
        (setup.variables, setup.files) =
            ([scope.task.variables.clone(), tables].concat(), scope.task.files.clone());
        session.prepare(setup).await?;
        self.record_with(self.checkpoint(&mut sandbox).await?, &key, &true);
        Ok(scope.commit().await?)
    }

    /// Brings a new `session` to the state that the journal has, if it has one.
    async fn restore(&self, mut session: Box<dyn Session>, setup: &Setup) -> Flow<Box<dyn Session>> {
        let Some(recorder) = self.scope.recorder() else { return Ok(session) };
        let parts = recorder.guest_parts(self.scope.path()).await?;
        if parts.is_empty() && !recorder.follows_earlier_work(self.scope.path()) {
            return Ok(session);
        }
        session.prepare(setup.clone()).await?;
        let lost = session.restore(parts).await?;
        if !lost.is_empty() {
            self.scope.warn(&prompts::not_restored(&lost));
            self.scope.tell_model(prompts::not_restored(&lost));
        }
        Ok(session)
    }

    /// What changed in the sandbox, if a journal wants to know.
    async fn checkpoint(&self, sandbox: &mut Option<Box<dyn Session>>) -> Flow<Checkpoint> {
        let is_wanted = self.scope.recorder().is_some_and(|recorder| !recorder.is_replay());
        // If this is cut short the changes are lost, so the session must go too, and be restored from the journal.
        let Some(mut session) = sandbox.take_if(|_| is_wanted) else { return Ok(Checkpoint::new()) };
        let changes = session.checkpoint(&|text| self.scope.warn(text)).await?;
        *sandbox = Some(session);
        Ok(changes)
    }

    fn record_with(&self, changes: Checkpoint, key: &str, value: &impl serde::Serialize) {
        if let Some(recorder) = self.scope.recorder() {
            recorder.note_with_guest(key, value, self.scope.path(), changes);
        }
    }

    pub(super) async fn run_code(&self, thought: String, code: String) -> Flow<CodeOutcome> {
        let (scope, key) = (&self.scope, self.key("outcome"));
        if let Some(outcome) = scope.recall(&key)? {
            return Ok(outcome);
        }
        if let Some(recorder) = scope.recorder() {
            recorder.expect_work(&format!("the code of step {}", scope.step_id()), true)?;
        }
        scope.emit(|| EventKind::Code { thought, code: with_plain_line_ends(&code) });

        let (outcome, changes) = match self.approved_code(code).await? {
            Ok(code) => self.execute(&code).await?,
            Err(reason) => (CodeOutcome { error: Some(reason), ..CodeOutcome::default() }, Checkpoint::new()),
        };

        for file in &outcome.files {
            scope.emit(|| EventKind::FileWritten { name: file.name().to_owned(), size: file.data().len() });
            scope.recorder().inspect(|recorder| recorder.note_file(file));
            scope.results().files.insert(file.name().to_owned(), file.clone());
        }
        self.record_with(changes, &key, &outcome);
        scope.commit().await?;
        Ok(outcome)
    }

    /// The code that may run, or what the model is told instead.
    async fn approved_code(&self, code: String) -> Flow<Result<String, String>> {
        let (scope, id) = (&self.scope, format!("{}.code", self.scope.step_id()));
        if !scope.has_asked(&id)
            && (!scope.agent.parts.code_needs_approval || scope.is_approved_for_run(None))
        {
            return Ok(Ok(code));
        }
        let shown = Value::from(with_plain_line_ends(&code));
        let mut question = Question::open(scope, &id, None, [&code.into(), &Value::default(), &shown])?;
        let code = match question.decide().await? {
            Verdict::Rejected(reason) => return Ok(Err(reason)),
            Verdict::Approved(None) => question.request.shown.to_string(),
            Verdict::Approved(Some(edit)) => {
                let code = Value::from(edit).to_string();
                scope.tell_model(prompts::edited("your code", &code));
                code
            }
        };
        question.settle().await.map(|()| Ok(code))
    }

    async fn execute(&self, code: &str) -> Flow<(CodeOutcome, Checkpoint)> {
        let host = StepHost { scope: &self.scope, calls: Calls::new(&self.scope)?, stop: Mutex::default() };
        let mut sandbox = self.sandbox.lock().await;
        let session = sandbox
            .as_mut()
            .ok_or_else(|| Error::new(ErrorKind::Executor, "the sandbox is gone: resume the run"))?;
        let outcome = session.run(code, &host).await;
        if let Some(stop) = host.stop.into_inner() {
            return Err(stop);
        }
        let mut outcome = outcome?;
        host.calls.close().await?;
        if let Some(problem) = outcome
            .value
            .as_ref()
            .filter(|_| outcome.is_final)
            .and_then(|answer| host.calls.ledger.misuse(answer))
        {
            (outcome.error, outcome.value, outcome.is_final) = (Some(problem), None, false);
        }
        Ok((outcome, self.checkpoint(&mut sandbox).await?))
    }
}

/// What one step of code can reach.
struct StepHost<'a> {
    scope: &'a Scope,
    calls: Calls,
    /// Why a call stopped the step. The session can carry only an error.
    stop: Mutex<Option<Stop>>,
}

impl Host for StepHost<'_> {
    fn printed(&self, text: &str) {
        self.scope.emit(|| EventKind::Printed { text: text.to_owned() });
    }

    fn warn(&self, text: &str) {
        self.scope.warn(text);
    }

    fn call<'a>(
        &'a self,
        tool: &'a str,
        arguments: Value,
    ) -> BoxFuture<'a, Result<Result<Value, ToolError>>> {
        Box::pin(async move {
            let stopped = self.stop.lock().clone();
            let stop = match stopped {
                Some(stop) => stop,
                None => match self.calls.call(tool, arguments, !smolith_exec::is_concurrent_call()).await {
                    Ok(result) => return Ok(result),
                    Err(stop) => self.stop.lock().insert(stop).clone(),
                },
            };
            // The code's other threads may have calls under way, whose outcome must not be lost.
            drop(self.scope.running_tools().write().await);
            Err(stop.into_error())
        })
    }
}
