//! Telling a table's data from the rows that a report puts under it.

use csv::StringRecord;

use super::numbers::typed_column;

const TOTAL_WORDS: [&str; 6] = ["total", "totals", "sum", "summe", "gesamt", "totaal"];

/// Takes notes and a row of totals off the end of `rows`, and returns them.
pub(super) fn take_footer(rows: &mut Vec<StringRecord>, width: usize, separator: u8) -> Vec<StringRecord> {
    let mut end = rows.iter().rposition(|row| !is_note(row, width)).map_or(0, |last| last + 1);
    if ends_in_totals(&rows[..end], separator) {
        end -= 1;
    }
    rows.split_off(end)
}

/// A line with no separator, or one such as `Source: …` that a spreadsheet padded with them.
fn is_note(row: &StringRecord, width: usize) -> bool {
    width > 1 && row.iter().skip(1).all(str::is_empty) && (row.len() == 1 || row[0].contains(": "))
}

/// One sum could be chance, so it takes a label as well, or a second sum.
fn ends_in_totals(rows: &[StringRecord], separator: u8) -> bool {
    let Some(last) = rows.last().filter(|_| rows.len() > 2) else { return false };
    let mut words = last.iter().flat_map(|cell| cell.split([' ', ':']));
    let is_labelled = words.any(|word| TOTAL_WORDS.iter().any(|total| word.eq_ignore_ascii_case(total)));
    let is_sum = |at: &usize| {
        let cells: Vec<_> = rows.iter().map(|row| row.get(*at).unwrap_or_default()).collect();
        let mut numbers = typed_column(String::new(), &cells, separator).cells;
        let total = numbers.pop().and_then(|total| total.as_f64()).filter(|total| *total != 0.0);
        let parts: Vec<f64> =
            numbers.iter().filter_map(|number| number.as_f64()).filter(|n| *n != 0.0).collect();
        // The parts may have been rounded for show.
        let slack = |total: f64| if is_labelled { 1e-3 } else { 1e-9 } * total.abs();
        (is_labelled || parts.len() > 2)
            && total.is_some_and(|total| (parts.iter().sum::<f64>() - total).abs() <= slack(total))
    };
    (0..last.len()).filter(is_sum).nth(usize::from(!is_labelled)).is_some()
}
