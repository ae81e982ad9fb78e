//! The host's end of the stream to a local guest.
//!
//! Waking a sleeping thread takes longer than a quick tool call does. So while a guest keeps answering within
//! a moment, as in a loop of such calls, the host looks for its next frame on the spot.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::pin::Pin;
use std::sync::LazyLock;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::Sleep;

use crate::link::Stream;

const MOMENT: Duration = Duration::from_micros(150);
const BRISK_FRAMES: u32 = 8;
const PAUSES: u32 = 64;
/// While a tool runs for a brisk guest, the guest's other threads go unheard for at most this long.
const DEAF: Duration = Duration::from_millis(2);
/// The most that one read takes, since the room for it is zeroed first.
const ROOM: usize = 256 << 10;

/// On one core the guest could not run while the host looks.
static HAS_CORES: LazyLock<bool> =
    LazyLock::new(|| std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1));

pub(super) struct LocalStream {
    /// While it has this, each frame wakes a thread of the runtime.
    watch: Option<AsyncFd<RawFd>>,
    socket: UnixStream,
    is_awaited: bool,
    last_active: Instant,
    /// How many reads in a row came within a moment.
    streak: u32,
    deafness: Option<Pin<Box<Sleep>>>,
}

impl LocalStream {
    /// The host's end of a new stream, and the other end, which blocks.
    pub fn pair() -> io::Result<(Self, UnixStream)> {
        let (socket, theirs) = UnixStream::pair()?;
        for end in [&socket, &theirs] {
            // Large values cross in fewer turns. The kernel may give less.
            let _ = rustix::net::sockopt::set_socket_send_buffer_size(end, 2 << 20);
        }
        socket.set_nonblocking(true)?;
        let last_active = Instant::now();
        Ok((Self { watch: None, socket, is_awaited: false, last_active, streak: 0, deafness: None }, theirs))
    }

    fn watch(&mut self) -> io::Result<&AsyncFd<RawFd>> {
        let watch = match self.watch.take() {
            Some(watch) => watch,
            // SAFETY: the socket is never replaced, and is dropped after the watch, which is declared before it.
            None => unsafe { AsyncFd::register(self.socket.as_raw_fd()) }?,
        };
        self.deafness = None;
        Ok(self.watch.insert(watch))
    }

    fn is_brisk(&self) -> bool {
        self.streak >= BRISK_FRAMES && *HAS_CORES
    }

    fn poll_deafness(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let end = (self.last_active + DEAF).into();
        let timer = self.deafness.get_or_insert_with(|| Box::pin(tokio::time::sleep_until(end)));
        timer.as_mut().reset(end);
        timer.as_mut().poll(cx)
    }
}

impl Stream for LocalStream {
    fn set_awaited(&mut self, is_awaited: bool) {
        self.is_awaited = is_awaited;
    }
}

impl AsyncRead for LocalStream {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        // A guest that never stops talking must not keep the runtime from its timers.
        let budget = ready!(tokio::task::coop::poll_proceed(cx));
        if this.is_brisk() && this.is_awaited && this.watch.is_none() {
            ready!(this.poll_deafness(cx));
        }
        let room = into.initialize_unfilled_to(into.remaining().min(ROOM));
        loop {
            match this.socket.read(room) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                read => {
                    let since = std::mem::replace(&mut this.last_active, Instant::now());
                    this.streak =
                        if this.last_active - since < MOMENT { this.streak.saturating_add(1) } else { 0 };
                    budget.made_progress();
                    return Poll::Ready(read.map(|size| into.advance(size)));
                }
            }
            if this.is_brisk() && this.last_active.elapsed() < MOMENT && !this.is_awaited {
                this.watch = None;
                // Asking without a pause would slow the guest's write, which needs the same locks.
                (0..PAUSES).for_each(|_| std::hint::spin_loop());
            } else {
                ready!(this.watch()?.poll_read_ready(cx))?.clear_ready();
            }
        }
    }
}

impl AsyncWrite for LocalStream {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, data: &[u8]) -> Poll<io::Result<usize>> {
        let this = self.get_mut();
        loop {
            match this.socket.write(data) {
                // Not being brisk, reading keeps the watch that this needs.
                Err(error) if error.kind() == ErrorKind::WouldBlock => this.streak = 0,
                written => {
                    this.last_active = Instant::now();
                    return Poll::Ready(written);
                }
            }
            ready!(this.watch()?.poll_write_ready(cx))?.clear_ready();
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(self.socket.shutdown(Shutdown::Write))
    }
}
