//! Writing records. Each belongs to one connection, and goes with it.

use crate::matching::Record;
use crate::{Backing, Mirror, Storage};
use std::sync::Arc;
use std::time::Duration;
use tensmith_remote::net::{self, Address};
use tensmith_runtime::Error;

/// How long a write may take to show in the mirror.
const ECHO_TIME: Duration = Duration::from_secs(4);

pub(crate) struct Ledger {
    pub mirror: Arc<Mirror>,
    backing: Box<dyn Backing>,
}

/// A record, until it is dropped.
pub(crate) struct Entry<'a> {
    ledger: &'a Ledger,
    pub key: String,
}

impl Ledger {
    pub fn open(storage: &dyn Storage, own: &Address) -> Result<Arc<Self>, Error> {
        let mirror = Arc::<Mirror>::default();
        let ledger = Self { backing: storage.connect(mirror.clone())?, mirror };
        let entry = ledger.add(&Record::Tracker(own.clone())).map_err(|cause| Error::Remote { cause, help: None })?;
        // It lasts as long as the backing.
        entry.leave();
        Ok(Arc::new(ledger))
    }

    pub fn add(&self, record: &Record) -> Result<Entry<'_>, String> {
        let key = format!("{}/{}", record.folder(), net::random_id().map_err(|error| error.to_string())?);
        self.write(&key, record, false)?;
        Ok(Entry { ledger: self, key })
    }

    /// Of all that ask for one key, on whichever tracker, one gets it.
    pub fn claim(&self, key: String, record: &Record) -> Result<Option<Entry<'_>>, String> {
        Ok(self.write(&key, record, true)?.then(|| Entry { ledger: self, key }))
    }

    /// Returns once the mirror shows the write. One that fails may yet have been made, so it ends the ledger.
    fn write(&self, key: &str, record: &Record, must_be_new: bool) -> Result<bool, String> {
        let write = || {
            let value = serde_json::to_vec(record).map_err(|error| error.to_string())?;
            let Some(revision) = self.backing.put(key, &value, must_be_new)? else { return Ok(false) };
            match self.mirror.watch(ECHO_TIME, |state| state.revision >= revision, |&shows| shows)? {
                true => Ok(true),
                false => Err(format!("a write to the fleet's records did not show within {ECHO_TIME:?}")),
            }
        };
        write().inspect_err(|failure: &String| self.mirror.fail(failure.clone()))
    }
}

impl Entry<'_> {
    pub fn set(&self, record: &Record) -> Result<(), String> {
        self.ledger.write(&self.key, record, false).map(drop)
    }

    fn leave(mut self) {
        self.key.clear();
    }
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        let Ledger { mirror, backing } = self.ledger;
        if !self.key.is_empty()
            && !mirror.has_failed()
            && let Err(failure) = backing.remove(&self.key)
        {
            mirror.fail(failure);
        }
    }
}
