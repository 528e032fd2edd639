//! Keeps a tracker told of this agent, through any outage of the tracker's.

use crate::occupancy::{Occupancy, Status};
use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::thread;
use std::time::Duration;
use tensmith_remote::fleet::messages::{Agent, Answer, Ask};
use tensmith_remote::fleet::{Tracker, Trackers};
use tensmith_remote::net::{Address, HEARTBEAT, Secret, log};
use tensmith_runtime::Result;

const RETRY: Duration = Duration::from_millis(500);
const MAX_COMPLAINTS: usize = 64;

pub struct Registration<'a> {
    pub key: String,
    pub listening: SocketAddr,
    pub advertised: Option<Address>,
    pub devices: Vec<(String, String)>,
    pub secret: Secret,
    pub occupancy: &'a Occupancy,
}

impl Registration<'_> {
    /// Makes the first attempt, and fails only where no other could do better, as with a wrong secret. Gives what keeps
    /// the agent registered from then on.
    pub fn start(self, named: &[Address]) -> Result<impl FnOnce() + Send> {
        let mut trackers = Trackers::new(named);
        let mut attempt = match trackers.dial(&self.secret) {
            Err(error) if error.is_final => return Err(error.into()),
            dialled => dialled.map_err(Into::into).and_then(|tracker| self.join(tracker, &mut trackers)),
        };
        Ok(move || {
            // Several trackers that cannot serve give their reasons in turn, and each is logged once an outage.
            let mut complaints = VecDeque::new();
            loop {
                let Err(error) = attempt.and_then(|(tracker, told)| {
                    complaints.clear();
                    self.renew(tracker, told, &mut trackers)
                });
                if complaints.contains(&error.to_string()) {
                    thread::sleep(RETRY);
                } else {
                    complaints.truncate(MAX_COMPLAINTS - 1);
                    complaints.push_front(error.to_string());
                    log(format_args!("warning: not registered, as {error}; trying again"));
                    thread::sleep(RETRY / 5);
                }
                let dialled = trackers.dial(&self.secret).map_err(Into::into);
                attempt = dialled.and_then(|tracker| self.join(tracker, &mut trackers));
            }
        })
    }

    fn join(&self, mut tracker: Tracker, trackers: &mut Trackers) -> Result<(Tracker, Status)> {
        let told = self.tell(&mut tracker, trackers)?;
        let address = self.address(&mut tracker);
        log(format_args!("registered under {:?} as {address} with the tracker at {}", self.key, tracker.address));
        if self.advertised.is_none()
            && let Ok(own) = tracker.wire().line().local_address()
            && is_hidden(self.listening.ip(), own.ip())
        {
            let port = self.listening.port();
            log(format_args!("warning: other machines cannot reach {address}; give it --listen 0.0.0.0:{port}"));
        }
        Ok((tracker, told))
    }

    fn renew(&self, mut tracker: Tracker, mut told: Status, trackers: &mut Trackers) -> Result<Infallible> {
        loop {
            self.occupancy.wait_for_change(&told, HEARTBEAT);
            told = self.tell(&mut tracker, trackers)?;
        }
    }

    fn tell(&self, tracker: &mut Tracker, trackers: &mut Trackers) -> Result<Status> {
        let status = self.occupancy.status();
        let ask = Ask::Register(Agent {
            id: self.occupancy.id.clone(),
            key: self.key.clone(),
            address: self.address(tracker),
            devices: self.devices.clone(),
            turn: status.turn,
            holder: status.holder.clone(),
        });
        let others = tracker.say(&ask).and_then(|()| match tracker.hear()? {
            Answer::Registered { trackers } => Ok(trackers),
            _ => Err(tracker.unfitting()),
        });
        let others = others.inspect_err(|_| trackers.pass_over(tracker))?;
        trackers.learn(others);
        Ok(status)
    }

    /// An agent that listens everywhere is reached by the address that it reaches the tracker from.
    fn address(&self, tracker: &mut Tracker) -> Address {
        self.advertised.clone().unwrap_or_else(|| match tracker.wire().line().local_address() {
            Ok(own) if self.listening.ip().is_unspecified() => SocketAddr::new(own.ip(), self.listening.port()).into(),
            _ => self.listening.into(),
        })
    }
}

/// Whether the agent listens on loopback, though it reaches its tracker over a network.
fn is_hidden(listening: IpAddr, towards_tracker: IpAddr) -> bool {
    listening.is_loopback() && !towards_tracker.is_loopback()
}

#[cfg(test)]
mod tests {
    #[test]
    fn loopback_is_a_mistake_only_when_the_tracker_is_afar() {
        let is_hidden = |listening: &str, own: &str| super::is_hidden(listening.parse().unwrap(), own.parse().unwrap());
        assert!(is_hidden("127.0.0.1", "192.0.2.7"));
        assert!(!is_hidden("127.0.0.1", "::1") && !is_hidden("0.0.0.0", "192.0.2.7"));
    }
}
