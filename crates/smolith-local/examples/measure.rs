//! Our side of `bench/embedded.py`.
//!
//! `measure speed MODEL THREADS TOKENS` answers each line of stdin and prints how long that took.
//! `measure scores MODEL THREADS` prints the tokens of stdin, and then the raw scores after each.

use std::error::Error;
use std::io::{self, Write};
use std::sync::OnceLock;
use std::time::Instant;

use serde_json::json;
use smolith_core::message::{Message, Role};
use smolith_core::model::{Model, Request};
use smolith_local::LocalModel;

type Outcome = Result<(), Box<dyn Error>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [task, id, threads, rest @ ..] = arguments.as_slice() else {
        return Err("run this through bench/embedded.py".into());
    };
    let model = LocalModel::new(id).threads(threads.parse()?);
    match (task.as_str(), rest) {
        ("speed", [tokens]) => speed(&model.max_tokens(tokens.parse()?)).await,
        _ => scores(&model).await,
    }
}

async fn speed(model: &LocalModel) -> Outcome {
    for line in io::stdin().lines() {
        let mut request = Request::new([Message::from_text(Role::User, line?)]);
        request.stream = true;
        let (start, first) = (Instant::now(), OnceLock::new());
        let reply = model.generate(&request, &|_| _ = first.get_or_init(Instant::now)).await?;
        let (first, usage) = (*first.get().ok_or("the reply is empty")?, reply.usage.unwrap_or_default());
        let timing = json!({
            "prompt_tokens": usage.input_tokens - usage.cached_tokens,
            "prompt_seconds": (first - start).as_secs_f64(),
            "output_tokens": usage.output_tokens - 1,
            "output_seconds": first.elapsed().as_secs_f64(),
            "text": reply.message.text(),
        });
        println!("{timing}");
    }
    Ok(())
}

async fn scores(model: &LocalModel) -> Outcome {
    let (tokens, scores) = model.scores(&io::read_to_string(io::stdin())?).await?;
    println!("{}", json!(tokens));
    Ok(io::stdout().write_all(bytemuck::cast_slice(&scores))?)
}
