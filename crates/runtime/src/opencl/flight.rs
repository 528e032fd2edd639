//! Keeps a watcher told which launches of a run may be the one that the device is on.
//!
//! A queue runs in order, so that is the first unfinished launch, or one that the driver is being handed. Where
//! kernels run in this process, a callback counts them as they finish. A GPU's callbacks come late and cost time, so
//! there the range is all that was queued since the last launch that the host waited for.

use super::event::Event;
use crate::host;
use crate::library::Handle;
use crate::watch::Watcher;
use std::ffi::c_void;
use std::sync::{Arc, Mutex};

pub(super) struct Flight(Option<Arc<Mutex<State>>>);

#[derive(Default)]
struct State {
    watcher: Watcher,
    /// The step of each call that this run has begun to queue. It is empty between runs.
    steps: Vec<usize>,
    /// How many of those are known to be finished, from waiting.
    waited: usize,
    queueing: bool,
    /// Whether each launch gets a callback.
    counted: bool,
    /// Callbacks asked for before this run, asked for in all, and received. One may come after its run is over.
    earlier: usize,
    asked: usize,
    received: usize,
}

impl State {
    fn publish(&self) {
        let Some(newest) = self.steps.len().checked_sub(1) else { return };
        let first = self.waited.max(self.received.saturating_sub(self.earlier)).min(newest);
        let last = if self.counted && !self.queueing { first } else { newest };
        self.watcher.running(self.steps[first], self.steps[last]);
    }
}

impl Flight {
    pub fn new(watcher: &Watcher, runs_on_host: bool) -> Self {
        let state = || State { watcher: watcher.clone(), counted: runs_on_host, ..State::default() };
        Self(watcher.is_set().then(|| Arc::new(Mutex::new(state()))))
    }

    /// The driver is never called with the lock held, as it may hold its own while it calls back.
    fn update(&self, change: impl FnOnce(&mut State)) {
        if let Some(state) = &self.0 {
            let mut state = host::lock(state);
            change(&mut state);
            state.publish();
        }
    }

    pub fn queueing(&self, step: usize) {
        self.update(|state| {
            state.steps.push(step);
            state.queueing = true;
        });
    }

    pub fn queued(&self, event: Option<&Event>) {
        extern "C" fn finished(_event: Handle, _status: i32, state: *mut c_void) {
            // SAFETY: this is the reference that `queued` made for this one call.
            Flight(Some(unsafe { Arc::from_raw(state.cast_const().cast()) })).update(|state| state.received += 1);
        }
        let Some(state) = &self.0 else { return };
        let wanted = host::lock(state).counted;
        let asked = event.filter(|_| wanted).is_some_and(|event| {
            let reference = Arc::into_raw(state.clone());
            let asked = event.on_finish(finished, reference.cast_mut().cast()).is_ok();
            if !asked {
                // SAFETY: the driver refused the callback, so the reference is still ours.
                drop(unsafe { Arc::from_raw(reference) });
            }
            asked
        });
        self.update(|state| {
            state.asked += usize::from(asked);
            (state.counted, state.queueing) = (asked, false);
        });
    }

    /// The first `count` calls are finished.
    pub fn waited(&self, count: usize) {
        self.update(|state| state.waited = count);
    }

    pub fn landed(&self) {
        self.update(|state| {
            state.steps.clear();
            (state.waited, state.earlier) = (0, state.asked);
        });
    }
}
