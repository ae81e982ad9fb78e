//! Shared by the crates' tests, which include it by its path.

use std::io::Write;

/// Says that a test is skipped, which CI does not accept.
pub fn skip<T>(why: &str) -> Option<T> {
    assert_ne!(std::env::var("SMOLITH_NO_SKIP").as_deref(), Ok("1"), "cannot skip: {why}");
    // The test runner would swallow `eprintln!`.
    let _ = writeln!(std::io::stderr(), "skipped: {why}");
    None
}
