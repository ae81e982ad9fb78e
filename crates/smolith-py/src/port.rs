//! How Rust asks Python for something without entering the interpreter.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::task::Wake;
use std::time::Duration;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use smolith::{Error, ErrorKind, Result};
use tokio::sync::oneshot;

use crate::runtime::{self, lock};

/// Data that becomes a Python object once a thread of the interpreter takes it.
pub type Payload = Box<dyn FnOnce(Python<'_>) -> PyResult<Py<PyAny>> + Send>;

/// Defers the conversion of `data`.
pub fn payload(data: impl for<'py> IntoPyObject<'py> + Send + 'static) -> Payload {
    Box::new(move |py| data.into_py_any(py))
}

/// A request or a piece of news. Python sees `(kind, ticket, payload)`.
pub struct Letter {
    pub kind: &'static str,
    pub ticket: Option<Ticket>,
    pub payload: Payload,
}

/// The sending end of a job's mailbox.
#[derive(Clone)]
pub struct Port(pub Arc<Mailbox>);

/// Letters on their way to Python.
pub struct Mailbox {
    pub id: u64,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    letters: VecDeque<Letter>,
    /// The job's future can make progress.
    woken: bool,
    /// A thread is in [`Mailbox::sleep`].
    sleeping: bool,
    /// An event loop wants to hear of the next letter.
    bell_armed: bool,
}

fn next_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Mailbox {
    fn post(&self, letter: Letter) {
        let mut state = lock(&self.state);
        state.letters.push_back(letter);
        let (ring, sleeping) = (std::mem::take(&mut state.bell_armed), state.sleeping);
        drop(state);
        if ring {
            runtime::ring(self.id);
        } else if sleeping {
            self.changed.notify_one();
        }
    }

    /// Empties the mailbox. If it was empty and `arm` is set, the next letter rings the bell.
    pub fn take(&self, arm: bool) -> VecDeque<Letter> {
        let mut state = lock(&self.state);
        state.bell_armed = arm && state.letters.is_empty();
        std::mem::take(&mut state.letters)
    }

    /// Waits for a letter or a wake-up, and says whether there was a wake-up.
    pub fn sleep(&self, at_most: Duration) -> bool {
        let mut state = lock(&self.state);
        state.sleeping = true;
        let idle = |state: &mut State| state.letters.is_empty() && !state.woken;
        let waited = self.changed.wait_timeout_while(state, at_most, idle);
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        state.sleeping = false;
        std::mem::take(&mut state.woken)
    }
}

impl Wake for Mailbox {
    fn wake(self: Arc<Self>) {
        let mut state = lock(&self.state);
        state.woken = true;
        let sleeping = state.sleeping;
        drop(state);
        if sleeping {
            self.changed.notify_one();
        }
    }
}

impl Port {
    pub fn new() -> Self {
        let state = Mutex::new(State { woken: true, ..State::default() });
        Self(Arc::new(Mailbox { id: next_id(), state, changed: Condvar::new() }))
    }

    /// Sends news that needs no answer.
    pub fn tell(&self, kind: &'static str, data: impl for<'py> IntoPyObject<'py> + Send + 'static) {
        self.or_detour().post(kind, payload(data));
    }

    /// Sends news that can wait for the next letter. Waking an event loop costs more than what it then does.
    pub fn tell_later(&self, kind: &'static str, data: impl for<'py> IntoPyObject<'py> + Send + 'static) {
        lock(&self.or_detour().0.state).letters.push_back(Letter {
            kind,
            ticket: None,
            payload: payload(data),
        });
    }

    fn or_detour(&self) -> Self {
        DETOUR.try_with(Self::clone).unwrap_or_else(|_| self.clone())
    }

    /// As [`tell`](Self::tell), but to this very port.
    pub fn post(&self, kind: &'static str, payload: Payload) {
        self.0.post(Letter { kind, ticket: None, payload });
    }

    /// Sends a request, and waits until Python answers it with an object that `read` converts.
    /// Dropping the future tells Python to give the request up.
    pub async fn ask<T: Send + 'static>(
        &self,
        kind: &'static str,
        data: impl for<'py> IntoPyObject<'py> + Send + 'static,
        read: impl Fn(&Bound<'_, PyAny>) -> PyResult<T> + Send + 'static,
    ) -> Result<T> {
        let (sender, answer) = oneshot::channel();
        let id = next_id();
        let ticket = Ticket { id, slot: Mutex::new(Some(Box::new(Reader { sender, read }))) };
        let port = self.or_detour();
        port.0.post(Letter { kind, ticket: Some(ticket), payload: payload(data) });
        let mut pending = Pending { port: Some(&port), id };
        let answer = answer.await;
        pending.port = None;
        answer.unwrap_or_else(|_| Err(Error::new(ErrorKind::Cancelled, "The run was stopped.")))
    }
}

tokio::task_local! {
    /// Takes the letters written within it, while the thread that serves their own port is busy.
    pub static DETOUR: Port;
}

struct Pending<'a> {
    port: Option<&'a Port>,
    id: u64,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        if let Some(port) = self.port {
            port.post("abandon", payload(self.id));
        }
    }
}

/// Where the answer to one request goes.
trait Slot: Send {
    fn is_wanted(&self) -> bool;
    fn fill(self: Box<Self>, answer: Result<&Bound<'_, PyAny>>);
}

struct Reader<T, F> {
    sender: oneshot::Sender<Result<T>>,
    read: F,
}

impl<T: Send, F: Fn(&Bound<'_, PyAny>) -> PyResult<T> + Send> Slot for Reader<T, F> {
    fn is_wanted(&self) -> bool {
        !self.sender.is_closed()
    }

    fn fill(self: Box<Self>, answer: Result<&Bound<'_, PyAny>>) {
        let unreadable = |error: PyErr| Error::new(ErrorKind::Callback, error.to_string());
        let _ = self.sender.send(answer.and_then(|object| (self.read)(object).map_err(unreadable)));
    }
}

/// Python's means of answering one request, from any thread.
#[pyclass(frozen, module = "smolith._native")]
pub struct Ticket {
    #[pyo3(get)]
    id: u64,
    slot: Mutex<Option<Box<dyn Slot>>>,
}

impl Ticket {
    fn fill(&self, answer: Result<&Bound<'_, PyAny>>) {
        let slot = lock(&self.slot).take();
        if let Some(slot) = slot {
            slot.fill(answer);
        }
    }
}

#[pymethods]
impl Ticket {
    /// Whether anybody still waits for the answer.
    #[getter]
    fn wanted(&self) -> bool {
        lock(&self.slot).as_ref().is_some_and(|slot| slot.is_wanted())
    }

    fn answer(&self, answer: &Bound<'_, PyAny>) {
        self.fill(Ok(answer));
    }

    /// Answers with an error, given as `(kind, message)`.
    fn fail(&self, error: &Bound<'_, PyAny>) -> PyResult<()> {
        self.fill(Err(crate::errors::from_py(error)?));
        Ok(())
    }
}
