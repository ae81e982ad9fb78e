//! The agent loop, for both kinds of agent.
//!
//! A [`Run`] does nothing itself. It says what it [`Need`]s next, and a driver hands it what was [`Given`]:
//!
//! ```text
//! Step → Reply ┬→ Code  ┬→ (Check) → Review → Step … → Done
//!              └→ Calls ┘
//! ```
//!
//! Fed the same inputs it makes the same decisions, which is all that resuming and replaying take.

use std::mem::take;
use std::sync::Arc;

use crate::code::CodeOutcome;
use crate::event::{Ending, Purpose};
use crate::memory::{ActionStep, FinalAnswerStep, Memory, Mistake, MistakeKind, PlanningStep, Step};
use crate::model::{Reply, Request};
use crate::observe::{self, Action};
use crate::prompts::{self, Prompter};
use crate::schema::Schema;
use crate::settings::Settings;
use crate::task::Assignment;
use crate::tool::ToolError;
use crate::{Error, ErrorKind, Result, Value, answer, ruts};

/// What a run needs before it can go on, and how the driver answers.
#[derive(Debug)]
pub enum Need {
    /// A step begins. Give [`Given::Go`], or [`Given::Step`] if somebody else took it.
    Step(Purpose),
    /// Ask the model. Give [`Given::Reply`] or [`Given::ContextFull`].
    Reply(Request),
    /// Run this code. Give [`Given::Outcome`].
    Code { thought: String, code: String },
    /// Call these tools, each with its arguments. Give [`Given::Results`].
    Calls(Vec<(String, Value)>),
    /// Put this answer to the user's checks. Give [`Given::Verdict`].
    Check(Value),
    /// A step was added to memory, which the user may now edit. Give [`Given::Nothing`].
    Review,
    /// The step of [`Run::single_step`] is complete. It is unchecked and not in memory.
    Taken(Box<ActionStep>),
    /// The turn is over.
    Done(Ending, Value),
}

/// The driver's answer to a [`Need`].
#[derive(Debug)]
pub enum Given {
    Nothing,
    /// Go on with the step, telling the model this first.
    Go(Option<String>),
    Step(Box<ActionStep>),
    Reply(Reply),
    /// The provider refused the prompt as too long.
    ContextFull,
    Outcome(CodeOutcome),
    /// One result for each call, in the calls' order.
    Results(Vec<Result<Value, ToolError>>),
    /// Why the answer is refused, if it is.
    Verdict(Option<String>),
}

/// One turn of a conversation: from a task to its answer.
#[derive(Debug)]
pub struct Run {
    settings: Arc<Settings>,
    prompter: Prompter,
    answer_schema: Option<Schema>,
    max_steps: u32,
    purpose: Purpose,
    /// The step under way. A plan and a conclusion use its number, notice and timing.
    step: ActionStep,
    /// The number of the last complete action.
    taken: u32,
    /// The number of the action for which the last plan was made.
    planned: u32,
    answer: Option<FinalAnswerStep>,
    is_over: bool,
    is_single_step: bool,
}

impl Run {
    /// Adds `task` to `memory` and starts on it.
    pub fn start(settings: Arc<Settings>, task: &Assignment, memory: &mut Memory) -> Result<Self> {
        let run = Self::new(settings, task, 0)?;
        let (system, task) =
            (prompts::system_prompt(&run.settings)?, prompts::task_step(&run.settings, task)?);
        memory.set_system_prompt(&system);
        memory.push(Step::Task(task));
        Ok(run)
    }

    /// Goes on with `task`, which `memory` already holds, after an error stopped it.
    pub fn proceed(settings: Arc<Settings>, task: &Assignment, memory: &Memory) -> Result<Self> {
        let taken = memory.steps().rev().find_map(|step| match &**step {
            Step::Action(step) => Some(step.number),
            Step::Planning(_) => None,
            Step::Task(_) | Step::FinalAnswer(_) => Some(0),
        });
        Self::new(settings, task, taken.unwrap_or(0))
    }

    /// Takes action `number` alone, for callers that run the loop themselves.
    pub fn single_step(settings: Arc<Settings>, task: &Assignment, number: u32) -> Result<Self> {
        let run = Self::new(settings, task, number.saturating_sub(1))?;
        Ok(Self { is_single_step: true, ..run })
    }

    fn new(settings: Arc<Settings>, task: &Assignment, taken: u32) -> Result<Self> {
        let answer_schema = task.answer_schema.clone().map(Schema::new);
        if let Some(Err(problem)) = answer_schema.as_ref().map(Schema::compile) {
            return Err(Error::config(format!("the answer's type cannot be used: {problem}")));
        }
        Ok(Self {
            prompter: Prompter::new(settings.clone(), task),
            max_steps: task.max_steps.unwrap_or(settings.max_steps),
            settings,
            answer_schema,
            purpose: Purpose::Action,
            step: ActionStep::default(),
            taken,
            planned: 0,
            answer: None,
            is_over: false,
            is_single_step: false,
        })
    }

    /// The number of the step under way.
    pub fn step_number(&self) -> u32 {
        self.step.number
    }

    /// Takes in what was `given` at the time `now`, and says what is needed next. Begin with [`Given::Nothing`].
    pub fn advance(&mut self, memory: &mut Memory, given: Given, now: f64) -> Result<Need> {
        self.step.timing.end = now;
        Ok(match given {
            Given::Nothing => self.next_step(memory, now),
            Given::Go(notice) => {
                let steps_left = self.max_steps.saturating_sub(self.taken);
                self.step.notice = self.prompter.notice(self.purpose, notice, memory, steps_left)?;
                self.ask(memory)
            }
            Given::ContextFull if self.prompter.shrink(memory) => self.ask(memory),
            Given::ContextFull => return Err(Error::new(ErrorKind::ContextFull, prompts::CANNOT_SHRINK)),
            Given::Reply(reply) => self.read(reply, memory),
            Given::Outcome(outcome) => {
                observe::code(&mut self.step, outcome, &self.settings, memory);
                self.settle(memory)
            }
            Given::Results(results) => {
                observe::calls(&mut self.step, results, &self.settings);
                self.settle(memory)
            }
            Given::Step(step) => {
                self.step = ActionStep { number: self.step.number, timing: self.step.timing, ..*step };
                self.settle(memory)
            }
            Given::Verdict(refusal) => self.judge(refusal, memory),
        })
    }

    /// Takes back a request that was answered, to make the next one of it.
    pub fn reuse(&mut self, request: Request) {
        self.prompter.spent = request.messages;
    }

    /// Remembers what is known of a step that was stopped halfway, so that a later turn knows of it.
    pub fn interrupt(&mut self, memory: &mut Memory, now: f64) {
        if self.step.reply.is_some() {
            self.step.timing.end = now;
            self.step.is_final = false;
            self.step.error = Some(Mistake::new(MistakeKind::Interrupted, prompts::INTERRUPTED));
            memory.push(Step::Action(take(&mut self.step)));
        }
    }

    fn next_step(&mut self, memory: &mut Memory, now: f64) -> Need {
        if let Some(last) = self.answer.clone() {
            if self.is_over {
                return Need::Done(
                    if last.best_effort { Ending::OutOfSteps } else { Ending::Answered },
                    last.answer,
                );
            }
            self.is_over = true;
            memory.push(Step::FinalAnswer(last));
            return Need::Review;
        }
        let number = self.taken.saturating_add(1);
        let plan_is_due =
            self.settings.planning_interval.is_some_and(|steps| self.taken.is_multiple_of(steps));
        self.purpose = match () {
            () if self.is_single_step => Purpose::Action,
            () if self.taken >= self.max_steps => Purpose::Conclusion,
            () if plan_is_due && self.planned < number => Purpose::Plan,
            () => Purpose::Action,
        };
        self.step = ActionStep { number, ..ActionStep::default() };
        self.step.timing.start = now;
        Need::Step(self.purpose)
    }

    fn ask(&mut self, memory: &mut Memory) -> Need {
        Need::Reply(self.prompter.request(self.purpose, self.step.notice.as_deref(), memory))
    }

    fn read(&mut self, reply: Reply, memory: &mut Memory) -> Need {
        self.prompter.calibrate(reply.usage);
        self.step.usage = reply.usage;
        match self.purpose {
            Purpose::Plan => {
                self.planned = self.step.number;
                let ActionStep { notice, usage, timing, .. } = self.step.clone();
                let (request, plan) = (notice.unwrap_or_default(), answer::plan(&reply));
                memory.push(Step::Planning(PlanningStep { request, plan, usage, timing }));
                Need::Review
            }
            Purpose::Conclusion => {
                let answer =
                    answer::conclusion(&mut self.step, reply, &self.settings, self.answer_schema.as_ref());
                self.answer = Some(FinalAnswerStep { answer, best_effort: true });
                self.remember(memory)
            }
            Purpose::Action => match observe::action(&mut self.step, reply, &self.settings) {
                Some(Action::Code { thought, code }) => Need::Code { thought, code },
                Some(Action::Calls(calls)) => Need::Calls(calls),
                None => self.settle(memory),
            },
        }
    }

    /// The action is over. If it gave an answer, that must fit its type and pass the user's checks.
    fn settle(&mut self, memory: &mut Memory) -> Need {
        if self.is_single_step {
            return Need::Taken(Box::new(take(&mut self.step)));
        }
        if ruts::echoes_last_value(&self.step, memory) {
            (self.step.is_final, self.step.observation) = (true, None);
        }
        if !self.step.is_final {
            ruts::point_out_repetition(&mut self.step, memory);
            return self.remember(memory);
        }
        if ruts::is_accidental_none(&self.step, memory) {
            return self.judge(Some(prompts::ANSWER_IS_NONE.to_owned()), memory);
        }
        let answer = self.step.output.clone().unwrap_or_default();
        match answer::typed(answer, self.answer_schema.as_ref()) {
            Ok(answer) => Need::Check(self.step.output.insert(answer).clone()),
            Err(refusal) => self.judge(Some(refusal), memory),
        }
    }

    fn judge(&mut self, refusal: Option<String>, memory: &mut Memory) -> Need {
        if let Some(reason) = refusal {
            self.step.is_final = false;
            self.step.error = Some(Mistake::new(MistakeKind::Answer, prompts::answer_refused(&reason)));
        } else {
            let answer = self.step.output.clone().unwrap_or_default();
            self.answer = Some(FinalAnswerStep { answer, best_effort: false });
        }
        self.remember(memory)
    }

    fn remember(&mut self, memory: &mut Memory) -> Need {
        let step = take(&mut self.step);
        (self.taken, self.step.number) = (step.number, step.number);
        memory.push(Step::Action(step));
        Need::Review
    }
}
