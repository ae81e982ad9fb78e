//! Telling the model about a table among its files.

use crate::Json;
use crate::code::File;
use crate::python::literal;
use crate::settings::Settings;
use crate::table::{Column, Layout, Table};
use crate::text::head;

const ROW_BYTES: usize = 1_500;
const VALUES_LISTED: usize = 6;

/// For a table that is already a variable. It leads with that: a file's name sends small models to pandas.
pub(super) fn loaded(file: &File, table: &Table, settings: &Settings) -> String {
    let Table { variable, columns, footer } = table;
    let mut notes: String = columns.iter().filter_map(note).map(|note| format!("\n{note}")).collect();
    let with_gaps = columns.iter().filter(|column| column.cells.contains(&Json::Null));
    let with_gaps: Vec<_> = with_gaps.map(|column| format!("{:?}", column.name)).collect();
    if !with_gaps.is_empty() {
        notes = format!("{notes}\nThese are None in some rows: {}", with_gaps.join(", "));
    }
    if !footer.is_empty() {
        notes = format!("{notes}\nThese last lines are not among the rows: {footer:?}");
    }
    let advice = match settings.imports.iter().any(|name| name == "pandas" || name == "*") {
        true => format!("`pandas.DataFrame({variable})` makes a data frame of it."),
        false => {
            format!("Work on it in plain Python, as in `sum(row[a] for row in {variable} if row[b] == c)`.")
        }
    };
    format!(
        "The variable `{variable}` is already defined: a list of {} dicts, one for each row of {:?}. \
         The first is:\n{}{}\n{advice}",
        table.len(),
        file.name(),
        head(&literal(&table.row(0)), ROW_BYTES),
        head(&notes, ROW_BYTES),
    )
}

/// What the first row does not show of a column.
fn note(Column { name, cells, is_ambiguous }: &Column) -> Option<String> {
    let mut values: Vec<&Json> = Vec::new();
    let is_category = cells.iter().filter(|cell| !cell.is_null()).all(|cell| {
        if !values.contains(&cell) {
            values.push(cell);
        }
        cell.is_string() && values.len() <= VALUES_LISTED
    });
    if *is_ambiguous {
        return Some(format!(
            "{name:?} is text, because its marks could be decimal marks or separate thousands: say which you assume"
        ));
    }
    let listed = || values.iter().copied().map(literal).collect::<Vec<_>>().join(", ");
    (is_category && values.len() > 1).then(|| format!("{name:?} is one of {}", listed()))
}

/// For a table that the code has to read: what it cannot see in the first lines. `start` is the file's start.
pub(super) fn how_to_read(file: &File, start: &str) -> Option<(usize, String)> {
    let layout = Layout::of(start)?;
    let skipped = start[..layout.header_at].lines().count();
    let encoding = match encoding_rs::Encoding::for_bom(file.data()) {
        Some((encoding, _)) if encoding == encoding_rs::UTF_8 => "Its encoding is utf-8-sig",
        Some(_) => "Its encoding is utf-16",
        None if str::from_utf8(file.data()).is_ok() => "Its encoding is utf-8",
        None => "It is not UTF-8, so try cp1252",
    };
    let separator = char::from(layout.separator);
    Some((
        skipped,
        format!("{encoding}. Its delimiter is {separator:?}, and its header is line {}.", skipped + 1),
    ))
}
