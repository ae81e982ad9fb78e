//! Lets Python's callbacks and overridden methods take part in the loop.

use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use smolith::internal::{Hooks, Stepper};
use smolith::memory::{ActionStep, Step};
use smolith::models::{Message, Reply};
use smolith::{BoxFuture, Error, ErrorKind, Memory, Result, Value};
use tokio::sync::{mpsc, oneshot};

use crate::job::Job;
use crate::json;
use crate::message::messages;
use crate::port::{Port, REDIRECT};
use crate::runtime::lock;
use crate::steps::{self, Edits, MemoryChanged, Shown};
use crate::value::Crossing;

messages! {
    /// For an overridden `step`. Answered with the step's record and its output.
    request TakeStep { number: u32, step: LoopStep }
    /// For an overridden `write_memory_to_messages`. Answered with the prompt.
    request WriteHistory {}
    /// For an overridden `provide_final_answer`. Answered with a reply.
    request Conclude {}
    /// Answered with the reason to refuse the answer, if there is one.
    request CheckAnswer { answer: Crossing }
    request RunCallbacks {}
    /// Answered with what users have changed in memory.
    request CollectEdits {}
    /// The callbacks are done with the step.
    news StepFinished {}
    /// What an overridden `step` yielded.
    news StreamItem { item: Py<PyAny> }
}

/// The hooks that Python has work for.
#[derive(Clone, Copy, serde::Deserialize)]
pub struct Wanted {
    callbacks: bool,
    check: bool,
    conclude: bool,
    history: bool,
    take_step: bool,
}

pub struct PythonHooks {
    pub port: Port,
    pub shown: Arc<Mutex<Shown>>,
    pub wanted: Wanted,
}

impl PythonHooks {
    /// Brings Python's memory up to date before its code looks at it.
    fn show(&self, memory: &Memory) {
        self.unseen(memory).into_iter().for_each(|update| self.port.tell(update));
    }

    fn unseen(&self, memory: &Memory) -> Option<MemoryChanged> {
        Some(lock(&self.shown).update(memory))
            .filter(|change| !change.records.is_empty() || change.system_prompt.is_some())
    }
}

struct StepRequest {
    edits: Edits,
    /// The port of the thread that asks, since the run's own thread may be that very one.
    port: Port,
    taken: oneshot::Sender<Result<ActionStep>>,
}

/// Lets an overridden `step` have the loop take the step after all.
#[pyclass(frozen, module = "smolith._native")]
pub struct LoopStep {
    requests: mpsc::UnboundedSender<StepRequest>,
    port: Port,
}

#[pymethods]
impl LoopStep {
    /// A job whose result is the step's record.
    fn take(&self, edits: &Bound<'_, PyAny>) -> PyResult<Job> {
        let (requests, edits) = (self.requests.clone(), Edits::read(edits)?);
        Job::new(|port| async move {
            let (taken, step) = oneshot::channel();
            let _ = requests.send(StepRequest { edits, port, taken });
            let step = step.await.map_err(|_| Error::new(ErrorKind::Cancelled, "The run was stopped."))??;
            Ok(steps::record(Arc::new(Step::Action(step))))
        })
    }

    /// Passes an item on to whoever streams the run.
    fn emit(&self, item: Py<PyAny>) {
        self.port.tell(StreamItem { item });
    }
}

/// Reads `(record, output)`.
fn read_step(answer: &Bound<'_, PyAny>) -> PyResult<ActionStep> {
    let (record, output): (Bound<'_, PyAny>, Option<Crossing>) = answer.extract()?;
    let mut step: ActionStep = json::from_py(&record)?;
    step.output = output.map(|output| output.0);
    Ok(step)
}

impl Hooks for PythonHooks {
    fn take_step<'a>(&'a self, mut stepper: Stepper<'a>) -> BoxFuture<'a, Result<Option<ActionStep>>> {
        Box::pin(async move {
            self.show(stepper.memory());
            if !self.wanted.take_step {
                return Ok(None);
            }
            let (requests, mut requested) = mpsc::unbounded_channel();
            let request =
                TakeStep { number: stepper.number(), step: LoopStep { requests, port: self.port.clone() } };
            let mut step = std::pin::pin!(self.port.ask(request, read_step));
            loop {
                tokio::select! {
                    step = &mut step => return step.map(Some),
                    Some(StepRequest { edits, port, mut taken }) = requested.recv() => {
                        lock(&self.shown).apply(edits, stepper.memory());
                        tokio::select! {
                            result = REDIRECT.scope(port, stepper.step()) => drop(taken.send(result)),
                            // The override gave the step up, with an exception for one.
                            () = taken.closed() => {}
                        }
                    }
                }
            }
        })
    }

    fn history<'a>(&'a self, memory: &'a Memory) -> BoxFuture<'a, Result<Option<Vec<Arc<Message>>>>> {
        Box::pin(async move {
            self.show(memory);
            if self.wanted.history { self.port.ask(WriteHistory {}, json::from_py).await } else { Ok(None) }
        })
    }

    fn conclude<'a>(&'a self, _memory: &'a Memory) -> BoxFuture<'a, Result<Option<Reply>>> {
        Box::pin(async {
            if self.wanted.conclude { self.port.ask(Conclude {}, json::from_py).await } else { Ok(None) }
        })
    }

    fn check<'a>(&'a self, answer: &'a Value, memory: &'a Memory) -> BoxFuture<'a, Result<Option<String>>> {
        Box::pin(async move {
            if !self.wanted.check {
                return Ok(None);
            }
            self.show(memory);
            self.port.ask(CheckAnswer { answer: Crossing(answer.clone()) }, json::from_py).await
        })
    }

    fn review<'a>(&'a self, memory: &'a mut Memory) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            if let Some(change) = self.unseen(memory) {
                self.port.tell_later(MemoryChanged { is_finishing: true, ..change });
            }
            if self.wanted.callbacks {
                self.port.ask(RunCallbacks {}, |_| Ok(())).await?;
            }
            // Whoever streams the run may edit memory too, so the edits are asked for after the step is handed out.
            self.port.tell_later(StepFinished {});
            let edits = self.port.ask(CollectEdits {}, Edits::read).await?;
            lock(&self.shown).apply(edits, memory);
            Ok(())
        })
    }
}
