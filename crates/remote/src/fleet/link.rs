//! The client's link to an agent.

use super::messages::{Admission, Purpose, Visit};
use super::{Client, DEFAULT_TIMEOUT, own_name};
use crate::client::{Call, Link};
use crate::net::{self, Address, SILENCE, Service, Wire};
use crate::protocol::{Broken, Channel};
use std::io::{self, Read, Write};
use std::time::{Duration, Instant};
use tensmith_runtime::{Error, Result};

/// The agent enforces the timeout and says which kernel was at fault. This end gives up this much later.
const GRACE: Duration = Duration::from_secs(60);

pub(super) struct AgentLink {
    wire: Wire,
    address: Address,
    timeout: Duration,
    /// When it was claimed, and for how long. This clock starts before the agent's.
    lease: Option<(Instant, Duration)>,
    /// When this end last wrote.
    asked: Instant,
}

impl AgentLink {
    pub fn direct(client: &Client, address: &Address, purpose: Purpose) -> Result<Self> {
        let mut link = Self::new(client, address, net::dial(address, Service::Agent, &client.secret)?);
        match link.visit(purpose) {
            Ok(Admission::Admitted) => Ok(link),
            Ok(Admission::Refused { reason, help }) => {
                Err(Error::remote(format!("the agent at {address} {reason}"), help))
            }
            Ok(Admission::Taken) => Err(Error::remote(format!("the agent at {address} is in use"), "try again later")),
            Err(broken) => Err(link.lost(&broken, Call::GREETING)),
        }
    }

    pub fn new(client: &Client, address: &Address, wire: Wire) -> Self {
        let timeout = client.timeout.unwrap_or(DEFAULT_TIMEOUT);
        Self { wire, address: address.clone(), timeout, lease: None, asked: Instant::now() }
    }

    pub fn visit(&mut self, purpose: Purpose) -> std::result::Result<Admission, Broken> {
        if let Purpose::Lease { time, .. } = purpose {
            self.lease = Some((Instant::now(), time));
        }
        let mut channel = Channel::new(&mut self.wire);
        channel.say(&Visit { client: own_name(), purpose, timeout: self.timeout })?;
        channel.hear()
    }

    /// The lease's length, if it is over. The agent's clock may run a little faster than this one.
    fn expired(&self) -> Option<Duration> {
        self.lease.filter(|(start, time)| start.elapsed() >= *time - *time / 1000).map(|(_, time)| time)
    }

    fn lost(&self, broken: &Broken, doing: &str) -> Error {
        let agent = format!("the agent at {}", self.address);
        let (what, help) = match (broken, self.expired()) {
            (Broken::Closed, Some(time)) => {
                let cause = format!("the lease of {time:?} on {agent} expired while {doing}");
                return Error::remote(cause, "ask for a longer one in the device's URL, such as `?lease=2h`");
            }
            (Broken::Closed, None) => {
                (broken.to_string(), "it was stopped or the network failed; its log may say more")
            }
            (Broken::TimedOut, _) if self.asked.elapsed() < self.timeout.saturating_add(GRACE) => {
                (format!("was silent for {SILENCE:?}"), "check its power and its network")
            }
            _ => (broken.to_string(), "its log may say more"),
        };
        Error::remote(format!("{agent} {what} while {doing}"), help)
    }
}

impl Read for AgentLink {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.wire
            .read(bytes)
            .inspect(|_| self.wire.read_until(Instant::now().checked_add(self.timeout.saturating_add(GRACE))))
    }
}

impl Write for AgentLink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.asked = Instant::now();
        self.wire.read_until(self.asked.checked_add(self.timeout.saturating_add(GRACE)));
        self.wire.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Link for AgentLink {
    fn complete(&mut self, error: Option<&mut Error>) {
        let agent = format!("agent: {}", self.address);
        match error {
            Some(Error::Build(error)) => {
                error.device = Some(format!("{}\n{agent}", error.device.as_deref().unwrap_or("unknown")));
            }
            Some(
                Error::Lost { cause, .. }
                | Error::Remote { cause, .. }
                | Error::Unavailable { cause, .. }
                | Error::Driver(cause)
                | Error::Limit(cause)
                | Error::Plan(cause),
            ) => *cause += &format!("\n  {agent}"),
            _ => {}
        }
    }

    /// The end of a lease is left for the next call to find. It must be reported, not mended by taking another.
    fn has_ended(&mut self) -> bool {
        self.wire.line().has_ended() && self.expired().is_none()
    }

    fn explain(&mut self, broken: Broken, call: &Call) -> Error {
        self.lost(&broken, call.doing)
    }
}
