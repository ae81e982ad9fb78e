//! An agent that makes JSON tool calls, with a tool that keeps state.
//!
//!     cargo run -p smolith --features local --example tool_calling_agent

mod common;

use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::json;
use smolith::{Agent, BoxFuture, Task, Tool, ToolError, ToolSpec, Value};

struct Tickets {
    next: AtomicU32,
}

impl Tool for Tickets {
    fn spec(&self) -> ToolSpec {
        let parameters =
            json!({"type": "object", "properties": {"title": {"type": "string"}}, "required": ["title"]});
        ToolSpec::new("open_ticket", "Opens a repair ticket, and returns its number.", parameters)
    }

    fn call(&self, arguments: Value) -> BoxFuture<'_, Result<Value, ToolError>> {
        Box::pin(async move {
            let number = self.next.fetch_add(1, Ordering::Relaxed);
            eprintln!("ticket {number}: {}", arguments.to_json()["title"]);
            Ok(Value::new(number)?)
        })
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let agent =
        Agent::tool_calling(common::model()?).tool(Tickets { next: 701.into() }).max_steps(5).build()?;
    let task = Task::new("Open a ticket for the broken lift. What is its number?").output_type::<u32>();
    let number: u32 = agent.run(task).await?.answer().parse()?;
    println!("{number}");
    Ok(())
}
