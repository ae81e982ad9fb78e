//! What a server tells the user who started it.

use std::io::Write;

use smolith_core::approval::display::visible;

/// Writes a line on stderr. Hidden characters are spelled out, since a warning may quote the model's code.
pub fn note(text: &str) {
    // A closed stderr is no reason to stop serving.
    let _ = writeln!(std::io::stderr(), "{}", visible(text));
}
