//! What a server tells the user who started it.

use std::io::Write;

/// Writes a line on stderr. Control characters are spelled out, since a warning may quote the model's code.
pub fn note(text: &str) {
    let escape = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    // A closed stderr is no reason to stop serving.
    let _ = writeln!(std::io::stderr(), "{}", text.chars().map(escape).collect::<String>());
}
