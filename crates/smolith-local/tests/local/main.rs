//! The embedded model, on SmolLM2-135M-Instruct and on tiny Qwen models with random weights.

mod constraints;
mod files;
mod replies;
mod sharing;

use std::sync::{LazyLock, Mutex};

use smolith_core::message::{Message, Role};
use smolith_core::model::{Model, Progress, Reply, Request};
use smolith_local::LocalModel;

const SMOLLM: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

/// The real model, loaded once for all tests.
fn smollm() -> LocalModel {
    static MODEL: LazyLock<LocalModel> = LazyLock::new(|| LocalModel::new(SMOLLM).max_tokens(24));
    MODEL.clone()
}

fn fixture(name: &str) -> String {
    format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn question(text: &str) -> Request {
    let mut request = Request::new([Message::from_text(Role::User, text)]);
    request.stream = true;
    request
}

/// The reply and the news on the way, having checked that the streamed text adds up to the reply's.
async fn watch(model: &LocalModel, request: &Request) -> (Reply, Vec<Progress>) {
    let news = Mutex::new(Vec::new());
    let reply = model.generate(request, &|item| news.lock().unwrap().push(item)).await.unwrap();
    let news = news.into_inner().unwrap();
    let streamed = news.iter().map(|item| if let Progress::Text(text) = item { text.as_str() } else { "" });
    assert_eq!(streamed.collect::<String>(), reply.message.text());
    (reply, news)
}

async fn ask(model: &LocalModel, request: &Request) -> Reply {
    watch(model, request).await.0
}

async fn failure(model: &LocalModel, request: &Request) -> smolith_core::Error {
    model.generate(request, &|_| {}).await.unwrap_err()
}
