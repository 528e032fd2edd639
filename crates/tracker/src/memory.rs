//! The storage of a lone tracker.

use crate::{Backing, Mirror, Storage};
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use tensmith_remote::lock;

/// In this process. Agents register again with a tracker that has restarted, so only the queue is lost with it.
pub struct InMemory;

impl Storage for InMemory {
    fn connect(&self, mirror: Arc<Mirror>) -> tensmith_runtime::Result<Box<dyn Backing>> {
        Ok(Box::new(Memory { mirror, revisions: Mutex::default() }))
    }
}

struct Memory {
    mirror: Arc<Mirror>,
    /// The last revision, and the one that made each key.
    revisions: Mutex<(u64, HashMap<String, u64>)>,
}

impl Backing for Memory {
    fn put(&self, key: &str, value: &[u8], must_be_new: bool) -> Result<Option<u64>, String> {
        let (revision, created) = &mut *lock(&self.revisions);
        if must_be_new && created.contains_key(key) {
            return Ok(None);
        }
        *revision += 1;
        self.mirror.put(key, value, *created.entry(key.into()).or_insert(*revision), *revision);
        Ok(Some(*revision))
    }

    fn remove(&self, key: &str) -> Result<(), String> {
        let (_, created) = &mut *lock(&self.revisions);
        created.remove(key);
        self.mirror.remove(key);
        Ok(())
    }
}
