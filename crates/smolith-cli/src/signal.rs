//! Being asked to stop.

use futures_util::FutureExt;

#[derive(PartialEq)]
pub enum Signal {
    /// Ctrl-C.
    Interrupt,
    Terminate,
}

/// Completes on Ctrl-C, or when asked to end. It listens from the moment it is called.
pub fn stop_signal() -> impl Future<Output = ()> + Send + 'static {
    next_signal().map(drop)
}

/// As [`stop_signal`], and says which it was.
#[cfg(unix)]
pub fn next_signal() -> impl Future<Output = Signal> + Send + 'static {
    use tokio::signal::unix::{SignalKind, signal};

    let signals = (signal(SignalKind::interrupt()), signal(SignalKind::terminate()));
    async move {
        let (Ok(mut interrupt), Ok(mut terminate)) = signals else { return std::future::pending().await };
        tokio::select! { _ = interrupt.recv() => Signal::Interrupt, _ = terminate.recv() => Signal::Terminate }
    }
}

#[cfg(not(unix))]
pub async fn next_signal() -> Signal {
    if tokio::signal::ctrl_c().await.is_err() {
        std::future::pending().await
    }
    Signal::Interrupt
}
