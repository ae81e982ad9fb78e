//! Wording for the failures of outside services.

use std::error::Error;

/// Shorter values, such as `1` or `true`, are settings rather than keys.
const SHORTEST_SECRET: usize = 6;

/// An error with its causes, which is where network libraries keep the useful part.
pub(crate) fn explain(error: &dyn Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// Hides keys, which services like to quote back.
pub(crate) fn redact<'a>(text: &str, secrets: impl IntoIterator<Item = &'a str>) -> String {
    // `Bearer abc` may be quoted as `abc` alone.
    let words = secrets.into_iter().filter_map(|secret| secret.split_whitespace().last());
    let words = words.filter(|word| word.len() >= SHORTEST_SECRET);
    words.fold(text.to_owned(), |text, word| text.replace(word, "[hidden]"))
}
