//! Reading JSON text without rounding its whole numbers.

use serde_json::value::RawValue;

use super::{Value, escape_object, integer_of_digits};
use crate::Json;

impl Value {
    /// Reads JSON. A whole number beyond 64 bits keeps every digit, where serde would make a float of it.
    #[doc(hidden)]
    pub fn from_json_text(text: &str) -> Result<Self, serde_json::Error> {
        // This also limits the nesting, which the second reading does not.
        let rounded: Json = serde_json::from_str(text)?;
        if !has_huge_float(&rounded) {
            return Ok(rounded.into());
        }
        Ok(Self::from_wire(exact(text.trim(), rounded)?, Vec::new()))
    }

    /// Whether serde, in reading `json`, may have made a float of a whole number.
    #[doc(hidden)]
    pub fn may_be_rounded(json: &Json) -> bool {
        has_huge_float(json)
    }
}

fn has_huge_float(json: &Json) -> bool {
    match json {
        Json::Array(items) => items.iter().any(has_huge_float),
        Json::Object(fields) => fields.values().any(has_huge_float),
        other => other.is_f64() && other.as_f64().is_some_and(|number| number.abs() > 9e18),
    }
}

/// The encoded form of `text`, which serde read as `rounded`.
fn exact(text: &str, rounded: Json) -> Result<Json, serde_json::Error> {
    Ok(match rounded {
        _ if !has_huge_float(&rounded) => super::escape(rounded),
        Json::Array(items) => {
            let texts: Vec<&RawValue> = serde_json::from_str(text)?;
            texts.iter().zip(items).map(|(text, item)| exact(text.get(), item)).collect::<Result<_, _>>()?
        }
        Json::Object(fields) => {
            let texts: std::collections::HashMap<String, &RawValue> = serde_json::from_str(text)?;
            let fields = fields.into_iter().map(|(name, field)| {
                let text = texts.get(&name).map_or("", |text| text.get());
                Ok((name, exact(text, field)?))
            });
            escape_object(fields.collect::<Result<_, serde_json::Error>>()?)
        }
        number => integer_of_digits(text).unwrap_or(number),
    })
}
