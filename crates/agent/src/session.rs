//! One client's connection: admitted, served by a worker, and watched.

use crate::{Agent, no_thread};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};
use tensmith_remote::fleet::messages::{Admission, Purpose, Visit};
use tensmith_remote::net::{HEARTBEAT, Line, Wire, log};
use tensmith_remote::protocol::{Broken, Channel, Open};
use tensmith_remote::server::{self, Host};
use tensmith_remote::worker::{self, Launcher, Stop};
use tensmith_runtime::doctor::Finding;
use tensmith_runtime::{Device, Error, Listing, Result, Store};

/// How soon a client that has gone, or a lease that is over, is noticed.
const TICK: Duration = Duration::from_millis(50);

pub fn serve(agent: &Agent, mut wire: Wire, peer: SocketAddr) {
    let mut channel = Channel::new(&mut wire);
    let visit: Visit = match channel.hear() {
        Ok(visit) => visit,
        Err(Broken::Closed) => return,
        Err(broken) => {
            let (reason, help) = (format!("hung up, as this client {broken}"), "use the same release at both ends");
            let _ = channel.say(&Admission::Refused { reason, help: help.into() });
            return log(format_args!("refused {peer}, which {broken}"));
        }
    };
    let client = format!("{} at {peer}", visit.client);
    let seat = match agent.occupancy.admit(&visit) {
        Ok(seat) => seat,
        Err(refusal) => {
            if let Admission::Refused { reason, .. } = &refusal {
                log(format_args!("refused {client}, as this agent {reason}"));
            }
            return drop(channel.say(&refusal));
        }
    };
    if channel.say(&Admission::Admitted).is_err() {
        return;
    }

    let lease = if let Purpose::Lease { time, .. } = visit.purpose { Some(time) } else { None };
    log(format_args!("{client} {}", lease.map_or("connected".into(), |time| format!("took a lease of {time:?}"))));
    let start = Instant::now();
    let ending = attend(agent, &visit, lease, wire).unwrap_or_else(|error| format!("was dropped, as {error}"));
    // Its worker has gone by now, so the next client has the device to itself.
    drop(seat);
    log(format_args!("{client} {ending}, after {:.1?}", start.elapsed()));
}

/// Says how it ended, in a clause whose subject is the client.
fn attend(agent: &Agent, visit: &Visit, lease: Option<Duration>, mut wire: Wire) -> Result<String> {
    let workers = Workers {
        launcher: Launcher { timeout: Some(visit.timeout), ..agent.launcher.clone() },
        stop: Stop::default(),
        uploads: &agent.uploads,
        may_open: !matches!(visit.purpose, Purpose::Look),
    };
    let (line, stop, (serving, done)) = (wire.line().clone(), workers.stop.clone(), mpsc::channel());
    let watcher = thread::Builder::new().spawn(move || watch(&line, lease, &stop, &done)).map_err(no_thread)?;
    wire.let_idle();
    let served = server::serve(&mut wire, &workers);
    drop(serving);
    Ok(match (watcher.join().unwrap_or_default(), served) {
        (true, _) => "came to the end of its lease, and was cut off".into(),
        (_, Ok(())) => "left".into(),
        (_, Err(Broken::Closed)) => "vanished in the middle of a call, and its worker was stopped".into(),
        (_, Err(broken)) => broken.to_string(),
    })
}

/// Does what the serving thread cannot while it is in a call: shows the client that the agent lives, and stops the
/// worker when nobody has a right to its result. Says whether the lease ran out.
fn watch(line: &Line, lease: Option<Duration>, stop: &Stop, done: &Receiver<()>) -> bool {
    let (start, mut last_beat) = (Instant::now(), Instant::now());
    while done.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
        let mut is_gone = line.has_ended();
        if last_beat.elapsed() >= HEARTBEAT {
            last_beat = Instant::now();
            is_gone |= line.beat().is_err();
        }
        if is_gone || lease.is_some_and(|time| start.elapsed() >= time) {
            // In this order, so that the client does not take the worker's end for a fault of its kernel.
            line.hang_up();
            stop.set();
            return !is_gone;
        }
    }
    false
}

/// The machine's devices, for one client.
struct Workers<'a> {
    launcher: Launcher,
    stop: Stop,
    uploads: &'a Store,
    may_open: bool,
}

impl Host for Workers<'_> {
    fn list(&self) -> Result<Listing> {
        worker::list(&self.launcher)
    }

    fn examine(&self) -> Result<Vec<Finding>> {
        worker::examine(&self.launcher)
    }

    fn open(&self, open: Open) -> Result<Arc<dyn Device>> {
        if !self.may_open {
            return Err(Error::Usage("a client that came only to look cannot open a device".into()));
        }
        worker::open_until(open.spec, &open.options(), &self.launcher, self.stop.clone())
    }

    fn store(&self) -> Option<&Store> {
        Some(self.uploads)
    }
}
