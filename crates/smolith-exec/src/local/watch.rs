//! Holds local guests to the limits that the kernel cannot.
//!
//! One thread watches them all, since a step's own future stands still while a tool blocks its thread, and none
//! exists between steps. A guest that passes a limit is frozen at once, and its step ends when it is next polled.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use super::server::Server;
use super::{system, workspace};
use crate::policy::{MB, Policy};
use crate::stop::Stop;

const INTERVAL: Duration = Duration::from_millis(50);
/// A guest that has worked less than this since it was last measured cannot have taken much, and a host with
/// hundreds of them would spend its time measuring.
const LITTLE_WORK: Duration = Duration::from_millis(20);
/// How often such a guest is measured all the same, and a frozen one is looked at.
const IDLE_INTERVAL: Duration = Duration::from_millis(500);
/// A frozen guest may finish a system call. One that works for longer than this is waking itself.
const WORK_WHILE_FROZEN: Duration = Duration::from_secs(1);
/// The guest checks its own disk use after a step, and can then keep its variables. So it gets to go first.
const DISK_MARGIN: u64 = 8 * MB;

/// A guest's process group. It is watched from [`start`](Self::start) until it is dropped.
pub(super) struct Watched {
    pub pid: i32,
    /// Whether the group can have more than one process.
    pub is_many: bool,
    pub workspace: PathBuf,
    pub server: Arc<Server>,
    pub policy: Policy,
    pub state: Mutex<State>,
}

pub(super) struct State {
    phase: Phase,
    since: Instant,
    /// The limit for which it was frozen.
    passed: Option<Stop>,
}

impl Default for State {
    fn default() -> Self {
        Self { phase: Phase::Running(Duration::MAX), since: Instant::now(), passed: None }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// It may work for this long.
    Running(Duration),
    Interrupted,
    Frozen,
    /// Its process id may be another's by now.
    Killed,
}

impl Watched {
    pub fn start(self) -> io::Result<Arc<Self>> {
        /// With the process that started the thread, since a fork has none.
        static WATCHER: Mutex<Option<(u32, Sender<Weak<Watched>>)>> = Mutex::new(None);

        let (watched, owner) = (Arc::new(self), std::process::id());
        let mut watcher = WATCHER.lock().unwrap_or_else(PoisonError::into_inner);
        let send = |sender: &Sender<_>| sender.send(Arc::downgrade(&watched)).is_ok();
        if !watcher.as_ref().is_some_and(|(started_by, sender)| *started_by == owner && send(sender)) {
            let (sender, arrivals) = mpsc::channel();
            send(&sender);
            std::thread::Builder::new().name("smolith-watch".into()).spawn(move || watch(&arrivals))?;
            // Dropping an inherited sender would take a lock that the parent's thread may have held.
            std::mem::forget(watcher.replace((owner, sender)));
        }
        Ok(watched)
    }

    /// Lets it work for `allowance`, unless it is past a limit.
    pub fn begin(&self, allowance: Duration) {
        let mut state = self.state();
        if state.passed.is_none() {
            self.enter(&mut state, Phase::Running(allowance));
        }
    }

    pub fn interrupt(&self) {
        let mut state = self.state();
        state.passed = None;
        self.signal(&state, Signal::INT);
        if state.phase != Phase::Interrupted {
            self.enter(&mut state, Phase::Interrupted);
        }
    }

    pub fn hurry(&self) {
        self.signal(&self.state(), Signal::URG);
    }

    /// Freezes it at the end of a command, whose time then matters no more.
    pub fn pause(&self) {
        let mut state = self.state();
        state.passed.take_if(|limit| *limit == Stop::Time);
        self.enter(&mut state, Phase::Frozen);
    }

    pub fn kill(&self) {
        self.enter(&mut self.state(), Phase::Killed);
    }

    /// Stops watching a guest that is about to be reaped, and leaves it its exit status.
    pub fn release(&self) {
        self.state().phase = Phase::Killed;
    }

    pub fn passed_limit(&self) -> Option<Stop> {
        self.state().passed.clone()
    }

    /// The limit on memory, threads or disk that it is past at this moment.
    pub fn excess(&self) -> Option<Stop> {
        self.measure(&self.members(&LazyCell::new(system::groups)))
    }

    fn members(&self, groups: &Groups) -> Vec<i32> {
        if self.is_many { groups.get(&self.pid).cloned().unwrap_or_default() } else { vec![self.pid] }
    }

    fn measure(&self, members: &[i32]) -> Option<Stop> {
        let (usage, policy) = (system::usage(members), &self.policy);
        let disk = workspace::size(&self.workspace).map(|size| size.saturating_add(usage.unlinked));
        if usage.memory > (policy.memory_mb + 64) * MB {
            Some(Stop::Memory)
        } else if usage.threads > 2 * policy.threads + 16 {
            // The guest refuses Python's threads at the limit itself, and libraries add some of their own.
            Some(Stop::Threads)
        } else {
            disk.is_none_or(|disk| disk > policy.disk_mb * MB + DISK_MARGIN).then_some(Stop::Disk)
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn enter(&self, state: &mut State, phase: Phase) {
        let signal = match phase {
            Phase::Running(_) | Phase::Interrupted => Signal::CONT,
            Phase::Frozen => Signal::STOP,
            Phase::Killed => Signal::KILL,
        };
        self.signal(state, signal);
        if state.phase != Phase::Killed {
            (state.phase, state.since) = (phase, Instant::now());
        }
    }

    fn signal(&self, state: &State, signal: Signal) {
        // Once the server is gone, so is the guest, and its id may be another's.
        if let Some(pid) = Pid::from_raw(self.pid)
            && state.phase != Phase::Killed
            && self.server.is_ours()
        {
            let _ = kill_process_group(pid, signal);
        }
    }
}

/// The processes of each group. Listing them is slow, so it is done once a round, and only if it is needed.
type Groups = LazyCell<HashMap<i32, Vec<i32>>>;

fn watch(arrivals: &Receiver<Weak<Watched>>) {
    let mut guests = Vec::new();
    loop {
        let first = guests.is_empty().then(|| arrivals.recv().ok()).flatten();
        guests.extend(first.into_iter().chain(arrivals.try_iter()).map(|guest| (guest, Readings::new())));
        std::thread::sleep(INTERVAL);
        let groups: Groups = LazyCell::new(system::groups);
        guests.retain_mut(|(guest, readings)| {
            guest.upgrade().map(|guest| readings.look_at(&guest, &groups)).is_some()
        });
    }
}

/// What the watcher has seen of one guest.
struct Readings {
    looked: Instant,
    processor_times: BTreeMap<i32, Duration>,
    /// Whether it had worked between the last two looks.
    is_active: bool,
    worked_in_phase: Duration,
    worked_unmeasured: Duration,
    measured: Instant,
    measuring_took: Duration,
}

impl Readings {
    fn new() -> Self {
        Self {
            looked: Instant::now(),
            processor_times: BTreeMap::new(),
            is_active: true,
            worked_in_phase: Duration::ZERO,
            worked_unmeasured: Duration::ZERO,
            measured: Instant::now(),
            measuring_took: Duration::ZERO,
        }
    }

    fn look_at(&mut self, guest: &Watched, groups: &Groups) {
        let State { phase, since, .. } = *guest.state();
        let (is_frozen, is_new_phase) = (phase == Phase::Frozen, since >= self.looked);
        let is_at_rest = is_frozen && !is_new_phase && !self.is_active;
        if phase == Phase::Killed || (is_at_rest && self.looked.elapsed() < IDLE_INTERVAL) {
            return;
        }
        let members = guest.members(groups);
        let worked = self.work_since_last_look(&members);
        self.worked_unmeasured += worked.unwrap_or(if is_at_rest { Duration::ZERO } else { LITTLE_WORK });
        self.is_active = worked.is_some_and(|worked| !worked.is_zero());
        // The first reading of a phase holds work of the one before.
        self.worked_in_phase =
            if is_new_phase { Duration::ZERO } else { self.worked_in_phase + worked.unwrap_or_default() };
        let excess = (phase != Phase::Interrupted && self.is_measure_due(is_frozen)).then(|| {
            let (start, excess) = (Instant::now(), guest.measure(&members));
            (self.measured, self.measuring_took) = (Instant::now(), start.elapsed());
            self.worked_unmeasured = if excess.is_some() { LITTLE_WORK } else { Duration::ZERO };
            excess
        });

        let mut state = guest.state();
        if (state.phase, state.since) != (phase, since) {
            return;
        }
        match phase {
            Phase::Running(allowance) => {
                state.passed = excess.flatten().or((self.worked_in_phase > allowance).then_some(Stop::Time));
                if state.passed.is_some() {
                    guest.enter(&mut state, Phase::Frozen);
                }
            }
            Phase::Interrupted if since.elapsed() > guest.policy.grace => {
                guest.enter(&mut state, Phase::Frozen)
            }
            Phase::Frozen if self.worked_in_phase > WORK_WHILE_FROZEN => {
                guest.enter(&mut state, Phase::Killed)
            }
            Phase::Frozen => {
                state.passed = state.passed.take().or(excess.flatten());
                if self.is_active {
                    guest.signal(&state, Signal::STOP);
                }
            }
            Phase::Interrupted | Phase::Killed => {}
        }
    }

    /// For how long at least one of its threads was computing, where the system can tell.
    fn work_since_last_look(&mut self, members: &[i32]) -> Option<Duration> {
        let now = Instant::now();
        let elapsed = now - std::mem::replace(&mut self.looked, now);
        let times = members.iter().filter_map(|pid| Some((*pid, system::time_worked(*pid)?))).collect();
        let before = std::mem::replace(&mut self.processor_times, times);
        let worked = if before.keys().eq(self.processor_times.keys()) {
            self.processor_times
                .values()
                .zip(before.values())
                .map(|(now, then)| now.saturating_sub(*then))
                .sum()
        } else {
            // A process that has come or gone may have worked all the while, and taken its record along.
            elapsed
        };
        (!self.processor_times.is_empty()).then_some(elapsed.min(worked))
    }

    fn is_measure_due(&self, is_frozen: bool) -> bool {
        let unmeasured = self.measured.elapsed();
        let may_have_changed = !is_frozen || !self.worked_unmeasured.is_zero();
        // A large workspace is slow to measure, so it is measured less often.
        unmeasured >= self.measuring_took * 3
            && (self.worked_unmeasured >= LITTLE_WORK || (may_have_changed && unmeasured >= IDLE_INTERVAL))
    }
}
