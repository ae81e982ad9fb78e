//! Checking the arguments of one tool.

use std::sync::Arc;

use crate::python::{is_required, signature};
use crate::schema::{HostObjects, Schema};
use crate::tool_error::ToolError;
use crate::tool_spec::ToolSpec;
use crate::value::{TAG, Writer};
use crate::{Json, Value};

/// What a tool takes.
#[derive(Debug)]
pub struct Parameters {
    spec: Arc<ToolSpec>,
    schema: Schema,
}

impl Parameters {
    pub fn new(spec: ToolSpec) -> Self {
        Self { schema: Schema::new(spec.parameters.clone()), spec: Arc::new(spec) }
    }

    pub fn spec(&self) -> &Arc<ToolSpec> {
        &self.spec
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.spec.parameters["properties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str())
    }

    /// Decodes, converts and checks the arguments of a model or its code. Objects that stay on the host pass for now.
    pub fn accept(&self, arguments: &Value) -> Result<Value, ToolError> {
        self.check(arguments, Writer::Guest, HostObjects::CheckLater)
    }

    /// Checks all of the arguments, once the host has described the very objects that the tool will get.
    pub fn confirm(&self, arguments: &Value) -> Result<Value, ToolError> {
        self.check(arguments, Writer::Host, HostObjects::CheckNow)
    }

    /// Checks all of the [accepted](Self::accept) arguments for a reader that holds no Python objects. A tool reads an
    /// array by the list that comes with it, so that replaces it. An agent's code reads the array, so the list goes.
    pub fn confirm_as_data(&self, arguments: &Value, is_for_code: bool) -> Result<Value, ToolError> {
        if arguments.is_plain() {
            return Ok(arguments.clone());
        }
        let mut form = arguments.wire().0.clone();
        leave_one_meaning(&mut form, is_for_code);
        self.check(&arguments.part(&form), Writer::Guest, HostObjects::CheckNow)
    }

    /// As [`confirm_as_data`](Self::confirm_as_data), for a tool that reads nothing but JSON.
    pub fn confirm_as_json(&self, arguments: &Value) -> Result<Value, ToolError> {
        let arguments = self.confirm_as_data(arguments, false)?;
        let lacks_json = |(_, value): &(String, Value)| !value.has_json_form();
        match arguments.fields().into_iter().find(lacks_json) {
            Some((name, _)) => {
                Err(self.wrong(&format!("{name}: this tool takes only numbers, text, lists and dicts")))
            }
            None if arguments.is_plain() => Ok(arguments),
            None => Ok(Value::from_json_text(&arguments.to_json_text())?),
        }
    }

    fn check(
        &self,
        arguments: &Value,
        writer: Writer,
        host_objects: HostObjects,
    ) -> Result<Value, ToolError> {
        let arguments = arguments.decode(writer).map_err(|problem| self.wrong(&problem))?;
        let (form, schema) = (arguments.wire().0, &self.spec.parameters);
        let is_named = |pairs: &Vec<Json>| pairs.iter().all(|pair| pair[0].is_string());
        if !form.is_object()
            || form.get(TAG).is_some_and(|tag| tag != "dict" || !form["v"].as_array().is_some_and(is_named))
        {
            return Err(self.wrong("they must be an object, with each argument under its name"));
        }
        let is_closed = schema["properties"].is_object()
            && ["additionalProperties", "patternProperties"].iter().all(|key| schema.get(key).is_none());
        let mut fields = arguments.fields();
        if let Some((field, _)) =
            fields.iter().find(|(field, _)| is_closed && !self.names().any(|known| known == field))
        {
            return Err(self.wrong(&format!("there is no argument `{field}`")));
        }
        let fitted = self.schema.fit(&arguments, host_objects).or_else(|problem| {
            // Models say "not given" with null.
            let given = fields.len();
            fields.retain(|(field, value)| !value.is_null() || is_required(schema, field));
            if fields.len() == given {
                Err(problem)
            } else {
                self.schema.fit(&Value::object(fields), host_objects)
            }
        });
        fitted.map_err(|problem| self.wrong(&problem))
    }

    /// The error for arguments with this `problem`.
    pub fn wrong(&self, problem: &str) -> ToolError {
        ToolError::new(format!("wrong arguments for {}: {problem}", signature(&self.spec)))
            .raised_as("TypeError")
    }
}

fn leave_one_meaning(form: &mut Json, is_for_code: bool) {
    if let Some(entries) = form.as_object_mut().filter(|entries| entries.contains_key(TAG)) {
        // `exact` holds an image's pixels a second time.
        entries.retain(|key, _| !["ref", "label", "exact"].contains(&key.as_str()));
    }
    match form {
        Json::Array(items) => items.iter_mut().for_each(|item| leave_one_meaning(item, is_for_code)),
        Json::Object(fields) if !fields.contains_key(TAG) => {
            fields.values_mut().for_each(|field| leave_one_meaning(field, is_for_code));
        }
        Json::Object(entries) => {
            let has_two =
                entries[TAG] == "ndarray" || (entries[TAG] == "pandas" && entries.contains_key("text"));
            let is_wrapper = entries[TAG] == "record" || entries[TAG] == "numpy";
            match entries.shift_remove("v") {
                Some(_) if has_two && is_for_code => {}
                Some(mut inner) => {
                    leave_one_meaning(&mut inner, is_for_code);
                    if has_two || is_wrapper { *form = inner } else { form["v"] = inner }
                }
                None => {}
            }
        }
        _ => {}
    }
}
