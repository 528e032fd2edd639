//! Queueing at a tracker, and claiming the machine that it grants.

use super::link::AgentLink;
use super::messages::{Admission, Answer, Ask, Outcome, Purpose, Ticket, Want};
use super::trackers::Tracker;
use super::{Client, Event, Lease, Trackers, own_name};
use crate::net::{self, Address, Service};
use std::time::{Duration, Instant};
use tensmith_runtime::{Error, Result};

/// Where neither the URL nor a timeout says how long to queue.
const DEFAULT_WAIT: Duration = Duration::from_secs(3600);

/// A tracker's last word.
enum Verdict {
    Leased(AgentLink),
    Busy { machines: usize, ahead: usize },
    Denied(Error),
}

pub(super) fn take(client: &Client, lease: &Lease) -> Result<AgentLink> {
    let wait = lease.wait.or(client.timeout).unwrap_or(DEFAULT_WAIT);
    match ask_any(client, lease, wait)? {
        Verdict::Leased(link) => Ok(link),
        Verdict::Denied(error) => Err(error),
        Verdict::Busy { machines, ahead } => Err(Error::remote(
            format!(
                "no machine under the key {:?} came free within {wait:?} ({machines} in use; {ahead} ahead in the queue)",
                lease.key
            ),
            "queue for longer with `?wait=2h` in the device's URL; `tensmith devices --tracker` shows who has them",
        )),
    }
}

/// Gives `None` if every machine is in use.
pub(super) fn try_take(client: &Client, lease: &Lease) -> Result<Option<AgentLink>> {
    match ask_any(client, lease, Duration::ZERO)? {
        Verdict::Leased(link) => Ok(Some(link)),
        Verdict::Denied(error) => Err(error),
        Verdict::Busy { .. } => Ok(None),
    }
}

/// Moves to another of the fleet's trackers when one fails.
fn ask_any(client: &Client, lease: &Lease, wait: Duration) -> Result<Verdict> {
    let (start, mut trackers, mut failures) = (Instant::now(), Trackers::new(&lease.trackers), 0);
    loop {
        let mut tracker = trackers.dial(&client.secret)?;
        let (key, wait) = (lease.key.clone(), wait.saturating_sub(start.elapsed()));
        let want = Want { client: own_name(), key, priority: lease.priority, wait };
        let mut told = None;
        let outcome =
            tracker.say(&Ask::Lease(want)).and_then(|()| queue(client, lease, &mut tracker, &mut trackers, &mut told));
        if told.is_some() {
            // Those that failed before this one served may be back by now, as when they are restarted in turn.
            failures = 0;
        }
        match outcome {
            Err(error) if failures + 1 < trackers.count() => {
                (client.events)(Event::Warning(&format!("{error}; trying another")));
                trackers.pass_over(&tracker);
                failures += 1;
            }
            outcome => return outcome,
        }
    }
}

/// An error is a failure of this tracker. `told` is the last place that it gave.
fn queue(
    client: &Client,
    lease: &Lease,
    tracker: &mut Tracker,
    trackers: &mut Trackers,
    told: &mut Option<(usize, usize)>,
) -> Result<Verdict> {
    let key = &lease.key;
    loop {
        match tracker.hear()? {
            Answer::Waiting { place, waiting, trackers: others } => {
                trackers.learn(others);
                if told.replace((place, waiting)) != Some((place, waiting)) {
                    (client.events)(Event::Queued { place, waiting });
                }
            }
            Answer::Granted { ticket, address } => match claim(client, &address, ticket, lease.time) {
                Ok(link) => {
                    // The agent holds the lease now, so it does not matter if the tracker has gone.
                    let _ = tracker.say(&Ask::Outcome(Outcome::Admitted));
                    return Ok(Verdict::Leased(link));
                }
                Err(outcome) => {
                    if let Outcome::Unreachable(reason) = &outcome {
                        (client.events)(Event::Warning(&unreachable(&address, key, reason)));
                    }
                    tracker.say(&Ask::Outcome(outcome))?;
                }
            },
            Answer::Busy { machines, ahead } => return Ok(Verdict::Busy { machines, ahead }),
            Answer::UnknownKey { known } => {
                let known =
                    if known.is_empty() { "it has none".into() } else { format!("its keys are {}", known.join(", ")) };
                let cause = format!("the tracker at {} has no agent under the key {key:?}; {known}", tracker.address);
                let help = format!("start one with `tensmith serve --tracker {} --key {key}`", tracker.address);
                return Ok(Verdict::Denied(Error::remote(cause, help)));
            }
            Answer::Unreachable(agents) => {
                let causes: Vec<_> = agents.iter().map(|(address, why)| unreachable(address, key, why)).collect();
                let help = "an agent must listen where its clients can reach it; --advertise names a forwarded port";
                return Ok(Verdict::Denied(Error::remote(causes.join("\n"), help)));
            }
            _ => return Err(tracker.unfitting()),
        }
    }
}

pub(super) fn claim(
    client: &Client,
    address: &Address,
    ticket: Ticket,
    time: Duration,
) -> std::result::Result<AgentLink, Outcome> {
    let wire =
        net::dial(address, Service::Agent, &client.secret).map_err(|error| Outcome::Unreachable(error.reason))?;
    let mut link = AgentLink::new(client, address, wire);
    match link.visit(Purpose::Lease { ticket, time }) {
        Ok(Admission::Admitted) => Ok(link),
        Ok(Admission::Taken) => Err(Outcome::Taken),
        Ok(Admission::Refused { reason, .. }) => Err(Outcome::Unreachable(reason)),
        Err(broken) => Err(Outcome::Unreachable(broken.to_string())),
    }
}

fn unreachable(address: &Address, key: &str, reason: &str) -> String {
    format!("the agent at {address} is registered under {key:?} but unreachable: it {reason}")
}
