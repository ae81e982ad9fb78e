//! The program that stands between the host and a remote guest.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use smolith_core::BoxFuture;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStderr, Command};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::link::{Link, Process};
use crate::policy::Policy;
use crate::stop::Ending;

/// Once its input closes, the program has this long to remove its sandbox and exit.
const FAREWELL: Duration = Duration::from_secs(30);
const COMPLAINT_BYTES: usize = 4096;

pub(super) struct Launch {
    pub command: Command,
    /// Sent ahead of the guest's program.
    pub first_line: Option<String>,
    /// Run at the end, in case the guest keeps its sandbox from closing by itself.
    pub cleanup: Option<Command>,
}

impl Launch {
    pub fn new(command: Command) -> Self {
        Self { command, first_line: None, cleanup: None }
    }

    /// As [`new`](Self::new), for a program that has to survive Ctrl-C in order to clean up.
    pub fn detached(#[allow(unused_mut)] mut command: Command) -> Self {
        #[cfg(unix)]
        command.process_group(0);
        Self::new(command)
    }

    pub fn spawn(mut self, policy: &Policy) -> io::Result<Link> {
        let mut child =
            self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (Some(stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        let process = RemoteProcess {
            child: Some(child),
            complaint: tokio::spawn(tail(stderr)),
            cleanup: self.cleanup,
            runtime: Handle::current(),
            owner: std::process::id(),
        };
        let mut link = Link::new(tokio::io::join(stdout, stdin), Box::new(process), policy);
        if let Some(line) = self.first_line {
            link.send_raw((line + "\n").into());
        }
        Ok(link)
    }
}

async fn tail(mut stderr: ChildStderr) -> String {
    let mut tail = Vec::with_capacity(2 * COMPLAINT_BYTES);
    while let Ok(1..) = stderr.read_buf(&mut tail).await {
        tail.drain(..tail.len().saturating_sub(COMPLAINT_BYTES));
    }
    String::from_utf8_lossy(&tail).into_owned()
}

struct RemoteProcess {
    child: Option<Child>,
    complaint: JoinHandle<String>,
    cleanup: Option<Command>,
    runtime: Handle,
    /// A fork of this process must leave the sandbox alone.
    owner: u32,
}

impl Process for RemoteProcess {
    fn ending(mut self: Box<Self>) -> BoxFuture<'static, Ending> {
        Box::pin(async move {
            let mut ending = Ending::default();
            let wait = async {
                ending.status = self.child.as_mut()?.wait().await.ok()?.code();
                ending.complaint = (&mut self.complaint).await.ok()?;
                Some(())
            };
            let _ = timeout(Duration::from_secs(5), wait).await;
            ending
        })
    }
}

impl Drop for RemoteProcess {
    fn drop(&mut self) {
        let Some(mut child) = self.child.take().filter(|_| self.owner == std::process::id()) else { return };
        if let Some(cleanup) = self.cleanup.as_mut().map(Command::as_std_mut) {
            // Started here and not in a task, which would never run if the host is about to exit.
            let cleanup = cleanup.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
            let _ = cleanup.map(|mut cleanup| std::thread::Builder::new().spawn(move || cleanup.wait()));
        }
        self.runtime.spawn(async move {
            if timeout(FAREWELL, child.wait()).await.is_err() {
                let _ = child.kill().await;
            }
        });
    }
}
