//! Finding a table's separator and header.

use csv::StringRecord;

const SEPARATORS: [u8; 4] = *b",;\t|";
const ROWS_SAMPLED: usize = 100;
const MAX_COLUMNS: usize = 1_000;

pub(crate) struct Layout {
    pub separator: u8,
    /// Where the header starts, after any title, notes and blank lines.
    pub header_at: usize,
    columns: usize,
}

impl Layout {
    /// Works out the layout from the start of `text`.
    pub fn of(text: &str) -> Option<Self> {
        // On a tie the later wins: where both split evenly, commas are decimal marks.
        let layouts = SEPARATORS.iter().filter_map(|separator| Self::split_at(*separator, text));
        layouts.max_by_key(|(rows, layout)| (layout.columns > 1, *rows)).map(|(_, layout)| layout)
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
        let header = rows.iter().find(|row| filled(row) * 2 > widest && !row[0].starts_with("# "))?;
        let start = usize::try_from(header.position()?.byte()).ok()?;
        let header_at = text.len() - text.get(start..)?.trim_start_matches(['\r', '\n']).len();
        Some((rows_of(columns), Self { separator, header_at, columns }))
    }

    /// The header and the rows under it, without empty ones.
    pub fn rows(&self, text: &str) -> Option<Vec<StringRecord>> {
        let mut rows =
            records(self.separator, &text[self.header_at..]).collect::<Result<Vec<_>, _>>().ok()?;
        rows.retain(|row| filled(row) > 0);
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
