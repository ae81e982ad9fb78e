//! A Rust agent behind the public `Server`.

use serde_json::json;
use smolith::models::{OnProgress, Reply, Request};
use smolith::{Agent, BoxFuture, Journal, Json, Model, Result, tool};
use smolith_server::{Options, Server};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

struct Scripted;

impl Model for Scripted {
    fn id(&self) -> &str {
        "scripted"
    }

    fn generate<'a>(&'a self, _: &'a Request, _: OnProgress<'a>) -> BoxFuture<'a, Result<Reply>> {
        Box::pin(async { Ok(Reply::from_text("<code>\nfinal_answer(double(21))\n</code>")) })
    }
}

/// Doubles a number.
#[tool]
fn double(
    /// The number.
    number: i64,
) -> i64 {
    2 * number
}

async fn post(address: &str, path: &str, body: Json) -> Json {
    let (mut client, body) = (TcpStream::connect(address).await.unwrap(), body.to_string());
    let head = format!("POST {path} HTTP/1.0\r\nHost: localhost\r\nContent-Type: application/json");
    let request = format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    client.write_all(request.as_bytes()).await.unwrap();
    let mut response = String::new();
    client.read_to_string(&mut response).await.unwrap();
    serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn an_agent_answers_with_its_tools_records_in_its_journal_and_frees_the_port() {
    let folder = tempfile::tempdir().unwrap();
    let journal = Journal::open(folder.path().join("runs.db")).unwrap();
    let agent = Agent::code(Scripted).tool(double()).journal(journal.clone()).build().unwrap();
    let server = Server::bind(agent, Options::new().port(0).token("secret")).await.unwrap();
    let url = server.url();
    let address = url.strip_prefix("http://").unwrap().strip_suffix("/?token=secret").unwrap();

    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let serving = tokio::spawn(server.run_until(async { drop(stopped.await) }));
    let chat = json!({"messages": [{"role": "user", "content": "Double 21."}]});
    let reply = post(address, "/v1/chat/completions?token=secret", chat).await;
    assert_eq!(reply["choices"][0]["message"]["content"], "42");
    assert_eq!(journal.run(reply["run_id"].as_str().unwrap()).await.unwrap().task, "Double 21.");

    drop(stop);
    serving.await.unwrap().unwrap();
    tokio::net::TcpListener::bind(address).await.unwrap();
}

#[tokio::test]
async fn bad_options_are_explained() {
    for (options, cause) in
        [(Options::new().max_runs(0), "--max-runs"), (Options::new().token("a b"), "token")]
    {
        let refused = Server::bind(Agent::code(Scripted).build().unwrap(), options.port(0)).await;
        assert!(refused.err().unwrap().to_string().contains(cause));
    }
}
