//! Telling the model how to read a table the way it was really saved.

use super::attachments::has_ending;
use crate::code::File;
use crate::settings::Settings;

const SEPARATORS: [u8; 4] = *b",;\t|";
const ROWS_READ: usize = 100;

/// The layout of a CSV file.
pub(super) struct Table {
    separator: char,
    columns: usize,
    /// A title, notes and blank lines above the header.
    pub lines_before_header: usize,
    has_empty_rows: bool,
}

impl Table {
    /// Works out the layout from `text`, the start of `file`.
    pub fn recognise(file: &File, text: &str) -> Option<Self> {
        if !["csv", "tsv"].iter().any(|ending| has_ending(file, ending)) {
            return None;
        }
        // On a tie the later wins: where both split evenly, commas are decimal marks.
        let layouts = SEPARATORS.iter().filter_map(|separator| Self::split_at(*separator, text));
        layouts.max_by_key(|(rows, table)| (table.columns > 1, *rows)).map(|(_, table)| table)
    }

    /// The layout if `separator` is the right one, and how many rows agree with that.
    fn split_at(separator: u8, text: &str) -> Option<(usize, Self)> {
        let mut reader = csv::ReaderBuilder::new();
        let mut reader =
            reader.delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes());
        let rows: Vec<_> = reader.records().take(ROWS_READ).flatten().collect();
        let rows_of = |width: usize| rows.iter().filter(|row| row.len() == width).count();
        let columns = rows.iter().map(|row| row.len()).max_by_key(|width| (rows_of(*width), *width))?;
        if columns == 1 && separator != b',' {
            return None;
        }
        // Spreadsheets pad a title with separators, so the header is the first row that is mostly filled.
        let filled = |row: &csv::StringRecord| row.iter().filter(|cell| !cell.trim().is_empty()).count();
        let header =
            rows.iter().position(|row| row.len() == columns && filled(row) * 2 > columns).unwrap_or(0);
        let start = usize::try_from(rows[header].position()?.byte()).ok()?;
        let start = text.len() - text.get(start..)?.trim_start_matches(['\r', '\n']).len();
        let lines_before_header = text[..start].lines().count();
        let has_empty_rows = rows[header..].iter().any(|row| filled(row) == 0);
        Some((
            rows_of(columns),
            Self { separator: separator.into(), columns, lines_before_header, has_empty_rows },
        ))
    }

    /// A sentence with code that reads the file.
    pub fn how_to_read(&self, file: &File, settings: &Settings) -> String {
        let mut arguments = format!("{:?}", file.name());
        if let Some((encoding, _)) = encoding_rs::Encoding::for_bom(file.data()) {
            arguments += if encoding == encoding_rs::UTF_8 {
                ", encoding=\"utf-8-sig\""
            } else {
                ", encoding=\"utf-16\""
            };
        }
        let only_if = |needed: bool, text: String| if needed { text } else { String::new() };
        let delimiter = only_if(self.separator != ',', format!(", delimiter={:?}", self.separator));
        let skipped = self.lines_before_header;
        if settings.imports.iter().any(|name| name == "pandas") {
            let skip = only_if(skipped > 0, format!(", skiprows={skipped}"));
            let drop = only_if(self.has_empty_rows, ".dropna(how=\"all\")".to_owned());
            return format!(
                "Load it with: import pandas as pd; df = pd.read_csv({arguments}{delimiter}{skip}){drop}"
            );
        }
        let skip = only_if(skipped > 0, format!(".readlines()[{skipped}:]"));
        let reader = format!("csv.DictReader(open({arguments}){skip}{delimiter})");
        let rows = match self.has_empty_rows {
            true => format!("[row for row in {reader} if any(row.values())]"),
            false => format!("list({reader})"),
        };
        format!("Load it with: import csv; rows = {rows}\nEach row is a dict of strings.")
    }
}
