//! What is kept of a request for approval, so that its decision applies to what was shown and to nothing else.

use serde::{Deserialize, Serialize};
use smolith_core::parameters::Parameters;

use crate::{Decision, Json, ToolSpec, Value};

/// It stands under `asked/ACTION`, where the action is a call or a step's code.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Request {
    /// `ACTION~RANDOM`. Older journals have only `ACTION`, which comes again in each turn.
    pub id: String,
    /// The tool, unless this is about code.
    pub spec: Option<ToolSpec>,
    /// The arguments as the model gave them.
    pub given: Value,
    /// The arguments or the code as the user was shown them.
    pub shown: Value,
    /// What `shown` was made from, if that is an edit of which the tool made something else.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub edited: Option<Source>,
    /// The folder of the sandbox that made the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
    /// Names what [`Decision::ApproveForRun`] would allow.
    pub subject: String,
}

/// One way to come by the arguments that a person approved.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Source {
    pub arguments: Value,
    /// See [`Call::literal`](smolith_core::call::Call::literal).
    pub literal: Vec<String>,
}

impl Request {
    pub fn new_id(action: &str) -> String {
        format!("{action}~{}", super::new_id())
    }

    /// The key of the request that has this `id`.
    pub fn key(id: &str) -> String {
        format!("asked/{}", id.split('~').next().unwrap_or_default())
    }

    /// The model's arguments come first, since they name the host's own objects. What was shown serves where those now
    /// give something else: an object went with its process, say, or a default is drawn anew each time.
    pub fn sources(&self, edit: Option<&Json>) -> [Source; 2] {
        let wanted = edit.map_or_else(|| self.shown.clone(), |edit| self.shown.edited(edit));
        let given = self.edited.as_ref().map_or(&self.given, |edited| &edited.arguments).fields();
        let (shown, unedited) = (self.shown.fields(), self.unedited(edit));
        let mut literal = self.edited.as_ref().map(|edited| edited.literal.clone()).unwrap_or_default();
        let mut first = Vec::new();
        for (name, value) in wanted.fields() {
            if unedited.iter().any(|(unedited, _)| *unedited == name) {
                first.extend(given.iter().find(|(given, _)| *given == name).cloned());
            } else {
                let [given, shown] = [&given, &shown].map(|all| all.iter().find(|field| field.0 == name));
                let value = match (given, shown, edit) {
                    (Some((_, given)), Some((_, shown)), Some(edit)) => {
                        shown.edited_from(given, &edit[&name])
                    }
                    _ => value,
                };
                literal.push(name.clone());
                first.push((name, value));
            }
        }
        let all = wanted.fields().into_iter().map(|(name, _)| name).collect();
        [Source { arguments: Value::object(first), literal }, Source { arguments: wanted, literal: all }]
    }

    /// Whether the user has seen or written all of `arguments`.
    pub fn covers(&self, arguments: &Value, edit: Option<&Json>) -> bool {
        self.keeps_unedited(arguments, edit)
            && edit.is_none_or(|edit| {
                let is_answer_to_edit = self.edited.is_some() && arguments.is_same_as(&self.shown);
                is_answer_to_edit || arguments.agrees_with(edit)
            })
    }

    /// Whether `arguments` are the ones shown, but for what `edit` changed.
    pub fn keeps_unedited(&self, arguments: &Value, edit: Option<&Json>) -> bool {
        let fields = arguments.fields();
        let is_kept = |(name, shown): &(String, Value)| {
            fields.iter().any(|(now, value)| now == name && value.is_same_as(shown))
        };
        let unedited = self.unedited(edit);
        unedited.iter().all(is_kept) && (edit.is_some() || fields.len() == unedited.len())
    }

    fn unedited(&self, edit: Option<&Json>) -> Vec<(String, Value)> {
        let mut fields = self.shown.fields();
        fields.retain(|(name, shown)| edit.is_none_or(|edit| edit.get(name) == Some(&shown.to_json())));
        fields
    }

    /// Why `decision` cannot be carried out, as far as the schema tells.
    pub fn check(&self, decision: &Decision) -> Result<(), String> {
        check_shape(decision, self.spec.is_some())?;
        let (Decision::Edit(edit), Some(spec)) = (decision, &self.spec) else { return Ok(()) };
        let [first, _] = self.sources(Some(edit));
        Parameters::new(spec.clone())
            .accept(&first.arguments)
            .map(drop)
            .map_err(|error| error.message().to_owned())
    }
}

pub(super) fn check_shape(decision: &Decision, is_call: bool) -> Result<(), String> {
    match decision {
        Decision::Edit(input) if is_call && !input.is_object() => {
            Err("edited arguments must be a JSON object, with every argument in it".to_owned())
        }
        Decision::Edit(input) if !is_call && !input.is_string() => {
            Err("edited code must be a string".to_owned())
        }
        _ => Ok(()),
    }
}
