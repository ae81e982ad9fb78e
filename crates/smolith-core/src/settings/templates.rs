//! The Jinja templates of an agent. Their names are smolagents', so that users' own keep working.

use std::borrow::Cow;
use std::sync::LazyLock;

use minijinja::{Environment, UndefinedBehavior, Value};

use super::Style;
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

    /// The templates that the user replaced.
    pub fn replaced(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let replaced = self.0.iter().filter(|(_, source)| matches!(source, Cow::Owned(_)));
        replaced.map(|(name, source)| (*name, source.as_ref()))
    }

    pub(crate) fn render(&self, name: &str, variables: Value) -> Result<String> {
        let source = self.iter().find(|(known, _)| *known == name).map_or("", |(_, source)| source);
        let text = JINJA.render_str(source, variables).map_err(|error| broken(name, &error))?;
        Ok(text.trim_end().to_owned())
    }
}

fn broken(name: &str, error: &minijinja::Error) -> Error {
    Error::config(format!("the prompt template `{name}` is broken: {error}. Correct it, or leave it out"))
}
