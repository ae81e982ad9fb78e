//! Brings a client's decision to the turn that waits for it, or else to the journal.

use std::sync::Arc;

use smolith::{Approval, Decision};

use super::active_turn::Waiting;
use super::{GRACE, RunManager};
use crate::error::ApiError;

impl RunManager {
    pub async fn approvals(&self, id: &str) -> Result<Vec<Approval>, ApiError> {
        match self.active_turn(id).filter(|active| !active.is_ending()) {
            Some(active) => Ok(active.approvals()),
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
    ) -> Result<(), ApiError> {
        let active = self.active_turn(id);
        // The event of a request is sent before the request is stored.
        let is_announced =
            active.iter().flat_map(|active| active.approvals()).any(|open| open.id == approval);
        if !is_announced && !self.is_open_in_journal(id, approval).await? {
            return Err(not_open(approval));
        }
        let decided = match active {
            None => self.journal.decide(id, approval, decision).await,
            Some(active) => match tokio::time::timeout(GRACE, active.waiting_for(approval)).await {
                Ok(Waiting::ForClient) => match self.journal.check_decision(id, approval, &decision).await {
                    Ok(()) if active.decide(approval, decision.clone()) => return Ok(()),
                    // Meanwhile it was decided, or the turn began to pause.
                    Ok(()) => return Box::pin(self.decide(id, approval, decision, resume)).await,
                    refused => refused,
                },
                Ok(Waiting::Ended) => self.journal.decide(id, approval, decision).await,
                Ok(Waiting::Decided) => return Err(not_open(approval)),
                Err(_) => {
                    let message =
                        "the run cannot take this decision yet: it is resuming, or asks its own approver";
                    return Err(ApiError::conflict(message));
                }
            },
        };
        if let Err(error) = decided {
            // Another client may have been quicker.
            return Err(if self.is_open_in_journal(id, approval).await? {
                error.into()
            } else {
                not_open(approval)
            });
        }
        if resume && !self.is_clustered(id).await && self.journal.approvals(id).await?.is_empty() {
            match self.start(id, None, None).await {
                // If it is active, another decision or another client has just resumed it.
                Err(mut error) if self.active_turn(id).is_none() => {
                    error.message = format!(
                        "the decision is recorded, but the run must still be resumed: {}",
                        error.message
                    );
                    return Err(error);
                }
                _ => {}
            }
        }
        Ok(())
    }

    async fn is_open_in_journal(&self, id: &str, approval: &str) -> Result<bool, ApiError> {
        Ok(self.journal.approvals(id).await?.iter().any(|open| open.id == approval))
    }
}

fn not_open(approval: &str) -> ApiError {
    ApiError::conflict(format!("the run does not wait for {approval:?}: it may be decided already"))
}
