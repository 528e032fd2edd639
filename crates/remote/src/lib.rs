//! Devices in other processes. A [`client`] and a [`server`] speak one [`protocol`] over any byte stream, and a
//! [`worker`] is a server in a child process. [`net`] makes an encrypted stream to another machine, and [`fleet`] opens
//! devices on agents there, directly or through a tracker. docs/protocol.md describes them.
//!
//! Internal to Tensmith. The `tensmith` crate is the public API.

pub mod client;
pub mod fleet;
mod leash;
pub mod net;
pub mod protocol;
pub mod server;
mod socket;
pub mod worker;

pub use leash::Leash;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Nothing that the remote crates guard is left half-changed by a panic, so poison is ignored.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
