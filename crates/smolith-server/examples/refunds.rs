//! An agent behind the web page, where each refund waits for a person.
//!
//!     SMOLITH_MODEL=ollama/llama3.2 cargo run -p smolith-server --example refunds

use smolith::models::ApiModel;
use smolith::{Agent, Error, Journal, tool};
use smolith_server::{Options, serve};

/// Pays money back for an order.
#[tool]
fn refund(
    /// The order's number.
    order_id: u64,
    /// How much, in euros.
    amount: f64,
) -> String {
    format!("refunded {amount:.2} euros for order {order_id}")
}

#[tokio::main]
async fn main() -> smolith::Result<()> {
    let name = std::env::var("SMOLITH_MODEL")
        .map_err(|_| Error::config("set SMOLITH_MODEL to a model, such as ollama/llama3.2"))?;
    let agent = Agent::code(ApiModel::builder(name).build()?)
        .tool(refund())
        .approve_tool("refund")
        .journal(Journal::open("refunds.db")?)
        .stream_outputs(true)
        .build()?;
    serve(agent, Options::new()).await
}
