//! A future that Python drives, from a thread or from an event loop.

use std::panic::AssertUnwindSafe;
use std::sync::Mutex;
use std::task::{Context, Waker};
use std::time::Instant;

use futures_util::FutureExt;
use pyo3::prelude::*;
use smolith::{BoxFuture, Cancel, Error, ErrorKind, Result};
use tokio::runtime::Handle;
use tokio::task::AbortHandle;

use crate::message::{Deferred, Responder, messages};
use crate::port::Port;
use crate::runtime::{self, Owned, SIGNAL_INTERVAL, lock};

messages! {
    news Done { result: Deferred }
    news Failed { error: Deferred }
}

impl Failed {
    fn with(error: Error) -> Self {
        Self { error: Deferred::new(|py| Ok(crate::errors::raise(error).into_value(py).into_any())) }
    }
}

/// Work whose last message is [`Done`] or [`Failed`].
#[pyclass(frozen, module = "smolith._native")]
pub struct Job {
    port: Port,
    handle: Handle,
    /// Tells whether `handle` is still good: a daemon thread may wait on through the exit.
    shutdowns: u32,
    work: Owned<Mutex<Work>>,
    stop: Option<Cancel>,
}

enum Work {
    /// Polled by the thread that waits for it, which saves a hop between threads for every request.
    Here(BoxFuture<'static, ()>),
    Spawned(AbortHandle),
    Over,
}

impl Job {
    /// Wraps the future that `start` makes. Nothing runs until Python waits for the job or spawns it.
    pub fn new<T, F>(start: impl FnOnce(Port) -> F) -> PyResult<Self>
    where
        T: for<'py> IntoPyObject<'py> + Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let port = Port::new();
        Self::on(port.clone(), start(port))
    }

    /// As [`new`](Self::new), for a future that was made around `port` beforehand.
    pub fn on<T>(port: Port, work: impl Future<Output = Result<T>> + Send + 'static) -> PyResult<Self>
    where
        T: for<'py> IntoPyObject<'py> + Send + 'static,
    {
        let (report, work) = (port.clone(), Box::pin(work));
        let work = async move {
            let panicked = |_| Err(Error::new(ErrorKind::Callback, "smolith panicked: please report this."));
            match AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(panicked) {
                Ok(output) => report.post(Done { result: Deferred::of(output) }),
                Err(error) => report.post(Failed::with(error)),
            }
        };
        Ok(Self {
            port,
            handle: runtime::handle()?,
            shutdowns: *runtime::shutdowns(),
            work: Owned::new(Mutex::new(Work::Here(Box::pin(work)))),
            stop: None,
        })
    }

    /// Cancelling the job then only signals `stop`. The work ends by itself, so that it can record how it ended.
    pub fn stopped_by(mut self, stop: Cancel) -> Self {
        self.stop = Some(stop);
        self
    }

    /// Polls the future whenever it is woken, until there are messages or it is time to look for signals.
    fn advance(&self) -> Vec<Deferred> {
        let mailbox = &self.port.0;
        let waker = Waker::from(mailbox.clone());
        let _context = self.handle.enter();
        let started = Instant::now();
        loop {
            if mailbox.sleep(SIGNAL_INTERVAL) {
                let (shutdowns, mut work) = (runtime::shutdowns(), lock(&self.work));
                if let Work::Here(future) = &mut *work
                    && *shutdowns == self.shutdowns
                    && future.as_mut().poll(&mut Context::from_waker(&waker)).is_ready()
                {
                    *work = Work::Over;
                }
            }
            let messages = mailbox.take(false);
            if !messages.is_empty() || started.elapsed() >= SIGNAL_INTERVAL {
                return messages;
            }
        }
    }
}

#[pymethods]
impl Job {
    #[getter]
    fn id(&self) -> u64 {
        self.port.0.id
    }

    /// Works on this thread for a moment, and returns the messages that came, if any.
    fn wait(&self, py: Python<'_>) -> Vec<Deferred> {
        py.detach(|| self.advance())
    }

    /// Moves the work to the runtime's threads.
    fn spawn(&self) {
        let mut work = lock(&self.work);
        *work = match std::mem::replace(&mut *work, Work::Over) {
            Work::Here(future) => Work::Spawned(self.handle.spawn(future).abort_handle()),
            other => other,
        };
    }

    /// Returns the waiting messages. If there are none, `ready_jobs` will name this job when one comes.
    fn take(&self) -> Vec<Deferred> {
        self.port.0.take(true)
    }

    /// Ends the work, from any thread, and has its waiter hear that it failed.
    fn cancel(&self, py: Python<'_>) {
        if self.work.is_inherited() {
            return;
        }
        py.detach(|| {
            let _context = self.handle.enter();
            self.port.post(Failed::with(Error::new(ErrorKind::Cancelled, "The run was stopped.")));
            self.stop.iter().for_each(Cancel::cancel);
            match (std::mem::replace(&mut *lock(&self.work), Work::Over), &self.stop) {
                (Work::Here(future), Some(_)) => drop(self.handle.spawn(future)),
                (Work::Spawned(task), None) => task.abort(),
                _ => {}
            }
        });
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Job>()?;
    module.add_class::<Responder>()?;
    crate::port::register_messages(module)?;
    register_messages(module)
}
