//! Reading a CSV file the way it was really saved, so that code gets the same rows from any form of it.

mod layout;
mod margins;
mod numbers;

use std::collections::HashMap;

pub(crate) use layout::Layout;

use crate::code::File;
use crate::settings::{Settings, Style};
use crate::task::Assignment;
use crate::{Json, Value};

/// Rows take some thirty times the file's size as Python dicts. A larger file is left to the model's code.
const MAX_BYTES: usize = 2 << 20;

/// A file's rows, ready to be a variable.
pub(crate) struct Table {
    pub variable: String,
    pub columns: Vec<Column>,
    /// The lines under the data: totals and notes.
    pub footer: Vec<String>,
}

pub(crate) struct Column {
    pub name: String,
    pub cells: Vec<Json>,
    /// Its numbers could be read in two ways, so they were left as text.
    pub is_ambiguous: bool,
}

/// The task's own variables, and one for each table among its files.
pub fn variables(task: &Assignment, settings: &Settings) -> Vec<(String, Value)> {
    let tables = tables(task, settings).flatten().map(|table| {
        let rows: Json = (0..table.len()).map(|at| table.row(at)).collect();
        (table.variable, rows.into())
    });
    task.variables.iter().cloned().chain(tables).collect()
}

/// For each of the task's files, its table, if it can be read without guessing and named without a clash.
pub(crate) fn tables<'a>(
    task: &'a Assignment,
    settings: &'a Settings,
) -> impl Iterator<Item = Option<Table>> + 'a {
    let candidates = || task.files.iter().filter(|file| is_table(file));
    let size: usize = candidates().map(|file| file.data().len()).sum();
    let are_loaded = settings.style == Style::Code && size <= MAX_BYTES;
    let mut uses: HashMap<String, usize> = HashMap::new();
    for name in candidates().map(variable_for).chain(task.variables.iter().map(|(name, _)| name.clone())) {
        *uses.entry(name).or_default() += 1;
    }
    task.files.iter().map(move |file| {
        let variable = variable_for(file);
        let is_free = uses.get(&variable) == Some(&1) && settings.toolbox.position(&variable).is_none();
        (are_loaded && is_table(file) && is_free).then(|| Table::read(file, variable))?
    })
}

impl Table {
    fn read(file: &File, variable: String) -> Option<Self> {
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(file.data());
        let layout = Layout::of(&text).filter(|_| !is_malformed)?;
        let mut rows = layout.rows(&text)?.into_iter();
        let header = rows.next()?;
        // Files that were joined, and reports with pages, repeat it.
        let mut rows: Vec<_> = rows.filter(|row| header.len() == 1 || *row != header).collect();
        let footer = margins::take_footer(&mut rows, header.len(), layout.separator);
        let line = |row: &csv::StringRecord| {
            row.iter().filter(|cell| !cell.is_empty()).collect::<Vec<_>>().join(", ")
        };
        let mut columns: Vec<Column> = Vec::new();
        for at in 0..rows.iter().map(csv::StringRecord::len).max()?.max(header.len()) {
            let cells: Vec<_> = rows.iter().map(|row| row.get(at).unwrap_or_default()).collect();
            let name = match header.get(at) {
                None | Some("") if cells.iter().all(|cell| cell.is_empty()) => continue,
                // Cells past the header mean that some row is split in the wrong places.
                None => return None,
                Some(name) if name.is_empty() || columns.iter().any(|column| column.name == name) => {
                    format!("{name}_{}", at + 1)
                }
                Some(name) => name.to_owned(),
            };
            columns.push(numbers::typed_column(name, &cells, layout.separator));
        }
        Some(Self { variable, columns, footer: footer.iter().map(line).collect() })
    }

    pub fn len(&self) -> usize {
        self.columns.first().map_or(0, |column| column.cells.len())
    }

    pub fn row(&self, at: usize) -> Json {
        self.columns.iter().map(|column| (column.name.clone(), column.cells[at].clone())).collect()
    }
}

pub(crate) fn is_table(file: &File) -> bool {
    ["csv", "tsv"].iter().any(|ending| file.has_ending(ending))
}

/// `Sales 2026.csv` gives `sales_2026_rows`.
fn variable_for(file: &File) -> String {
    let stem = file.name().rsplit_once('.').map_or("", |(stem, _)| stem).to_lowercase();
    let words = stem.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let name = words.chain(["rows"]).collect::<Vec<_>>().join("_");
    if name.starts_with(|c: char| c.is_ascii_digit()) { format!("table_{name}") } else { name }
}
