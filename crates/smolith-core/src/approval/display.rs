//! Writing a call or a step of code for a person to approve. Two that differ never look alike, unless a note says
//! that a part is left out. Notes stand between ⟨ and ⟩, which nothing else in the text can produce.

use std::fmt::Write;

use icu_properties::props::{DefaultIgnorableCodePoint, GeneralCategory, GeneralCategoryGroup};
use icu_properties::{CodePointMapData, CodePointSetData};

use crate::python::is_identifier;
use crate::value::TAG;
use crate::{Json, Value};

/// Each argument has a limit of its own, so that a long one cannot push another out of sight.
const MAX_ARGUMENT_BYTES: usize = 50_000;
const LINE_BYTES: usize = 100;

/// `code` with its lines ended as Python ends them, which it also does at a lone carriage return.
pub fn with_plain_line_ends(code: &str) -> String {
    code.replace("\r\n", "\n").replace('\r', "\n")
}

/// `text` with the characters spelled out that cannot be seen, or that move others.
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\n' | '\t' => shown.push(character),
            _ if is_hidden(character) => drop(write!(shown, "⟨U+{:04X}⟩", u32::from(character))),
            _ => shown.push(character),
        }
    }
    shown
}

/// A call with [decoded](Value::decode) arguments, in Python's syntax.
pub fn call(tool: &str, arguments: &Value) -> String {
    let written =
        arguments.fields().into_iter().map(|(name, value)| match is_identifier(&name) && name.is_ascii() {
            true => format!("{name}={}", exact(&value)),
            false => format!("{}={}", quoted(&name), exact(&value)),
        });
    let written: Vec<_> = written.collect();
    let line = format!("{tool}({})", written.join(", "));
    if line.len() <= LINE_BYTES && !line.contains('\n') {
        return line;
    }
    format!("{tool}(\n{})", written.iter().map(|argument| format!("    {argument},\n")).collect::<String>())
}

/// A [decoded](Value::decode) value, in Python's syntax.
pub fn exact(value: &Value) -> String {
    let mut writer = Writer { value, text: String::new() };
    writer.any(value.wire().0);
    let mut text = writer.text;
    if text.len() > MAX_ARGUMENT_BYTES {
        text.truncate(text.floor_char_boundary(MAX_ARGUMENT_BYTES));
        text.push_str("⟨the rest of this value is not shown⟩");
    }
    text
}

fn is_hidden(character: char) -> bool {
    let unseen = GeneralCategoryGroup::Other.union(GeneralCategoryGroup::Separator);
    !matches!(character, ' '..='~')
        && (matches!(character, '⟨' | '⟩' | '\u{2800}')
            || unseen.contains(CodePointMapData::<GeneralCategory>::new().get(character))
            || CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(character))
}

fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars().take(MAX_ARGUMENT_BYTES) {
        let _ = match (character, u32::from(character)) {
            ('"' | '\\' | '\n' | '\r' | '\t', _) => write!(quoted, "{}", character.escape_default()),
            (_, number @ ..0x1_0000) if is_hidden(character) => write!(quoted, "\\u{number:04x}"),
            (_, number) if is_hidden(character) => write!(quoted, "\\U{number:08x}"),
            _ => write!(quoted, "{character}"),
        };
    }
    quoted + "\""
}

/// A name that code may have chosen, such as that of a field or a class.
fn word(name: &str) -> String {
    if is_identifier(name) && !name.chars().any(is_hidden) { name.to_owned() } else { quoted(name) }
}

struct Writer<'a> {
    value: &'a Value,
    text: String,
}

impl Writer<'_> {
    fn any(&mut self, form: &Json) {
        match form {
            Json::String(text) => self.text += &quoted(text),
            Json::Array(items) => self.each(("[", "]"), items, Self::any),
            Json::Object(fields) if !fields.contains_key(TAG) => {
                self.each(("{", "}"), fields, |this, (name, field)| {
                    this.text += &format!("{}: ", quoted(name));
                    this.any(field);
                })
            }
            Json::Object(_) => self.typed(form),
            scalar => self.text += &crate::python::literal(scalar),
        }
    }

    fn each<T>(
        &mut self,
        ends: (&str, &str),
        items: impl IntoIterator<Item = T>,
        write: impl Fn(&mut Self, T),
    ) {
        self.text += ends.0;
        for (at, item) in items.into_iter().enumerate() {
            if self.text.len() > MAX_ARGUMENT_BYTES {
                break;
            }
            self.text += if at == 0 { "" } else { ", " };
            write(self, item);
        }
        self.text += ends.1;
    }

    fn fields<'j>(&mut self, form: &Json, fields: impl Iterator<Item = (&'j str, &'j Json)>) {
        let start = format!("{}(", word(form["type"].as_str().unwrap_or("object")));
        self.each((&start, ")"), fields, |this, (name, field)| {
            this.text += &format!("{}=", word(name));
            this.any(field);
        });
    }

    fn typed(&mut self, form: &Json) {
        let text_at = |key: &str| form[key].as_str().unwrap_or_default();
        let items = form["v"].as_array().map_or(&[][..], Vec::as_slice);
        match text_at(TAG) {
            "dict" => self.each(("{", "}"), items, |this, pair| {
                this.any(&pair[0]);
                this.text += ": ";
                this.any(&pair[1]);
            }),
            "tuple" => match form["names"].as_array().filter(|names| names.len() == items.len()) {
                Some(names) => self.fields(form, names.iter().filter_map(Json::as_str).zip(items)),
                None => self.each(("(", if items.len() == 1 { ",)" } else { ")" }), items, Self::any),
            },
            "set" if !items.is_empty() => self.each(("{", "}"), items, Self::any),
            tag @ ("set" | "frozenset") => self.each((&format!("{tag}(["), "])"), items, Self::any),
            "record" if !form["v"].is_object() => self.any(&form["v"]),
            "record" => {
                let fields = form["v"].as_object().into_iter().flatten();
                self.fields(form, fields.map(|(name, field)| (name.as_str(), field)));
                self.note(text_at("note"));
            }
            "int" | "complex" | "range" | "timedelta" => self.text += text_at("text"),
            "fraction" => self.text += &format!("Fraction({})", text_at("text").replace('/', ", ")),
            "object" | "numpy" if form.get("v").is_some() => self.any(&form["v"]),
            "object" => self.text += &quoted(text_at("text")),
            tag @ ("bytes" | "bytearray" | "str") => {
                let data = self.value.part(form).wire().1.first().cloned().unwrap_or_default();
                let literal = format!("b'{}'", data[..data.len().min(MAX_ARGUMENT_BYTES)].escape_ascii());
                self.text += &if tag == "bytes" { literal } else { format!("{tag}({literal})") };
            }
            "media" => self.note(&format!("{}, whose content is not shown", text_at("text"))),
            "pandas" if form.get("text").is_none() => {
                self.text += if form["kind"] == "NaT" { "NaT" } else { "NA" }
            }
            "ndarray" | "numpy" | "pandas" => self.note(text_at("text")),
            tag => {
                let name = [("decimal", "Decimal"), ("uuid", "UUID"), ("path", "Path")]
                    .into_iter()
                    .find(|(known, _)| *known == tag);
                self.text += &format!("{}(", name.map_or_else(|| word(tag), |(_, name)| name.to_owned()));
                self.any(&form["v"]);
                if let Some(zone) = form["zone"].as_str() {
                    self.text += &format!(", zone={}", quoted(zone));
                }
                self.text += if form["fold"] == 1 { ", fold=1)" } else { ")" };
            }
        }
    }

    /// Its lines are marked, so that none can pass for a further argument.
    fn note(&mut self, note: &str) {
        if !note.is_empty() {
            self.text += &format!("⟨{}⟩", visible(note).replace('\n', "\n        | "));
        }
    }
}
