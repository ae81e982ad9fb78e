//! Tables as compact Markdown. The converter's own drops rows without headings, and pads every cell.

use htmd::element_handler::{Element, HandlerResult, Handlers};
use htmd::node::Node;

/// A table that holds one of these lays out a page rather than data.
const LAYOUT_SIGNS: &[&str] = &["table", "h1", "h2", "h3", "pre"];
/// Cells span only within this many columns, which bounds the blanks that a page can ask for.
const SPANNED_COLUMNS: usize = 64;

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
    let mut covered = [0; SPANNED_COLUMNS];
    for (index, row) in rows.iter().enumerate() {
        if is_layout {
            text.extend(row.iter().map(|cell| content(cell).trim().to_owned() + "\n\n"));
            continue;
        }
        let row = in_columns(row, index, &mut covered, cell);
        text += &format!("| {} |\n", row.join(" | "));
        if index == 0 {
            text += &format!("|{}\n", " --- |".repeat(row.len()));
        }
    }
    Some(format!("\n\n{}\n\n", text.trim()).into())
}

/// The cells of the row `index`, with blanks wherever a cell spans, so that each stays under its heading.
/// `covered` holds, for each column, the first row that no cell from above reaches.
fn in_columns(
    row: &[Node],
    index: usize,
    covered: &mut [usize],
    cell: impl Fn(&Node) -> String,
) -> Vec<String> {
    let mut cells = Vec::new();
    for node in row {
        while covered.get(cells.len()).is_some_and(|&free| free > index) {
            cells.push(String::new());
        }
        let span =
            |name| node.attr(name).and_then(|span| span.trim().parse::<u16>().ok()).map_or(1, usize::from);
        let first = cells.len();
        cells.push(cell(node));
        cells.resize((first + span("colspan")).min(covered.len()).max(first + 1), String::new());
        covered.iter_mut().take(cells.len()).skip(first).for_each(|free| *free = index + span("rowspan"));
    }
    cells
}

fn children<'a>(parent: &Node<'a>, tags: &[&str]) -> Vec<Node<'a>> {
    let all = std::iter::successors(parent.first_child(), Node::next_sibling);
    all.filter(|child| child.tag_name().is_some_and(|tag| tags.contains(&tag))).collect()
}

#[cfg(test)]
mod tests {
    use crate::tools::web::html::to_markdown;

    #[test]
    fn cells_beside_one_that_spans_stay_under_their_headings() {
        let page = "<table><tr><th colspan=2>Port<th>Metres<tr><td rowspan=2>Brest<td>am<td>7<tr><td>pm<td>6\
                    <tr><td>Cork<td>am<td>4</table>";
        assert_eq!(
            to_markdown(page, &"https://tides.test".parse().unwrap()).unwrap(),
            "| Port |  | Metres |\n| --- | --- | --- |\n| Brest | am | 7 |\n|  | pm | 6 |\n| Cork | am | 4 |"
        );
    }
}
