//! What clients, agents and trackers say to each other, apart from the calls on a device.

use crate::net::Address;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// A client's first message to an agent.
#[derive(Debug, Serialize, Deserialize)]
pub struct Visit {
    pub client: String,
    pub purpose: Purpose,
    /// For each call.
    pub timeout: Duration,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Purpose {
    /// To list or examine devices, but open none.
    Look,
    /// With no lease.
    Use,
    Lease {
        ticket: Ticket,
        time: Duration,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Admission {
    /// The device protocol starts next.
    Admitted,
    /// The ticket's turn is over, or another client has the machine.
    Taken,
    /// A clause whose subject is the agent, and what to do.
    Refused { reason: String, help: String },
}

/// The right to one turn on one agent. The agent honours one ticket a turn, whatever its trackers have handed out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    pub agent: String,
    pub turn: u64,
}

/// An agent, as it describes itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Agent {
    /// New each time that it starts.
    pub id: String,
    pub key: String,
    pub address: Address,
    /// Each one's id and name.
    pub devices: Vec<(String, String)>,
    /// Rises each time that the machine comes free.
    pub turn: u64,
    /// The client that has the machine.
    pub holder: Option<String>,
}

/// A message to a tracker.
#[derive(Debug, Serialize, Deserialize)]
pub enum Ask {
    /// Repeated as a heartbeat, and at each change. The registration lasts as long as the connection.
    Register(Agent),
    Lease(Want),
    /// What came of the last `Granted`. After any but `Admitted`, the client has its place in the queue back.
    Outcome(Outcome),
    Pool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Want {
    pub client: String,
    pub key: String,
    /// The highest is served first.
    pub priority: i32,
    /// How long it will queue.
    pub wait: Duration,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Outcome {
    Admitted,
    Taken,
    /// A clause whose subject is the agent.
    Unreachable(String),
}

/// A message from a tracker.
#[derive(Debug, Serialize, Deserialize)]
pub enum Answer {
    /// To `Register`. The other trackers of the fleet are there to fall back on.
    Registered {
        trackers: Vec<Address>,
    },
    /// At each change of place, and as a heartbeat. The first place is 1.
    Waiting {
        place: usize,
        waiting: usize,
        trackers: Vec<Address>,
    },
    Granted {
        ticket: Ticket,
        address: Address,
    },
    /// The wait is over, and the key's machines are still in use.
    Busy {
        machines: usize,
        ahead: usize,
    },
    UnknownKey {
        known: Vec<String>,
    },
    /// The client has failed to reach every agent under the key.
    Unreachable(Vec<(Address, String)>),
    Pool(Pool),
    /// The tracker cannot serve. It is a clause whose subject is the tracker.
    Failed(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pool {
    /// One that is granted but not yet claimed shows its client as the holder.
    pub agents: Vec<Agent>,
    /// In the order that they will be served.
    pub waiting: Vec<Want>,
}
