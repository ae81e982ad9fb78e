//! The tools of one agent as the loop knows them: names and types, not code.

use std::sync::Arc;

use serde_json::json;

use crate::prompts::signature;
use crate::schema::Schema;
use crate::tool::{FINAL_ANSWER, ToolError, ToolSpec};
use crate::{Error, Json, Result, Value};

/// The tool through which code calls the exposed methods of host objects. The model is not told of it.
const CALL_METHOD: &str = "_call_method";
const KEYWORDS: &str = "False None True and as assert async await break class continue def del elif else except \
    finally for from global if import in is lambda nonlocal not or pass raise return try while with yield";

/// Whether `name` can name a function or a variable in Python.
pub fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_alphanumeric() || c == '_')
        && !KEYWORDS.split(' ').any(|keyword| keyword == name)
}

/// Tools and managed agents, in the order in which they were given.
#[derive(Debug, Default)]
pub struct Toolbox {
    entries: Vec<Entry>,
}

#[derive(Debug)]
struct Entry {
    spec: Arc<ToolSpec>,
    schema: Schema,
    is_agent: bool,
}

impl Toolbox {
    pub fn add(&mut self, spec: ToolSpec, is_agent: bool) -> Result<()> {
        let name = &spec.name;
        if !is_identifier(name) {
            return Err(Error::config(format!(
                "{name:?} cannot name a tool or an agent: use letters, digits and `_`, and no Python keyword"
            )));
        }
        if self.position(name).is_some() {
            return Err(Error::config(format!("two tools or agents are named `{name}`: rename one")));
        }
        self.entries.push(Entry {
            schema: Schema::new(spec.parameters.clone()),
            spec: Arc::new(spec),
            is_agent,
        });
        Ok(())
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.entries.iter().position(|entry| entry.spec.name == name)
    }

    /// What the model may call.
    pub fn specs(&self) -> impl Iterator<Item = &Arc<ToolSpec>> {
        self.specs_of(false).chain(self.specs_of(true))
    }

    /// The tool at `position`.
    pub fn spec(&self, position: usize) -> &ToolSpec {
        &self.entries[position].spec
    }

    /// The managed agents alone, or the tools alone.
    pub fn specs_of(&self, agents: bool) -> impl Iterator<Item = &Arc<ToolSpec>> {
        let of_kind = self.entries.iter().filter(move |entry| entry.is_agent == agents);
        of_kind.map(|entry| &entry.spec).filter(|spec| spec.name != CALL_METHOD)
    }

    /// Reads the JSON text of a call's arguments.
    pub fn parse(&self, name: &str, arguments: &str) -> Result<Value, ToolError> {
        let arguments = if arguments.trim().is_empty() { "{}" } else { arguments };
        let json: Json = serde_json::from_str(arguments).map_err(|error| {
            ToolError::new(format!(
                "The arguments are not valid JSON: {error}. Nothing ran. Write the call again."
            ))
        })?;
        let first_parameter = match self.position(name) {
            Some(index) => parameter_names(&self.entries[index].spec).next(),
            None => Some("answer"),
        };
        Ok(Value::from(match (json, first_parameter) {
            (object @ Json::Object(_), _) => object,
            (Json::Null, _) | (_, None) => json!({}),
            // Models often leave out the object around a lone argument.
            (lone, Some(parameter)) => json!({parameter: lone}),
        }))
    }

    /// Checks a call before it runs. Returns the tool's position and the arguments to give it.
    pub fn check(&self, name: &str, arguments: &Value) -> Result<(usize, Value), ToolError> {
        let index = self.position(name).ok_or_else(|| self.unknown(name))?;
        let Entry { spec, schema, .. } = &self.entries[index];
        let wrong = |problem: String| {
            ToolError::new(format!("wrong arguments for {}: {problem}", signature(spec)))
                .raised_as("TypeError")
        };

        let mut fields = arguments.fields();
        let is_closed = spec.parameters["properties"].is_object()
            && ["additionalProperties", "patternProperties"]
                .iter()
                .all(|key| spec.parameters.get(key).is_none());
        let is_unknown = |field: &str| is_closed && !parameter_names(spec).any(|known| known == field);
        if let Some((field, _)) = fields.iter().find(|(field, _)| is_unknown(field)) {
            return Err(wrong(format!("there is no argument `{field}`")));
        }
        // A schema cannot speak of data frames and the like, so the tool judges those itself.
        let check = |fields: &[(String, Value)]| {
            let json = fields.iter().map(|(field, value)| (field.clone(), value.to_json())).collect();
            schema.check(&json, |exempt| {
                fields.iter().any(|(field, value)| field == exempt && !value.is_plain())
            })
        };
        if check(&fields).is_err() {
            // Models say "not given" with null.
            fields.retain(|(field, value)| !value.is_null() || is_required(&spec.parameters, field));
            check(&fields).map_err(wrong)?;
        }
        Ok((index, Value::object(fields)))
    }

    fn unknown(&self, name: &str) -> ToolError {
        let mut names: Vec<_> =
            self.specs().map(|spec| spec.name.as_str()).filter(|n| *n != FINAL_ANSWER).collect();
        names.push(FINAL_ANSWER);
        ToolError::new(format!("There is no tool `{name}`. The tools are: {}.", names.join(", ")))
    }
}

fn parameter_names(spec: &ToolSpec) -> impl Iterator<Item = &str> {
    spec.parameters["properties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str())
}

/// Whether the object that `schema` describes must have `field`.
pub fn is_required(schema: &Json, field: &str) -> bool {
    schema["required"].as_array().is_some_and(|required| required.iter().any(|name| name == field))
}

/// The built-in tool that ends a run, taking an answer that fits `schema`.
pub fn final_answer_spec(schema: Option<&Json>) -> ToolSpec {
    let mut answer = schema.cloned().unwrap_or_else(|| json!({"description": "The answer itself."}));
    let mut parameters = json!({"type": "object", "properties": {}, "required": ["answer"]});
    if let Some(answer) = answer.as_object_mut() {
        answer.shift_remove("$schema");
        // References point from the root, so what they point at has to move up.
        for key in ["$defs", "definitions"] {
            if let Some(definitions) = answer.shift_remove(key) {
                parameters[key] = definitions;
            }
        }
    }
    parameters["properties"]["answer"] = answer;
    ToolSpec::new(FINAL_ANSWER, "Gives the answer to the task, which ends it.", parameters)
}

/// A managed agent, as a tool.
pub fn agent_spec(name: &str, description: &str) -> ToolSpec {
    let properties = json!({
        "task": {"type": "string", "description": "What to do, in full: the agent sees nothing else."},
        "additional_args": {"type": "object", "description": "Variables to hand over, by name."},
    });
    let mut spec = ToolSpec::new(
        name,
        description,
        json!({"type": "object", "properties": properties, "required": ["task"]}),
    );
    spec.returns = Some(json!({"type": "string"}));
    // Its own model and tool calls are recorded one by one, so calling it again repeats none of them.
    spec.safe_to_repeat = true;
    spec
}
