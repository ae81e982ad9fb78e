//! The tools as a Rust program gets them. Their behaviour is tested at length in `tests/tools`.

#![cfg(all(feature = "mcp", feature = "web"))]

#[path = "../../../tests/support/skip.rs"]
mod skip;

use axum::Router;
use axum::response::Html;
use axum::routing::get;
use serde_json::json;
use smolith::mcp::McpClient;
use smolith::tools::{SearchEngine, VisitWebpage, WebSearch, by_name};
use smolith::{Tool, Value};

#[test]
fn built_in_tools_are_found_by_name() {
    for (asked, name) in [("Visit-Webpage", "visit_webpage"), ("web_search:bing", "web_search")] {
        let spec = by_name(asked).unwrap().spec();
        assert_eq!((spec.name.as_str(), spec.safe_to_repeat), (name, true));
    }
    assert!(by_name("browser").err().unwrap().to_string().contains("wikipedia_search"));
}

#[test]
fn a_search_tool_does_not_print_its_key() {
    assert!(!format!("{:?}", WebSearch::new(SearchEngine::Brave).api_key("hunter2")).contains("hunter2"));
}

#[tokio::test]
async fn a_page_on_an_allowed_host_is_read() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let host = listener.local_addr().unwrap().to_string();
    tokio::spawn(axum::serve(listener, Router::new().route("/", get(Html("<h1>Tides</h1>")))).into_future());
    let arguments = Value::from(json!({"url": format!("http://{host}/")}));

    let page = VisitWebpage::new().allow_host(host).call(arguments).await.unwrap();
    assert_eq!(page.as_str(), Some("# Tides"));
}

#[tokio::test]
async fn servers_start_from_a_file_saved_on_windows() {
    const SERVER: &str = "mcp-server-filesystem";
    if !std::env::split_paths(&std::env::var_os("PATH").unwrap()).any(|folder| folder.join(SERVER).exists()) {
        skip::skip::<()>(&format!("{SERVER} is not installed"));
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("mcp.json");
    let command = format!("${{NEVER_SET_ANYWHERE:-{SERVER}}}");
    let config = json!({"mcpServers": {"files": {"command": command, "args": [folder.path()]}}});
    std::fs::write(&path, format!("\u{feff}{config:#}").replace('\n', "\r\n")).unwrap();

    let client = McpClient::from_config_file(&path).await.unwrap();
    let list = client.tools().into_iter().find(|tool| tool.spec().name == "list_directory").unwrap();
    let arguments = Value::from(json!({"path": folder.path()}));
    assert_eq!(list.call(arguments.clone()).await.unwrap().as_str(), Some("[FILE] mcp.json"));
    client.close().await;
    assert!(list.call(arguments).await.unwrap_err().message().contains("closed"));
}
