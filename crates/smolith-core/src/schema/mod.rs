//! Checking values against JSON Schemas, with reasons that a model can act on.

mod convert;
mod place;

use std::sync::OnceLock;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{ValidationError, Validator};
use serde_json::json;

use self::convert::Converter;
pub use self::convert::HostObjects;
use self::place::Place;
use crate::text::{head, head_and_tail};
use crate::{Json, Value};

const MAX_PROBLEMS: usize = 5;

/// A schema, compiled when it is first used: most tools of most runs are never called.
#[derive(Debug)]
pub struct Schema {
    source: Json,
    compiled: OnceLock<Result<Validator, String>>,
    /// Says what is wrong with a value, but not with each branch of a union.
    explainer: OnceLock<Option<Validator>>,
}

impl Schema {
    pub fn new(source: Json) -> Self {
        Self { source, compiled: OnceLock::new(), explainer: OnceLock::new() }
    }

    pub fn source(&self) -> &Json {
        &self.source
    }

    /// Fails if this is not a JSON Schema.
    pub fn compile(&self) -> Result<&Validator, String> {
        let invalid =
            |error: ValidationError| format!("the schema is invalid at #{}: {error}", error.instance_path());
        let compile = || jsonschema::validator_for(&self.source).map_err(invalid);
        self.compiled.get_or_init(compile).as_ref().map_err(String::clone)
    }

    /// The [decoded](Value::decode) `value` with the types that the schema names, or what is wrong with it.
    pub fn fit(&self, value: &Value, host_objects: HostObjects) -> Result<Value, String> {
        if value.is_plain() && plainly_fits(&self.source, value.wire().0) {
            return Ok(value.clone());
        }
        let (mut form, mut converter) = (value.wire().0.clone(), Converter::new(host_objects));
        let seen = converter.convert(&mut form, &Place::new(&self.source, &[&self.source]))?;
        if !plainly_fits(&self.source, &seen) && !self.compile()?.is_valid(&seen) {
            self.explain(&seen, converter)?;
        }
        Ok(value.part(&form))
    }

    /// Says why `seen` does not fit, unless all the reasons concern places that are exempt.
    fn explain(&self, seen: &Json, converter: Converter) -> Result<(), String> {
        let Converter { mut exempt, mismatch, .. } = converter;
        let unexplained =
            || mismatch.clone().unwrap_or_else(|| "it fits none of the allowed forms".to_owned());
        let explainer =
            self.explainer.get_or_init(|| jsonschema::validator_for(&with_silent_unions(&self.source)).ok());
        let mut errors = explainer.as_ref().ok_or_else(unexplained)?.iter_errors(seen).peekable();
        errors.peek().ok_or_else(unexplained)?;

        exempt.iter_mut().for_each(|path| path.push('/'));
        exempt.sort();
        let describe = |error: ValidationError| {
            let path = error.instance_path().as_str();
            let (place, is_union) =
                (format!("{path}/"), matches!(error.kind(), ValidationErrorKind::Not { .. }));
            match exempt.get(exempt.partition_point(|exempt| *exempt < place)) {
                Some(exempt) if *exempt == place || (is_union && exempt.starts_with(&place)) => None,
                _ if is_union => Some(mismatch.clone().unwrap_or_else(|| {
                    located(
                        path,
                        &format!(
                            "{} fits none of the allowed forms",
                            head(&error.instance().to_string(), 200)
                        ),
                    )
                })),
                _ => Some(located(path, &head_and_tail(&error.to_string(), 300))),
            }
        };
        let mut problems: Vec<_> = errors.filter_map(describe).take(MAX_PROBLEMS).collect();
        problems.dedup();
        if problems.is_empty() { Ok(()) } else { Err(problems.join("; ")) }
    }
}

fn located(path: &str, problem: &str) -> String {
    match path.trim_start_matches('/') {
        "" => problem.to_owned(),
        path => format!("{}: {problem}", head(path, 200)),
    }
}

/// The same schema with each union under a double `not`. The validator collects the errors of every branch of a union,
/// which in a recursive schema doubles its work with each level. Under `not` it only asks whether the value fits.
fn with_silent_unions(schema: &Json) -> Json {
    let Some(keywords) = schema.as_object() else {
        return schema
            .as_array()
            .map_or_else(|| schema.clone(), |list| list.iter().map(with_silent_unions).collect());
    };
    let (mut silent, mut all_of) = (serde_json::Map::new(), Vec::new());
    for (keyword, rule) in keywords {
        match (keyword.as_str(), rule) {
            ("anyOf" | "oneOf", Json::Array(_)) => all_of.push(json!({"not": {"not": {keyword: rule}}})),
            ("allOf", Json::Array(parts)) => all_of.extend(parts.iter().map(with_silent_unions)),
            ("enum" | "const", _) => drop(silent.insert(keyword.clone(), rule.clone())),
            _ => drop(silent.insert(keyword.clone(), with_silent_unions(rule))),
        }
    }
    if !all_of.is_empty() {
        silent.insert("allOf".to_owned(), all_of.into());
    }
    silent.into()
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
