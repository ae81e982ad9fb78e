//! Memory on its way between Rust and the list of steps that Python's users see.

use std::sync::Arc;

use pyo3::prelude::*;
use smolith::Memory;
use smolith::memory::{ActionStep, Step};
use smolith::models::Part;

use crate::json::{self, Plain};
use crate::message::messages;
use crate::value::Crossing;

/// A step as plain data, with its output apart, since that may be large.
pub type Record = (Plain<Arc<Step>>, Option<Crossing>);

messages! {
    /// Python keeps `kept` records, and adds `records`. If `is_finishing`, the last is yet to be given to callbacks.
    news MemoryChanged { kept: usize, records: Vec<Record>, system_prompt: Option<String>, is_finishing: bool }
}

pub fn record(mut step: Arc<Step>) -> Record {
    let output = match &*step {
        Step::Action(ActionStep { output: Some(_), .. }) | Step::FinalAnswer(_) => {
            match Arc::make_mut(&mut step) {
                Step::Action(action) => action.output.take(),
                Step::FinalAnswer(last) => Some(std::mem::take(&mut last.answer)),
                _ => None,
            }
        }
        _ => None,
    };
    (Plain(step), output.map(Crossing))
}

/// What Python has been shown of a memory.
#[derive(Default)]
pub struct Shown {
    steps: Vec<Arc<Step>>,
    has_system_prompt: bool,
}

impl Shown {
    /// What Python lacks of `memory`.
    pub fn update(&mut self, memory: &Memory) -> MemoryChanged {
        let kept = self.steps.iter().zip(memory.steps()).take_while(|(old, new)| is_same(old, new)).count();
        self.steps.splice(kept.., memory.steps().skip(kept).cloned());
        let is_new = !std::mem::replace(&mut self.has_system_prompt, true);
        MemoryChanged {
            kept,
            records: self.steps[kept..].iter().cloned().map(record).collect(),
            system_prompt: is_new.then(|| memory.system_prompt()),
            is_finishing: false,
        }
    }

    /// Python holds only this many records, and needs the system prompt again.
    pub fn rewind(&mut self, records: usize) {
        self.steps.truncate(records);
        self.has_system_prompt = false;
    }

    pub fn apply(&mut self, edits: Edits, memory: &mut Memory) {
        if let Some(text) = edits.system_prompt {
            memory.set_system_prompt(&text);
        }
        let Some((kept, mut steps)) = edits.steps else { return };
        for (index, step) in steps.iter_mut().enumerate() {
            let before = memory.steps().nth(kept + index).map(Arc::as_ref);
            if let Step::Action(step) = step {
                restore(step, before);
            }
        }
        memory.rewrite(kept, steps.into_iter().map(Arc::new));
        let kept = kept.min(self.steps.len());
        self.steps.splice(kept.., memory.steps().skip(kept).cloned());
    }
}

/// A step that was read back from a journal, or lost its signatures, is still the step that Python has.
fn is_same(old: &Arc<Step>, new: &Arc<Step>) -> bool {
    Arc::ptr_eq(old, new)
        || match (&**old, &**new) {
            (Step::Action(old), Step::Action(new)) => {
                (old.timing, old.number, &old.observation) == (new.timing, new.number, &new.observation)
            }
            (old, new) => old == new,
        }
}

/// Python's copy of a step lacks its output, and may hold signatures that Rust has since voided.
fn restore(step: &mut ActionStep, before: Option<&Step>) {
    let unsigned = |step: &ActionStep| {
        let mut reply = step.reply.clone();
        for part in reply.iter_mut().flat_map(|reply| &mut reply.parts) {
            if let Part::Reasoning(reasoning) = part {
                reasoning.native = None;
            }
        }
        reply
    };
    step.reply = unsigned(step);
    if let Some(Step::Action(before)) = before
        && unsigned(before) == step.reply
    {
        (step.reply, step.output) = (before.reply.clone(), before.output.clone());
    }
}

/// What users changed in Python.
#[derive(Default, serde::Deserialize)]
pub struct Edits {
    /// How many records to keep, and those to put after them.
    steps: Option<(usize, Vec<Step>)>,
    system_prompt: Option<String>,
}

impl Edits {
    /// Reads them, or `None`.
    pub fn read(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        json::from_py(object).map(Option::unwrap_or_default)
    }
}

/// What the model is shown of a step.
#[pyfunction]
fn step_messages<'py>(step: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    json::to_py(step.py(), &json::from_py::<Step>(step)?.messages())
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    register_messages(module)?;
    module.add_function(wrap_pyfunction!(step_messages, module)?)
}
