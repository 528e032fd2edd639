//! This tracker's copy of the whole fleet's records.

use crate::matching::{Record, Records};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;
use tensmith_remote::lock;

#[derive(Default)]
pub struct Mirror {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
pub(crate) struct State {
    pub records: Records,
    /// Of the last change.
    pub revision: u64,
    failure: Option<String>,
}

impl Mirror {
    /// `created` is the revision that made the key. A value that a later release wrote, and this one cannot read, is
    /// left out.
    pub fn put(&self, key: &str, value: &[u8], created: u64, revision: u64) {
        let record = serde_json::from_slice::<Record>(value).ok();
        self.change(|state| {
            state.records.set(key, record.map(|record| (created, record)));
            state.revision = state.revision.max(revision);
        });
    }

    pub fn remove(&self, key: &str) {
        self.change(|state| state.records.set(key, None));
    }

    /// Marks it as no longer current, for good. The first reason is kept.
    pub fn fail(&self, reason: String) {
        self.change(|state| _ = state.failure.get_or_insert(reason));
    }

    pub(crate) fn has_failed(&self) -> bool {
        lock(&self.state).failure.is_some()
    }

    pub(crate) fn wait_for_failure(&self) -> String {
        // Polled, since the condition variable would wake it at every change.
        loop {
            if let Some(failure) = &lock(&self.state).failure {
                return failure.clone();
            }
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    /// What `look` sees, once that is `enough` or the time has passed. The error is the mirror's failure.
    pub(crate) fn watch<T>(
        &self,
        time: Duration,
        look: impl Fn(&State) -> T,
        enough: impl Fn(&T) -> bool,
    ) -> Result<T, String> {
        let waiting = |state: &mut State| state.failure.is_none() && !enough(&look(state));
        let waited = self.changed.wait_timeout_while(lock(&self.state), time, waiting);
        let (state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        state.failure.clone().map_or_else(|| Ok(look(&state)), Err)
    }

    pub(crate) fn look<T>(&self, look: impl Fn(&Records) -> T) -> Result<T, String> {
        self.watch(Duration::ZERO, |state| look(&state.records), |_| true)
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut lock(&self.state));
        self.changed.notify_all();
    }
}
