//! Devices in other processes. A [`client`] and a [`server`] speak one [`protocol`] over any byte stream, and a
//! [`worker`] is a server in a child process. docs/protocol.md describes them.
//!
//! Internal to Tensmith. The `tensmith` crate is the public API.

pub mod client;
pub mod protocol;
pub mod server;
pub mod worker;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Nothing that this crate guards is left half-changed by a panic, so poison is ignored.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
