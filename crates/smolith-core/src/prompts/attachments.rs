//! Showing the model enough of a task's variables and files to use them, and no more.

use super::table::{how_to_read, loaded};
use crate::code::File;
use crate::message::Media;
use crate::python::{literal, show, type_name};
use crate::settings::{Settings, Style};
use crate::table::{self, is_table};
use crate::task::Assignment;
use crate::text::{head, head_and_tail};
use crate::{Json, Value};

const VALUE_BYTES: usize = 400;
const DESCRIPTION_BYTES: usize = 1_500;
const LINES_SHOWN: usize = 5;
const LINE_BYTES: usize = 400;
/// Files past this many are only named.
const FILES_SHOWN: usize = 20;
const MEDIA_TYPES: [(&str, &str); 8] = [
    ("png", "image/png"),
    ("jpg", "image/jpeg"),
    ("jpeg", "image/jpeg"),
    ("gif", "image/gif"),
    ("webp", "image/webp"),
    ("wav", "audio/wav"),
    ("mp3", "audio/mpeg"),
    ("mp4", "video/mp4"),
];

/// `asked` among paragraphs on what comes with it, and the media to go with those.
pub(super) fn describe(asked: String, task: &Assignment, settings: &Settings) -> (Vec<String>, Vec<Media>) {
    let runs_code = settings.style == Style::Code;
    let (mut tables, mut paragraphs, mut media) = (Vec::new(), vec![asked], task.media.clone());
    if !task.variables.is_empty() {
        let lines = task.variables.iter().map(|(name, value)| match runs_code {
            true => format!("\n- {name}: {}", summary(value)),
            false => {
                format!("\n- {name}: {}", head_and_tail(&value.to_string(), settings.observation_limit()))
            }
        });
        let lead = if runs_code { "These variables are already defined:" } else { "You are given:" };
        paragraphs.push(format!("{lead}{}", lines.collect::<String>()));
    }
    for (file, table) in task.files.iter().take(FILES_SHOWN).zip(table::tables(task, settings)) {
        let mime = MEDIA_TYPES.iter().find(|(ending, _)| file.has_ending(ending)).map(|(_, mime)| *mime);
        media.extend(mime.map(|mime| Media::shared(mime.to_owned(), file.bytes())));
        match table {
            Some(table) => tables.push(loaded(file, &table, settings)),
            None if runs_code => paragraphs.push(preview(file)),
            None => paragraphs.push(quote(file, settings)),
        }
    }
    if let Some(rest) = task.files.get(FILES_SHOWN..).filter(|rest| !rest.is_empty()) {
        let names = rest.iter().map(File::name).collect::<Vec<_>>().join(", ");
        paragraphs.push(format!("{} more files: {}", rest.len(), head(&names, DESCRIPTION_BYTES)));
    }
    if let Some(schema) = task.answer_schema.as_ref().filter(|_| runs_code) {
        let shape = type_name(schema, schema);
        paragraphs.push(format!("Pass final_answer a value of the form {shape}. Its JSON Schema: {schema}"));
    }
    // After a long description of a table, a small model has forgotten the question.
    ([tables, paragraphs].concat(), media)
}

fn summary(value: &Value) -> String {
    let (kind, text) = match value.wire().0 {
        Json::Array(items) => {
            // Only the start is shown, so only the start is converted.
            let start = items.iter().take(VALUE_BYTES).map(|item| value.part(item).to_json()).collect();
            (format!("a list of {} items, ", items.len()), literal(&start))
        }
        Json::String(text) => (
            format!("a str of {} characters, ", text.chars().count()),
            format!("{:?}", head(text, VALUE_BYTES)),
        ),
        Json::Object(fields) if !fields.contains_key("$") => {
            (format!("a dict with {} keys, ", fields.len()), show(value))
        }
        _ => return head(&show(value), DESCRIPTION_BYTES).into_owned(),
    };
    format!("{kind}{}", head(&text, VALUE_BYTES + 2))
}

/// The start of a file as text, unless it is binary.
fn text_of(file: &File, bytes: usize) -> Option<String> {
    let start = &file.data()[..file.data().len().min(bytes)];
    let text = encoding_rs::UTF_8.decode(start).0;
    (!text.contains('\0')).then(|| text.into_owned())
}

/// For an agent whose code can open the file.
fn preview(file: &File) -> String {
    let lead = format!("The file {:?} ({} bytes) is in your current folder.", file.name(), file.data().len());
    let Some(text) = text_of(file, 64 * 1024).filter(|text| !text.is_empty()) else { return lead };
    let (skipped, advice) = is_table(file).then(|| how_to_read(file, &text)).flatten().unwrap_or_default();
    let lines =
        text.lines().take(LINES_SHOWN + skipped.min(20)).map(|line| format!("\n{}", head(line, LINE_BYTES)));
    format!("{lead} It begins:{}\n{advice}", lines.collect::<String>()).trim_end().to_owned()
}

/// For an agent that sees no more of the file than this.
fn quote(file: &File, settings: &Settings) -> String {
    match text_of(file, usize::MAX) {
        Some(text) => {
            format!("The file {:?}:\n{}", file.name(), head_and_tail(&text, settings.observation_limit()))
        }
        None => format!("The file {:?} ({} bytes) is not text.", file.name(), file.data().len()),
    }
}
