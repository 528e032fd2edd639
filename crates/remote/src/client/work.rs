//! Requests for work on resident tensors. Each also frees those that have been dropped since the last.

use super::connection::Connection;
use super::line::Watchers;
use crate::lock;
use crate::protocol::{Frame, Job, PlanId, Reply, Request, TensorId};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tensmith_plan::Tensor;
use tensmith_runtime::{Labels, Result};

/// Dropped tensors wait for the next request until they are this many, or this large.
const MOST_UNFREED: usize = 1024;
const MOST_UNFREED_BYTES: usize = 16 << 20;

/// The ids of one connection's tensors.
#[derive(Default)]
pub(super) struct Ids {
    next: AtomicU64,
    /// With their bytes in all.
    dropped: Mutex<(Vec<TensorId>, usize)>,
}

impl Connection {
    /// Whether the server knows of resident tensors and programs.
    pub fn holds_tensors(&self) -> bool {
        self.version >= 2
    }

    pub fn new_id(&self) -> TensorId {
        self.ids.next.fetch_add(1, Relaxed)
    }

    pub fn free(&self, id: TensorId, bytes: usize) {
        if self.is_over() || self.owner.check().is_err() {
            return;
        }
        let is_due = {
            let (ids, total) = &mut *lock(&self.ids.dropped);
            ids.push(id);
            *total += bytes;
            ids.len() >= MOST_UNFREED || *total >= MOST_UNFREED_BYTES
        };
        // Dropping must not wait on a busy server. A failure shows in whatever uses the connection next.
        if is_due && self.is_quiet() {
            let _ = self.order(Job::Nothing, &[], "freeing tensors", false);
        }
    }

    fn frame<'a>(&self, job: Job, sent: &'a [Tensor]) -> Result<Frame<'a>> {
        self.owner.check()?;
        let (dropped, _) = std::mem::take(&mut *lock(&self.ids.dropped));
        Frame::new(&Request::Work(dropped, job), sent)
    }

    pub fn work<T>(
        &self,
        job: Job,
        sent: &[Tensor],
        doing: &str,
        labels: &Labels,
        expect: impl FnOnce(Reply, Vec<Tensor>) -> Option<T>,
    ) -> Result<T> {
        self.call(self.frame(job, sent)?, doing, labels, Watchers::NONE, expect)
    }

    /// Work whose reply says only whether it failed. If that is not waited for, its results say so when they are read.
    pub fn order(&self, job: Job, sent: &[Tensor], doing: &str, waits: bool) -> Result<()> {
        match waits {
            true => {
                self.work(job, sent, doing, &Labels::default(), |reply, _| matches!(reply, Reply::Done).then_some(()))
            }
            false => self.post(self.frame(job, sent)?, doing),
        }
    }

    pub fn wait(&self) -> Result<()> {
        let waited = self.order(Job::Wait, &[], "waiting for the device", true);
        self.take_untold().map_or(waited, Err)
    }

    pub fn unload(&self, id: PlanId) {
        // A failure means that the plan is gone already, or belongs to the process that this one was forked from.
        let _ = self.ask(&Request::Unload(id), "unloading a model", |reply| matches!(reply, Reply::Done).then_some(()));
    }
}
