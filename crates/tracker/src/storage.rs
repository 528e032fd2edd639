//! What a tracker asks of the place that keeps its records.

use crate::Mirror;
use std::sync::Arc;

/// Where a tracker's records are kept.
pub trait Storage: Sync {
    /// Fills the mirror, and keeps it current until the backing is dropped or the mirror is marked as failed.
    fn connect(&self, mirror: Arc<Mirror>) -> tensmith_runtime::Result<Box<dyn Backing>>;
}

/// A connection to a [`Storage`]. What it wrote must vanish soon after it is dropped, or its process is killed. An error
/// is a whole sentence.
pub trait Backing: Send + Sync {
    /// Gives the revision of the write, or `None` if the key had to be new and was not.
    fn put(&self, key: &str, value: &[u8], must_be_new: bool) -> Result<Option<u64>, String>;
    fn remove(&self, key: &str) -> Result<(), String>;
}
