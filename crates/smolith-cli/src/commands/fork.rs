//! `smolith runs fork`.

use clap::Args;
use serde_json::json;
use smolith::journal::{Fork, Origin, Status};
use smolith::{Error, Journal, Result, text_file};

use crate::console;

const MAX_CODE_MB: u64 = 4;

/// One step of a run.
#[derive(Args)]
pub struct StepArgs {
    /// The run, as `smolith runs` lists it
    pub run_id: String,
    /// After this step, counted from 1 over all turns; 0 is before the first [default: the last]
    #[arg(long, value_name = "N")]
    step: Option<u32>,
    /// Count only the steps of this turn, as the trace does
    #[arg(long, value_name = "N")]
    turn: Option<u32>,
}

#[derive(Args)]
pub struct ForkArgs {
    #[command(flatten)]
    at: StepArgs,
    /// The fork's next action, in place of the model's, or - to read that from stdin
    #[arg(long)]
    code: Option<String>,
    /// The fork's name in the journal [default: a new random one]
    #[arg(long, value_name = "ID")]
    new_id: Option<String>,
}

impl StepArgs {
    pub fn to_fork(&self) -> Fork {
        self.turn.into_iter().fold(self.step.map_or_else(Fork::default, Fork::after), Fork::in_turn)
    }
}

/// Such as "r1 after step 3 of turn 2".
pub fn place(Origin { run, turn, step, .. }: &Origin) -> String {
    let turn = if *turn > 1 { format!(" of turn {turn}") } else { String::new() };
    match step {
        0 => format!("{run} before step 1{turn}"),
        _ => format!("{run} after step {step}{turn}"),
    }
}

pub async fn fork(journal: &Journal, ForkArgs { at, code, new_id }: ForkArgs, as_json: bool) -> Result<()> {
    let code = match code.as_deref() {
        Some("-") => Some(text_file::read_from(std::io::stdin(), "the code on stdin", MAX_CODE_MB)?),
        _ => code,
    };
    if code.as_ref().is_some_and(|code| code.trim().is_empty()) {
        return Err(Error::config("the code is empty: leave out --code to let the model go on"));
    }
    let wanted = code.iter().fold(new_id.into_iter().fold(at.to_fork(), Fork::with_id), Fork::then_code);
    let forked = journal.fork(&at.run_id, wanted).await?;
    if as_json {
        return console::output(&json!(forked).to_string());
    }
    let run = &forked.run;
    console::output(&run.id)?;
    run.origin.iter().for_each(|origin| console::note(&format!("Forked {}.", place(origin))));
    forked.warning.iter().for_each(|warning| console::warn(warning));

    let Ways { resume, other_model, new_task } = Ways::to_go_on(journal, &run.id).await?;
    if run.status == Status::Forked {
        console::note(&format!("To go on:           {resume}"));
        other_model.iter().for_each(|way| console::note(&format!("With another model: {way}")));
    }
    // A new task begins a new turn, in which the code would never run.
    if code.is_none() {
        console::note(&format!("With a new task:    {new_task}"));
    }
    Ok(())
}

/// What to type to go on with a run.
pub struct Ways {
    pub resume: String,
    other_model: Option<String>,
    new_task: String,
}

impl Ways {
    /// Only whatever started the run has its agent: a cluster, this command, or a program.
    pub async fn to_go_on(journal: &Journal, id: &str) -> Result<Self> {
        let (word, literal) = (shlex::try_quote(id).unwrap_or_default(), json!(id));
        Ok(if let Ok(Some((agent, _))) = journal.queued(id).await {
            Self {
                resume: format!("Cluster().run({literal}).resume()"),
                other_model: None,
                new_task: format!("Cluster().submit({}, TASK, run_id={literal})", json!(agent)),
            }
        } else if journal.setup(id).await?.is_some() {
            Self {
                resume: format!("smolith resume {word}"),
                other_model: Some(format!("smolith resume {word} --model PROVIDER/ID")),
                new_task: format!("smolith run TASK --run-id {word}"),
            }
        } else {
            Self {
                resume: format!("agent.resume({literal}), in the program that started the run"),
                other_model: None,
                new_task: format!("agent.run(TASK, run_id={literal})"),
            }
        })
    }
}
