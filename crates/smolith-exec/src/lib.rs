//! Runs model-written Python in a sandbox.

mod guest;

pub use guest::guest_installer;
