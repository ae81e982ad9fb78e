//! `smolith serve`: a page, an HTTP API and OpenAI's chat routes, over one agent and its journal.

mod api;
pub(crate) mod follow;
mod guard;
pub(crate) mod hub;
pub(crate) mod listen;
pub(crate) mod live;
mod openai;
mod page;
mod present;
pub(crate) mod problem;
pub mod served;

use std::sync::Arc;

use hub::Hub;
use listen::Port;
pub(crate) use page::export;
use smolith::Result;

use crate::console;

const MAX_BODY_MB: usize = 64;

/// Serves until it is dropped.
pub(crate) async fn serve(hub: Arc<Hub>, port: Port) -> Result<()> {
    let origin = port.origin();
    console::output(&format!("{origin}/?token={}", port.token_in_address()))?;
    console::note(&format!(
        "Open that address. For chat clients the base URL is {origin}/v1, and the key is the token."
    ));
    port.serve(api::routes(hub.clone()).merge(openai::routes(hub))).await
}
