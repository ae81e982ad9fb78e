use super::*;

fn from_text(text: &str) -> Result<Vec<Server>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    from_file(file.path())
}

fn refusal(text: &str) -> String {
    from_text(text).err().unwrap().to_string()
}

#[test]
fn variables_are_filled_in_once() {
    let filled = |text| expand(text, |name| (name == "KEY").then(|| "${OTHER}".to_owned()));
    assert_eq!(
        filled("Bearer ${KEY}, ${env:KEY}, ${PORT:-80}, ${").unwrap(),
        "Bearer ${OTHER}, ${OTHER}, 80, ${"
    );
    assert!(filled("${PORT}").unwrap_err().contains("PORT is not set"));
}

#[test]
fn other_programs_files_are_read() {
    let text = r#"{"servers": {
            "a": {"type": "stdio", "command": "x", "args": ["--port", 80], "autoApprove": []},
            "b": {"type": "streamableHttp", "url": "https://mcp.test/mcp", "timeout": 1.5},
            "c": {"command": "${NEVER_SET_ANYWHERE}", "disabled": true}}}"#;
    let servers = from_text(text).unwrap();
    assert_eq!(servers.iter().map(|server| &server.name).collect::<Vec<_>>(), ["a", "b"]);
    assert!(matches!(&servers[0].transport, Transport::Stdio { args, .. } if args == &["--port", "80"]));
    assert_eq!(servers[1].call_timeout, Duration::from_millis(1500));
}

#[test]
fn settings_may_be_quoted_and_keys_in_any_case() {
    let text = r#"{"mcpServers": {
            "a": {"Command": "x", "Env": {"Key": "v"}, "timeout": "${NEVER_SET_ANYWHERE:-9}"},
            "b": {"command": "${NEVER_SET_ANYWHERE}", "disabled": "True"},
            "c": {"command": "x", "enabled": "${NEVER_SET_ANYWHERE:-false}"}},
            "editor": "${NEVER_SET_ANYWHERE}"}"#;
    let [server] = &from_text(text).unwrap()[..] else { panic!("only one is switched on") };
    assert!(matches!(&server.transport, Transport::Stdio { env, .. } if env[0].0 == "Key"));
    assert_eq!(server.call_timeout, Duration::from_secs(9));
    assert!(refusal(r#"{"command": "x", "disabled": "soon"}"#).contains("true or false"));
}

#[test]
fn mistakes_are_named() {
    assert!(refusal("{\n\"mcpServers\": {,}}").contains("line 2"));
    assert!(refusal(r#"{"mcpservers": {}}"#).contains("mcpServers"));
    assert!(refusal(r#"{"mcpServers": {"a": {"command": "x", "args": "y"}}}"#).contains(r#""a": "args""#));
    assert!(refusal(r#"{"url": "https://mcp.test/sse", "type": "SSE"}"#).contains("legacy SSE"));
    assert!(refusal(r#"{"url": "mcp.test"}"#).contains("http://"));
    assert!(refusal(r#"{"command": "x", "timeout": -1}"#).contains("seconds"));
}
