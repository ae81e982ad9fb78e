//! A manager that hands a part of its task to a specialist.
//!
//!     cargo run -p smolith --features local --example manager

mod common;

use smolith::{Agent, tool};

/// Returns the year in which the bridge opened.
#[tool]
async fn opening_year() -> u32 {
    1932
}

#[tokio::main]
async fn main() -> smolith::Result<()> {
    let model = common::model()?;
    let archivist = Agent::code(model.clone())
        .name("archivist")
        .description("Answers a question about the bridge's history. Ask it in plain words.")
        .tool(opening_year())
        .max_steps(3)
        .build()?;
    let manager = Agent::code(model).managed_agent(archivist).max_steps(5).build()?;

    let outcome = manager.run("Ask the archivist in which year the bridge opened.").await?;
    println!("{}", outcome.answer());
    eprintln!("{} model calls, {} tokens", outcome.spent().model_calls, outcome.spent().usage.total_tokens());
    Ok(())
}
