//! Lets work on a thread notice that nobody waits for it any more.

use smolith_core::{Error, ErrorKind, Result};

/// Tells whether the caller has gone.
#[derive(Clone, Copy)]
pub struct Cancel<'a>(pub &'a (dyn Fn() -> bool + Sync));

impl Cancel<'_> {
    /// For work that always runs to its end.
    pub const NEVER: Cancel<'static> = Cancel(&|| false);

    /// Fails once the caller has gone. Long loops call it every few milliseconds.
    pub fn check(self) -> Result<()> {
        if self.0() { Err(Error::new(ErrorKind::Cancelled, "The model was stopped.")) } else { Ok(()) }
    }
}
