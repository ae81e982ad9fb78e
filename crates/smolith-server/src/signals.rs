//! The signals on which a server cleans up and ends.

/// Ctrl-C, `SIGTERM`, and every other signal that would end this process and can be caught, but for faults such as
/// `SIGSEGV`. One that is ignored, as under `nohup`, or that the program handles itself, is left out.
#[cfg(unix)]
pub fn ending_signals() -> &'static [i32] {
    // Found once, as a later server would take the handlers of the first for the program's own.
    static SIGNALS: std::sync::LazyLock<Vec<i32>> = std::sync::LazyLock::new(find_ending_signals);
    &SIGNALS
}

#[cfg(unix)]
fn find_ending_signals() -> Vec<i32> {
    use libc::{SIGALRM, SIGHUP, SIGPROF, SIGQUIT, SIGUSR1, SIGUSR2, SIGVTALRM, SIGXCPU, SIGXFSZ};

    let has_default_action = |signal: &i32| {
        // SAFETY: all zeros are a valid `sigaction`, and without a new action the call only reads the current one.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(*signal, std::ptr::null(), &mut action) == 0
                && action.sa_sigaction == libc::SIG_DFL
        }
    };
    let signals =
        [SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGVTALRM, SIGPROF, SIGXCPU, SIGXFSZ].into_iter();
    #[cfg(target_os = "linux")]
    let signals = signals
        .chain([libc::SIGIO, libc::SIGPWR, libc::SIGSTKFLT])
        .chain(libc::SIGRTMIN()..=libc::SIGRTMAX());
    signals.filter(has_default_action).chain([libc::SIGINT, libc::SIGTERM]).collect()
}

/// Completes on any of the [`ending_signals`]. It listens from the moment it is called.
#[cfg(unix)]
pub fn stop_signal() -> impl Future<Output = ()> + Send + 'static {
    use std::task::Poll;

    use tokio::signal::unix::{SignalKind, signal};

    let mut signals: Vec<_> =
        ending_signals().iter().flat_map(|number| signal(SignalKind::from_raw(*number))).collect();
    std::future::poll_fn(move |context| {
        let has_come = signals.iter_mut().any(|signal| signal.poll_recv(context).is_ready());
        if has_come { Poll::Ready(()) } else { Poll::Pending }
    })
}

/// Completes on Ctrl-C.
#[cfg(not(unix))]
pub async fn stop_signal() {
    if tokio::signal::ctrl_c().await.is_err() {
        std::future::pending().await
    }
}
