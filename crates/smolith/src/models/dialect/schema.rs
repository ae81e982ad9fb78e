//! JSON Schemas as providers want them.

use super::items;
use crate::Json;

/// Whether OpenAI's strict mode takes the schema: every object is closed and requires all its properties.
pub(super) fn is_strict(schema: &Json) -> bool {
    let mut strict = schema["type"] == "object";
    each_object(&mut schema.clone(), &mut |object| {
        let mut names = object["properties"].as_object().into_iter().flatten().map(|(name, _)| name);
        strict &= object["additionalProperties"] == false
            && names.all(|name| items(&object["required"]).iter().any(|required| required == name));
    });
    strict
}

/// Forbids unlisted properties where the schema is silent on them, as constrained decoders require.
pub(super) fn closed(schema: &Json) -> Json {
    let mut schema = schema.clone();
    each_object(&mut schema, &mut |object| {
        if object["properties"].is_object() && object["additionalProperties"].is_null() {
            object["additionalProperties"] = false.into();
        }
    });
    schema
}

fn each_object(schema: &mut Json, visit: &mut impl FnMut(&mut Json)) {
    if schema["type"] == "object" || schema["properties"].is_object() {
        visit(schema);
    }
    for (keyword, inner) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), inner) {
            ("properties" | "$defs" | "definitions", Json::Object(named)) => {
                named.values_mut().for_each(|schema| each_object(schema, visit));
            }
            ("anyOf" | "oneOf" | "prefixItems", Json::Array(list)) => {
                list.iter_mut().for_each(|schema| each_object(schema, visit));
            }
            ("items" | "additionalProperties", schema) => each_object(schema, visit),
            _ => {}
        }
    }
}
