//! Writing a value as text, with every digit of its whole numbers.

use std::collections::HashSet;

use super::{TAG, Value, plain, text_of};
use crate::Json;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Syntax {
    /// What [`Value::to_json`] gives.
    Json,
    /// JSON for a reader: a row has its columns' names, and a duration its unit.
    Labelled,
    /// The same, as Python spells it.
    Python,
}

#[doc(hidden)]
impl Value {
    /// [`to_json`](Self::to_json) as text, in which a whole number of any size is a number.
    pub fn to_json_text(&self) -> String {
        written(&self.encoded, Syntax::Json)
    }

    /// All of the value, for a model that has no code to look into it.
    pub fn to_observation(&self) -> String {
        match self.as_text() {
            Some(text) => text.to_owned(),
            None => written(&self.encoded, Syntax::Labelled),
        }
    }

    /// The text that the value is, or that describes it. A record's description only samples its data.
    pub(crate) fn as_text(&self) -> Option<&str> {
        let form = &*self.encoded;
        if form.get(TAG).is_none() {
            return form.as_str();
        }
        let has_data = form[TAG] == "record" && !is_empty_record(form);
        let stand_in =
            || form["v"].as_str().or(form["v"]["text"].as_str().filter(|_| form["v"].get(TAG).is_some()));
        form["text"].as_str().filter(|_| !has_data).or_else(stand_in)
    }
}

pub(crate) fn written(form: &Json, syntax: Syntax) -> String {
    let mut writer = Writer { syntax, text: String::new() };
    writer.any(form);
    writer.text
}

fn is_empty_record(form: &Json) -> bool {
    form[TAG] == "record" && form["v"].as_object().is_some_and(|fields| fields.is_empty())
}

struct Writer {
    syntax: Syntax,
    text: String,
}

impl Writer {
    fn any(&mut self, form: &Json) {
        match form {
            Json::Array(items) => self.each(['[', ']'], items, Self::any),
            Json::Object(fields) if !fields.contains_key(TAG) => {
                self.fields(fields.iter().map(|(name, field)| (name.as_str(), field)))
            }
            Json::Object(_) => self.typed(form),
            Json::Null if self.syntax == Syntax::Python => self.text += "None",
            Json::Bool(is) if self.syntax == Syntax::Python => {
                self.text += if *is { "True" } else { "False" }
            }
            scalar => self.text += &scalar.to_string(),
        }
    }

    fn typed(&mut self, form: &Json) {
        let (tag, text) = (form[TAG].as_str().unwrap_or_default(), form["text"].as_str().unwrap_or_default());
        let is_labelled = self.syntax != Syntax::Json;
        match (tag, form["v"].as_array(), form["names"].as_array()) {
            ("int", ..) if is_whole_number(text) => self.text += text,
            ("dict", Some(pairs), _) => self.pairs(pairs),
            ("tuple", Some(items), Some(names)) if is_labelled && names.len() == items.len() => {
                self.fields(names.iter().map(|name| name.as_str().unwrap_or_default()).zip(items))
            }
            _ if is_labelled && !text.is_empty() && (tag == "timedelta" || is_empty_record(form)) => {
                self.any(&form["text"])
            }
            _ => self.any(form.get("v").unwrap_or(&form["text"])),
        }
    }

    fn pairs(&mut self, pairs: &[Json]) {
        let names: Vec<_> = pairs.iter().map(|pair| text_of(plain(&pair[0]))).collect();
        if self.syntax == Syntax::Python {
            self.each(['{', '}'], pairs, |this, pair| {
                this.any(&pair[0]);
                this.text += ": ";
                this.any(&pair[1]);
            })
        } else if names.iter().collect::<HashSet<_>>().len() == names.len() {
            self.fields(names.iter().zip(pairs).map(|(name, pair)| (name.as_str(), &pair[1])))
        } else {
            self.each(['[', ']'], pairs, Self::any)
        }
    }

    fn fields<'a>(&mut self, fields: impl Iterator<Item = (&'a str, &'a Json)>) {
        self.each(['{', '}'], fields, |this, (name, field)| {
            this.any(&name.into());
            this.mark(':');
            this.any(field);
        })
    }

    fn each<T>(&mut self, ends: [char; 2], items: impl IntoIterator<Item = T>, write: impl Fn(&mut Self, T)) {
        self.text.push(ends[0]);
        for (at, item) in items.into_iter().enumerate() {
            if at > 0 {
                self.mark(',');
            }
            write(self, item);
        }
        self.text.push(ends[1]);
    }

    fn mark(&mut self, mark: char) {
        self.text.push(mark);
        if self.syntax == Syntax::Python {
            self.text.push(' ');
        }
    }
}

/// Code can write anything as a number's text.
fn is_whole_number(text: &str) -> bool {
    let digits = text.strip_prefix('-').unwrap_or(text);
    !digits.is_empty() && !digits.starts_with('0') && digits.bytes().all(|byte| byte.is_ascii_digit())
}
