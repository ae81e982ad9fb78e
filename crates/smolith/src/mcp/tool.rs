//! A server's tool as an agent's tool.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Map, json};
use smolith_core::call::{Call, Prepared};

use super::connection::Connection;
use super::names;
use super::results::Reading;
use crate::{BoxFuture, Json, Tool, ToolError, ToolSpec, Value};

pub(super) struct McpTool {
    connection: Arc<Connection>,
    remote_name: String,
    /// By the name that the model uses.
    parameters: HashMap<String, Parameter>,
    reading: Reading,
    spec: ToolSpec,
}

struct Parameter {
    remote_name: String,
    /// Models pass `None` for "not given", which most servers reject.
    omit_if_null: bool,
}

impl McpTool {
    pub fn new(connection: Arc<Connection>, tool: &rmcp::model::Tool, name: String) -> Self {
        let (schema, parameters) = signature(Map::clone(&tool.input_schema));
        let output = tool.output_schema.as_deref().cloned().map(Json::Object);
        let (reading, returns) = Reading::choose(connection.server.structured_output, output);
        let description =
            tool.description.as_deref().or(tool.title.as_deref()).filter(|text| !text.is_empty());
        let mut spec = ToolSpec::new(name, description.unwrap_or(&tool.name), schema);
        spec.returns = returns;
        spec.safe_to_repeat =
            tool.annotations.as_ref().is_some_and(|hints| hints.read_only_hint == Some(true));
        Self { connection, remote_name: tool.name.to_string(), parameters, reading, spec }
    }

    fn remote_arguments(&self, arguments: &Value) -> Map<String, Json> {
        let Json::Object(given) = arguments.to_json() else { return Map::new() };
        let translate = |(name, value): (String, Json)| match self.parameters.get(&name) {
            Some(parameter) if parameter.omit_if_null && value.is_null() => None,
            Some(parameter) => Some((parameter.remote_name.clone(), value)),
            None => Some((name, value)),
        };
        given.into_iter().filter_map(translate).collect()
    }
}

/// The schema as Python can call it: arguments named by identifiers, and the required ones first.
fn signature(mut schema: Map<String, Json>) -> (Json, HashMap<String, Parameter>) {
    let listed = schema.get("required").and_then(Json::as_array).cloned().unwrap_or_default();
    let is_required = |name: &str| listed.iter().any(|entry| entry == name);
    let properties = schema.get("properties").and_then(Json::as_object).cloned().unwrap_or_default();
    let mut properties: Vec<_> = properties.into_iter().collect();
    properties.sort_by_key(|(name, _)| !is_required(name));
    let names =
        names::assign(&properties.iter().map(|(name, _)| ("", name.as_str())).collect::<Vec<_>>(), &["self"]);

    let (mut renamed, mut required, mut parameters) = (Map::new(), Vec::new(), HashMap::new());
    for (name, (remote_name, property)) in names.into_iter().zip(properties) {
        if is_required(&remote_name) {
            required.push(name.clone());
        }
        let omit_if_null = !is_required(&remote_name) && !accepts_null(&property);
        parameters.insert(name.clone(), Parameter { remote_name, omit_if_null });
        renamed.insert(name, if property.is_object() { property } else { json!({}) });
    }
    schema.insert("type".to_owned(), "object".into());
    schema.insert("properties".to_owned(), renamed.into());
    schema.insert("required".to_owned(), required.into());
    (schema.into(), parameters)
}

fn accepts_null(property: &Json) -> bool {
    let listed = |key: &str| property[key].as_array().into_iter().flatten();
    listed("type").any(|kind| kind == "null")
        || listed("anyOf").chain(listed("oneOf")).any(|choice| choice["type"] == "null")
}

impl Tool for McpTool {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    fn call(&self, arguments: Value) -> BoxFuture<'_, Result<Value, ToolError>> {
        Box::pin(async move {
            let result = self.connection.call(&self.remote_name, self.remote_arguments(&arguments)).await?;
            self.reading.read(result)
        })
    }

    fn prepare(&self, call: Call) -> BoxFuture<'_, Result<Prepared, ToolError>> {
        // The protocol's library has no number beyond 64 bits, so one is sent, and shown, as the text of its digits.
        let arguments = call.parameters.confirm_as_json(&call.arguments);
        Box::pin(std::future::ready(arguments.map(|arguments| Value::from(arguments.to_json()).into())))
    }
}
