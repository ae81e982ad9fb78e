//! Comparing values, and taking over what a person edited in one.

use super::{TAG, Value, escape, escape_object, numbers, plain};
use crate::Json;

/// Entries by which a process knows its own objects, or remarks on them. They are no part of the data.
const LOCAL: [&str; 4] = ["ref", "label", "fits", "note"];

#[doc(hidden)]
impl Value {
    /// Whether both hold the same data, though perhaps in other objects.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.buffers == other.buffers && is_same(&self.encoded, &other.encoded)
    }

    /// With its paths into one sandbox's folder leading into another's, if both are known.
    pub fn moved(&self, from: &Option<String>, to: &Option<String>) -> Self {
        let (Some(from), Some(to)) = (from, to) else { return self.clone() };
        let mut encoded = Json::clone(&self.encoded);
        replace_text(&mut encoded, from, to);
        Self { encoded: encoded.into(), ..self.clone() }
    }

    /// The value that a person means by `edited`, having seen this one as JSON. What they left alone stays what it
    /// was, even if JSON cannot hold it.
    pub fn edited(&self, edited: &Json) -> Self {
        self.part(&merge(&self.encoded, edited))
    }

    /// As [`edited`](Self::edited), but what the person left alone is taken from `given`, of which a tool made this
    /// value. So the tool's validators see each such part as they first did, and what was not shown is kept.
    pub fn edited_from(&self, given: &Self, edited: &Json) -> Self {
        if self.to_json() == *edited {
            return given.clone();
        }
        let shown = if self.encoded.get(TAG).is_some() { &self.encoded["v"] } else { &self.encoded };
        match (&*given.encoded, shown, edited) {
            (Json::Object(sources), Json::Object(fields), Json::Object(edits))
                if !sources.contains_key(TAG) =>
            {
                let seen = edits.iter().filter_map(|(name, edit)| {
                    let field = fields.get(name).map(|field| self.part(field)).unwrap_or_default();
                    let value = match sources.get(name).filter(|_| fields.contains_key(name)) {
                        Some(source) => field.edited_from(&given.part(source), edit),
                        None if is_hidden(&field.encoded) && field.to_json() == *edit => return None,
                        None => field.edited(edit),
                    };
                    Some((name.clone(), value))
                });
                let unseen = given.fields().into_iter();
                let unseen =
                    unseen.filter(|(name, _)| !fields.contains_key(name) && !edits.contains_key(name));
                Self::object(seen.chain(unseen))
            }
            (Json::Array(sources), Json::Array(items), Json::Array(edits))
                if self.encoded.is_array() && sources.len() == items.len() =>
            {
                let mut places = std::collections::HashMap::new();
                for (at, item) in items.iter().enumerate() {
                    places.entry(plain(item).to_string()).or_insert(at);
                }
                Self::list(edits.iter().enumerate().map(|(at, edit)| {
                    let is_in_place = items.get(at).is_some_and(|item| plain(item) == *edit);
                    let moved = places.get(&edit.to_string()).copied();
                    // In a list of another length, a changed item may stem from any, so it inherits nothing unseen.
                    let changed = (edits.len() == items.len()).then_some(at);
                    match is_in_place.then_some(at).or(moved).or(changed) {
                        Some(at) => self.part(&items[at]).edited_from(&given.part(&sources[at]), edit),
                        None => self.part(items.get(at).unwrap_or(&Json::Null)).edited(edit),
                    }
                }))
            }
            _ => self.edited(edited),
        }
    }

    /// Whether this value says all that a person wrote in `edit`, if perhaps in another type or with defaults added.
    pub fn agrees_with(&self, edit: &Json) -> bool {
        agrees(&self.encoded, edit)
    }

    /// The text of each string and number that this value has where `other` has something else.
    pub fn differences_from(&self, other: &Self) -> Vec<String> {
        let mut found = Vec::new();
        differences(&self.to_json(), &other.to_json(), &mut found);
        found
    }
}

fn replace_text(json: &mut Json, old: &str, new: &str) {
    match json {
        Json::String(text) => *text = text.replace(old, new),
        Json::Array(items) => items.iter_mut().for_each(|item| replace_text(item, old, new)),
        Json::Object(fields) => fields.values_mut().for_each(|field| replace_text(field, old, new)),
        _ => {}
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

/// An object that shows nothing of itself, as a secret does.
fn is_hidden(encoded: &Json) -> bool {
    encoded[TAG] == "record" && encoded["v"].as_object().is_some_and(|fields| fields.is_empty())
}

fn agrees(encoded: &Json, edit: &Json) -> bool {
    let nearest = plain(encoded);
    if nearest == *edit || is_hidden(encoded) {
        return true;
    }
    let is_typed = encoded.get(TAG).is_some();
    match (if is_typed { &encoded["v"] } else { encoded }, edit) {
        (Json::Array(pairs), Json::Object(edits)) if encoded[TAG] == "dict" => {
            let fields: std::collections::HashMap<_, _> =
                pairs.iter().map(|pair| (super::text_of(plain(&pair[0])), &pair[1])).collect();
            edits.iter().all(|(name, edit)| fields.get(name).is_some_and(|field| agrees(field, edit)))
        }
        (Json::Array(items), Json::Array(edits)) if encoded[TAG] == "set" || encoded[TAG] == "frozenset" => {
            let held: std::collections::HashSet<_> =
                items.iter().map(|item| plain(item).to_string()).collect();
            held == edits.iter().map(Json::to_string).collect()
        }
        (Json::Array(items), Json::Array(edits)) => {
            items.len() == edits.len() && items.iter().zip(edits).all(|(item, edit)| agrees(item, edit))
        }
        (Json::Object(fields), Json::Object(edits)) => {
            edits.iter().all(|(name, edit)| fields.get(name).is_some_and(|field| agrees(field, edit)))
        }
        (Json::String(_), _) if !is_typed => false,
        _ => {
            let (held, typed) = (super::text_of(nearest), super::text_of(edit.clone()));
            let in_utc = typed.strip_suffix('Z').map(|time| format!("{time}+00:00"));
            numbers::are_equal(&held, &typed)
                || in_utc.as_ref() == Some(&held)
                || (encoded[TAG] == "uuid" && held.eq_ignore_ascii_case(&typed))
        }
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
