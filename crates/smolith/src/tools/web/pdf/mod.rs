//! The text of a PDF file.

mod drawing;
mod unpack;

use pdf_extract::{Document, PlainTextOutput};

use crate::ToolError;

const MAX_PAGES: usize = 5000;

pub(super) fn text(bytes: &[u8]) -> Result<String, ToolError> {
    let pages =
        pages(bytes).map_err(|cause| ToolError::new(format!("the PDF file cannot be read: {cause}")))?;
    Ok(pages.join("\n\n").trim().to_owned())
}

/// The text of each page. It recurses, and panics on some damaged files: call it through [`super::on_own_thread`].
pub(crate) fn pages(bytes: &[u8]) -> Result<Vec<String>, String> {
    let document = Document::load_mem(&unpack::plain_copy(bytes)?).map_err(|error| error.to_string())?;
    if document.page_iter().nth(MAX_PAGES).is_some() {
        return Err(format!("it has more than {MAX_PAGES} pages"));
    }
    drawing::check(&document)?;
    let mut pages = Vec::new();
    for number in document.get_pages().into_keys() {
        let mut page = String::new();
        pdf_extract::output_doc_page(&document, &mut PlainTextOutput::new(&mut page), number)
            .map_err(|error| error.to_string())?;
        pages.push(page.trim().to_owned());
    }
    match pages.iter().all(String::is_empty) {
        true => Err("it holds no text, and may be a scan".to_owned()),
        false => Ok(pages),
    }
}

#[cfg(test)]
mod tests {
    use lopdf::{Document, Object, Stream, dictionary};

    /// A page that draws one stream `times` over. Each of its `layers` of compression unpacks to 64 times as much.
    fn packed(layers: usize, times: usize) -> Vec<u8> {
        let mut document = Document::with_version("1.5");
        let filters = dictionary! {"Filter" => vec![Object::from("RunLengthDecode"); layers]};
        let stream = document.add_object(Stream::new(filters, vec![0x81, 0x81]));
        let page =
            document.add_object(dictionary! {"Type" => "Page", "Contents" => vec![stream.into(); times]});
        let pages =
            document.add_object(dictionary! {"Type" => "Pages", "Kids" => vec![page.into()], "Count" => 1});
        let root = document.add_object(dictionary! {"Type" => "Catalog", "Pages" => pages});
        document.trailer.set("Root", root);
        let mut bytes = Vec::new();
        document.save_to(&mut bytes).unwrap();
        bytes
    }

    #[test]
    fn a_small_file_cannot_grow_without_limit() {
        assert!(super::pages(&packed(7, 1)).unwrap_err().contains("more than 256 MiB"));
        assert!(super::pages(&packed(3, 10_000)).unwrap_err().contains("more than 16 MiB"));
    }
}
