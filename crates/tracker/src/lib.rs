//! The tracker: agents register with it under a key, and clients queue at it for their turn on one.
//!
//! It only advises. An agent honours one ticket a turn, so a tracker that is stale, restarted or cut off from the others
//! costs time and never a double lease.
//!
//! Internal to Tensmith.

mod connection;
mod ledger;
mod matching;
mod memory;
mod mirror;
mod storage;

pub use memory::InMemory;
pub use mirror::Mirror;
pub use storage::{Backing, Storage};

use ledger::Ledger;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;
use tensmith_remote::lock;
use tensmith_remote::net::{self, Address, Gate, Secret, Service, log};
use tensmith_runtime::{Error, Result};

const RETRY: Duration = Duration::from_millis(500);

/// The ledger in use, or why there is none.
type Current = Mutex<std::result::Result<Arc<Ledger>, String>>;

/// Serves until the process is ended. `advertised` is where others can reach it, if not where it listens.
pub fn serve(
    listen: &Address,
    advertised: Option<Address>,
    secret: Secret,
    storage: &dyn Storage,
) -> Result<Infallible> {
    let gate = Gate::bind(listen, Service::Tracker, secret)?;
    let own = advertised.unwrap_or_else(|| reachable(gate.address));
    let current: Current = Mutex::new(Ok(Ledger::open(storage, &own)?));
    thread::scope(|scope| {
        thread::Builder::new()
            .spawn_scoped(scope, || reconnect(&current, storage, &own))
            .map_err(|error| Error::Limit(format!("the tracker cannot start a thread: {error}")))?;
        gate.serve(|wire, peer| {
            let ledger = lock(&current).clone();
            connection::serve(ledger, wire, peer);
        })
    })
}

/// After any failure of the storage it starts afresh, and the old ledger's records expire. So none can be left behind.
fn reconnect(current: &Current, storage: &dyn Storage, own: &Address) {
    loop {
        let state = lock(current).clone();
        let complaint = state.map_or_else(
            |known| known,
            |ledger| {
                let failure = ledger.mirror.wait_for_failure();
                log(format_args!("warning: {failure}; connecting again"));
                *lock(current) = Err(failure.clone());
                failure
            },
        );
        thread::sleep(RETRY);
        let opened = Ledger::open(storage, own).map_err(|error| error.to_string());
        match &opened {
            Ok(_) => log("connected again"),
            Err(failure) if *failure != complaint => log(format_args!("warning: {failure}; connecting again")),
            Err(_) => {}
        }
        *lock(current) = opened;
    }
}

fn reachable(listening: SocketAddr) -> Address {
    let by_name = || format!("{}:{}", net::host_name(), listening.port()).parse().ok();
    listening.ip().is_unspecified().then(by_name).flatten().unwrap_or(listening.into())
}
