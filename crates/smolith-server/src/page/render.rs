//! Prepares events and files for the page.

use pulldown_cmark::{CodeBlockKind, Event as Piece, LinkType, Options, Parser, Tag, TagEnd};
use serde_json::json;
use smolith::memory::Step;
use smolith::{Event, EventKind, Json};

const SUMMARY_CHARS: usize = 150;

/// The event's JSON with its prose as `html`, and with a step's value reduced to the pictures and sounds in it.
pub fn event(event: &Event) -> Json {
    let mut json = json!(event);
    write_out_values(&event.kind, &mut json);
    let prose = match &event.kind {
        EventKind::Code { thought, .. } => Some(thought.as_str()),
        EventKind::RunFinished { answer, .. } => answer.as_str(),
        EventKind::StepFinished { record } => match &**record {
            Step::Planning(step) => Some(step.plan.as_str()),
            Step::Action(step) => {
                json["record"]["is_text"] = step.output.iter().all(|value| value.as_str().is_some()).into();
                json["record"]["output"] =
                    json!(step.output.iter().flat_map(|value| value.media()).collect::<Vec<_>>());
                None
            }
            _ => None,
        },
        _ => None,
    };
    if let Some(prose) = prose {
        json["html"] = markdown(prose).into();
    }
    json
}

/// Replaces each value of a model, a tool or a user by its text. JavaScript would read 12345678901234567 as
/// 12345678901234568 and 5.0 as 5, and would reorder keys.
fn write_out_values(kind: &EventKind, json: &mut Json) {
    let pointer = match kind {
        EventKind::Prompted { tools, .. } if !tools.is_empty() => "/tools",
        EventKind::ApprovalRequested { .. } => "/approval/input",
        EventKind::ApprovalDecided { .. } => "/decision/edit",
        EventKind::RunFinished { answer, .. } => {
            json["is_string"] = answer.is_string().into();
            "/answer"
        }
        EventKind::ToolCalled { arguments, .. } => {
            let named =
                arguments.as_object().into_iter().flatten().map(|(name, value)| format!("{name}={value}"));
            json["summary"] = shorten(&named.collect::<Vec<_>>().join(", ")).into();
            "/arguments"
        }
        _ => return,
    };
    if let Some(value) = json.pointer_mut(pointer).filter(|value| !value.is_string()) {
        *value = format!("{value:#}").into();
    }
}

/// The mark matters: a number that is cut without one reads as a smaller number.
fn shorten(text: &str) -> String {
    text.char_indices()
        .nth(SUMMARY_CHARS)
        .map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

/// Markdown as HTML in which raw HTML is text, an image is a link, and a link leads to the web or nowhere.
fn markdown(text: &str) -> String {
    // For each link that is open, whether it is kept.
    let mut links = Vec::new();
    let pieces = Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH);
    let pieces = pieces.filter_map(|piece| match piece {
        Piece::Html(text) | Piece::InlineHtml(text) => Some(Piece::Text(text)),
        Piece::Start(Tag::HtmlBlock) => Some(Piece::Start(Tag::CodeBlock(CodeBlockKind::Indented))),
        Piece::End(TagEnd::HtmlBlock) => Some(Piece::End(TagEnd::CodeBlock)),
        Piece::SoftBreak => Some(Piece::HardBreak),
        Piece::Start(Tag::Link { dest_url, id, .. } | Tag::Image { dest_url, id, .. }) => {
            let is_kept = ["http://", "https://"].iter().any(|scheme| dest_url.starts_with(scheme));
            links.push(is_kept);
            let link = Tag::Link { link_type: LinkType::Inline, title: dest_url.clone(), dest_url, id };
            is_kept.then_some(Piece::Start(link))
        }
        Piece::End(TagEnd::Link | TagEnd::Image) => links.pop()?.then_some(Piece::End(TagEnd::Link)),
        other => Some(other),
    });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, pieces);
    html
}

/// The type under which a file is handed to a browser: a picture's own, and otherwise one that runs nothing.
pub fn download_type(name: &str) -> &'static str {
    match name.rsplit('.').next().unwrap_or_default().to_lowercase().as_str() {
        "png" => "image/png",
        "jpg" | "jpeg" => "image/jpeg",
        "gif" => "image/gif",
        "webp" => "image/webp",
        _ => "application/octet-stream",
    }
}

#[cfg(test)]
mod tests {
    use super::markdown;

    #[test]
    fn markup_stays_text() {
        assert_eq!(markdown("a <b onclick=x>"), "<p>a &lt;b onclick=x&gt;</p>\n");
        assert_eq!(
            markdown("<script>x</script>"),
            "<pre><code>&lt;script&gt;x&lt;/script&gt;</code></pre>\n"
        );
        assert_eq!(markdown("[a](javascript:x) ![b](data:text/html,x)"), "<p>a b</p>\n");
    }

    #[test]
    fn an_image_is_only_a_link() {
        let link = "<p><a href=\"https://example.org/a\" title=\"https://example.org/a\">b</a></p>\n";
        assert_eq!(markdown("![b](https://example.org/a)"), link);
    }
}
