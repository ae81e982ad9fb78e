//! The link from a managed agent's turn to the call that started it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::Mutex;
use smolith_core::call::Prepared;
use smolith_core::task::Assignment;
use tokio_util::sync::CancellationToken;

use super::{Flow, Scope, Stop};
use crate::agent::Delegate;
use crate::{ErrorKind, ToolError, Value};

/// Further images among a managed agent's variables are only for its code and tools.
const MAX_IMAGES_SHOWN: usize = 20;

/// A manager's call of a managed agent.
#[derive(Clone)]
pub struct Parent(Arc<Call>);

struct Call {
    scope: Arc<Scope>,
    id: Arc<str>,
    turns: AtomicU32,
    abandoned: CancellationToken,
    /// What stopped the managed agent, if that stops the manager too.
    stop: Mutex<Option<Stop>>,
}

/// Has `agent` solve the task of `call`, which is the call `id` of `scope`.
pub(super) async fn delegate(
    scope: &Arc<Scope>,
    id: &str,
    agent: &dyn Delegate,
    call: Prepared,
) -> Flow<Result<Value, ToolError>> {
    let (scope, abandoned) = (scope.clone(), CancellationToken::new());
    // A Python agent runs on a thread of its own, which dropping this future would not stop.
    let _abandon_on_drop = abandoned.clone().drop_guard();
    let parent =
        Parent(Arc::new(Call { scope, id: id.into(), turns: 0.into(), abandoned, stop: Mutex::default() }));

    let report = agent.solve(call, parent.clone()).await;
    let stop = parent.0.stop.lock().take();
    stop.map_or(Ok(report), Err)
}

impl Parent {
    pub(super) fn scope(&self) -> &Scope {
        &self.0.scope
    }

    pub(super) fn call_id(&self) -> Arc<str> {
        self.0.id.clone()
    }

    /// The path of a new turn under this call. A Python subclass may take several.
    pub(super) fn next_path(&self) -> String {
        match self.0.turns.fetch_add(1, Ordering::Relaxed) {
            0 => format!("{}-", self.0.id),
            turn => format!("{}+{turn}-", self.0.id),
        }
    }

    /// Has the agent's model shown the images among its variables and, if it was handed none, those of the manager's
    /// task, which have no names by which to hand them over.
    pub(crate) fn share_images(&self, task: &mut Assignment) {
        let held = task.variables.iter().flat_map(|(_, value)| value.media());
        for image in held.filter(|media| media.mime().starts_with("image/")).take(MAX_IMAGES_SHOWN) {
            if !task.media.contains(&image) {
                task.media.push(image);
            }
        }
        if task.media.is_empty() {
            task.media.clone_from(&self.scope().task.media);
        }
    }

    /// Adds to `task` those of the manager's files that it names.
    pub(crate) fn share_files(&self, task: &mut Assignment) {
        let results = self.scope().results();
        for file in results.files.values().chain(&self.scope().task.files) {
            if task.text.contains(file.name()) && task.files.iter().all(|given| given.name() != file.name()) {
                task.files.push(file.clone());
            }
        }
    }
}

impl Scope {
    /// Completes once the manager has stopped waiting for this agent.
    pub(super) async fn abandoned(&self) {
        match &self.parent {
            Some(parent) => parent.0.abandoned.cancelled().await,
            None => std::future::pending().await,
        }
    }

    /// Passes on a stop that concerns the whole run. Any other is a failure that the manager's model is told of.
    pub(super) fn tell_parent(&self, stop: &Stop) {
        let concerns_manager = match stop {
            Stop::Failed(error) => matches!(error.kind(), ErrorKind::Journal | ErrorKind::Diverged),
            Stop::Paused => true,
            Stop::OverBudget(_, depth) => *depth < self.depth(),
        };
        if let Some(parent) = self.parent.as_ref().filter(|_| concerns_manager) {
            *parent.0.stop.lock() = Some(stop.clone());
        }
    }
}
