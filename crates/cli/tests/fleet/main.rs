//! Real agents and trackers, each a process of its own on a loopback port that the system picks.

mod commands;
mod etcd;
mod faults;
mod lab;
mod load;
mod messages;
#[allow(unused_imports)]
#[path = "../remote/plans.rs"]
mod plans;
mod proxy;
mod queue;
mod secrets;
mod tuning;

use std::thread;
use std::time::{Duration, Instant};
use tensmith_runtime::{Error, Result};

/// Longer than any deadline of the product's that a test meets, so that only a hang passes it.
const PATIENCE: Duration = Duration::from_secs(60);

/// Asks until there is an answer.
#[track_caller]
fn eventually<T>(what: &str, mut ask: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(answer) = ask() {
            return answer;
        }
        assert!(start.elapsed() < PATIENCE, "waited in vain for {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "expected {part:?} in:\n{text}");
    }
}

/// The error of a call that must fail, whose message or help must hold each of `parts`.
#[track_caller]
fn failure<T>(result: Result<T>, parts: &[&str]) -> Error {
    let Err(error) = result else { panic!("it succeeded, but should have said {parts:?}") };
    let text = format!("{error}\n  help: {}", error.help().unwrap_or("none"));
    println!("{text}");
    assert_has(&text, parts);
    error
}
