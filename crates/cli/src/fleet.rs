//! The commands and flags for devices on other machines. Doc comments on the flags are the help text.

use crate::failure::{Failure, Result};
use crate::terminal::{self, table};
use clap::Args;
use serde::Serialize;
use std::path::PathBuf;
use std::thread;
use tensmith::Options;
use tensmith_etcd::Etcd;
use tensmith_remote::fleet::messages::{Agent, Pool};
use tensmith_remote::fleet::{Client, Place};
use tensmith_remote::net::{Address, Secret, SecretSource};
use tensmith_tracker::{InMemory, Storage};

/// How many agents are tried at once, to see whether they can be reached.
const PROBES_AT_ONCE: usize = 64;

#[derive(Args)]
pub struct SecretArgs {
    /// Read the secret of an agent or a tracker from this file [default: $TENSMITH_SECRET, or ~/.config/tensmith/secret]
    #[arg(long, value_name = "FILE")]
    secret_file: Option<PathBuf>,
}

#[derive(Args)]
pub struct AgentArgs {
    /// Ask the agent at this address about its machine, in place of this one
    #[arg(long, value_name = "HOST:PORT")]
    agent: Option<Address>,
}

#[derive(Args)]
pub struct TrackerArgs {
    /// Where to listen; 0.0.0.0:9411 lets other machines in, and port 0 picks a free one
    #[arg(long, value_name = "HOST:PORT", value_parser = Address::to_listen_on, default_value = "127.0.0.1:9411")]
    listen: Address,
    /// Where the fleet's agents and clients reach this tracker, if that is not where it listens
    #[arg(long, value_name = "HOST:PORT")]
    advertise: Option<Address>,
    /// Read the shared secret from this file [default: $TENSMITH_SECRET, or ~/.config/tensmith/secret, made if absent]
    #[arg(long, value_name = "FILE")]
    secret_file: Option<PathBuf>,
    #[command(flatten)]
    etcd: tensmith_etcd::Args,
}

impl SecretArgs {
    pub fn apply(&self, options: Options) -> Options {
        self.secret_file.iter().fold(options, Options::secret_file)
    }
}

impl AgentArgs {
    pub fn apply(&self, options: Options) -> Options {
        self.agent.iter().map(|agent| Place::Agent(agent.clone()).to_string()).fold(options, Options::device)
    }
}

pub fn serve(args: tensmith_agent::Args) -> Result {
    let Err(error) = tensmith_agent::serve(args);
    Err(error.into())
}

pub fn track(args: TrackerArgs) -> Result {
    let etcd = Etcd::new(&args.etcd)?;
    let storage: &dyn Storage = if let Some(etcd) = &etcd { etcd } else { &InMemory };
    let secret = Secret::for_server(args.secret_file.as_deref())?;
    let Err(error) = tensmith_tracker::serve(&args.listen, args.advertise, secret, storage);
    Err(error.into())
}

/// What `devices --tracker` prints. The field names are the JSON's.
#[derive(Serialize)]
struct Report<'a> {
    agents: Vec<Machine<'a>>,
    waiting: Vec<Waiter<'a>>,
}

#[derive(Serialize)]
struct Machine<'a> {
    key: &'a str,
    address: &'a Address,
    devices: Vec<Device<'a>>,
    holder: Option<&'a str>,
    /// Why this machine cannot reach it.
    unreachable: Option<String>,
}

#[derive(Serialize)]
struct Device<'a> {
    id: &'a str,
    name: &'a str,
}

#[derive(Serialize)]
struct Waiter<'a> {
    key: &'a str,
    priority: i32,
    client: &'a str,
}

pub fn show_pool(trackers: &[Address], secret: &SecretArgs, json: bool) -> Result {
    let client = Client::new(Secret::find(&secret.secret_file.clone().map_or(SecretSource::User, SecretSource::File))?);
    let pool = client.pool(trackers)?;
    let report = Report::new(&pool, probe(&client, &pool.agents)?);
    if json { terminal::print_json(&report) } else { terminal::print(&report.lines()) }
}

/// A machine that is switched off takes seconds to give up on, so they are tried together.
fn probe(client: &Client, agents: &[Agent]) -> Result<Vec<Option<String>>> {
    let mut reasons = vec![None; agents.len()];
    for (agents, reasons) in agents.chunks(PROBES_AT_ONCE).zip(reasons.chunks_mut(PROBES_AT_ONCE)) {
        thread::scope(|scope| {
            agents.iter().zip(reasons).try_for_each(|(agent, reason)| {
                thread::Builder::new().spawn_scoped(scope, || *reason = client.probe(agent)).map(drop)
            })
        })
        .map_err(|error| Failure::new(format!("cannot start a thread: {error}")))?;
    }
    Ok(reasons)
}

impl<'a> Report<'a> {
    fn new(pool: &'a Pool, unreachable: Vec<Option<String>>) -> Self {
        let machine = |(agent, unreachable): (&'a Agent, _)| Machine {
            key: &agent.key,
            address: &agent.address,
            devices: agent.devices.iter().map(|(id, name)| Device { id, name }).collect(),
            holder: agent.holder.as_deref(),
            unreachable,
        };
        let waiting = pool.waiting.iter().map(|it| Waiter { key: &it.key, priority: it.priority, client: &it.client });
        Self { agents: pool.agents.iter().zip(unreachable).map(machine).collect(), waiting: waiting.collect() }
    }

    fn lines(&self) -> Vec<String> {
        let machine = |machine: &Machine| {
            let state = match (&machine.unreachable, machine.holder) {
                (Some(reason), _) => format!("unreachable: it {reason}"),
                (None, Some(holder)) => format!("in use by {holder}"),
                (None, None) => "free".into(),
            };
            let devices: Vec<_> = machine.devices.iter().map(|Device { id, name }| format!("{id} ({name})")).collect();
            [machine.key.into(), machine.address.to_string(), state, devices.join(", ")]
        };
        let mut lines = table(self.agents.iter().map(machine));
        if lines.is_empty() {
            lines.push("no agent is registered".into());
        }
        if !self.waiting.is_empty() {
            let waiter = |it: &Waiter| [it.key.into(), format!("priority {}", it.priority), it.client.into()];
            lines.extend([String::new(), "waiting, in order:".into()]);
            lines.extend(table(self.waiting.iter().map(waiter)));
        }
        lines
    }
}
