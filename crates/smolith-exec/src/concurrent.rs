//! Tells a tool whether the code makes its call beside others. `Tool::call` has no parameter for that.

tokio::task_local! {
    pub(crate) static IS_CONCURRENT: bool;
}

/// Within a tool's call, whether another thread of the code may call a tool before this one returns.
///
/// It is the guest's word, so it may choose the thread that a tool runs on, but no limit may rest on it.
#[doc(hidden)]
pub fn is_concurrent_call() -> bool {
    IS_CONCURRENT.try_with(|is_concurrent| *is_concurrent).unwrap_or(false)
}
