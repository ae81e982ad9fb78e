//! The variables that templates are given. Their names are smolagents', so that users' own templates keep working.

use std::sync::Arc;

use minijinja::value::{Serde, merge_maps};
use minijinja::{Value, context};

use crate::Result;
use crate::python::{stub, type_name};
use crate::settings::Settings;
use crate::tool::ToolSpec;

/// Renders template `name` with `variables`, beside those that every template has.
pub(super) fn render(settings: &Settings, name: &str, variables: Value) -> Result<String> {
    let by_name = |agents| {
        Value::from_pairs(settings.toolbox.specs_of(agents).map(|spec| (spec.name.clone(), tool(spec))))
    };
    let imports = match settings.imports.as_slice() {
        imports if imports.iter().any(|name| name == "*") => "any installed package".to_owned(),
        imports => {
            imports.iter().fold("the standard library".to_owned(), |all, name| format!("{all}, {name}"))
        }
    };
    let shared = context! {
        name => settings.name.clone().unwrap_or_default(),
        tools => by_name(false),
        managed_agents => by_name(true),
        authorized_imports => imports,
        custom_instructions => settings.instructions.clone().unwrap_or_default(),
        code_block_opening_tag => settings.code_tags.0.as_str(),
        code_block_closing_tag => settings.code_tags.1.as_str(),
    };
    settings.templates.render(name, merge_maps([shared, variables]))
}

fn tool(spec: &Arc<ToolSpec>) -> Value {
    let (for_code, for_calls) = (spec.clone(), spec.clone());
    context! {
        name => spec.name.as_str(),
        description => spec.description.as_str(),
        inputs => Value::from(Serde(&spec.parameters["properties"])),
        output_type => spec.returns.as_ref().and_then(|schema| schema["type"].as_str()).unwrap_or("any"),
        to_code_prompt => Value::from_function(move || stub(&for_code)),
        to_tool_calling_prompt => Value::from_function(move || listing(&for_calls)),
    }
}

/// A tool as a prompt lists it for a model that calls it with JSON.
pub fn listing(spec: &ToolSpec) -> String {
    let ToolSpec { name, description, parameters, returns, .. } = spec;
    let returns = returns.as_ref().map_or_else(|| "Any".to_owned(), |schema| type_name(schema, schema));
    format!("{name}: {description}\n  Arguments: {}\n  Returns: {returns}", parameters["properties"])
}
