//! Showing the model a task's files, and telling the user what the model cannot be shown.

use super::table::loaded;
use crate::attachment::{self, Content, FILES_SHOWN, Format};
use crate::code::File;
use crate::message::Media;
use crate::settings::{Settings, Style};
use crate::table::end_of_header;
use crate::text::{after_line_end, head, head_and_tail, quoted};

/// A preview has this many lines after the first, or after a table's header.
const LINES_SHOWN: usize = 4;
const LINE_BYTES: usize = 400;
const PREVIEW_BYTES: usize = 256 << 10;
const NAMES_BYTES: usize = 1_500;
/// In base64, a larger PDF is over the limit that providers set on a request.
const MAX_DOCUMENT_MB: usize = 14;
const NOT_UTF_8: &str =
    "It is not UTF-8, so it may be cp1252. Bytes that UTF-8 cannot read are shown as \\xNN.";
const USE_CODE: &str = "Attach it as text, or give it to a code agent";

/// What is said of a task's files.
#[derive(Default)]
pub(super) struct Shown {
    /// Paragraphs on the tables that are variables.
    pub tables: Vec<String>,
    pub others: Vec<String>,
    pub media: Vec<Media>,
    /// For the user.
    pub warnings: Vec<String>,
}

pub(super) fn show(files: &[File], contents: &[Content], settings: &Settings) -> Shown {
    let (mut shown, mut files) = (Shown::default(), files.iter().zip(contents));
    for (file, content) in files.by_ref().take(FILES_SHOWN) {
        if let Format::Media(mime) = Format::of(file) {
            shown.media.push(Media::shared(mime.to_owned(), file.bytes()));
        }
        match settings.style {
            Style::Code => shown.for_code(file, content, settings),
            Style::ToolCalling => shown.for_reading(file, content, settings.observation_limit()),
        }
    }
    let name = |(file, content): (&File, &Content)| match content {
        Content::Table { variable, .. } => format!("{} (as `{variable}`)", quoted(file.name())),
        _ => quoted(file.name()),
    };
    let rest: Vec<_> = files.map(name).collect();
    if !rest.is_empty() {
        let names = format!("{} more files: {}", rest.len(), head(&rest.join(", "), NAMES_BYTES));
        if settings.style == Style::ToolCalling {
            shown.warnings.push(format!(
                "The model is shown {FILES_SHOWN} files, and only the names of {names}. Attach fewer, or give them to a code agent."
            ));
        }
        shown.others.push(names);
    }
    shown
}

impl Shown {
    /// For an agent whose code can open the file.
    fn for_code(&mut self, file: &File, content: &Content, settings: &Settings) {
        let lead = format!("The file {} is in your current folder, where code can open it.", named(file));
        let about = match (Format::of(file), content) {
            (_, Content::Extract { text, .. }) => format!("{lead} {text}"),
            (_, Content::Unreadable(reason)) => format!("{lead} It has no preview: {reason}."),
            (Format::Text, _) if !file.data().is_empty() => format!("{lead} {}", preview(file, settings)),
            _ => lead,
        };
        match content {
            Content::Table { variable, table } => {
                self.tables.push(loaded(file, variable, table, &about, settings))
            }
            Content::NoTable(reason) => {
                self.others.push(format!(
                    "{about}\nNo variable holds its rows, because {reason}. Read it yourself."
                ));
            }
            _ => self.others.push(about),
        }
    }

    /// For an agent that sees no more of the file than this.
    fn for_reading(&mut self, file: &File, content: &Content, limit: usize) {
        let (name, format) = (named(file), Format::of(file));
        let is_document = format == Format::Pdf
            && file.data().len() <= MAX_DOCUMENT_MB << 20
            && !matches!(content, Content::Extract { is_whole: true, .. });
        let about = match (format, content) {
            (Format::Media(_), _) => format!("The file {name} is attached."),
            (Format::Text, _) => {
                let mut lead = format!("The file {name}:");
                if attachment::encoding(file).is_none() {
                    lead = format!("The file {name}. {NOT_UTF_8}");
                    self.warn(
                        file,
                        "is not UTF-8, so the model sees some letters as bytes. Save it as UTF-8",
                    );
                }
                format!("{lead}\n{}", self.within(&attachment::text(file, usize::MAX), limit, file))
            }
            (Format::Pdf, Content::Extract { text, is_whole }) => {
                let note = match (is_whole, is_document) {
                    (true, _) => "without its pictures",
                    (false, true) => "which is attached too, as some pages have none",
                    (false, false) => "of which some pages have none",
                };
                if !is_whole {
                    let sent = if is_document {
                        "only a model that takes PDFs can read"
                    } else {
                        "the model is not shown"
                    };
                    self.warn(file, &format!("has pages without text, which {sent}"));
                }
                format!("The text of the file {name}, {note}:\n{}", self.within(text, limit, file))
            }
            (_, Content::Unreadable(reason)) if is_document => {
                self.warn(
                    file,
                    &format!("reaches only a model that takes PDFs, as its text cannot be read: {reason}"),
                );
                format!("The file {name} is attached.")
            }
            (_, Content::Extract { text, is_whole }) => {
                if !is_whole {
                    self.warn(file, &format!("reaches the model only in part. {USE_CODE}"));
                }
                format!("The file {name}. {text}")
            }
            (_, content) => {
                let reason =
                    if let Content::Unreadable(reason) = content { reason } else { "it is not text" };
                self.warn(file, &format!("cannot reach the model: {reason}. {USE_CODE}"));
                format!("The file {name} cannot be shown to you: {reason}.")
            }
        };
        self.media.extend(is_document.then(|| Media::shared("application/pdf".to_owned(), file.bytes())));
        self.others.push(about);
    }

    fn within(&mut self, text: &str, limit: usize, file: &File) -> String {
        if text.len() > limit {
            let (size, remedy) = (text.len(), "Raise max_observation_chars, or give it to a code agent");
            self.warn(
                file,
                &format!("has {size} bytes of text, and the model is shown {limit} of them. {remedy}"),
            );
        }
        head_and_tail(text, limit).into_owned()
    }

    fn warn(&mut self, file: &File, problem: &str) {
        self.warnings.push(format!("The file {} {problem}.", quoted(file.name())));
    }
}

fn named(file: &File) -> String {
    format!("{} ({} bytes)", quoted(file.name()), file.data().len())
}

/// The first lines of a text file. A table's title and header are whole, so that every column is named.
fn preview(file: &File, settings: &Settings) -> String {
    let text = attachment::text(file, PREVIEW_BYTES);
    let (top, mut rest) = text.split_at(if attachment::is_table(file) { end_of_header(&text) } else { 0 });
    let mut lines = Vec::new();
    if !top.is_empty() {
        let top = top.trim_end_matches(['\r', '\n']).replace("\r\n", "\n").replace('\r', "\n");
        lines.push(head_and_tail(&top, settings.observation_limit()).into_owned());
    }
    while lines.len() <= LINES_SHOWN && !rest.is_empty() {
        let (line, after) = rest.split_at(rest.find(['\r', '\n']).unwrap_or(rest.len()));
        lines.push(head(line, LINE_BYTES).into_owned());
        rest = after_line_end(after).unwrap_or_default();
    }
    let encoding = match attachment::encoding(file) {
        Some("utf-8") => String::new(),
        Some(name) => format!("Its encoding is {name}. "),
        None => format!("{NOT_UTF_8} "),
    };
    format!("{encoding}It begins:\n{}", lines.join("\n"))
}
