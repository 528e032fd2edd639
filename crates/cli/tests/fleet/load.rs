//! Many clients on few agents, while servers are killed. `TENSMITH_TEST_FLEET=full` gives the long form.

use crate::lab::{Lab, Server};
use crate::{eventually, plans};
use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};
use tensmith_remote::client::needs_reload;
use tensmith_remote::fleet::{Client, Url};
use tensmith_runtime::{Error, Result};

/// A worker's parent is its agent, so the first element says which machine ran the job.
const SIGNED: &str = "extern int getppid(void); if (i == 0) { c[0] = getppid(); return; }";
/// What a server may gain between the end of the first quarter and the end.
const SLACK_KIB: u64 = 2048;

/// Marks a machine as in use, in the test's own books, for a time that lies within the lease.
fn job(client: &Client, url: &Url, number: usize, in_use: &Mutex<HashSet<i32>>) -> Result<()> {
    let mut executable = plans::load_with(&*client.open(url)?, SIGNED)?;
    let machine = plans::run(executable.as_mut(), &[0])?[0];
    let was_free = in_use.lock().unwrap().insert(machine);
    assert!(was_free, "the agent {machine} was leased twice");
    thread::sleep(Duration::from_millis(20));
    let index = (number % 4) as i32;
    let result = plans::run(executable.as_mut(), &[0, index]);
    in_use.lock().unwrap().remove(&machine);
    assert_eq!(result?, [machine, 10 * index + 11]);
    Ok(())
}

/// With two trackers, the second is killed half way.
pub fn share(lab: &Lab, mut trackers: Vec<Server>) {
    let is_full = std::env::var_os("TENSMITH_TEST_FLEET").is_some_and(|form| form == "full");
    let (clients, agents, jobs, kills) = if is_full { (50, 8, 2000, 40) } else { (12, 4, 160, 4) };
    let names: Vec<_> = trackers.iter().map(Server::name).collect();
    let count = names.len();
    let starting_at = |first: usize| {
        let mut names = names.clone();
        names.rotate_left(first % count);
        names.join(",")
    };
    let start_agent = |number| lab.agent(&format!("--tracker {} --key pi", starting_at(number)));
    let mut agents: Vec<_> = (0..agents).map(start_agent).collect();
    let (next, done, in_use) = (AtomicUsize::new(0), AtomicUsize::new(0), Mutex::default());
    let (failures, start) = (Mutex::new(Vec::new()), Instant::now());
    // The first agent and the first tracker are never killed. Pages of code, which come and go, are not counted.
    let memory = |agent: &Server, tracker: &Server| [agent, tracker].map(|server| server.process.status("RssAnon"));
    let (mut early, idle_files) = ([0; 2], agents[0].process.open_files());

    thread::scope(|scope| {
        let work = |first| {
            let (client, url) = (lab.client(), format!("tracker://{}/pi/cpu", starting_at(first)).parse().unwrap());
            for number in std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|&number| number < jobs) {
                let outcome = job(&client, &url, number, &in_use);
                failures.lock().unwrap().extend(outcome.err());
                done.fetch_add(1, Relaxed);
            }
        };
        (0..clients).for_each(|first| _ = scope.spawn(move || work(first)));
        for kill in 1..=kills {
            eventually("more jobs to end", || (done.load(Relaxed) >= kill * jobs / (kills + 1)).then_some(()));
            let victim = 1 + kill % (agents.len() - 1);
            agents[victim].process.kill();
            agents[victim] = start_agent(victim);
            if kill == kills / 4 {
                early = memory(&agents[0], &trackers[0]);
            } else if kill == kills / 2 {
                trackers.truncate(1);
            }
        }
    });

    let (failures, late) = (failures.into_inner().unwrap(), memory(&agents[0], &trackers[0]));
    println!("{jobs} jobs in {:.1?}, with {kills} agents killed; {} failed", start.elapsed(), failures.len());
    println!("KiB in an agent and in a tracker: {early:?} after a quarter, {late:?} at the end");
    for error in &failures {
        println!("{error}");
        assert!(matches!(error, Error::Remote { .. }) || needs_reload(error));
        assert!(error.to_string().contains("the agent at 127.0.0.1:"));
    }
    // A killed agent costs the job that it had, and a killed tracker costs none.
    assert!(failures.len() <= kills);
    assert!(late.iter().zip(early).all(|(&late, early)| late <= early + SLACK_KIB));
    eventually("an idle pool", || {
        let pool = lab.pool(&trackers[0]);
        let free = pool.agents.iter().filter(|agent| agent.holder.is_none()).count();
        let is_idle = (pool.agents.len(), free, pool.waiting.len()) == (agents.len(), agents.len(), 0);
        (is_idle && agents[0].process.open_files() <= idle_files).then_some(())
    });
}

#[test]
fn many_clients_share_agents_that_come_and_go() {
    let lab = Lab::new();
    share(&lab, vec![lab.tracker("")]);
}
