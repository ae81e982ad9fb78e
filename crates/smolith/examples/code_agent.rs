//! An agent that writes Python, in which a Rust function is a tool.
//!
//!     cargo run -p smolith --features local --example code_agent

mod common;

use smolith::{Agent, EventKind, tool};

/// Returns the distance from the depot to a town, in kilometres.
#[tool]
fn distance(
    /// The town's name.
    town: &str,
) -> Result<u32, String> {
    match town.to_lowercase().as_str() {
        "ashby" => Ok(42),
        "brill" => Ok(17),
        _ => Err(format!("{town} is not on the map, which has Ashby and Brill")),
    }
}

#[tokio::main]
async fn main() -> smolith::Result<()> {
    let agent = Agent::code(common::model()?).tool(distance()).max_steps(5).build()?;
    let mut conversation = agent.conversation().on_event(|event| {
        if let EventKind::Code { code, .. } = &event.kind {
            eprintln!("{code}\n");
        }
    });
    let outcome = conversation.run("How much farther from the depot is Ashby than Brill?").await?;
    println!("{}", outcome.answer());
    Ok(())
}
