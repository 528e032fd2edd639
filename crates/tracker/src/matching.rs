//! The fleet's records, and who is next for which machine. Trackers that see the same records agree.

use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use tensmith_remote::fleet::messages::{Agent, Pool, Ticket, Want};
use tensmith_remote::net::Address;

/// As JSON, this is what trackers of different releases share through etcd.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Record {
    Tracker(Address),
    Agent(Agent),
    Waiter(Waiter),
    /// Keeps a machine for a client, from its ticket until the agent has said that it is taken.
    Grant {
        waiter: String,
        client: String,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Waiter {
    pub want: Want,
    /// For each agent that it has tried in vain, the last turn that is of no use to it.
    pub passed: BTreeMap<String, u64>,
}

/// The turn of an agent that a client cannot reach.
pub(crate) const ALL_TURNS: u64 = u64::MAX;

/// Where a waiting client stands.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Standing {
    Next(Ticket, Address),
    /// The first place is 1.
    Behind {
        place: usize,
        waiting: usize,
        machines: usize,
    },
    /// It has failed to reach each of these, and the key has no others.
    Unreachable(Vec<(String, Address)>),
    NoAgents,
}

/// Each key's record, with the revision that made it.
#[derive(Default)]
pub(crate) struct Records(BTreeMap<String, (u64, Record)>);

impl Record {
    pub fn folder(&self) -> &'static str {
        match self {
            Self::Tracker(_) => "trackers",
            Self::Agent(_) => "agents",
            Self::Waiter(_) => "queue",
            Self::Grant { .. } => "grants",
        }
    }
}

pub(crate) fn grant_key(agent: &str, turn: u64) -> String {
    format!("grants/{agent}/{turn}")
}

impl Waiter {
    fn can_use(&self, agent: &Agent) -> bool {
        self.passed.get(&agent.id).is_none_or(|&turn| agent.turn > turn)
    }
}

impl Records {
    pub fn set(&mut self, key: &str, record: Option<(u64, Record)>) {
        match record {
            Some(record) => _ = self.0.insert(key.into(), record),
            None => _ = self.0.remove(key),
        }
    }

    pub fn trackers(&self) -> Vec<Address> {
        let all = self.0.values().filter_map(|(_, it)| if let Record::Tracker(at) = it { Some(at) } else { None });
        BTreeSet::from_iter(all).into_iter().cloned().collect()
    }

    /// By address, so that a client that comes back tends to get the machine that has its uploads. An agent that has
    /// moved to another tracker has two records for a while, and the later counts.
    fn agents(&self) -> Vec<&Agent> {
        let mut latest: BTreeMap<_, (u64, _)> = BTreeMap::new();
        for (created, record) in self.0.values() {
            if let Record::Agent(agent) = record
                && latest.get(&agent.id).is_none_or(|(other, _)| other < created)
            {
                latest.insert(&agent.id, (*created, agent));
            }
        }
        let mut agents: Vec<_> = latest.into_values().map(|(_, agent)| agent).collect();
        agents.sort_by_key(|agent| (&agent.key, &agent.address));
        agents
    }

    pub fn keys(&self) -> Vec<String> {
        let mut keys: Vec<_> = self.agents().iter().map(|agent| agent.key.clone()).collect();
        keys.dedup();
        keys
    }

    /// Whether the ticket's machine is still free, by its agent's last word.
    pub fn awaits(&self, ticket: &Ticket) -> bool {
        let awaits = |agent: &&Agent| agent.id == ticket.agent && agent.turn == ticket.turn && agent.holder.is_none();
        self.agents().iter().any(awaits)
    }

    /// Goes down the queue, and gives each client the first free machine that it can use.
    pub fn standing(&self, entry: &str, waiter: &Waiter) -> Standing {
        let mut agents = self.agents();
        agents.retain(|agent| agent.key == waiter.want.key);
        let machines = agents.len();
        if machines == 0 {
            return Standing::NoAgents;
        }
        if agents.iter().all(|agent| waiter.passed.get(&agent.id) == Some(&ALL_TURNS)) {
            return Standing::Unreachable(
                agents.iter().map(|agent| (agent.id.clone(), agent.address.clone())).collect(),
            );
        }
        agents.retain(|agent| self.holder(agent).is_none());
        let mut queue = self.queue();
        queue.retain(|(_, other)| other.want.key == waiter.want.key);

        let mut place = 1;
        for (_, ahead) in queue.iter().take_while(|(key, _)| *key != entry) {
            match agents.iter().position(|agent| ahead.can_use(agent)) {
                Some(index) => _ = agents.remove(index),
                None => place += 1,
            }
        }
        match agents.iter().find(|agent| waiter.can_use(agent)) {
            Some(Agent { id, turn, address, .. }) => {
                Standing::Next(Ticket { agent: id.clone(), turn: *turn }, address.clone())
            }
            None => {
                let behind = queue.iter().skip_while(|(key, _)| *key != entry).skip(1).count();
                Standing::Behind { place, waiting: place + behind, machines }
            }
        }
    }

    pub fn pool(&self) -> Pool {
        let held = |agent: &Agent| Agent { holder: self.holder(agent).cloned(), ..agent.clone() };
        let waiting = self.queue().into_iter().map(|(_, waiter)| waiter.want.clone()).collect();
        Pool { agents: self.agents().into_iter().map(held).collect(), waiting }
    }

    fn holder<'a>(&'a self, agent: &'a Agent) -> Option<&'a String> {
        agent.holder.as_ref().or_else(|| match self.0.get(&grant_key(&agent.id, agent.turn)) {
            Some((_, Record::Grant { client, .. })) => Some(client),
            _ => None,
        })
    }

    /// Those with no grant, by priority and then by arrival.
    fn queue(&self) -> Vec<(&str, &Waiter)> {
        let (mut queue, mut granted) = (Vec::new(), BTreeSet::new());
        for (key, (created, record)) in &self.0 {
            match record {
                Record::Waiter(waiter) => queue.push((Reverse(waiter.want.priority), *created, key.as_str(), waiter)),
                Record::Grant { waiter, .. } => _ = granted.insert(waiter.as_str()),
                _ => {}
            }
        }
        queue.sort_by_key(|&(priority, created, ..)| (priority, created));
        queue.into_iter().filter(|(.., key, _)| !granted.contains(key)).map(|(.., key, waiter)| (key, waiter)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each line is a key and its value, as version 1 keeps them. Every later release must read these.
    const STORED: &str = r#"trackers/1 {"tracker":"one:9411"}
agents/1 {"agent":{"id":"a","key":"pi","address":"a:1","devices":[["cpu","A53"]],"turn":2,"holder":"ann"}}
agents/2 {"agent":{"id":"b","key":"pi","address":"b:1","devices":[],"turn":0,"holder":null}}
agents/3 {"agent":{"id":"c","key":"pi","address":"c:1","devices":[],"turn":7,"holder":null}}
agents/0 {"agent":{"id":"a","key":"pi","address":"a:1","devices":[],"turn":3,"holder":null}}
queue/bob {"waiter":{"want":{"client":"bob","key":"pi","priority":0,"wait":{"secs":9,"nanos":0}},"passed":{}}}
queue/cy {"waiter":{"want":{"client":"cy","key":"pi","priority":0,"wait":{"secs":9,"nanos":0}},"passed":{}}}
queue/al {"waiter":{"want":{"client":"al","key":"pi","priority":0,"wait":{"secs":9,"nanos":0}},"passed":{}}}
queue/di {"waiter":{"want":{"client":"di","key":"pi","priority":5,"wait":{"secs":9,"nanos":0}},"passed":{"a":3}}}
grants/b/0 {"grant":{"waiter":"queue/bob","client":"bob"}}"#;

    #[test]
    fn stored_records_are_matched_by_priority_then_arrival() {
        let mut records = Records::default();
        for (revision, (key, value)) in (0..).zip(STORED.lines().filter_map(|line| line.split_once(' '))) {
            let record: Record = serde_json::from_str(value).unwrap();
            assert!(key.starts_with(record.folder()) && serde_json::to_string(&record).unwrap() == value);
            records.set(key, Some((revision, record)));
        }
        let standing = |key: &str| match &records.0[key] {
            (_, Record::Waiter(waiter)) => records.standing(key, waiter),
            _ => panic!("{key} is no waiter"),
        };
        let next = |agent: &str, turn| {
            Standing::Next(Ticket { agent: agent.into(), turn }, format!("{agent}:1").parse().unwrap())
        };
        assert_eq!(standing("queue/di"), next("c", 7));
        assert_eq!(standing("queue/cy"), next("a", 3));
        assert_eq!(standing("queue/al"), Standing::Behind { place: 1, waiting: 1, machines: 3 });
        let holders: Vec<_> = records.pool().agents.into_iter().map(|agent| agent.holder).collect();
        assert_eq!(holders, [None, Some("bob".into()), None]);
    }
}
