//! The difference between two states of a memory, so that a journal stores each step once.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Entry, Memory, Step, Summary};
use crate::message::Message;

/// What is `None` stays as it was. The lists hold at most one item, and are empty if that is gone.
#[derive(Debug, Serialize, Deserialize)]
pub struct Change {
    /// The first steps stay, and `steps` replace the rest.
    kept: usize,
    steps: Vec<Arc<Step>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    system: Option<Vec<Arc<Message>>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    summary: Option<Vec<Summary>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    variables: Option<Vec<String>>,
}

#[doc(hidden)]
impl Memory {
    /// Makes this memory equal to `newer`, and returns what that took.
    pub fn catch_up(&mut self, newer: &Self) -> Change {
        let is_same =
            |(old, new): &(&Entry, &Entry)| Arc::ptr_eq(&old.step, &new.step) || old.step == new.step;
        let kept = self.entries.iter().zip(&newer.entries).take_while(is_same).count();
        self.entries.splice(kept.., newer.entries[kept..].iter().cloned());
        Change {
            kept,
            steps: newer.steps().skip(kept).cloned().collect(),
            system: update(&mut self.system, &newer.system).map(Vec::from_iter),
            summary: update(&mut self.summary, &newer.summary).map(Vec::from_iter),
            variables: update(&mut self.variables, &newer.variables),
        }
    }

    pub fn apply(&mut self, Change { kept, steps, system, summary, variables }: Change) {
        self.entries.truncate(kept);
        self.entries.extend(steps.into_iter().map(Entry::from));
        system.into_iter().for_each(|mut system| self.system = system.pop());
        summary.into_iter().for_each(|mut summary| self.summary = summary.pop());
        variables.into_iter().for_each(|variables| self.variables = variables);
    }
}

fn update<T: Clone + PartialEq>(old: &mut T, new: &T) -> Option<T> {
    (old != new).then(|| {
        old.clone_from(new);
        new.clone()
    })
}
