//! State that a forked process must not share with its parent, as Python's `multiprocessing` would have it.

use std::sync::OnceLock;

/// One value for each process. A child makes its own, and never drops the one that it inherited.
pub(super) struct PerProcess<T> {
    process: u32,
    value: OnceLock<T>,
    child: OnceLock<Box<Self>>,
}

impl<T> Default for PerProcess<T> {
    fn default() -> Self {
        Self { process: std::process::id(), value: OnceLock::new(), child: OnceLock::new() }
    }
}

impl<T> PerProcess<T> {
    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        match self.process == std::process::id() {
            true => self.value.get_or_init(make),
            false => self.child.get_or_init(Box::default).get_or_init(make),
        }
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        if self.process != std::process::id() {
            std::mem::forget(self.value.take());
        }
    }
}
