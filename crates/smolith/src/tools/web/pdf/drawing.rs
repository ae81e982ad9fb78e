//! Walks the pages before the extractor does. It follows parents and forms by recursion, so a cycle would
//! overflow the stack and end the process, and it sets no limit on what they draw.

use pdf_extract::content::Content;
use pdf_extract::{Dictionary, Document, Object, ObjectId};

const MAX_DEPTH: usize = 64;
/// A page's commands with those of the forms that are open at once. Parsed, they take many times this.
const MAX_PAGE_MB: usize = 16;
/// All commands, each time that they are drawn.
const MAX_DRAWN_MB: usize = 512;
/// What drawing counts for at least.
const LEAST_BYTES: usize = 512;
const ENDLESS: &str = "its parts refer to each other without end";

pub(super) fn check(document: &Document) -> Result<(), String> {
    let mut walk = Walk { document, drawn: 0 };
    document.page_iter().try_for_each(|page| walk.page(page))
}

struct Walk<'a> {
    document: &'a Document,
    drawn: usize,
}

impl<'a> Walk<'a> {
    fn page(&mut self, page: ObjectId) -> Result<(), String> {
        let document = self.document;
        let lineage =
            std::iter::successors(document.get_dictionary(page).ok(), |node| self.child(node, b"Parent"));
        let lineage: Vec<_> = lineage.take(MAX_DEPTH).collect();
        if lineage.len() == MAX_DEPTH {
            return Err(ENDLESS.to_owned());
        }
        let parts = document.get_page_contents(page).into_iter();
        let parts = parts.filter_map(|part| document.get_object(part).and_then(Object::as_stream).ok());
        let open = self.count(parts.map(|part| part.content.len()).sum(), 0)?;
        match lineage.iter().find_map(|node| self.child(node, b"Resources")) {
            Some(resources) => {
                self.forms(&document.get_page_content(page).unwrap_or_default(), resources, 0, open)
            }
            None => Ok(()),
        }
    }

    fn forms(
        &mut self,
        content: &[u8],
        resources: &'a Dictionary,
        depth: usize,
        open: usize,
    ) -> Result<(), String> {
        if depth == MAX_DEPTH {
            return Err(ENDLESS.to_owned());
        }
        let Some(forms) = self.child(resources, b"XObject") else { return Ok(()) };
        let document = self.document;
        let operations = Content::decode(content).map(|content| content.operations).unwrap_or_default();
        let drawn = operations.iter().filter(|operation| operation.operator == "Do");
        let names = drawn.filter_map(|operation| operation.operands.first()?.as_name().ok());
        names.filter_map(|name| forms.get_deref(name, document).ok()?.as_stream().ok()).try_for_each(|form| {
            let open = self.count(form.content.len(), open)?;
            self.forms(
                &form.content,
                self.child(&form.dict, b"Resources").unwrap_or(resources),
                depth + 1,
                open,
            )
        })
    }

    /// Counts `bytes` of commands inside `open` bytes of others, and returns how many are open then.
    fn count(&mut self, bytes: usize, open: usize) -> Result<usize, String> {
        self.drawn += bytes.max(LEAST_BYTES);
        if open + bytes > MAX_PAGE_MB << 20 {
            return Err(format!("a page has more than {MAX_PAGE_MB} MiB of drawing commands"));
        }
        if self.drawn > MAX_DRAWN_MB << 20 {
            return Err(format!("its pages repeat their parts to more than {MAX_DRAWN_MB} MiB"));
        }
        Ok(open + bytes)
    }

    fn child(&self, parent: &'a Dictionary, key: &[u8]) -> Option<&'a Dictionary> {
        parent.get_deref(key, self.document).ok()?.as_dict().ok()
    }
}
