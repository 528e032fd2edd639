//! The trackers of one fleet, any of which will do.

use super::messages::{Answer, Ask};
use crate::net::{self, Address, DialError, Secret, Service, Wire};
use crate::protocol::{Broken, Channel};
use tensmith_runtime::{Error, Result};

pub struct Trackers {
    named: Vec<Address>,
    /// Those that a tracker last told of.
    learned: Vec<Address>,
    /// The latest is last.
    failed: Vec<Address>,
}

/// A connection to one of them.
pub struct Tracker {
    pub address: Address,
    channel: Channel<Wire>,
}

impl Trackers {
    /// `named` must not be empty.
    pub fn new(named: &[Address]) -> Self {
        Self { named: named.to_vec(), learned: Vec::new(), failed: Vec::new() }
    }

    pub fn learn(&mut self, others: Vec<Address>) {
        self.learned = others;
        self.learned.retain(|address| !self.named.contains(address));
    }

    /// It goes to the back of the list.
    pub fn pass_over(&mut self, tracker: &Tracker) {
        let is_known = |address: &Address| self.named.contains(address) || self.learned.contains(address);
        self.failed.retain(|address| *address != tracker.address && is_known(address));
        self.failed.push(tracker.address.clone());
    }

    pub(super) fn count(&self) -> usize {
        self.named.len() + self.learned.len()
    }

    /// Gives the first that answers, or else the first error.
    pub fn dial(&self, secret: &Secret) -> std::result::Result<Tracker, DialError> {
        let mut all: Vec<_> = self.named.iter().chain(&self.learned).collect();
        all.sort_by_key(|&address| self.failed.iter().position(|failed| failed == address));
        let dial = |address: &Address| {
            let wire = net::dial(address, Service::Tracker, secret)?;
            Ok(Tracker { address: address.clone(), channel: Channel::new(wire) })
        };
        dial(all[0]).or_else(|first| all[1..].iter().find_map(|address| dial(address).ok()).ok_or(first))
    }
}

impl Tracker {
    pub fn wire(&mut self) -> &mut Wire {
        self.channel.stream()
    }

    pub fn say(&mut self, ask: &Ask) -> Result<()> {
        self.channel.say(ask).map_err(|broken| self.error(broken))
    }

    pub fn hear(&mut self) -> Result<Answer> {
        match self.channel.hear() {
            Ok(Answer::Failed(reason)) => Err(self.error(reason)),
            answer => answer.map_err(|broken| self.error(broken)),
        }
    }

    pub fn unfitting(&self) -> Error {
        self.error(Broken::Malformed("it does not answer the request".into()))
    }

    fn error(&self, clause: impl std::fmt::Display) -> Error {
        Error::remote(format!("the tracker at {} {clause}", self.address), "its log may say more")
    }
}
