//! Checking values against JSON Schemas, with reasons that a model can act on.

use std::sync::OnceLock;

use crate::Json;
use crate::text::head;

const MAX_PROBLEMS: usize = 5;

/// A schema, compiled when it is first used: most tools of most runs are never called.
#[derive(Debug)]
pub struct Schema {
    source: Json,
    compiled: OnceLock<Result<jsonschema::Validator, String>>,
}

impl Schema {
    pub fn new(source: Json) -> Self {
        Self { source, compiled: OnceLock::new() }
    }

    pub fn source(&self) -> &Json {
        &self.source
    }

    /// Fails if this is not a JSON Schema.
    pub fn compile(&self) -> Result<&jsonschema::Validator, String> {
        let compile =
            || jsonschema::validator_for(&self.source).map_err(|e| format!("the schema is invalid: {e}"));
        self.compiled.get_or_init(compile).as_ref().map_err(String::clone)
    }

    /// Says what is wrong with `value`, leaving out the top-level fields that `is_exempt` names.
    pub fn check(&self, value: &Json, is_exempt: impl Fn(&str) -> bool) -> Result<(), String> {
        let describe = |error: jsonschema::ValidationError| {
            let path = error.instance_path().as_str().trim_start_matches('/');
            let problem = crate::text::head_and_tail(&error.to_string(), 300).into_owned();
            match path.split('/').next() {
                None | Some("") => Some(problem),
                Some(field) => (!is_exempt(field)).then(|| format!("{}: {problem}", head(path, 100))),
            }
        };
        let problems: Vec<_> =
            self.compile()?.iter_errors(value).filter_map(describe).take(MAX_PROBLEMS).collect();
        if problems.is_empty() { Ok(()) } else { Err(problems.join("; ")) }
    }
}
