//! Python's exact numbers as JSON's, where no digit is lost.

use super::integer_of_digits;
use crate::Json;

/// Above this a float may stand for a whole number that was rounded.
const MAX_EXACT_FLOAT: f64 = 9_007_199_254_740_992.0;

/// The whole number that a float or a string holds. Only numbers that JSON's readers round are taken from strings.
pub fn whole(json: &Json) -> Option<Json> {
    match json {
        Json::String(digits) => integer_of_digits(digits).filter(Json::is_object),
        _ => {
            let number =
                json.as_f64().filter(|number| number.fract() == 0.0 && number.abs() <= MAX_EXACT_FLOAT)?;
            Some((number as i64).into())
        }
    }
}

/// The encoded number that prints with the same digits as the decimal `text`.
pub fn of_decimal(text: &str, prefers_whole: bool) -> Option<Json> {
    let (digits, exponent) = significant(text)?;
    let as_whole = || {
        let zeros = usize::try_from(exponent).ok().filter(|zeros| *zeros <= 4_300)?;
        integer_of_digits(&format!("{digits}{}", "0".repeat(zeros)))
    };
    let as_float = || {
        let float = text.parse::<f64>().ok().filter(|float| float.is_finite())?;
        (significant(&format!("{float:e}"))? == (digits.clone(), exponent)).then(|| float.into())
    };
    if prefers_whole { as_whole().or_else(as_float) } else { as_float().or_else(as_whole) }
}

/// Whether both texts are finite decimals of the same value.
pub fn are_equal(one: &str, other: &str) -> bool {
    significant(one).is_some_and(|one| Some(one) == significant(other))
}

/// A fraction as decimal text, if that ends.
pub fn fraction_text(parts: &Json) -> Option<String> {
    const SCALE: i128 = 10_i128.pow(18);
    let (above, below) = (i128::from(parts[0].as_i64()?), i128::from(parts[1].as_i64()?));
    (SCALE.checked_rem(below)? == 0).then(|| format!("{}e-18", above * (SCALE / below)))
}

/// Near enough for a schema's limits.
pub fn nearest_float(text: &str) -> Option<Json> {
    let huge = || {
        text.trim_start_matches('-').starts_with("0x").then_some(if text.starts_with('-') {
            f64::MIN
        } else {
            f64::MAX
        })
    };
    let float = significant(text).and_then(|_| text.parse::<f64>().ok()).or_else(huge)?;
    Some(float.clamp(f64::MIN, f64::MAX).into())
}

/// The signed digits of a finite decimal without zeros at either end, and the power of ten that goes with them.
fn significant(text: &str) -> Option<(String, i64)> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (sign, mantissa) = mantissa.strip_prefix('-').map_or(("", mantissa), |rest| ("-", rest));
    let (before, after) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all = format!("{before}{after}");
    if all.is_empty() || !all.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let kept = all.trim_end_matches('0');
    let shift = i64::try_from(all.len() - kept.len()).ok()? - i64::try_from(after.len()).ok()?;
    match kept.trim_start_matches('0') {
        "" => Some(("0".to_owned(), 0)),
        digits => Some((format!("{sign}{digits}"), exponent.parse::<i64>().ok()?.checked_add(shift)?)),
    }
}
