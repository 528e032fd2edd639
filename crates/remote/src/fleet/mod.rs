//! Devices on other machines: `remote://` names an agent, and `tracker://` leases one.

mod lease;
mod link;
pub mod messages;
mod trackers;
mod url;

pub use trackers::{Tracker, Trackers};
pub use url::{Lease, Place, Url, check_key};

use crate::client::{self, Link};
use crate::lock;
use crate::net::{self, Address, Secret};
use crate::protocol::Open;
use link::AgentLink;
use messages::{Agent, Answer, Ask, Outcome, Pool, Purpose, Ticket};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tensmith_runtime::doctor::Finding;
use tensmith_runtime::{Device, Listing, Result};

/// How long a call on an agent may take where the client sets no timeout.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

/// What a user would like to know while waiting.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// The first place is 1.
    Queued {
        place: usize,
        waiting: usize,
    },
    Uploading {
        sent: u64,
        total: u64,
    },
    /// Trouble that was got round.
    Warning(&'a str),
}

/// How a client deals with agents and trackers.
#[derive(Clone)]
pub struct Client {
    pub secret: Secret,
    pub threads: Option<usize>,
    /// Whether the agent may use its cache of kernels.
    pub cache: bool,
    /// For each call, which the agent enforces.
    pub timeout: Option<Duration>,
    pub events: Arc<dyn Fn(Event) + Send + Sync>,
}

impl Client {
    pub fn new(secret: Secret) -> Self {
        Self { secret, threads: None, cache: true, timeout: None, events: Arc::new(|_| {}) }
    }

    /// Opens a device. A lease ends when the device and its executables are dropped.
    ///
    /// A kernel that crashes or hangs gives `Error::Lost`, and an agent that has gone or a lease that has run out gives
    /// `Error::Remote`. Either ends the connection and its lease, and the next `load` gets new ones. A `Lost` of which
    /// [`client::needs_reload`] is true blames no kernel: the connection had ended before the call.
    pub fn open(&self, url: &Url) -> Result<Arc<dyn Device>> {
        self.open_on(self.connect(&url.place)?, url)
    }

    /// Opens the device on every machine that is free now, without queueing. It may be none. An agent that is named
    /// directly counts as one free machine. It stops at one that fails, which is an error only if it is the first.
    pub fn open_free(&self, url: &Url) -> Result<Vec<Arc<dyn Device>>> {
        let Place::Tracker(lease) = &url.place else { return Ok(vec![self.open(url)?]) };
        let mut devices = Vec::new();
        loop {
            let link = lease::try_take(self, lease);
            match link.and_then(|link| link.map(|link| self.open_on(Box::new(link), url)).transpose()) {
                Ok(Some(device)) => devices.push(device),
                Err(error) if devices.is_empty() => return Err(error),
                Ok(None) | Err(_) => return Ok(devices),
            }
        }
    }

    /// An agent's devices. It takes no lease.
    pub fn list(&self, agent: &Address) -> Result<Listing> {
        client::list(Box::new(AgentLink::direct(self, agent, Purpose::Look)?))
    }

    /// An agent's drivers and compilers. It takes no lease.
    pub fn examine(&self, agent: &Address) -> Result<Vec<Finding>> {
        client::examine(Box::new(AgentLink::direct(self, agent, Purpose::Look)?))
    }

    /// From the first of the trackers that can serve.
    pub fn pool(&self, trackers: &[Address]) -> Result<Pool> {
        let ask = |address: &Address| {
            let mut tracker = Trackers::new(std::slice::from_ref(address)).dial(&self.secret)?;
            tracker.say(&Ask::Pool)?;
            match tracker.hear()? {
                Answer::Pool(pool) => Ok(pool),
                _ => Err(tracker.unfitting()),
            }
        };
        ask(&trackers[0]).or_else(|first| trackers[1..].iter().find_map(|address| ask(address).ok()).ok_or(first))
    }

    /// Why this machine could not lease an agent even if it were free, as a clause whose subject is the agent.
    pub fn probe(&self, agent: &Agent) -> Option<String> {
        // This turn never comes, so it takes no lease.
        let ticket = Ticket { agent: agent.id.clone(), turn: u64::MAX };
        match lease::claim(self, &agent.address, ticket, Duration::ZERO) {
            Err(Outcome::Unreachable(reason)) => Some(reason),
            _ => None,
        }
    }

    fn connect(&self, place: &Place) -> Result<Box<dyn Link>> {
        Ok(Box::new(match place {
            Place::Agent(address) => AgentLink::direct(self, address, Purpose::Use)?,
            Place::Tracker(lease) => lease::take(self, lease)?,
        }))
    }

    fn open_on(&self, first: Box<dyn Link>, url: &Url) -> Result<Arc<dyn Device>> {
        let (first, client, place, events) =
            (Mutex::new(Some(first)), self.clone(), url.place.clone(), self.events.clone());
        let connect = move || lock(&first).take().map_or_else(|| client.connect(&place), Ok);
        let open = Open { spec: url.spec, threads: self.threads, cache: self.cache };
        client::open_with(
            Box::new(connect),
            open,
            Some(Arc::new(move |sent, total| events(Event::Uploading { sent, total }))),
        )
    }
}

/// Who is asking, for an agent's log and a pool's listing.
fn own_name() -> String {
    let user = std::env::var("USER").map(|user| user + "@").unwrap_or_default();
    format!("{user}{} (process {})", net::host_name(), std::process::id())
}
