//! Who has the machine. This alone decides, so no fault of a tracker can lease it twice.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use tensmith_remote::fleet::messages::{Admission, Purpose, Visit};
use tensmith_remote::lock;

/// Each has a worker.
const MAX_CLIENTS: usize = 64;
/// A client that has just ended its lease may be back before its worker has gone.
const HANDOVER: Duration = Duration::from_secs(2);

pub struct Occupancy {
    /// New each time that the agent starts, so that an earlier one's tickets are void.
    pub id: String,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    turn: u64,
    /// Those that may open a device: one with a lease, or any number with none.
    users: Vec<String>,
    is_leased: bool,
    /// Those that only look count too.
    clients: usize,
}

/// What a tracker is told.
#[derive(Clone, PartialEq)]
pub struct Status {
    pub turn: u64,
    pub holder: Option<String>,
}

/// A client's place on the machine, until it is dropped.
pub struct Seat<'a> {
    occupancy: &'a Occupancy,
    user: Option<String>,
}

impl Occupancy {
    pub fn new(id: String) -> Self {
        Self { id, state: Mutex::default(), changed: Condvar::new() }
    }

    /// The error is the answer to a client that is turned away.
    pub fn admit(&self, Visit { client, purpose, .. }: &Visit) -> Result<Seat<'_>, Admission> {
        let is_direct = matches!(purpose, Purpose::Use);
        let mut state = self.wait_while(HANDOVER, |state| is_direct && state.is_leased);
        if state.clients >= MAX_CLIENTS {
            let reason = format!("already has {MAX_CLIENTS} clients, which is its limit");
            return Err(Admission::Refused { reason, help: "try again later, or queue through a tracker".into() });
        }
        match purpose {
            Purpose::Use if state.is_leased => {
                let reason = format!("is leased to {}", state.users[0]);
                return Err(Admission::Refused { reason, help: "queue for it with a tracker:// device".into() });
            }
            // `Taken` would leave the client waiting for a turn of an agent that it cannot reach.
            Purpose::Lease { ticket, .. } if ticket.agent != self.id => {
                let reason = "has restarted, or shares its address with another agent".into();
                return Err(Admission::Refused { reason, help: "give each agent an --advertise of its own".into() });
            }
            Purpose::Lease { ticket, .. } => {
                if ticket.turn != state.turn || !state.users.is_empty() {
                    return Err(Admission::Taken);
                }
                state.is_leased = true;
            }
            Purpose::Use | Purpose::Look => {}
        }
        let user = (!matches!(purpose, Purpose::Look)).then(|| client.clone());
        state.users.extend(user.clone());
        state.clients += 1;
        self.changed.notify_all();
        Ok(Seat { occupancy: self, user })
    }

    pub fn status(&self) -> Status {
        lock(&self.state).status()
    }

    pub fn wait_for_change(&self, known: &Status, time: Duration) {
        drop(self.wait_while(time, |state| state.status() == *known));
    }

    fn wait_while(&self, time: Duration, condition: impl FnMut(&mut State) -> bool) -> MutexGuard<'_, State> {
        self.changed.wait_timeout_while(lock(&self.state), time, condition).unwrap_or_else(PoisonError::into_inner).0
    }
}

impl State {
    fn status(&self) -> Status {
        Status { turn: self.turn, holder: self.users.first().cloned() }
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.occupancy.state);
        state.clients -= 1;
        if let Some(index) = state.users.iter().position(|user| Some(user) == self.user.as_ref()) {
            state.users.remove(index);
            if state.users.is_empty() {
                (state.turn, state.is_leased) = (state.turn + 1, false);
            }
            self.occupancy.changed.notify_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tensmith_remote::fleet::messages::Ticket;

    fn visit(purpose: Purpose) -> Visit {
        Visit { client: "ann".into(), purpose, timeout: Duration::MAX }
    }

    fn claim(agent: &str, turn: u64) -> Visit {
        visit(Purpose::Lease { ticket: Ticket { agent: agent.into(), turn }, time: Duration::MAX })
    }

    #[test]
    fn a_ticket_is_honoured_once_and_only_in_its_turn() {
        let occupancy = Occupancy::new("a".into());
        let is_taken = |agent, turn| matches!(occupancy.admit(&claim(agent, turn)), Err(Admission::Taken));
        assert!(matches!(occupancy.admit(&claim("earlier", 0)), Err(Admission::Refused { .. })) && is_taken("a", 1));
        let seat = occupancy.admit(&claim("a", 0)).unwrap();
        drop(occupancy.admit(&visit(Purpose::Look)).unwrap());
        assert!(is_taken("a", 0) && is_taken("a", 1));
        drop(seat);
        assert!(is_taken("a", 0) && !is_taken("a", 1));
    }

    #[test]
    fn direct_clients_share_the_machine_up_to_a_limit_and_keep_leases_out() {
        let occupancy = Occupancy::new("a".into());
        let mut seats: Vec<_> = (0..MAX_CLIENTS).map(|_| occupancy.admit(&visit(Purpose::Use)).unwrap()).collect();
        assert!(matches!(occupancy.admit(&visit(Purpose::Look)), Err(Admission::Refused { .. })));
        seats.truncate(1);
        assert!(matches!(occupancy.admit(&claim("a", 0)), Err(Admission::Taken)));
        seats.clear();
        assert!(occupancy.admit(&claim("a", 1)).is_ok());
    }
}
