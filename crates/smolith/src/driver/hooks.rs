//! Where the Python package lets users' subclasses and callbacks take part in the loop.

use std::sync::Arc;

use smolith_core::message::Message;

use super::{Driver, Flow, Stop};
use crate::memory::ActionStep;
use crate::models::Reply;
use crate::{BoxFuture, Memory, Purpose, Result, Value};

/// Overrides for one conversation. `None` leaves the work to the loop. While a resumed run passes over its
/// record no hook is called, so the memory that a hook sees may have grown by many steps.
pub trait Hooks: Send + Sync {
    /// Takes an action in place of the loop, perhaps with the help of [`Stepper::step`].
    fn take_step<'a>(&'a self, _stepper: Stepper<'a>) -> BoxFuture<'a, Result<Option<ActionStep>>> {
        Box::pin(async { Ok(None) })
    }

    /// The history to send in place of [`Memory::messages`].
    fn history<'a>(&'a self, _memory: &'a Memory) -> BoxFuture<'a, Result<Option<Vec<Arc<Message>>>>> {
        Box::pin(async { Ok(None) })
    }

    /// The best-effort answer once the steps have run out.
    fn conclude<'a>(&'a self, _memory: &'a Memory) -> BoxFuture<'a, Result<Option<Reply>>> {
        Box::pin(async { Ok(None) })
    }

    /// Why `answer` is refused, if it is.
    fn check<'a>(&'a self, _answer: &'a Value, _memory: &'a Memory) -> BoxFuture<'a, Result<Option<String>>> {
        Box::pin(async { Ok(None) })
    }

    /// A plan, an action or the final answer is now the last step. Edit with [`Memory::rewrite`].
    fn review<'a>(&'a self, _memory: &'a mut Memory) -> BoxFuture<'a, Result<()>> {
        Box::pin(async { Ok(()) })
    }
}

/// The loop's own way of taking an action, lent to [`Hooks::take_step`].
pub struct Stepper<'a> {
    driver: &'a mut Driver,
    memory: &'a mut Memory,
    number: u32,
    stop: &'a mut Option<Stop>,
}

impl Stepper<'_> {
    /// The number of the action to take.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// The memory, which does not hold this action yet.
    pub fn memory(&mut self) -> &mut Memory {
        self.memory
    }

    /// Takes the action as the loop would. Return its error from the hook to have the loop deal with it.
    pub async fn step(&mut self) -> Result<ActionStep> {
        let taken = self.driver.lone_step(self.number, self.memory).await;
        *self.stop = taken.as_ref().err().cloned();
        taken.map_err(Stop::into_error)
    }
}

impl Driver {
    pub(super) async fn let_hooks_take_step(
        &mut self,
        number: u32,
        memory: &mut Memory,
    ) -> Flow<Option<ActionStep>> {
        let Some(hooks) = self.hooks.clone().filter(|_| self.purpose == Purpose::Action) else {
            return Ok(None);
        };
        let mut stop = None;
        match (hooks.take_step(Stepper { driver: self, memory, number, stop: &mut stop }).await, stop) {
            (Err(_), Some(stop)) | (_, Some(stop @ (Stop::Paused | Stop::OverBudget(..)))) => Err(stop),
            (taken, _) => Ok(taken?),
        }
    }
}
