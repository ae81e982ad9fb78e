//! The `mcpServers` format. Other programs share these files, so unknown keys are passed over.

use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::Url;

use crate::{Error, Json, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(60);
const CALL_TIMEOUT: Duration = Duration::from_secs(120);

/// Has no `Debug`, since it holds keys.
pub(super) struct Server {
    pub name: String,
    pub transport: Transport,
    pub connect_timeout: Duration,
    pub call_timeout: Duration,
    pub structured_output: Option<bool>,
}

pub(super) enum Transport {
    Stdio { command: String, args: Vec<String>, env: Vec<(String, String)>, cwd: Option<PathBuf> },
    Http { url: Url, headers: Vec<(String, String)> },
}

impl Server {
    /// What must not appear in an error.
    pub fn secrets(&self) -> Vec<&str> {
        let (pairs, in_url) = match &self.transport {
            Transport::Stdio { env, .. } => (env, vec![]),
            Transport::Http { url, headers } => {
                let values = url.query().into_iter().flat_map(|query| query.split('&'));
                let values = values.filter_map(|pair| pair.rsplit('=').find(|part| !part.is_empty()));
                (headers, values.chain(url.password()).chain([url.path()]).collect())
            }
        };
        pairs.iter().map(|(_, value)| value.as_str()).chain(in_url).collect()
    }
}

pub(super) fn from_file(text: &str) -> Result<Vec<Server>> {
    let mut config: Json = serde_json::from_str(text)
        .map_err(|error| Error::config(format!("this is not valid JSON: {error}")))?;
    expand_all(&mut config)?;
    servers(&config)
}

pub(super) fn servers(config: &Json) -> Result<Vec<Server>> {
    let entries: Vec<(Option<&str>, &Json)> = match config.get("mcpServers").or(config.get("servers")) {
        Some(Json::Object(named)) => named.iter().map(|(name, entry)| (Some(name.as_str()), entry)).collect(),
        _ => match config {
            Json::Array(entries) => entries.iter().map(|entry| (None, entry)).collect(),
            entry if entry.get("command").or(entry.get("url")).is_some() => vec![(None, entry)],
            _ => vec![],
        },
    };
    if entries.is_empty() {
        return Err(Error::config(
            r#"no MCP server is given: expected {"mcpServers": {NAME: SERVER}}, where a server has a "command" or a "url""#,
        ));
    }
    let read = |(name, entry): (Option<&str>, &Json)| {
        server(name, entry).map_err(|cause| {
            Error::config(format!(
                "MCP server{}: {cause}",
                name.map(|name| format!(" {name:?}")).unwrap_or_default()
            ))
        })
    };
    entries.into_iter().filter(|(_, entry)| !is_disabled(entry)).map(read).collect()
}

fn is_disabled(entry: &Json) -> bool {
    entry["disabled"] == true || entry["enabled"] == false
}

fn server(name: Option<&str>, entry: &Json) -> Result<Server, String> {
    let transport = transport(entry)?;
    let natural_name = match &transport {
        Transport::Stdio { command, .. } => Path::new(command).file_name().and_then(|name| name.to_str()),
        Transport::Http { url, .. } => url.host_str(),
    };
    Ok(Server {
        name: name.or(natural_name).unwrap_or("server").to_owned(),
        transport,
        connect_timeout: seconds(entry, "connect_timeout")?.unwrap_or(CONNECT_TIMEOUT),
        call_timeout: seconds(entry, "timeout")?.unwrap_or(CALL_TIMEOUT),
        structured_output: entry["structured_output"].as_bool(),
    })
}

fn transport(entry: &Json) -> Result<Transport, String> {
    let kind = entry["transport"].as_str().or(entry["type"].as_str()).unwrap_or_default();
    let url = ["url", "serverUrl", "httpUrl"].iter().find_map(|key| entry[key].as_str());
    match (kind.to_lowercase().replace(['-', '_'], "").as_str(), entry["command"].as_str(), url) {
        ("sse", ..) => Err("the legacy SSE transport is not supported: use the server's streamable HTTP \
                            address, which usually ends in /mcp, with the transport \"streamable-http\""
            .to_owned()),
        ("" | "stdio", Some(command), _) => {
            let args = match &entry["args"] {
                Json::Null => Some(Vec::new()),
                args => args.as_array().and_then(|args| args.iter().map(scalar).collect()),
            };
            Ok(Transport::Stdio {
                command: command.to_owned(),
                args: args.ok_or(r#""args" must be a list of strings"#)?,
                env: pairs(entry, "env")?,
                cwd: entry["cwd"].as_str().map(PathBuf::from),
            })
        }
        ("" | "http" | "streamablehttp", _, Some(url)) => {
            let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            let url = url.ok_or(r#""url" must start with http:// or https://"#)?;
            Ok(Transport::Http { url, headers: pairs(entry, "headers")? })
        }
        ("" | "stdio" | "http" | "streamablehttp", ..) => {
            Err(r#"give a "command" for stdio, or a "url" for streamable HTTP, as a string"#.to_owned())
        }
        _ => Err(format!(r#"the transport {kind:?} is not supported: use "stdio" or "streamable-http""#)),
    }
}

/// People write ports and flags without quotes.
fn scalar(value: &Json) -> Option<String> {
    match value {
        Json::String(text) => Some(text.clone()),
        Json::Number(_) | Json::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

fn pairs(entry: &Json, key: &str) -> Result<Vec<(String, String)>, String> {
    let pairs = match &entry[key] {
        Json::Null => Some(Vec::new()),
        Json::Object(pairs) => {
            pairs.iter().map(|(name, value)| Some((name.clone(), scalar(value)?))).collect()
        }
        _ => None,
    };
    pairs.ok_or_else(|| format!("{key:?} must be an object of strings"))
}

fn seconds(entry: &Json, key: &str) -> Result<Option<Duration>, String> {
    let read =
        |value: &Json| Duration::try_from_secs_f64(value.as_f64()?).ok().filter(|time| !time.is_zero());
    match &entry[key] {
        Json::Null => Ok(None),
        value => read(value).map(Some).ok_or_else(|| format!("{key:?} must be a positive number of seconds")),
    }
}

fn expand_all(config: &mut Json) -> Result<()> {
    if is_disabled(config) {
        return Ok(());
    }
    match config {
        Json::String(text) => expand(text, |name| std::env::var(name).ok()).map(|expanded| *text = expanded),
        Json::Array(items) => items.iter_mut().try_for_each(expand_all),
        Json::Object(fields) => fields.values_mut().try_for_each(expand_all),
        _ => Ok(()),
    }
}

fn expand(mut text: &str, variable: impl Fn(&str) -> Option<String>) -> Result<String> {
    let mut expanded = String::new();
    while let Some((before, (inside, after))) =
        text.split_once("${").and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
    {
        let (name, default) =
            inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        let name = name.trim_start_matches("env:");
        let value = variable(name).or(default.map(str::to_owned));
        expanded += before;
        expanded +=
            &value.ok_or_else(|| Error::config(format!("the environment variable {name} is not set")))?;
        text = after;
    }
    Ok(expanded + text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(text: &str) -> String {
        from_file(text).err().unwrap().to_string()
    }

    #[test]
    fn variables_are_filled_in_once() {
        let filled = |text| expand(text, |name| (name == "KEY").then(|| "${OTHER}".to_owned()));
        assert_eq!(
            filled("Bearer ${KEY}, ${env:KEY}, ${PORT:-80}, ${").unwrap(),
            "Bearer ${OTHER}, ${OTHER}, 80, ${"
        );
        assert!(filled("${PORT}").unwrap_err().to_string().contains("PORT is not set"));
    }

    #[test]
    fn other_programs_files_are_read() {
        let text = r#"{"servers": {
            "a": {"type": "stdio", "command": "x", "args": ["--port", 80], "autoApprove": []},
            "b": {"type": "streamableHttp", "url": "https://mcp.test/mcp", "timeout": 1.5},
            "c": {"command": "${NEVER_SET_ANYWHERE}", "disabled": true}}}"#;
        let servers = from_file(text).unwrap();
        assert_eq!(servers.iter().map(|server| &server.name).collect::<Vec<_>>(), ["a", "b"]);
        assert!(matches!(&servers[0].transport, Transport::Stdio { args, .. } if args == &["--port", "80"]));
        assert_eq!(servers[1].call_timeout, Duration::from_millis(1500));
    }

    #[test]
    fn mistakes_are_named() {
        assert!(refusal("{\n\"mcpServers\": {,}}").contains("line 2"));
        assert!(refusal(r#"{"mcpservers": {}}"#).contains("mcpServers"));
        assert!(
            refusal(r#"{"mcpServers": {"a": {"command": "x", "args": "y"}}}"#).contains(r#""a": "args""#)
        );
        assert!(refusal(r#"{"url": "https://mcp.test/sse", "type": "SSE"}"#).contains("legacy SSE"));
        assert!(refusal(r#"{"url": "mcp.test"}"#).contains("http://"));
        assert!(refusal(r#"{"command": "x", "timeout": -1}"#).contains("seconds"));
    }
}
