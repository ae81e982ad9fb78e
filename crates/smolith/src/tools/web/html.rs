//! HTML as Markdown, without what a reader would not see.

use encoding_rs::Encoding;
use htmd::options::{BulletListMarker, Options};
use html5ever::tendril::TendrilSink;
use reqwest::Url;
use scraper::node::Element;
use scraper::{ElementRef, Html, HtmlTreeSink, Node};

use super::document::charset;
use super::table;
use crate::ToolError;

const MAX_DEPTH: usize = 1000;
const CHUNK_BYTES: usize = 4096;
/// The standard asks for the declaration in the first 1,024 bytes, and many pages put it later.
const HEAD_BYTES: usize = 16 << 10;
const UNSEEN: &[&str] = &["head", "iframe", "noscript", "script", "style", "svg", "template"];

/// Parses a piece at a time: parsing slows with depth, so a bottomless page has to be refused early.
pub(super) fn parse(mut text: &str) -> Result<Html, ToolError> {
    let too_deep = || ToolError::new(format!("the page nests elements more than {MAX_DEPTH} deep"));
    let mut parser = html5ever::parse_document(HtmlTreeSink::new(Html::new_document()), Default::default());
    let mut checked = 0;
    while !text.is_empty() {
        let (chunk, rest) = text.split_at(text.floor_char_boundary(CHUNK_BYTES));
        text = rest;
        parser.process(chunk.into());
        let page = parser.tokenizer.sink.sink.0.borrow();
        let count = page.tree.nodes().len();
        if page.tree.nodes().rev().take(count - checked).any(|node| node.ancestors().nth(MAX_DEPTH).is_some())
        {
            return Err(too_deep());
        }
        checked = count;
    }
    Ok(parser.finish())
}

pub(super) fn elements(page: &Html) -> impl Iterator<Item = ElementRef<'_>> {
    page.root_element().descendent_elements()
}

/// An element's text on one line.
pub(super) fn line(element: ElementRef) -> String {
    element.text().collect::<String>().split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The encoding that a `<meta>` element names.
pub(super) fn declared_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    let head = Html::parse_document(&String::from_utf8_lossy(&bytes[..bytes.len().min(HEAD_BYTES)]));
    let named =
        elements(&head).filter(|element| element.value().name() == "meta").find_map(|meta| {
            match meta.attr("charset") {
                Some(label) => Encoding::for_label(label.as_bytes()),
                None => charset(&meta.attr("http-equiv").and(meta.attr("content"))?.to_lowercase()),
            }
        });
    // A declaration that could be read as ASCII is wrong if it says UTF-16.
    named.map(Encoding::output_encoding)
}

pub(super) fn to_markdown(text: &str, url: &Url) -> Result<String, ToolError> {
    let mut page = parse(text)?;
    let first = |name: &str| elements(&page).find(|element| element.value().name() == name);
    let title = first("title").map(line).unwrap_or_default();
    let base =
        first("base").and_then(|base| url.join(base.attr("href")?).ok()).unwrap_or_else(|| url.clone());

    for id in elements(&page).map(|element| element.id()).collect::<Vec<_>>() {
        let Some(mut node) = page.tree.get_mut(id) else { continue };
        match node.value() {
            Node::Element(element) if is_unseen(element) => node.detach(),
            Node::Element(element) => resolve_links(element, &base),
            _ => {}
        }
    }

    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        ..Options::default()
    };
    let markdown = htmd::HtmlToMarkdown::builder()
        .options(options)
        .add_handler(vec!["table"], table::convert)
        .build()
        .convert(page.html())?;
    let markdown = markdown.trim();
    let has_title = markdown.lines().any(|line| line.starts_with('#') && line.contains(&title));
    Ok(if title.is_empty() || has_title { markdown.to_owned() } else { format!("# {title}\n\n{markdown}") })
}

fn is_unseen(element: &Element) -> bool {
    UNSEEN.contains(&element.name())
        || element.attr("hidden").is_some_and(|how| how != "until-found")
        || element.attr("style").is_some_and(|style| style.replace(' ', "").contains("display:none"))
            && !matches!(element.name(), "html" | "body")
}

/// Makes links absolute, so that the model can follow them, and drops those that it cannot follow.
fn resolve_links(element: &mut Element, base: &Url) {
    element.attrs.retain_mut(|(name, value)| {
        if !matches!(&*name.local, "href" | "src") {
            return true;
        }
        let link = base.join(value).ok().filter(|link| !matches!(link.scheme(), "data" | "javascript"));
        link.map(|link| *value = link.as_str().into()).is_some()
    });
}
