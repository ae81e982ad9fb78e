//! Giving a decoded value the types that its schema names, where nothing is lost by that.
//!
//! A conversion replaces the typed form, so no second meaning is left behind. Where a typed form stays, the validator is
//! shown the JSON that is true of it, or else a marker that fits no rule for a number, a string or a list.

use serde_json::{Map, json};

use super::place::{ARRAY, FRACTION, INTEGER, NULL, OBJECT, Place, STRING, kind_of};
use crate::Json;
use crate::text::head;
use crate::value::numbers;
use crate::value::{TAG, plain, text_of};

/// A range takes no room in a message. This is as many items as a list may have that crosses the sandbox.
const MAX_RANGE_ITEMS: usize = 4_000_000;

/// How to treat the objects that stay on the host, whose fields a guest can misreport.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HostObjects {
    /// Let them pass: the value will be checked again once the host has described them.
    CheckLater,
    /// Check their fields.
    CheckNow,
}

pub struct Converter {
    host_objects: HostObjects,
    /// The JSON pointer of the place in hand.
    path: String,
    range_items: usize,
    /// The places that the validator is not to judge.
    pub exempt: Vec<String>,
    /// The first plain value of a wrong type. Inside a union, the validator cannot say where that is.
    pub mismatch: Option<String>,
}

impl Converter {
    pub fn new(host_objects: HostObjects) -> Self {
        Self { host_objects, path: String::new(), range_items: 0, exempt: Vec::new(), mismatch: None }
    }

    /// Converts `form` in place, and returns what the validator is to see.
    pub fn convert(&mut self, form: &mut Json, place: &Place) -> Result<Json, String> {
        if form.get(TAG).is_some() {
            return self.typed(form, place);
        }
        let kind = kind_of(form);
        if !place.allows(kind) {
            if let Some(whole) = numbers::whole(form).filter(|_| place.allows(INTEGER)) {
                return self.replace(form, whole, place);
            }
            // The validator would take it for an integer.
            if form.as_f64().is_some_and(|float| float.fract() == 0.0) && place.allows(INTEGER) {
                return Err(self.wrong(
                    &form.to_string(),
                    place,
                    "a float this large may be rounded, so write its digits",
                ));
            }
            if self.mismatch.is_none() && !place.is_free() {
                self.mismatch = Some(self.wrong(&head(&plain(form).to_string(), 100), place, ""));
            }
        }
        match form {
            Json::Array(items) => self.items(items, place),
            Json::Object(fields) => {
                let seen = fields
                    .iter_mut()
                    .map(|(name, field)| Ok((name.clone(), self.inside(name, field, &place.field(name))?)));
                seen.collect()
            }
            scalar => Ok(scalar.clone()),
        }
    }

    fn replace(&mut self, form: &mut Json, converted: Json, place: &Place) -> Result<Json, String> {
        *form = converted;
        self.convert(form, place)
    }

    fn inside(&mut self, key: &str, form: &mut Json, place: &Place) -> Result<Json, String> {
        let length = self.path.len();
        self.path.push('/');
        self.path.push_str(&key.replace('~', "~0").replace('/', "~1"));
        let seen = self.convert(form, place);
        self.path.truncate(length);
        seen
    }

    fn items(&mut self, items: &mut [Json], place: &Place) -> Result<Json, String> {
        let fixed = place.fixed_items();
        let rest = place.item(fixed);
        let seen = items.iter_mut().enumerate().map(|(at, item)| match at < fixed {
            true => self.inside(&at.to_string(), item, &place.item(at)),
            false => self.inside(&at.to_string(), item, &rest),
        });
        seen.collect()
    }

    fn typed(&mut self, form: &mut Json, place: &Place) -> Result<Json, String> {
        let tag = form[TAG].as_str().unwrap_or_default().to_owned();
        // An enum's value, an address's text or a container's items: the object, unless the tool asks for such data.
        let is_data = tag == "record" && !form["v"].is_object() && form.get("label").is_none();
        if is_data && !place.is_free() && (place.allows(kind_of(&form["v"])) || !place.allows(OBJECT)) {
            let data = form["v"].take();
            return self.replace(form, data, place);
        }
        if tag == "record" || form.get("ref").is_some() || form.get("label").is_some() {
            return self.host_object(form, place);
        }
        let text = form["v"].as_str().or(form["text"].as_str()).unwrap_or_default().to_owned();
        let (is_free, takes_number) = (place.is_free(), place.allows(INTEGER | FRACTION));
        let marker = json!({TAG: tag});
        let remedy = match tag.as_str() {
            "int" if is_free || takes_number => return Ok(numbers::nearest_float(&text).unwrap_or(marker)),
            // A tool that takes a number or its text takes a Decimal.
            "decimal" if is_free || (takes_number && place.allows(STRING)) => {
                match numbers::nearest_float(&text) {
                    Some(near) => return Ok(near),
                    None if is_free => return Ok(marker),
                    None => "pass a finite number",
                }
            }
            "decimal" | "fraction" if takes_number && !is_free => {
                let decimal =
                    if tag == "decimal" { Some(text) } else { numbers::fraction_text(&form["parts"]) };
                match decimal.and_then(|decimal| numbers::of_decimal(&decimal, !place.allows(FRACTION))) {
                    Some(number) => return self.replace(form, number, place),
                    None => "no finite float has all its digits, so round it",
                }
            }
            "numpy" if form.get("array").is_none() && is_free => {
                return self.convert(&mut form["v"].clone(), place);
            }
            "numpy" if form.get("array").is_none() => return self.replace(form, form["v"].clone(), place),
            "dict" if place.allows(OBJECT) || is_free => return self.pairs(form, place),
            "tuple" | "set" | "frozenset" if is_free => return self.convert(&mut form["v"], place),
            _ if is_free => return Ok(marker),
            "float" => "pass a finite number",
            "tuple" | "set" | "frozenset" if place.allows(ARRAY) => {
                let items = form["v"].take();
                return self.replace(form, items, place);
            }
            "range" if place.allows(ARRAY) => match self.range(&form["parts"]) {
                Some(items) => return self.replace(form, items, place),
                None => "it is too long",
            },
            "date" | "time" | "datetime" | "uuid" | "timedelta" if place.has_format(format_of(&tag)) => {
                return Ok(text.into());
            }
            "date" | "time" | "datetime" | "uuid" | "path" | "decimal" if place.allows(STRING) => {
                let text = form["v"].take();
                return self.replace(form, text, place);
            }
            "pandas" if (form["kind"] == "NA" || form["kind"] == "NaT") && place.allows(NULL) => {
                return self.replace(form, Json::Null, place);
            }
            "pandas" | "numpy" if (form["kind"] == "scalar" || tag == "numpy") && place.allows(STRING) => {
                let text = text.trim_start_matches(crate::value::UNCHECKED);
                return self.replace(form, text.into(), place);
            }
            // A tool says `array` or `object`, and no more, when it takes what JSON has no word for.
            "ndarray" | "pandas"
                if place.allows_any(ARRAY) && form["kind"] != "scalar" && !form["text"].is_null() =>
            {
                return Ok(json!([]));
            }
            "tuple" | "set" | "frozenset" | "range" | "int" | "decimal" | "fraction" | "object" | "str" => "",
            _ if place.allows_any(OBJECT) => return Ok(marker),
            "ndarray" | "pandas" if form["v"].is_array() && place.allows(ARRAY) => {
                let items = form["v"].take();
                return self.replace(form, items, place);
            }
            "ndarray" | "pandas" => "convert it with .item(), .tolist() or .to_dict()",
            "bytes" | "bytearray" => "decode it",
            _ => "",
        };
        Err(self.wrong(&name_of(form), place, remedy))
    }

    /// It stays as it is, so that the host finds its object again.
    fn host_object(&mut self, form: &Json, place: &Place) -> Result<Json, String> {
        if self.host_objects == HostObjects::CheckLater
            || (form["fits"] == true && place.allows(OBJECT | ARRAY))
        {
            self.exempt.push(self.path.clone());
            return Ok(json!({}));
        }
        if form[TAG] == "record" && !place.allows(OBJECT) && !place.is_free() {
            return Err(self.wrong(&name_of(form), place, "pass one of its fields"));
        }
        let mut data = form.clone();
        match data.as_object_mut() {
            Some(entries) if form[TAG] != "record" && form[TAG] != "object" => {
                entries.retain(|key, _| key != "ref" && key != "label")
            }
            _ => data = data["v"].take(),
        }
        self.convert(&mut data, place)
    }

    /// A dict keeps keys that are not text. The validator, and a tool that reads JSON, see their text.
    fn pairs(&mut self, form: &mut Json, place: &Place) -> Result<Json, String> {
        let mut seen = Map::new();
        for pair in form["v"].as_array_mut().into_iter().flatten() {
            let name = text_of(plain(&pair[0]));
            let Some(field) = pair.get_mut(1) else { continue };
            let field = self.inside(&name, field, &place.field(&name))?;
            if seen.insert(name.clone(), field).is_some() && !place.is_free() {
                return Err(
                    self.at(&format!("two keys read as \"{}\": give them one type", head(&name, 100)))
                );
            }
        }
        Ok(seen.into())
    }

    fn range(&mut self, parts: &Json) -> Option<Json> {
        let (start, stop, step) = (parts[0].as_i64()?, parts[1].as_i64()?, parts[2].as_i64()?);
        let items = std::iter::successors(Some(start), |item| item.checked_add(step));
        let items = items.take_while(|item| if step > 0 { *item < stop } else { *item > stop });
        self.range_items +=
            items.clone().take(MAX_RANGE_ITEMS + 1 - self.range_items.min(MAX_RANGE_ITEMS)).count();
        (self.range_items <= MAX_RANGE_ITEMS).then(|| items.collect())
    }

    fn wrong(&self, what: &str, place: &Place, remedy: &str) -> String {
        let remedy = if remedy.is_empty() { String::new() } else { format!(": {remedy}") };
        self.at(&format!("{what} is not of type {}{remedy}", place.wanted()))
    }

    fn at(&self, problem: &str) -> String {
        super::located(&self.path, problem)
    }
}

fn format_of(tag: &str) -> &str {
    match tag {
        "datetime" => "date-time",
        "timedelta" => "duration",
        same => same,
    }
}

fn name_of(form: &Json) -> String {
    let word = |key: &str| head(form[key].as_str().unwrap_or_default(), 100).into_owned();
    match word(TAG).as_str() {
        "float" => word("v"),
        "decimal" => format!("Decimal('{}')", word("v")),
        "int" | "fraction" | "complex" | "range" | "timedelta" => word("text"),
        "object" => format!("the object {}", word("text")),
        "record" => format!("the {}", word("type")),
        "pandas" => format!("the pandas {}", word("kind")),
        "str" => "text with a lone surrogate".to_owned(),
        tag => format!("the {tag} value"),
    }
}
