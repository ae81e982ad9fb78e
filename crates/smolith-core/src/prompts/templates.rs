//! The Jinja templates of an agent. Their names and variables are smolagents', so that users' own keep working.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use minijinja::value::{Serde, merge_maps};
use minijinja::{Environment, UndefinedBehavior, Value, context};

use super::python::{stub, type_name};
use crate::settings::{Settings, Style};
use crate::tool::ToolSpec;
use crate::{Error, Result};

/// Bounds the work of a template, which may come from a stranger's saved agent.
const FUEL: u64 = 1_000_000;

const DEFAULTS: [(&str, &str); 8] = [
    ("user_prompt_template", "{{ task }}"),
    ("planning.initial_plan", include_str!("templates/first_plan.jinja")),
    ("planning.update_plan_pre_messages", ""),
    ("planning.update_plan_post_messages", include_str!("templates/next_plan.jinja")),
    ("managed_agent.task", include_str!("templates/managed_task.jinja")),
    ("managed_agent.report", "{{ final_answer }}"),
    ("final_answer.pre_messages", ""),
    ("final_answer.post_messages", include_str!("templates/conclusion.jinja")),
];

static JINJA: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut jinja = Environment::new();
    jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    jinja.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    jinja.set_fuel(Some(FUEL));
    jinja
});

/// The source of each template, by name.
#[derive(Debug, Clone)]
pub struct Templates(Vec<(&'static str, Cow<'static, str>)>);

impl Templates {
    pub fn new(style: Style) -> Self {
        let system = match style {
            Style::Code => include_str!("templates/code_agent.jinja"),
            Style::ToolCalling => include_str!("templates/tool_calling_agent.jinja"),
        };
        Self(
            [("system_prompt", system)]
                .into_iter()
                .chain(DEFAULTS)
                .map(|(name, text)| (name, text.into()))
                .collect(),
        )
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.0.iter().map(|(name, source)| (*name, source.as_ref()))
    }

    pub fn set(&mut self, name: &str, mut source: String) -> Result<()> {
        let Some(at) = self.0.iter().position(|(known, _)| *known == name) else {
            let names: Vec<_> = self.iter().map(|(name, _)| name).collect();
            return Err(Error::config(format!(
                "there is no template `{name}`: use one of {}",
                names.join(", ")
            )));
        };
        if self.0[at].1 != source {
            // This one template is also written in the style of `str.format`.
            if name == "user_prompt_template" && !source.contains("{{task}}") {
                source = source.replace("{task}", "{{ task }}");
            }
            JINJA.template_from_str(&source).map_err(|error| broken(name, &error))?;
            self.0[at].1 = source.into();
        }
        Ok(())
    }
}

/// Renders template `name` with `variables`, beside those that every template has.
pub(super) fn render(settings: &Settings, name: &str, variables: Value) -> Result<String> {
    let source = settings.templates.iter().find(|(known, _)| *known == name).map_or("", |(_, source)| source);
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
    let text =
        JINJA.render_str(source, merge_maps([shared, variables])).map_err(|error| broken(name, &error))?;
    Ok(text.trim_end().to_owned())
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

fn broken(name: &str, error: &minijinja::Error) -> Error {
    Error::config(format!("the prompt template `{name}` is broken: {error}. Correct it, or leave it out"))
}
