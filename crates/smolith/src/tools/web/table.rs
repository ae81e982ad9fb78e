//! Tables as compact Markdown. The converter's own drops rows without headings, and pads every cell.

use htmd::element_handler::{Element, HandlerResult, Handlers};
use htmd::node::Node;

/// A table that holds one of these lays out a page rather than data.
const LAYOUT_SIGNS: &[&str] = &["table", "h1", "h2", "h3", "pre"];

pub(super) fn convert(handlers: &dyn Handlers, table: &Element) -> Option<HandlerResult> {
    let content = |node: &Node| handlers.walk_children_content(node, table.context);
    let cell =
        |node: &Node| content(node).split_whitespace().collect::<Vec<_>>().join(" ").replace('|', "\\|");
    let parts = children(table.node, &["thead", "tbody", "tfoot"]);
    let rows = parts.iter().flat_map(|part| children(part, &["tr"]));
    let rows: Vec<_> = rows.map(|row| children(&row, &["td", "th"])).filter(|row| !row.is_empty()).collect();
    let is_sign = |node: &Node| node.tag_name().is_some_and(|tag| LAYOUT_SIGNS.contains(&tag));
    let is_layout = rows.iter().flatten().any(|cell| cell.find(is_sign).is_some());

    let mut text: String =
        children(table.node, &["caption"]).iter().map(|caption| cell(caption) + "\n\n").collect();
    for (index, row) in rows.iter().enumerate() {
        if is_layout {
            text.extend(row.iter().map(|cell| content(cell).trim().to_owned() + "\n\n"));
            continue;
        }
        text += &format!("| {} |\n", row.iter().map(cell).collect::<Vec<_>>().join(" | "));
        if index == 0 {
            text += &format!("|{}\n", " --- |".repeat(row.len()));
        }
    }
    Some(format!("\n\n{}\n\n", text.trim()).into())
}

fn children<'a>(parent: &Node<'a>, tags: &[&str]) -> Vec<Node<'a>> {
    let all = std::iter::successors(parent.first_child(), Node::next_sibling);
    all.filter(|child| child.tag_name().is_some_and(|tag| tags.contains(&tag))).collect()
}
