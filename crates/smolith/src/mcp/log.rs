//! The end of a server's standard error, which is kept drained so that the server never blocks on it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::process::ChildStderr;
use tokio::time::timeout;

const LAST_WORDS_BYTES: usize = 2000;
/// How long a dead server's last words may take to arrive.
const LAST_WORDS_WAIT: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Log {
    tail: Mutex<VecDeque<u8>>,
    reader: Mutex<Option<tokio::task::JoinHandle<()>>>,
}

impl Log {
    pub fn follow(self: &Arc<Self>, mut stderr: ChildStderr) {
        self.tail.lock().clear();
        let log = self.clone();
        *self.reader.lock() = Some(tokio::spawn(async move {
            let mut chunk = [0; 8192];
            while let Ok(count @ 1..) = stderr.read(&mut chunk).await {
                let mut tail = log.tail.lock();
                tail.extend(&chunk[..count]);
                let excess = tail.len().saturating_sub(LAST_WORDS_BYTES);
                tail.drain(..excess);
            }
        }));
    }

    pub async fn last_words(&self) -> String {
        let reader = self.reader.lock().take();
        if let Some(reader) = reader {
            let _ = timeout(LAST_WORDS_WAIT, reader).await;
        }
        match String::from_utf8_lossy(self.tail.lock().make_contiguous()).trim() {
            "" => String::new(),
            words => format!(". It last wrote:\n{words}"),
        }
    }
}
