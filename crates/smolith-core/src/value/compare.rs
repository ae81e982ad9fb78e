//! Comparing values, and taking over what a person edited in one.

use super::{TAG, Value, escape, escape_object, plain};
use crate::Json;

/// Entries by which a process knows its own objects, or remarks on them. They are no part of the data.
const LOCAL: [&str; 4] = ["ref", "label", "fits", "note"];

#[doc(hidden)]
impl Value {
    /// Whether both hold the same data, though perhaps in other objects.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.buffers == other.buffers && is_same(&self.encoded, &other.encoded)
    }

    /// The value that a person means by `edited`, having seen this one as JSON. What they left alone stays what it
    /// was, even if JSON cannot hold it.
    pub fn edited(&self, edited: &Json) -> Self {
        self.part(&merge(&self.encoded, edited))
    }

    /// The text of each string and number that this value has where `other` has something else.
    pub fn differences_from(&self, other: &Self) -> Vec<String> {
        let mut found = Vec::new();
        differences(&self.to_json(), &other.to_json(), &mut found);
        found
    }
}

fn is_same(one: &Json, other: &Json) -> bool {
    match (one, other) {
        (Json::Array(these), Json::Array(those)) => {
            these.len() == those.len() && these.iter().zip(those).all(|(one, other)| is_same(one, other))
        }
        (Json::Object(these), Json::Object(those)) => {
            let counts = |key: &&String| !these.contains_key(TAG) || !LOCAL.contains(&key.as_str());
            those.keys().filter(counts).all(|key| these.contains_key(key))
                && these
                    .keys()
                    .filter(counts)
                    .all(|key| those.get(key).is_some_and(|that| is_same(&these[key], that)))
        }
        _ => one == other,
    }
}

fn merge(encoded: &Json, edited: &Json) -> Json {
    if plain(encoded) == *edited {
        return encoded.clone();
    }
    let parts = if encoded.get(TAG).is_some() { &encoded["v"] } else { encoded };
    match (parts, edited) {
        (Json::Array(items), Json::Array(edits)) if encoded[TAG] != "dict" => {
            // An item may have moved because another was removed.
            let mut moved = std::collections::HashMap::new();
            for item in items {
                moved.entry(plain(item).to_string()).or_insert(item);
            }
            let merged = edits.iter().enumerate().map(|(at, edit)| match items.get(at) {
                Some(item) if plain(item) == *edit => item.clone(),
                here => merge(moved.get(&edit.to_string()).copied().or(here).unwrap_or(&Json::Null), edit),
            });
            merged.collect()
        }
        (Json::Array(pairs), Json::Object(edits)) if encoded[TAG] == "dict" => {
            let by_name: std::collections::HashMap<_, _> =
                pairs.iter().map(|pair| (super::text_of(plain(&pair[0])), pair)).collect();
            let merged = edits.iter().map(|(name, edit)| match by_name.get(name) {
                Some(pair) => Json::Array(vec![pair[0].clone(), merge(&pair[1], edit)]),
                None => Json::Array(vec![name.as_str().into(), escape(edit.clone())]),
            });
            serde_json::json!({TAG: "dict", "v": merged.collect::<Json>()})
        }
        (Json::Object(fields), Json::Object(edits)) => {
            let merged = |(name, edit): (&String, &Json)| {
                (name.clone(), merge(fields.get(name).unwrap_or(&Json::Null), edit))
            };
            escape_object(edits.iter().map(merged).collect())
        }
        _ => escape(edited.clone()),
    }
}

fn differences(new: &Json, old: &Json, found: &mut Vec<String>) {
    match new {
        _ if new == old => {}
        Json::Array(items) => {
            items.iter().enumerate().for_each(|(at, item)| differences(item, &old[at], found))
        }
        Json::Object(fields) => fields.iter().for_each(|(name, field)| differences(field, &old[name], found)),
        scalar => found.push(super::text_of(scalar.clone())),
    }
}
