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
        let invalid = |error: jsonschema::ValidationError| {
            format!("the schema is invalid at #{}: {error}", error.instance_path())
        };
        let compile = || jsonschema::validator_for(&self.source).map_err(invalid);
        self.compiled.get_or_init(compile).as_ref().map_err(String::clone)
    }

    /// Says what is wrong with `value`, leaving out the top-level fields that `is_exempt` names.
    pub fn check(&self, value: &Json, is_exempt: impl Fn(&str) -> bool) -> Result<(), String> {
        if plainly_fits(&self.source, value) {
            return Ok(());
        }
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

/// True only if `value` fits. Most calls are this simple, and compiling a schema costs more than a whole step.
fn plainly_fits(schema: &Json, value: &Json) -> bool {
    let holds = |(keyword, rule): (&String, &Json)| match (keyword.as_str(), rule) {
        ("description" | "title", Json::String(_)) | ("default", _) => true,
        ("type", Json::String(kind)) => match value {
            Json::Null => kind == "null",
            Json::Bool(_) => kind == "boolean",
            Json::Number(number) => kind == "number" || (kind == "integer" && !number.is_f64()),
            Json::String(_) => kind == "string",
            Json::Array(_) => kind == "array",
            Json::Object(_) => kind == "object",
        },
        ("required", Json::Array(names)) => {
            names.iter().all(|name| name.as_str().is_some_and(|name| value.get(name).is_some()))
        }
        ("properties", Json::Object(rules)) => {
            rules.iter().all(|(name, rule)| value.get(name).is_none_or(|field| plainly_fits(rule, field)))
        }
        _ => false,
    };
    schema.as_object().is_some_and(|keywords| keywords.iter().all(holds))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_shortcut_accepts_nothing_that_the_validator_refuses() {
        let kinds = ["null", "boolean", "integer", "number", "string", "array", "object"];
        let mut rules: Vec<_> = kinds.iter().map(|kind| json!({"type": kind, "description": ""})).collect();
        rules.extend([
            json!({}),
            json!(false),
            json!({"type": "integer", "minimum": 5}),
            json!({"enum": ["b"]}),
        ]);
        let fields = [json!(null), json!(true), json!(1), json!(1.5), json!("a"), json!([]), json!({})];
        let values: Vec<_> = fields.iter().map(|field| json!({"x": field})).chain(fields.clone()).collect();
        let mut shortcuts = 0;
        for rule in rules {
            let schema = Schema::new(json!({"type": "object", "properties": {"x": rule}, "required": ["x"]}));
            for value in values.iter().filter(|value| plainly_fits(schema.source(), value)) {
                assert!(schema.compile().unwrap().is_valid(value), "{value} for {}", schema.source());
                shortcuts += 1;
            }
        }
        assert_eq!(shortcuts, 15);
    }
}
