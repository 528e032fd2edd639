//! Which kernels have been queued and may not have finished, so that a failure, a crash or a hang names them.

use crate::watch::Watcher;
use std::collections::VecDeque;
use std::sync::Arc;

/// A device that is never waited for would fill the memory. Past this, the last label stands for the rest.
const MOST_LABELS: usize = 256;

pub(crate) struct Backlog {
    /// Each launch's number and label, the oldest first.
    labels: VecDeque<(u64, Arc<str>)>,
    queued: u64,
    /// Whether it is told of each launch as that finishes, so that the oldest is the one that is running.
    pub is_exact: bool,
    watcher: Watcher,
}

impl Backlog {
    pub fn new(watcher: &Watcher, is_exact: bool) -> Self {
        Self { labels: VecDeque::new(), queued: 0, is_exact, watcher: watcher.clone() }
    }

    /// Gives the launch's number.
    pub fn push(&mut self, label: &Arc<str>) -> u64 {
        self.queued += 1;
        self.labels.truncate(MOST_LABELS - 1);
        self.labels.push_back((self.queued, label.clone()));
        if !self.is_exact || self.labels.len() == 1 {
            self.publish();
        }
        self.queued
    }

    /// The launch of this number was never made.
    pub fn withdraw(&mut self, number: u64) {
        self.labels.retain(|(known, _)| *known != number);
        self.publish();
    }

    /// Every launch up to this number has finished.
    pub fn finished(&mut self, number: u64) {
        let count = self.labels.partition_point(|(known, _)| *known <= number);
        if count > 0 {
            self.labels.drain(..count);
            self.publish();
        }
    }

    /// Names the culprit as nearly as is known.
    pub fn suspects(&self) -> Option<Arc<str>> {
        let ((from, first), (to, last)) = (self.labels.front()?, self.labels.back()?);
        Some(match to - from + 1 {
            count if count == 1 || self.is_exact => first.clone(),
            count => format!("one of {count} kernels, from {first} to {last}").into(),
        })
    }

    fn publish(&self) {
        if let Some(watch) = &self.watcher.0 {
            watch.note_queued(self.suspects().as_deref().unwrap_or_default());
        }
    }
}
