//! The tokio runtime: one for each process, made on first use.

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard};
use std::time::Duration;

use pyo3::prelude::*;
use tokio::runtime::{Builder, Handle, Runtime};

/// How long a waiting thread goes without looking for Ctrl-C.
pub const SIGNAL_INTERVAL: Duration = Duration::from_millis(40);
const EXIT_GRACE: Duration = Duration::from_millis(500);
const MAX_WORKERS: usize = 4;

/// What `fork` leaves unusable: threads, and locks that they may have held.
#[derive(Default)]
struct Process {
    id: u32,
    runtime: Mutex<Option<Runtime>>,
    /// How many runtimes have been shut down. A job holds it for reading while it is polled.
    shutdowns: RwLock<u32>,
    /// Jobs with news for an event loop.
    ready: Mutex<Vec<u64>>,
    has_ready: Condvar,
}

fn process() -> &'static Process {
    static CURRENT: AtomicPtr<Process> = AtomicPtr::new(std::ptr::null_mut());
    let id = std::process::id();
    loop {
        let seen = CURRENT.load(Ordering::Acquire);
        // SAFETY: the pointer is null or comes from `Box::into_raw` below, and is never freed.
        // A lock would not do here, as `fork` may copy it while another thread holds it.
        if let Some(process) = unsafe { seen.as_ref() }.filter(|process| process.id == id) {
            return process;
        }
        let fresh = Box::into_raw(Box::new(Process { id, ..Process::default() }));
        let _ = CURRENT.compare_exchange(seen, fresh, Ordering::AcqRel, Ordering::Acquire);
    }
}

/// Locks a mutex whose data stays sound if a holder panicked.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// This process's runtime.
pub fn handle() -> PyResult<Handle> {
    let mut slot = lock(&process().runtime);
    let runtime = match slot.take() {
        Some(runtime) => runtime,
        None => {
            let workers = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_WORKERS);
            Builder::new_multi_thread().worker_threads(workers).thread_name("smolith").enable_all().build()?
        }
    };
    Ok(slot.insert(runtime).handle().clone())
}

/// How many runtimes have been shut down. No other is while the guard lives.
pub fn shutdowns() -> RwLockReadGuard<'static, u32> {
    process().shutdowns.read().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work` on this thread, detached from the interpreter. Ctrl-C drops it.
pub fn block_on<T: Send>(py: Python<'_>, work: impl Future<Output = T> + Send) -> PyResult<T> {
    let handle = handle()?;
    let mut work = Box::pin(work);
    loop {
        let slice = async { tokio::time::timeout(SIGNAL_INTERVAL, &mut work).await };
        if let Ok(output) = py.detach(|| handle.block_on(slice)) {
            return Ok(output);
        }
        if let Err(signal) = py.check_signals() {
            let _context = handle.enter();
            drop(work);
            return Err(signal);
        }
    }
}

/// Holds something with sockets, processes or tasks of its own. It is dropped within the runtime, and
/// never by a forked child, which would close what the parent still uses.
pub struct Owned<T> {
    value: Option<T>,
    process: u32,
}

impl<T> Owned<T> {
    pub fn new(value: T) -> Self {
        Self { value: Some(value), process: std::process::id() }
    }

    /// Whether it was made before a `fork`, by the parent.
    pub fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }
}

impl<T> Deref for Owned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value.as_ref().expect("only `drop` takes the value")
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        let value = ManuallyDrop::new(self.value.take());
        if !self.is_inherited() {
            let handle = lock(&process().runtime).as_ref().map(|runtime| runtime.handle().clone());
            let _context = handle.as_ref().map(Handle::enter);
            drop(ManuallyDrop::into_inner(value));
        }
    }
}

/// Tells the thread in [`ready_jobs`] that this job has news.
pub fn mark_ready(job: u64) {
    let process = process();
    lock(&process.ready).push(job);
    process.has_ready.notify_one();
}

/// Waits until jobs that event loops await have news, and returns their ids.
#[pyfunction]
fn ready_jobs(py: Python<'_>) -> Vec<u64> {
    py.detach(|| {
        let process = process();
        let ready = process.has_ready.wait_while(lock(&process.ready), |ready| ready.is_empty());
        std::mem::take(&mut *ready.unwrap_or_else(PoisonError::into_inner))
    })
}

/// Drops every task, waiting only briefly for those that block.
#[pyfunction]
fn shut_down(py: Python<'_>) {
    let runtime = lock(&process().runtime).take();
    if let Some(runtime) = runtime {
        py.detach(|| {
            *process().shutdowns.write().unwrap_or_else(PoisonError::into_inner) += 1;
            runtime.shutdown_timeout(EXIT_GRACE);
        });
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(ready_jobs, module)?)?;
    module.add_function(wrap_pyfunction!(shut_down, module)?)
}
