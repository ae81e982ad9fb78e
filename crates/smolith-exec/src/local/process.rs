//! A local guest's process group, as the host controls it.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};
use smolith_core::BoxFuture;
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;

use super::server::Request;
use super::workspace::Workspace;
use crate::link::Process;
use crate::policy::{MB, Policy};
use crate::stop::{Ending, Stop};

/// The guest checks its own disk use after a step, and can then keep its variables. So it gets to go first.
const DISK_MARGIN: u64 = 8 * MB;
/// A guest that has worked less than this since it was last measured cannot have taken much, and a host with
/// hundreds of them would spend its time measuring. A long step is measured twice a second all the same.
const LITTLE_WORK: Duration = Duration::from_millis(20);
const LONGEST_UNMEASURED: Duration = Duration::from_millis(500);

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(super) struct LocalProcess {
    /// Known once the guest has said hello, which is before it runs any code.
    pub pid: Arc<OnceLock<i32>>,
    number: u64,
    workspace: Arc<Workspace>,
    writable: Vec<PathBuf>,
    /// Whether the group can have more than one process.
    is_many: bool,
    is_reaped: bool,
    /// Since when it has run unmeasured, and how long it had worked when it was last found within its limits.
    cleared: Option<(Instant, Duration)>,
}

impl LocalProcess {
    pub fn spawn(
        workspace: Arc<Workspace>,
        ruleset: Option<OwnedFd>,
        writable: Vec<PathBuf>,
        is_many: bool,
    ) -> io::Result<(Self, UnixStream)> {
        let (ours, theirs) = stream_pair()?;
        let descriptors: Vec<_> =
            [theirs.as_fd()].into_iter().chain(ruleset.as_ref().map(AsFd::as_fd)).collect();
        let number = workspace.server.next_number();
        workspace.server.request(Request::Spawn, number, &descriptors)?;
        let (pid, cleared) = (Arc::default(), Some((Instant::now(), Duration::ZERO)));
        Ok((Self { pid, number, workspace, writable, is_many, is_reaped: false, cleared }, ours))
    }

    fn measure(&self, pid: i32, policy: &Policy) -> Option<Stop> {
        let usage = super::system::usage(pid, self.is_many);
        let disk = self.workspace.size().map(|size| size.saturating_add(usage.unlinked));
        if usage.memory > (policy.memory_mb + 64) * MB {
            Some(Stop::Memory)
        } else if usage.threads > 2 * policy.threads + 16 {
            // The guest refuses Python's threads at the limit itself, and libraries add some of their own.
            Some(Stop::Threads)
        } else {
            disk.is_none_or(|disk| disk > policy.disk_mb * MB + DISK_MARGIN).then_some(Stop::Disk)
        }
    }

    fn signal(&self, signal: Signal) {
        // Once the server is gone, so is the guest, and its id may be another's.
        if let Some(pid) = self.pid.get().and_then(|pid| Pid::from_raw(*pid))
            && self.workspace.server.is_ours()
        {
            let _ = kill_process_group(pid, signal);
        }
    }
}

impl Process for LocalProcess {
    fn interrupt(&mut self) -> bool {
        self.signal(Signal::INT);
        true
    }

    fn set_paused(&mut self, paused: bool) {
        self.cleared = self.cleared.map(|(_, worked)| (Instant::now(), worked));
        self.signal(if paused { Signal::STOP } else { Signal::CONT });
    }

    fn excess(&mut self, policy: &Policy) -> Option<Stop> {
        let pid = *self.pid.get()?;
        let worked = super::system::time_worked(pid).filter(|_| !self.is_many);
        if let Some((worked, (when, before))) = worked.zip(self.cleared)
            && worked.saturating_sub(before) < LITTLE_WORK
            && when.elapsed() < LONGEST_UNMEASURED
        {
            return None;
        }
        let excess = self.measure(pid, policy);
        self.cleared = worked.filter(|_| excess.is_none()).map(|worked| (Instant::now(), worked));
        excess
    }

    #[cfg(target_os = "linux")]
    fn touch(&mut self, change: &crate::protocol::Touch) -> bool {
        super::linux::touch(&self.writable, change).is_ok()
    }

    fn ending(mut self: Box<Self>) -> BoxFuture<'static, Ending> {
        Box::pin(async move {
            let status = async {
                let (mut ours, theirs) = stream_pair().ok()?;
                self.workspace.server.request(Request::Reap, self.number, &[theirs.as_fd()]).ok()?;
                self.is_reaped = true;
                drop(theirs);
                ours.read_i32_le().await.ok()
            };
            let status = tokio::time::timeout(Duration::from_secs(5), status).await.ok().flatten();
            Ending {
                status: status.map(|code| if code < 0 { 128 - code } else { code }),
                ..Ending::default()
            }
        })
    }
}

impl Drop for LocalProcess {
    fn drop(&mut self) {
        if !self.is_reaped && self.workspace.server.is_owner() {
            self.signal(Signal::KILL);
            let _ = self.workspace.server.request(Request::Reap, self.number, &[]);
        }
    }
}

/// The host's end of a new stream, and the other end, which blocks.
fn stream_pair() -> io::Result<(UnixStream, OwnedFd)> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    for end in [&ours, &theirs] {
        // Large values cross in fewer turns. The kernel may give less.
        let _ = rustix::net::sockopt::set_socket_send_buffer_size(end, 2 << 20);
    }
    ours.set_nonblocking(true)?;
    Ok((UnixStream::from_std(ours)?, theirs.into()))
}

/// What a guest's processes hold together.
#[derive(Default)]
pub(super) struct Usage {
    pub memory: u64,
    pub threads: u64,
    /// The bytes in files that are open, but in no folder.
    pub unlinked: u64,
}
