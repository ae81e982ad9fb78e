//! Finding a table's separator and header.

use csv::StringRecord;

use super::numbers::as_number;

const SEPARATORS: [u8; 4] = *b",;\t|";
const ROWS_SAMPLED: usize = 100;
const MAX_COLUMNS: usize = 1_000;

pub(crate) struct Layout {
    pub separator: u8,
    /// Where the header starts, after any title, notes and blank lines.
    pub header_at: usize,
    columns: usize,
    has_header: bool,
}

impl Layout {
    /// Works out the layout from the start of `text`, unless no row there can be taken for a header.
    pub fn of(text: &str) -> Option<Self> {
        // On a tie the later wins: where both split evenly, commas are decimal marks.
        let layouts = SEPARATORS.iter().filter_map(|separator| Self::split_at(*separator, text));
        let (_, layout) = layouts.max_by_key(|(rows, layout)| (layout.columns > 1, *rows))?;
        layout.has_header.then_some(layout)
    }

    /// The layout if `separator` is the right one, and how many rows agree with that.
    fn split_at(separator: u8, text: &str) -> Option<(usize, Self)> {
        let rows: Vec<_> =
            records(separator, text).flatten().filter(|row| filled(row) > 0).take(ROWS_SAMPLED).collect();
        let rows_of = |width: usize| rows.iter().filter(|row| row.len() == width).count();
        let columns = rows.iter().map(StringRecord::len).max_by_key(|width| (rows_of(*width), *width))?;
        if columns == 1 && separator != b',' {
            return None;
        }
        // Spreadsheets pad a title with separators, so the header is the first row that is mostly filled.
        let widest = rows.iter().filter(|row| row.len() == columns).map(filled).max()?;
        let rows_left: Vec<_> =
            rows.iter().filter(|row| filled(row) * 2 > widest && !row[0].starts_with("# ")).collect();
        // Lines such as `Account;123` are too short to head the table, if a row of words over numbers follows.
        let first_whole = rows_left.iter().position(|row| row.len() >= widest)?;
        let is_words_over_numbers =
            matches!(&rows_left[first_whole..], [row, next, ..] if !has_number(row) && has_number(next));
        let (header, below) =
            rows_left[if is_words_over_numbers { first_whole } else { 0 }..].split_first()?;
        let has_header = !below.first().is_some_and(|next| is_more_data(header, next));
        let start = usize::try_from(header.position()?.byte()).ok()?;
        let header_at = text.len() - text.get(start..)?.trim_start_matches(['\r', '\n']).len();
        Some((rows_of(columns), Self { separator, header_at, columns, has_header }))
    }

    /// The header and the rows under it, without empty ones.
    pub fn rows(&self, text: &str) -> Option<Vec<StringRecord>> {
        let mut rows =
            records(self.separator, &text[self.header_at..]).collect::<Result<Vec<_>, _>>().ok()?;
        rows.retain(|row| filled(row) > 0);
        // A quote that is never closed takes in all the rest.
        if rows.last()?.iter().next_back()?.contains('\n') && !text.trim_end().ends_with('"') {
            return None;
        }
        let width = rows.iter().map(StringRecord::len).max()?;
        // Short rows are padded, which must not turn a small file into a huge table.
        (width <= MAX_COLUMNS && width * rows.len() <= 4 * text.len()).then_some(rows)
    }
}

fn records(separator: u8, text: &str) -> impl Iterator<Item = csv::Result<StringRecord>> {
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(separator).has_headers(false).flexible(true).trim(csv::Trim::All);
    reader.from_reader(text.as_bytes()).into_records()
}

fn filled(row: &StringRecord) -> usize {
    row.iter().filter(|cell| !cell.is_empty()).count()
}

fn has_number(row: &StringRecord) -> bool {
    row.iter().any(|cell| as_number(cell).is_some())
}

/// Whether `first` has a number wherever `next` does, and so is no header. Years and a count from 1 do head columns.
fn is_more_data(first: &StringRecord, next: &StringRecord) -> bool {
    let over_numbers = first.iter().zip(next).filter(|(_, below)| as_number(below).is_some());
    let Some(numbers) = over_numbers.map(|(cell, _)| as_number(cell)).collect::<Option<Vec<f64>>>() else {
        return false;
    };
    let is_year = |number: &f64| number.fract() == 0.0 && (1800.0..2200.0).contains(number);
    let is_count = (3..first.len()).contains(&numbers.len())
        && numbers.iter().zip(1..).all(|(n, at)| *n == f64::from(at));
    !numbers.iter().all(is_year) && !is_count
}
