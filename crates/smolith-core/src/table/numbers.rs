//! Deciding whether a column holds numbers.

use super::Column;
use crate::Json;

const MISSING: [&str; 11] =
    ["", "na", "n/a", "nan", "null", "-", "#n/a", "#div/0!", "#num!", "#ref!", "#value!"];
/// A longer number after a plus is a telephone number.
const LONGEST_WITH_PLUS: usize = 6;
const SPACES: [char; 4] = [' ', '\u{a0}', '\u{202f}', '\''];

/// The column as numbers, if every cell is one or is missing, and they can be read in one way only.
pub(super) fn typed_column(name: String, cells: &[&str], separator: u8) -> Column {
    let (with_point, with_comma) = (read_all(cells, '.', ','), read_all(cells, ',', '.'));
    // 1.234 has a decimal point wherever commas separate the cells. Elsewhere it may be a thousand.
    let is_plain = separator == b',' && cells.iter().all(|cell| !cell.contains(','));
    let is_ambiguous =
        !is_plain && matches!((&with_point, &with_comma), (Some(one), Some(other)) if one != other);
    let text =
        || cells.iter().map(|cell| if cell.is_empty() { Json::Null } else { Json::from(*cell) }).collect();
    let numbers = with_point.or(with_comma.filter(|_| !is_plain));
    let numbers = numbers.filter(|numbers| !is_ambiguous && numbers.iter().any(Json::is_number));
    Column { name, cells: numbers.unwrap_or_else(text), is_ambiguous }
}

/// The number that `cell` could be, with either decimal mark.
pub(super) fn as_number(cell: &str) -> Option<f64> {
    read(cell, '.', ',').or_else(|| read(cell, ',', '.'))?.as_f64()
}

fn read_all(cells: &[&str], decimal: char, thousands: char) -> Option<Vec<Json>> {
    let is_missing = |cell: &str| MISSING.iter().any(|mark| cell.eq_ignore_ascii_case(mark));
    cells
        .iter()
        .map(|cell| if is_missing(cell) { Some(Json::Null) } else { read(cell, decimal, thousands) })
        .collect()
}

fn read(cell: &str, decimal: char, thousands: char) -> Option<Json> {
    // With neither a mark nor a sign, as in 12E3, it is more likely a part number.
    if let Some((digits, power)) = cell.split_once(['e', 'E'])
        && (digits.contains(decimal) || power.starts_with(['+', '-']))
    {
        let number = read_plain(digits, decimal, thousands)?.as_f64()?;
        return serde_json::Number::from_f64(format!("{number}e{power}").parse().ok()?).map(Json::Number);
    }
    read_plain(cell, decimal, thousands)
}

fn read_plain(cell: &str, decimal: char, thousands: char) -> Option<Json> {
    let cell = cell.strip_prefix('+').filter(|rest| rest.len() <= LONGEST_WITH_PLUS).unwrap_or(cell);
    let (sign, digits) = cell.strip_prefix(['-', '−']).map_or(("", cell), |digits| ("-", digits));
    let (whole, fraction) =
        digits.split_once(decimal).map_or((digits, None), |(whole, rest)| (whole, Some(rest)));
    let groups: Vec<_> = whole.split(|c| c == thousands || SPACES.contains(&c)).collect();
    let is_grouped =
        groups.len() == 1 || ((1..=3).contains(&groups[0].len()) && groups[1..].iter().all(|g| g.len() == 3));
    let whole = groups.concat();
    // A leading zero marks a code, such as a postcode, which must keep it.
    let is_code = whole.len() > 1 && whole.starts_with('0');
    if !is_grouped || is_code || !whole.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    match fraction {
        None => format!("{sign}{whole}").parse::<i64>().ok().map(Json::from),
        Some(fraction) => {
            serde_json::Number::from_f64(format!("{sign}{whole}.{fraction}").parse().ok()?).map(Json::Number)
        }
    }
}
