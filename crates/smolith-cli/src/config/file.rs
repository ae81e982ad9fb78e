//! Reading the config file.

use std::io::Read;
use std::path::Path;

use smolith::{Error, Json, Result};

use super::AgentArgs;

const MAX_BYTES: u64 = 4 << 20;
/// Their own keys are not ours to respell.
const OPAQUE_TABLES: [&str; 3] = ["model_options", "executor_options", "prompt_templates"];

/// A settings file as text.
pub fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    match read {
        Err(error) => Err(Error::config(format!("cannot read {}: {error}. Check the path", path.display()))),
        Ok(length) if length as u64 > MAX_BYTES => Err(Error::config(format!(
            "{} is over 4 MB, so it is no settings file: check the path",
            path.display()
        ))),
        Ok(_) => Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned()),
    }
}

pub(super) fn read(path: &Path) -> Result<AgentArgs> {
    let text = read_text(path)?;
    let wrong = |problem: String| Error::config(format!("{}: {problem}", path.display()));
    // The parser's own report quotes the line, which may hold a key.
    let mut settings: Json = toml::from_str(&text).map_err(|error| {
        let line = text
            .bytes()
            .take(error.span().map_or(0, |span| span.start))
            .filter(|byte| *byte == b'\n')
            .count()
            + 1;
        wrong(format!("line {line} is not valid TOML: {}", error.message().trim_end().replace('\n', ", ")))
    })?;
    respell(&mut settings).map_err(wrong)?;
    let mut agent: AgentArgs = serde_path_to_error::deserialize(settings).map_err(|error| {
        let problem = error.inner().to_string();
        wrong(match problem.starts_with("unknown field") {
            true => format!(
                "there is no setting `{}`: the settings are the flags of `smolith run --help`",
                error.path()
            ),
            false => format!("the setting `{}` has an {problem}", error.path()),
        })
    })?;
    if agent.config.is_some() {
        return Err(wrong("a config file cannot name another: move its settings into this one".to_owned()));
    }
    agent.anchor_paths(std::path::absolute(path).unwrap_or_default().parent().unwrap_or(Path::new("")));
    Ok(agent)
}

/// Accepts `Max-Steps` for `max_steps`, and one item where a list is expected.
fn respell(settings: &mut Json) -> Result<(), String> {
    let Json::Object(table) = settings else { return Ok(()) };
    let defaults = serde_json::json!(AgentArgs::default());
    for (name, mut value) in std::mem::take(table) {
        let name = name.to_lowercase().replace('-', "_");
        let is_list =
            [name.as_str(), name.trim_end_matches('s')].iter().any(|name| defaults[name].is_array());
        if is_list && !value.is_array() {
            value = Json::Array(vec![value]);
        }
        if !OPAQUE_TABLES.contains(&name.as_str()) {
            value.as_array_mut().into_iter().flatten().try_for_each(respell)?;
        }
        if table.insert(name.clone(), value).is_some() {
            return Err(format!("`{name}` is set twice: remove one"));
        }
    }
    Ok(())
}
