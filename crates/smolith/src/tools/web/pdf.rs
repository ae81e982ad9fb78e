//! The text of a PDF file.

use pdf_extract::content::Content;
use pdf_extract::{Dictionary, Document, Object, ObjectId, PlainTextOutput};

use crate::ToolError;

const MAX_DEPTH: usize = 64;
const MAX_PAGES: usize = 5000;
const MAX_FORMS: usize = 1_000_000;

pub(super) fn text(bytes: &[u8]) -> Result<String, ToolError> {
    let unreadable =
        |cause: &dyn std::fmt::Display| ToolError::new(format!("the PDF file cannot be read: {cause}"));
    let mut document = Document::load_mem(bytes).map_err(|error| unreadable(&error))?;
    if document.is_encrypted() {
        document.decrypt("").map_err(|_| unreadable(&"it needs a password"))?;
    }
    if document.page_iter().nth(MAX_PAGES).is_some() {
        return Err(unreadable(&format_args!("it has more than {MAX_PAGES} pages")));
    }
    blank_images(&mut document);
    let mut budget = MAX_FORMS;
    if !document.page_iter().all(|page| page_ends(&document, page, &mut budget)) {
        return Err(unreadable(&"its parts refer to each other without end"));
    }
    let mut text = String::new();
    for number in document.get_pages().into_keys() {
        let mut page = String::new();
        pdf_extract::output_doc_page(&document, &mut PlainTextOutput::new(&mut page), number)
            .map_err(|error| unreadable(&error))?;
        text = text + page.trim() + "\n\n";
    }
    match text.trim() {
        "" => Err(unreadable(&"it holds no text, and may be a scan")),
        text => Ok(text.to_owned()),
    }
}

/// The extractor would read their pixels as drawing commands.
fn blank_images(document: &mut Document) {
    for stream in document.objects.values_mut().filter_map(|object| object.as_stream_mut().ok()) {
        if stream.dict.get(b"Subtype").and_then(Object::as_name).is_ok_and(|kind| kind == b"Image") {
            stream.set_plain_content(Vec::new());
        }
    }
}

/// The extractor follows parents and forms by recursion, so a cycle would overflow the stack and end the process.
fn page_ends(document: &Document, page: ObjectId, budget: &mut usize) -> bool {
    let lineage =
        std::iter::successors(document.get_dictionary(page).ok(), |node| child(document, node, b"Parent"));
    let lineage: Vec<_> = lineage.take(MAX_DEPTH).collect();
    let resources = lineage.iter().find_map(|node| child(document, node, b"Resources"));
    let content = document.get_page_content(page).unwrap_or_default();
    lineage.len() < MAX_DEPTH && resources.is_none_or(|found| forms_end(document, &content, found, 0, budget))
}

fn forms_end(
    document: &Document,
    content: &[u8],
    resources: &Dictionary,
    depth: usize,
    budget: &mut usize,
) -> bool {
    let Some(forms) = child(document, resources, b"XObject") else { return true };
    let operations = Content::decode(content).map(|content| content.operations).unwrap_or_default();
    let drawn = operations.iter().filter(|operation| operation.operator == "Do");
    let names = drawn.filter_map(|operation| operation.operands.first()?.as_name().ok());
    names.filter_map(|name| forms.get_deref(name, document).ok()?.as_stream().ok()).all(|form| {
        *budget = budget.saturating_sub(1);
        let content = form.decompressed_content().ok().filter(|_| form.filters().is_ok());
        let resources = child(document, &form.dict, b"Resources").unwrap_or(resources);
        depth < MAX_DEPTH
            && *budget > 0
            && forms_end(document, content.as_ref().unwrap_or(&form.content), resources, depth + 1, budget)
    })
}

fn child<'a>(document: &'a Document, parent: &'a Dictionary, key: &[u8]) -> Option<&'a Dictionary> {
    parent.get_deref(key, document).ok()?.as_dict().ok()
}
