//! Starts turns and keeps track of them. A turn is a task of its own, so no client's connection carries it.

use std::collections::{HashMap, VecDeque};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use futures_util::FutureExt;
use futures_util::future::join_all;
use parking_lot::Mutex;
use smolith::{Approval, Decision, Ending, Error, ErrorKind, Journal, Spent, Value};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::live::Live;
use super::problem::Problem;
use super::served::{About, Request, Served, Talk, Turn};

/// Conversations that keep their sandbox between turns. Older ones are restored from the journal.
const IDLE_CONVERSATIONS: usize = 8;
const GRACE: Duration = Duration::from_secs(5);

pub struct Hub {
    pub agent: Arc<dyn Served>,
    pub about: About,
    pub journal: Journal,
    max_runs: usize,
    slots: Arc<Semaphore>,
    turns: Mutex<HashMap<String, Arc<Live>>>,
    idle: Mutex<VecDeque<(String, Box<dyn Talk>)>>,
}

impl Hub {
    pub fn new(agent: Arc<dyn Served>, journal: Journal, max_runs: u16) -> Arc<Self> {
        let max_runs = usize::from(max_runs);
        let (about, slots) = (agent.about(), Arc::new(Semaphore::new(max_runs)));
        Arc::new(Self {
            agent,
            about,
            journal,
            max_runs,
            slots,
            turns: Mutex::default(),
            idle: Mutex::default(),
        })
    }

    pub fn live(&self, id: &str) -> Option<Arc<Live>> {
        self.turns.lock().get(id).cloned()
    }

    /// Starts a turn of the run `id`, or resumes its last one, and returns once it is under way.
    pub async fn start(self: &Arc<Self>, id: &str, request: Option<Request>) -> Result<Arc<Live>, Problem> {
        if let Some(before) = self.live(id).filter(|live| live.is_ending()) {
            let _ = before.ending().await;
        }
        let busy = || Problem::conflict(format!("the run {id:?} is still working: wait for it, or stop it"));
        if self.live(id).is_some() {
            return Err(busy());
        }
        if self.is_clustered(id).await {
            return Err(Problem::conflict("this run belongs to a cluster: go on with it there"));
        }
        let slot = self.slot().await?;
        let live = Arc::new(Live::new(self.journal.run(id).await.map_or(0, |run| run.events)));
        if !Arc::ptr_eq(self.turns.lock().entry(id.to_owned()).or_insert(live.clone()), &live) {
            return Err(busy());
        }
        tokio::spawn(self.clone().drive(self.turn(id, request, &live), live.clone(), slot));
        live.wait_for(|state| if state.has_begun() { Some(Ok(())) } else { state.result.clone() }).await?;
        Ok(live)
    }

    fn turn(&self, id: &str, request: Option<Request>, live: &Arc<Live>) -> Turn {
        let (hearing, asked) = (live.clone(), live.clone());
        Turn {
            run_id: id.to_owned(),
            request,
            journal: self.journal.clone(),
            listener: Arc::new(move |event| hearing.hear(event)),
            approver: Arc::new(move |approval| {
                let live = asked.clone();
                Box::pin(async move { live.decision(&approval.id).await })
            }),
            cancel: live.cancel.clone(),
        }
    }

    async fn drive(self: Arc<Self>, turn: Turn, live: Arc<Live>, slot: OwnedSemaphorePermit) {
        let id = turn.run_id.clone();
        let mut talk = self.take_idle(&id).unwrap_or_else(|| self.agent.converse());
        let result = AssertUnwindSafe(talk.take_turn(turn)).catch_unwind().await;
        if result.is_ok() {
            let mut idle = self.idle.lock();
            idle.push_front((id.clone(), talk));
            idle.truncate(IDLE_CONVERSATIONS);
        }
        self.turns.lock().remove(&id);
        drop(slot);
        live.end(result.unwrap_or_else(|_| Err(Error::new(ErrorKind::Callback, "the agent crashed"))));
    }

    pub fn take_idle(&self, id: &str) -> Option<Box<dyn Talk>> {
        let mut idle = self.idle.lock();
        let position = idle.iter().position(|(idle_id, _)| idle_id == id)?;
        idle.remove(position).map(|(_, talk)| talk)
    }

    /// A place among the runs at work. One that only waits for an approval gives up its own, by pausing.
    pub async fn slot(&self) -> Result<OwnedSemaphorePermit, Problem> {
        if let Ok(slot) = self.slots.clone().try_acquire_owned() {
            return Ok(slot);
        }
        let turns = self.all_live();
        let waiting = turns.iter().filter_map(|live| Some((live.waiting_since()?, live)));
        let leaving = turns.iter().find(|live| live.is_ending());
        if let Some(live) = leaving.or(waiting.min_by_key(|(since, _)| *since).map(|(_, live)| live)) {
            live.defer_approvals();
            if let Ok(Ok(slot)) = tokio::time::timeout(GRACE, self.slots.clone().acquire_owned()).await {
                return Ok(slot);
            }
        }
        let message = format!(
            "the limit of {} runs at once is reached: try again soon, or raise --max-runs",
            self.max_runs
        );
        Err(Problem::new(StatusCode::TOO_MANY_REQUESTS, message))
    }

    /// Waits for the answer of a turn. Any other end is a problem.
    pub async fn answer(&self, id: &str, live: &Live) -> Result<(Value, Ending, Spent), Problem> {
        let (ending, spent) = live.ending().await?;
        let why_none = match ending {
            Ending::OverBudget(limit) => {
                format!("the run {id} used up its budget of {limit} before it had an answer")
            }
            Ending::Paused => format!(
                "the run {id} is paused for an approval: the user decides it in `smolith serve`, or with `smolith runs approve {id}`"
            ),
            _ => return Ok((self.journal.answer(id).await?.unwrap_or_default(), ending, spent)),
        };
        Err(Problem::new(StatusCode::UNPROCESSABLE_ENTITY, why_none))
    }

    pub async fn approvals(&self, id: &str) -> Result<Vec<Approval>, Problem> {
        match self.live(id).filter(|live| !live.is_ending()) {
            Some(live) => Ok(live.approvals()),
            None => Ok(self.journal.approvals(id).await?),
        }
    }

    /// Decides an approval. A paused run goes on once it has no other, if `resume` is set.
    pub async fn decide(
        self: &Arc<Self>,
        id: &str,
        approval: &str,
        decision: Decision,
        resume: bool,
    ) -> Result<(), Problem> {
        if let Some(live) = self.live(id) {
            if live.decide(approval, decision.clone()) {
                return Ok(());
            }
            // It may be pausing this very moment.
            let _ = tokio::time::timeout(GRACE, live.ending()).await;
        }
        self.journal.decide(id, approval, decision).await?;
        if resume && !self.is_clustered(id).await && self.journal.approvals(id).await?.is_empty() {
            self.start(id, None).await?;
        }
        Ok(())
    }

    /// Whether the run was given to a cluster, whose workers have its agent and resume it themselves.
    async fn is_clustered(&self, id: &str) -> bool {
        self.journal.queued(id).await.is_ok()
    }

    /// Leaves every run in a state from which it can be resumed.
    pub async fn shut_down(&self) {
        self.slots.close();
        let turns = self.all_live();
        for live in &turns {
            match live.waiting_since() {
                Some(_) => live.defer_approvals(),
                None => live.cancel.cancel(),
            }
        }
        let _ = tokio::time::timeout(GRACE, join_all(turns.iter().map(|live| live.ending()))).await;
        self.idle.lock().clear();
    }

    fn all_live(&self) -> Vec<Arc<Live>> {
        self.turns.lock().values().cloned().collect()
    }
}
