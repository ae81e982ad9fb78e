//! What each system's measuring gives.

/// What a guest's processes hold together.
#[derive(Default)]
pub(super) struct Usage {
    pub memory: u64,
    pub threads: u64,
    /// The bytes in files that are open, but in no folder.
    pub unlinked: u64,
}
