//! Everything about an agent that stays the same from run to run.

mod templates;

pub use templates::Templates;

use crate::toolbox::Toolbox;

/// How an agent acts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// It writes Python, in which tools are functions.
    Code,
    /// It calls tools by name, with JSON arguments.
    ToolCalling,
}

#[derive(Debug)]
pub struct Settings {
    pub style: Style,
    pub name: Option<String>,
    pub toolbox: Toolbox,
    pub templates: Templates,
    pub instructions: Option<String>,
    /// Replaces the rendered template, for a Python subclass that writes its own.
    pub system_prompt: Option<String>,
    /// The tags that the model is asked to put around code.
    pub code_tags: (String, String),
    /// The model is asked for its thought and code as JSON, in place of the tags.
    pub code_in_json: bool,
    /// Packages that code may import besides the standard library.
    pub imports: Vec<String>,
    pub max_steps: u32,
    pub planning_interval: Option<u32>,
    pub max_context_tokens: Option<usize>,
    pub max_observation_chars: usize,
}

impl Settings {
    pub fn new(style: Style) -> Self {
        Self {
            style,
            name: None,
            toolbox: Toolbox::default(),
            templates: Templates::new(style),
            instructions: None,
            system_prompt: None,
            code_tags: ("<code>".to_owned(), "</code>".to_owned()),
            code_in_json: false,
            imports: Vec::new(),
            max_steps: 20,
            planning_interval: None,
            max_context_tokens: None,
            max_observation_chars: 20_000,
        }
    }

    /// The longest observation, small enough that one cannot fill a bounded context.
    pub fn observation_limit(&self) -> usize {
        self.max_observation_chars.min(self.max_context_tokens.map_or(usize::MAX, |tokens| tokens / 2))
    }
}
