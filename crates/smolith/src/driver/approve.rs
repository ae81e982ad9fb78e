//! Getting the user's decision on an action.

use smolith_core::prompts;

use super::{Flow, Scope, Stop};
use crate::{Approval, Decision, Error, EventKind, Json};

/// A decision that lets the run go on.
pub(super) enum Verdict {
    Approved,
    Edited(Json),
    /// What the model is told.
    Rejected(String),
}

impl Scope {
    /// Whether the user was asked about the action `id` before the run stopped.
    pub(super) fn has_asked(&self, id: &str) -> bool {
        self.has_recorded(&format!("approval/{id}"))
    }

    pub(super) async fn approve(&self, approval: Approval) -> Flow<Verdict> {
        let key = format!("decision/{}", approval.id);
        let decision = match self.recall(&key)? {
            Some(decision) => decision,
            None => self.ask_user(&approval).await?,
        };
        let verdict = match decision.clone() {
            Decision::Approve => Verdict::Approved,
            Decision::Edit(input) => Verdict::Edited(input),
            Decision::Reject(reason) => Verdict::Rejected(prompts::rejected(&reason)),
            _ => return Err(self.pause(approval)),
        };
        if !self.has_recorded(&key) {
            self.record(key, &decision);
            self.emit(|| EventKind::ApprovalDecided { id: approval.id, decision });
            self.commit().await?;
        }
        Ok(verdict)
    }

    async fn ask_user(&self, approval: &Approval) -> Flow<Decision> {
        let was_asked = self.has_asked(&approval.id);
        self.record(format!("approval/{}", approval.id), approval);
        self.emit(|| EventKind::ApprovalRequested { approval: approval.clone() });
        self.commit().await?;
        Ok(match self.upwards().find_map(|scope| scope.agent.parts.approver.as_ref()) {
            Some(approver) => approver(approval.clone()).await,
            // Resuming too early must not throw away a question that somebody may yet answer.
            None if was_asked => Decision::Defer,
            None => Decision::Reject(prompts::NOBODY_TO_ASK.to_owned()),
        })
    }

    fn pause(&self, approval: Approval) -> Stop {
        if self.recorder().is_none() {
            return Error::config(
                "an approval was deferred, but a run can pause only in a journal: give the agent one",
            )
            .into();
        }
        self.results().approvals.push(approval);
        Stop::Paused
    }
}
