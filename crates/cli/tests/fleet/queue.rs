//! Leases, and waiting for them.

use crate::lab::{Lab, QUIET_HOST, Server};
use crate::plans::{assert_looks_up, assert_works, load};
use crate::{assert_has, eventually, failure};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;
use tensmith_remote::fleet::{Client, Event};

/// Three clients queue for the one machine under `pi`, at these trackers in turn.
pub fn assert_served_by_priority_then_arrival(lab: &Lab, trackers: &[&Server]) {
    let held = lab.lease(trackers[0], "").unwrap();
    let (served, places) = (Mutex::new(Vec::new()), Arc::new(Mutex::new(Vec::new())));
    thread::scope(|scope| {
        for (number, priority) in [0, 0, 5].into_iter().enumerate() {
            let (served, told, tracker) = (&served, places.clone(), trackers[number % trackers.len()]);
            let note = move |event: Event| {
                if let Event::Queued { place, waiting } = event {
                    told.lock().unwrap().push((number, place, waiting));
                }
            };
            scope.spawn(move || {
                let client = Client { events: Arc::new(note), ..lab.client() };
                let _device = client.open(&tracker.pi(&format!("priority={priority}")).parse().unwrap()).unwrap();
                served.lock().unwrap().push(number);
            });
            eventually("a place", || places.lock().unwrap().iter().find(|told| told.0 == number).copied());
        }
        let all = [(2, 1, 3), (0, 2, 3), (1, 3, 3)];
        eventually("new places", || all.iter().all(|told| places.lock().unwrap().contains(told)).then_some(()));
        drop(held);
    });
    assert_eq!(*served.lock().unwrap(), [2, 0, 1]);
}

#[test]
fn clients_are_told_their_places_and_served_by_priority_then_arrival() {
    let lab = Lab::new();
    let tracker = lab.tracker("");
    let _agent = lab.member(&tracker, "");
    assert_served_by_priority_then_arrival(&lab, &[&tracker]);
}

#[test]
fn a_machine_in_use_is_refused_to_others_with_the_reason() {
    let lab = Lab::new();
    let tracker = lab.tracker("");
    let agent = lab.member(&tracker, "");
    let direct = || lab.client().open(&agent.cpu().parse().unwrap());
    let held = lab.lease(&tracker, "").unwrap();
    failure(lab.lease(&tracker, "wait=300ms"), &["came free within 300ms", "1 in use"]);
    failure(direct(), &["is leased to", &format!("process {}", std::process::id())]);
    drop(held);

    let (first, second) = (direct().unwrap(), direct().unwrap());
    failure(lab.lease(&tracker, "wait=300ms"), &["came free"]);
    [first, second].into_iter().for_each(|device| assert_works(&*device));
    lab.assert_serves(&tracker);
}

#[test]
fn an_unknown_key_lists_the_known_ones() {
    let lab = Lab::new();
    let tracker = lab.tracker("");
    let _agents = ["rock", "pixel"].map(|key| lab.agent(&format!("--tracker {} --key {key}", tracker.address)));
    failure(lab.lease(&tracker, ""), &["no agent under the key \"pi\"", "its keys are pixel, rock"]);
}

#[test]
fn an_unreachable_agent_is_named_and_passed_over() {
    let lab = Lab::new();
    let tracker = lab.tracker("");
    // As `adb forward` does when its phone is gone, it takes each connection and closes it.
    let forward = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = forward.local_addr().unwrap();
    thread::spawn(move || forward.incoming().for_each(drop));
    let _hidden = lab.member(&tracker, &format!("--advertise {address}"));
    let said = format!("the agent at {address} is registered under \"pi\" but unreachable");
    failure(lab.lease(&tracker, ""), &[&said, "--advertise"]);
    assert_has(&lab.exits(0, &format!("devices --tracker {}", tracker.address)).0, &["unreachable"]);

    let _agent = lab.member(&tracker, "");
    lab.assert_serves(&tracker);
}

/// As when a second phone is given no port of its own.
#[test]
fn an_agent_whose_address_leads_to_another_is_unreachable_and_not_waited_for() {
    let lab = Lab::new();
    let tracker = lab.tracker("");
    let other = lab.agent(&format!("--tracker {} --key rock", tracker.address));
    let _twin = lab.member(&tracker, &format!("--advertise {}", other.address));
    failure(lab.lease(&tracker, ""), &["unreachable", "shares its address with another agent"]);
    let (listing, _) = lab.exits(0, &format!("devices --tracker {}", tracker.address));
    let states: Vec<_> = listing.lines().filter_map(|line| line.split_whitespace().nth(2)).collect();
    assert_eq!(states, ["unreachable:", "free"]);
}

#[test]
fn a_waiting_client_outlasts_trackers_that_are_restarted_in_turn() {
    let lab = Lab::new();
    let mut trackers = [(); 2].map(|()| lab.start(&mut lab.command(&format!("tracker --listen {QUIET_HOST}:0"))));
    let _agents = trackers.each_ref().map(|tracker| lab.member(tracker, ""));
    let held = trackers.each_ref().map(|tracker| lab.lease(tracker, "").unwrap());
    let device = format!("tracker://{},{}/pi/cpu", trackers[0].address, trackers[1].address);
    let mut waiter = lab.spawn(&mut lab.command(&format!("inspect upscale.onnx --target {device}")));
    let has_queued = |times| eventually("a place", || (waiter.log().matches("place 1").count() == times).then_some(()));
    has_queued(1);
    trackers[0].process.kill();
    has_queued(2);
    let restarted = lab.start(&mut lab.command(&format!("tracker --listen {}", trackers[0].address)));
    eventually("its agent", || lab.pool(&restarted).agents.pop());
    trackers[1].process.kill();
    has_queued(3);
    drop(held);
    waiter.succeeds();
}

#[test]
fn every_free_machine_can_be_taken_at_once() {
    let lab = Lab::new();
    let tracker = lab.tracker("");
    let _agents = [(); 3].map(|()| lab.member(&tracker, ""));
    let take_all = || lab.client().open_free(&tracker.pi("").parse().unwrap()).unwrap();
    let _held = lab.lease(&tracker, "").unwrap();
    let free = take_all();
    assert_eq!((free.len(), take_all().len()), (2, 0));
    free.iter().for_each(|device| assert_works(&**device));
}

#[test]
fn a_lease_outlives_its_tracker_and_is_known_to_the_next() {
    let lab = Lab::new();
    let (mut first, second) = (lab.tracker(""), lab.tracker(""));
    let _agent = lab.agent(&format!("--tracker {},{} --key pi", first.address, second.address));
    let mut executable = load(&*lab.lease(&first, "").unwrap()).unwrap();
    first.process.kill();
    assert!(eventually("the agent", || lab.pool(&second).agents.pop()).holder.is_some());
    failure(lab.lease(&second, "wait=100ms"), &["1 in use"]);
    assert_looks_up(executable.as_mut(), 5);
    drop(executable);
    lab.assert_serves(&second);
}
