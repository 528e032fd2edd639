//! Each fault has its own message, frees the lease, and leaves the agent serving.

use crate::lab::{Lab, Server};
use crate::plans::*;
use crate::proxy::Proxy;
use crate::{assert_has, eventually, failure};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::Duration;
use tensmith_plan::{Backend, Buffer, Plan, Role};
use tensmith_remote::client::needs_reload;
use tensmith_remote::fleet::messages::{Admission, Answer, Ask, Outcome, Purpose, Visit, Want};
use tensmith_remote::fleet::{Client, Trackers};
use tensmith_remote::net::{Service, dial};
use tensmith_remote::protocol::Channel;
use tensmith_runtime::{Device, Error};

const PART_BYTES: usize = 300_000;

fn one_machine() -> (Lab, Server, Server) {
    let lab = Lab::new();
    let tracker = lab.tracker("");
    let agent = lab.member(&tracker, "");
    (lab, tracker, agent)
}

/// With a constant for each seed, which no kernel reads.
fn heavy(device: &dyn Device, seeds: std::ops::Range<i32>) -> Plan {
    let mut plan = lookup_with(device, "");
    let constant = |seed| Buffer { role: Role::Constant(vector(&[seed; PART_BYTES / 4])), bytes: PART_BYTES.into() };
    plan.buffers.extend(seeds.map(constant));
    plan
}

/// A kernel that writes its process's id to a file, and then never ends.
fn endless(lab: &Lab) -> String {
    let write = r#"extern int getpid(void); fprintf(file, "%d\n", getpid()); fclose(file);"#;
    format!(r#"FILE *file = fopen({:?}, "w"); {write} while (a[i]) {{}}"#, lab.path("worker"))
}

fn endless_worker(lab: &Lab) -> u32 {
    eventually("the kernel", || std::fs::read_to_string(lab.path("worker")).ok()?.strip_suffix('\n')?.parse().ok())
}

fn assert_ends(process: u32) {
    let is_alive = || std::fs::read_to_string(format!("/proc/{process}/stat")).is_ok_and(|stat| !stat.contains(") Z"));
    eventually("the worker's end", || (!is_alive()).then_some(()));
}

#[test]
fn a_kernel_that_crashes_is_named_with_its_signal_its_output_and_its_agent() {
    let (lab, tracker, agent) = one_machine();
    let device = lab.lease(&tracker, "").unwrap();
    let mut executable = load_with(&*device, r#"puts("last words"); c[i + (1L << 58)] = 1;"#).unwrap();
    let parts = ["killed by SIG", "kernel add (Add shift)", "last words", &agent.name()];
    let error = failure(run(executable.as_mut(), &[1]), &parts);
    assert!(matches!(error, Error::Lost { .. }) && !needs_reload(&error));
    lab.assert_serves(&tracker);
    assert_works(&*device);
}

#[test]
fn a_kernel_that_does_not_build_comes_back_with_its_log() {
    let (lab, tracker, agent) = one_machine();
    let device = lab.lease(&tracker, "").unwrap();
    assert!(matches!(failure(load_with(&*device, "nonsense;"), &["nonsense", &agent.name()]), Error::Build(_)));
    assert_works(&*device);
}

/// The timeout is longer than the silence that marks a dead agent, so this needs the agent's heartbeats too.
#[test]
fn a_kernel_that_never_ends_is_stopped() {
    let (lab, tracker, _agent) = one_machine();
    let client = Client { timeout: Some(Duration::from_secs(12)), ..lab.client() };
    let device = client.open(&tracker.pi("").parse().unwrap()).unwrap();
    let mut executable = load_with(&*device, &endless(&lab)).unwrap();
    let error = failure(run(executable.as_mut(), &[1]), &["timed out after 12s", "kernel add (Add shift)"]);
    assert!(matches!(error, Error::Lost { .. }));
    assert_ends(endless_worker(&lab));
    lab.assert_serves(&tracker);
}

#[test]
fn a_lease_expires_in_a_call_or_between_calls() {
    let (lab, tracker, agent) = one_machine();
    // Once its kernels are in the cache, a short lease is long enough to load them.
    load_with(&*lab.lease(&tracker, "").unwrap(), &endless(&lab)).unwrap();
    for is_idle in [false, true] {
        let mut executable = load_with(&*lab.lease(&tracker, "lease=4s").unwrap(), &endless(&lab)).unwrap();
        if is_idle {
            lab.assert_serves(&tracker);
        }
        let error = failure(run(executable.as_mut(), &[1]), &["lease of 4s", "expired", &agent.name(), "?lease="]);
        assert!(matches!(error, Error::Remote { .. }));
        assert_ends(endless_worker(&lab));
    }
    agent.process.logs("came to the end of its lease");
    lab.assert_serves(&tracker);
}

#[test]
fn a_client_that_vanishes_takes_its_kernel_and_its_lease_along() {
    let lab = Lab::new();
    let tracker = lab.tracker("");
    let (proxy, agent) = Proxy::member(&lab, &tracker, "");
    let mut executable = load_with(&*lab.lease(&tracker, "").unwrap(), &endless(&lab)).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| failure(run(executable.as_mut(), &[1]), &["closed the connection"]));
        endless_worker(&lab);
        proxy.cut();
    });
    agent.process.logs("vanished in the middle of a call");
    assert_ends(endless_worker(&lab));
    lab.assert_serves(&tracker);
}

#[test]
fn a_killed_agent_is_reported_with_its_address_and_leaves_no_worker() {
    let (lab, tracker, mut agent) = one_machine();
    let device = lab.lease(&tracker, "wait=1s").unwrap();
    let mut executable = load_with(&*device, &endless(&lab)).unwrap();
    let said = format!("the agent at {} closed the connection while running the model", agent.address);
    thread::scope(|scope| {
        scope.spawn(|| assert!(matches!(failure(run(executable.as_mut(), &[1]), &[&said]), Error::Remote { .. })));
        endless_worker(&lab);
        agent.process.kill();
    });
    assert_ends(endless_worker(&lab));
    tracker.process.logs("is no longer registered");
    failure(load(&*device), &["no agent under the key", &said]);
}

#[test]
fn an_agent_that_freezes_is_given_up_and_comes_back_when_it_thaws() {
    let (lab, tracker, agent) = one_machine();
    let mut executable = load(&*lab.lease(&tracker, "").unwrap()).unwrap();
    agent.process.freeze();
    failure(run(executable.as_mut(), &[1]), &[&agent.name(), "was silent for 10s"]);
    tracker.process.logs("did not answer in time, and is no longer registered");
    agent.process.thaw();
    eventually("the agent", || lab.pool(&tracker).agents.pop());
    lab.assert_serves(&tracker);
}

#[test]
fn a_cut_upload_is_resumed_and_a_second_run_uploads_nothing() {
    let lab = Lab::new();
    let tracker = lab.tracker("");
    let (proxy, agent) = Proxy::member(&lab, &tracker, "");
    let upload = || {
        let before = proxy.state().sent.len();
        let device = lab.lease(&tracker, "")?;
        assert_looks_up(device.load(heavy(&*device, 0..20), &|_, _| {})?.as_mut(), 5);
        Ok(proxy.state().sent.len() - before)
    };
    proxy.state().cut_at = Some(17 * PART_BYTES);
    failure(upload(), &[&agent.name(), "closed the connection while uploading the model"]);
    agent.process.logs("vanished in the middle of a call");
    assert!((3 * PART_BYTES..10 * PART_BYTES).contains(&upload().unwrap()));
    // What is left is the handshake, the list of hashes and the calls.
    assert!(upload().unwrap() < 4000);

    for entry in lab.path("cache/uploads").read_dir().unwrap() {
        std::fs::write(entry.unwrap().path(), "damaged on disk").unwrap();
    }
    assert!(upload().unwrap() > 20 * PART_BYTES);
}

/// A tunnel takes a whole request at once and passes it on slowly, so its sender would take the agent for dead.
#[test]
fn an_agent_shows_that_it_lives_while_an_upload_is_on_its_way() {
    let lab = Lab::new();
    let tracker = lab.tracker("");
    let (proxy, _agent) = Proxy::member(&lab, &tracker, "");
    proxy.state().stall_at = Some(PART_BYTES / 2);
    let device = lab.lease(&tracker, "").unwrap();
    assert_looks_up(device.load(heavy(&*device, 0..1), &|_, _| {}).unwrap().as_mut(), 5);
    assert!(proxy.state().stall_at.is_none());
}

#[test]
fn the_store_keeps_to_its_limit_and_a_larger_model_still_loads() {
    let lab = Lab::new();
    let agent = lab.agent("--store-mib 1");
    let device = lab.client().open(&agent.cpu().parse().unwrap()).unwrap();
    assert_looks_up(device.load(heavy(&*device, 0..10), &|_, _| {}).unwrap().as_mut(), 5);
    let sizes = lab.path("cache/uploads").read_dir().unwrap().map(|entry| entry.unwrap().metadata().unwrap().len());
    assert!((PART_BYTES as u64..=1 << 20).contains(&sizes.sum()));
}

#[test]
fn nothing_travels_in_the_clear_and_a_flipped_bit_is_caught() {
    let lab = Lab::new();
    let tracker = lab.tracker("");
    let (proxy, agent) = Proxy::member(&lab, &tracker, "");
    lab.assert_serves(&tracker);
    let sent = String::from_utf8_lossy(&proxy.state().sent).into_owned();
    assert!(sent.starts_with("tensmith") && !sent.contains("volatile") && !sent.contains(&lab.secret));

    let device = lab.lease(&tracker, "").unwrap();
    let sent = proxy.state().sent.len();
    proxy.state().flip_at = Some(sent + 20);
    failure(load(&*device), &["closed the connection"]);
    agent.process.logs("damaged or forged");
    lab.assert_serves(&tracker);
}

#[test]
fn code_for_another_machine_is_refused() {
    let (lab, tracker, agent) = one_machine();
    lab.exits(0, "build upscale.onnx --target mali-g52 -o mali.tsm");
    let (_, stderr) = lab.exits(1, &format!("run mali.tsm --input picture.png --device {}", tracker.pi("")));
    assert_has(&stderr, &["OpenCL", "tensmith build", &format!("tracker://{}/pi/cpu", tracker.address)]);

    let device = lab.lease(&tracker, "").unwrap();
    let mut plan = lookup_with(&*device, "");
    plan.target.backend = Backend::Cuda { sm: 80 };
    failure(device.load(plan, &|_, _| {}), &["made for cuda (sm_80)", &agent.name()]);
    assert_works(&*device);
}

#[test]
fn random_bytes_and_other_versions_are_turned_away() {
    let (lab, tracker, agent) = one_machine();
    let noise: Vec<_> = (1..5000u32).map(|i| (i.wrapping_mul(2_654_435_761) >> 13) as u8).collect();
    let later = [&b"tensmith"[..], &[9, 0, 9, 0], b"9.8.7               "].concat();
    for server in [&agent, &tracker] {
        let send = |make: &dyn Fn(&[u8]) -> Vec<u8>, logged| {
            let (mut stream, mut greeting) = (TcpStream::connect(server.name()).unwrap(), [0; 32]);
            stream.read_exact(&mut greeting).unwrap();
            let _ = stream.write_all(&make(&greeting));
            server.process.logs(logged)
        };
        send(&|_| noise.clone(), "does not speak Tensmith's protocol");
        send(&|greeting| [greeting, &[255, 255], &noise].concat(), "its handshake has 65535 bytes");
        send(&|greeting| [greeting, &[48, 0], &noise].concat(), "has another secret");
        assert_has(&send(&|_| later.clone(), "version 9 of the protocol (Tensmith 9.8.7)"), &["speaks version 2"]);
    }
    lab.assert_serves(&tracker);
}

#[test]
fn an_oversized_frame_ends_its_lease() {
    let (lab, tracker, agent) = one_machine();
    let (secret, time) = (lab.client().secret, Duration::from_secs(3600));
    let mut queue = Trackers::new(std::slice::from_ref(&tracker.address)).dial(&secret).unwrap();
    queue.say(&Ask::Lease(Want { client: "ann".into(), key: "pi".into(), priority: 0, wait: time })).unwrap();
    let Answer::Granted { ticket, address } = queue.hear().unwrap() else { panic!("the machine is free") };
    let mut wire = dial(&address, Service::Agent, &secret).unwrap();
    let mut channel = Channel::new(&mut wire);
    channel.say(&Visit { client: "ann".into(), purpose: Purpose::Lease { ticket, time }, timeout: time }).unwrap();
    assert!(matches!(channel.hear().unwrap(), Admission::Admitted));
    queue.say(&Ask::Outcome(Outcome::Admitted)).unwrap();

    let (mut greeting, mut reply) = ([0; 32], Vec::new());
    wire.read_exact(&mut greeting).unwrap();
    wire.write_all(&[&greeting[..], &[255; 4]].concat()).unwrap();
    wire.read_to_end(&mut reply).unwrap();
    const SAID: &str = "sent a frame of 4294967295 bytes (the limit is 67108864)";
    assert_has(&String::from_utf8_lossy(&reply), &[SAID]);
    agent.process.logs(SAID);

    let mut other = Trackers::new(std::slice::from_ref(&tracker.address)).dial(&secret).unwrap();
    other.wire().write_all(&[255; 4]).unwrap();
    failure(other.hear(), &[SAID]);
    lab.assert_serves(&tracker);
}
