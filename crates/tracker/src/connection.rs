//! One peer of the tracker: an agent that stays registered, a client in the queue, or one that asks for the pool.

use crate::ledger::{Entry, Ledger};
use crate::matching::{ALL_TURNS, Record, Records, Standing, Waiter, grant_key};
use crate::mirror::State;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tensmith_remote::fleet::check_key;
use tensmith_remote::fleet::messages::{Agent, Answer, Ask, Outcome, Ticket, Want};
use tensmith_remote::net::{Address, HEARTBEAT, SILENCE, Wire, log};
use tensmith_remote::protocol::{Broken, Channel};

/// How soon a client that has left the queue is noticed.
const TICK: Duration = Duration::from_millis(100);
/// How long a client may take to reach the agent that it was granted.
const CLAIM_TIME: Duration = Duration::from_secs(45);
/// How long a key that has no agent is given to gain one, as agents take a moment to find a tracker that has just started.
const KEY_GRACE: Duration = Duration::from_secs(2);
const MAX_RECORD_BYTES: usize = 16 << 10;

/// Why a connection ends early.
enum Stop {
    Peer(Broken),
    /// The storage has failed.
    Ledger(String),
}

type Result<T = ()> = std::result::Result<T, Stop>;

impl From<Broken> for Stop {
    fn from(broken: Broken) -> Self {
        Self::Peer(broken)
    }
}

impl From<String> for Stop {
    fn from(failure: String) -> Self {
        Self::Ledger(failure)
    }
}

pub(crate) fn serve(ledger: std::result::Result<Arc<Ledger>, String>, wire: Wire, peer: SocketAddr) {
    let mut channel = Channel::new(wire);
    let mut answer = || {
        let ask = channel.hear()?;
        let mut connection = Connection { ledger: ledger.as_deref().map_err(String::clone)?, channel: &mut channel };
        match ask {
            Ask::Register(agent) => connection.register(agent),
            Ask::Lease(want) => connection.lease(want),
            Ask::Pool => Ok(connection.channel.say(&Answer::Pool(connection.ledger.mirror.look(Records::pool)?))?),
            Ask::Outcome(_) => Err(out_of_turn()),
        }
    };
    let reason = match answer() {
        Ok(()) | Err(Stop::Peer(Broken::Closed)) => return,
        Err(Stop::Ledger(failure)) => format!("cannot serve, as {failure}"),
        Err(Stop::Peer(broken)) => {
            log(format_args!("dropped {peer}, which {broken}"));
            format!("hung up, as this end {broken}")
        }
    };
    let _ = channel.say(&Answer::Failed(reason));
}

struct Connection<'a> {
    ledger: &'a Ledger,
    channel: &'a mut Channel<Wire>,
}

impl<'a> Connection<'a> {
    fn register(&mut self, agent: Agent) -> Result {
        let entry = self.ledger.add(&checked(&agent.key, Record::Agent(agent.clone()))?)?;
        let name = format!("the agent at {} under {:?}", agent.address, agent.key);
        log(format_args!("{name} registered"));
        let Err(stop) = self.renew(&entry, agent);
        if let Stop::Peer(broken) = &stop {
            log(format_args!("{name} {broken}, and is no longer registered"));
        }
        Err(stop)
    }

    fn renew(&mut self, entry: &Entry, mut known: Agent) -> Result<Infallible> {
        loop {
            self.channel.say(&Answer::Registered { trackers: self.ledger.mirror.look(Records::trackers)? })?;
            let Ask::Register(agent) = self.channel.hear()? else { return Err(out_of_turn()) };
            if agent != known {
                entry.set(&checked(&agent.key, Record::Agent(agent.clone()))?)?;
                known = agent;
            }
        }
    }

    fn lease(&mut self, want: Want) -> Result {
        let (start, mirror) = (Instant::now(), &self.ledger.mirror);
        let mut waiter = Waiter { want, passed: BTreeMap::new() };
        let entry = self.ledger.add(&checked(&waiter.want.key, Record::Waiter(waiter.clone()))?)?;
        let mut reasons = BTreeMap::new();
        // When the key is given up as unknown, what was seen last, and what the client was told last.
        let (mut key_deadline, mut seen, mut told) = (start + KEY_GRACE, None, (None, start));
        let last_word = loop {
            let look = |state: &State| state.records.standing(&entry.key, &waiter);
            let standing = mirror.watch(TICK, look, |now| Some(now) != seen.as_ref())?;
            if self.channel.stream().line().has_ended() {
                return Ok(());
            }
            let is_late = start.elapsed() >= waiter.want.wait;
            if standing != Standing::NoAgents {
                // Its only agent may be restarting, or moving to another tracker.
                key_deadline = Instant::now() + SILENCE;
            }
            let place = match seen.insert(standing) {
                Standing::Next(ticket, address) => {
                    let Some((grant, outcome)) = self.offer(&entry, &waiter, ticket, address)? else { continue };
                    let last_turn = match outcome {
                        Outcome::Admitted => {
                            drop(entry);
                            mirror.watch(SILENCE, |state| state.records.awaits(ticket), |awaits| !awaits)?;
                            return Ok(());
                        }
                        Outcome::Taken => ticket.turn,
                        Outcome::Unreachable(reason) => {
                            log(format_args!("{} says that the agent at {address} {reason}", waiter.want.client));
                            reasons.insert(ticket.agent.clone(), reason);
                            ALL_TURNS
                        }
                    };
                    waiter.passed.insert(ticket.agent.clone(), last_turn);
                    entry.set(&Record::Waiter(waiter.clone()))?;
                    drop(grant);
                    continue;
                }
                Standing::Unreachable(agents) => {
                    let with_reason = |(id, address): (String, _)| (address, reasons.remove(&id).unwrap_or_default());
                    break Answer::Unreachable(agents.drain(..).map(with_reason).collect());
                }
                Standing::NoAgents if is_late || Instant::now() >= key_deadline => {
                    break Answer::UnknownKey { known: mirror.look(Records::keys)? };
                }
                Standing::NoAgents => None,
                &mut Standing::Behind { place, machines, .. } if is_late => {
                    break Answer::Busy { machines, ahead: place - 1 };
                }
                &mut Standing::Behind { place, waiting, .. } => Some((place, waiting)),
            };
            if place != told.0 || told.1.elapsed() >= HEARTBEAT {
                told = (place, Instant::now());
                match place {
                    Some((place, waiting)) => {
                        self.channel.say(&Answer::Waiting {
                            place,
                            waiting,
                            trackers: mirror.look(Records::trackers)?,
                        })?;
                    }
                    None => self.channel.stream().line().beat().map_err(Broken::from)?,
                }
            }
        };
        drop(entry);
        Ok(self.channel.say(&last_word)?)
    }

    /// Gives `None` if another tracker has just granted the machine.
    fn offer(
        &mut self,
        entry: &Entry,
        waiter: &Waiter,
        ticket: &Ticket,
        address: &Address,
    ) -> Result<Option<(Entry<'a>, Outcome)>> {
        let record = Record::Grant { waiter: entry.key.clone(), client: waiter.want.client.clone() };
        let Some(grant) = self.ledger.claim(grant_key(&ticket.agent, ticket.turn), &record)? else { return Ok(None) };
        self.channel.say(&Answer::Granted { ticket: ticket.clone(), address: address.clone() })?;
        let wire = self.channel.stream();
        wire.let_idle();
        wire.read_until(Some(Instant::now() + CLAIM_TIME));
        match self.channel.hear()? {
            Ask::Outcome(outcome) => Ok(Some((grant, outcome))),
            _ => Err(out_of_turn()),
        }
    }
}

/// A record that the storage refused would end the ledger for everybody.
fn checked(key: &str, record: Record) -> Result<Record> {
    check_key(key).map_err(Broken::Malformed)?;
    match serde_json::to_vec(&record).map_or(usize::MAX, |bytes| bytes.len()) {
        ..=MAX_RECORD_BYTES => Ok(record),
        bytes => Err(Broken::Malformed(format!("it takes {bytes} bytes, and the limit is {MAX_RECORD_BYTES}")).into()),
    }
}

fn out_of_turn() -> Stop {
    Broken::Malformed("it is out of turn".into()).into()
}
