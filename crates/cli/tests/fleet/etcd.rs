//! Trackers on a real etcd: `etcd` and `etcdctl` from the folder in `TENSMITH_TEST_ETCD`, or else from `PATH`.

use crate::lab::{Lab, Process, QUIET_HOST, exits};
use crate::plans::{assert_looks_up, load};
use crate::{assert_has, eventually, failure, load, queue};
use std::collections::BTreeSet;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;

struct Etcd {
    process: Process,
    command: Command,
    url: String,
}

fn program(name: &str) -> Command {
    Command::new(PathBuf::from(std::env::var_os("TENSMITH_TEST_ETCD").unwrap_or_default()).join(name))
}

impl Etcd {
    /// A missing etcd is reported, and is a failure under CI.
    fn start(lab: &Lab, scheme: &str, flags: &str) -> Option<Self> {
        if program("etcd").arg("--version").output().is_err() {
            assert!(std::env::var_os("CI").is_none(), "etcd is not installed");
            eprintln!("skipped: etcd is not installed");
            return None;
        }
        let ports = [(); 2].map(|()| TcpListener::bind((QUIET_HOST, 0)).unwrap());
        let [client, peer] = ports.map(|port| port.local_addr().unwrap());
        let (url, peer) = (format!("{scheme}://{client}"), format!("http://{peer}"));
        // A disk that stalls for seconds, as after a build, would count as an outage. So nothing is synced.
        let args = format!(
            "--name one --listen-client-urls {url} --advertise-client-urls {url} --listen-peer-urls {peer} \
            --initial-advertise-peer-urls {peer} --initial-cluster one={peer} --unsafe-no-fsync {flags}"
        );
        let mut command = program("etcd");
        command.args(args.split_whitespace()).current_dir(lab.path(""));
        Some(Self { process: Self::launch(lab, &mut command), command, url })
    }

    fn launch(lab: &Lab, command: &mut Command) -> Process {
        let process = lab.spawn(command);
        process.logs("ready to serve client requests");
        process
    }

    fn flag(&self) -> String {
        format!("--etcd {}", self.url)
    }

    fn control(&self, lab: &Lab, args: &str) -> String {
        let mut command = program("etcdctl");
        command.args(["--endpoints", &self.url, "--command-timeout", "30s"]).args(args.split_whitespace());
        exits(0, command.current_dir(lab.path(""))).0
    }

    /// Lets `ann` use the keys under `/lab/`. `flags` are those that `etcdctl` needs to connect.
    fn require_logins(&self, lab: &Lab, flags: &str) {
        for step in [
            "user add root:root-password",
            "user grant-role root root",
            "role add lab",
            "role grant-permission lab --prefix readwrite /lab/",
            "user add ann:hunter2",
            "user grant-role ann lab",
            "auth enable",
        ] {
            self.control(lab, &format!("{flags} {step}"));
        }
    }
}

#[test]
fn two_trackers_keep_one_queue_and_one_outlives_the_other() {
    let lab = Lab::new();
    let Some(etcd) = Etcd::start(&lab, "http", "") else { return };
    let (mut first, second) = (lab.tracker(&etcd.flag()), lab.tracker(&etcd.flag()));
    let agent = lab.member(&first, "");
    queue::assert_served_by_priority_then_arrival(&lab, &[&second, &first]);

    let mut executable = load(&*lab.lease(&second, "").unwrap()).unwrap();
    let holder = format!("(process {})", std::process::id());
    let records = || Some(etcd.control(&lab, "get --prefix /tensmith/1/agents/")).filter(|it| it.contains(&holder));
    assert_has(&eventually("the lease in etcd", records), &[&agent.name()]);
    // Neither the agent nor this client was told of the second tracker, except by the first.
    let mut waiter = lab.spawn(&mut lab.command(&format!("bench upscale.onnx --runs 1 --device {}", first.pi(""))));
    waiter.logs("place 1");
    first.process.kill();
    agent.process.logs(&format!("with the tracker at {}", second.address));
    assert_looks_up(executable.as_mut(), 5);
    drop(executable);
    waiter.succeeds();
    let keys = || etcd.control(&lab, "get --prefix --keys-only /tensmith/").split_whitespace().count();
    eventually("only one tracker's and one agent's keys", || (keys() == 2).then_some(()));
}

#[test]
fn an_outage_of_etcd_is_explained_spares_leases_and_mends_itself() {
    let lab = Lab::new();
    let Some(mut etcd) = Etcd::start(&lab, "http", "") else { return };
    let (tracker, twin) = (lab.tracker(&etcd.flag()), lab.tracker(&etcd.flag()));
    let agent = lab.member(&tracker, "");
    let mut executable = load(&*lab.lease(&tracker, "").unwrap()).unwrap();
    etcd.process.freeze();
    failure(lab.lease(&tracker, ""), &["cannot serve", &etcd.url]);
    assert_looks_up(executable.as_mut(), 5);
    drop(executable);

    // Trackers that answer but cannot serve are passed over, however many there are.
    twin.process.logs("connecting again");
    let sound = lab.tracker("");
    let all = format!("{},{},{}", tracker.address, twin.address, sound.address);
    lab.agent(&format!("--tracker {all} --key pi")).process.logs(&format!("with the tracker at {}", sound.address));
    let _other = lab.member(&sound, "");
    assert_has(&lab.exits(0, &format!("devices --tracker {all}")).0, &["free"]);
    lab.exits(0, &format!("inspect upscale.onnx --target tracker://{all}/pi/cpu"));

    etcd.process.kill();
    etcd.process = Etcd::launch(&lab, &mut etcd.command);
    tracker.process.logs("connected again");
    eventually("a lease", || lab.lease(&tracker, "").ok());
    lab.assert_serves(&tracker);
    for outage in agent.process.log().split("registered under") {
        let complaints: Vec<_> = outage.lines().filter(|line| line.contains("not registered")).collect();
        assert_eq!(BTreeSet::from_iter(&complaints).len(), complaints.len(), "{outage}");
    }
}

#[test]
fn etcd_is_reached_with_certificates_and_a_login() {
    let lab = Lab::new();
    let make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    let leaf =
        format!("-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:{QUIET_HOST} -addext basicConstraints=CA:FALSE");
    for (name, more) in [("ca", ""), ("other", ""), ("leaf", &leaf[..])] {
        let args = format!("{make} -subj /CN={name} -keyout {name}.key -out {name}.pem {more}");
        exits(0, Command::new("openssl").args(args.split_whitespace()).current_dir(lab.path("")));
    }
    let flags = "--cert-file leaf.pem --key-file leaf.key --trusted-ca-file ca.pem --client-cert-auth --bcrypt-cost 4";
    let Some(etcd) = Etcd::start(&lab, "https", flags) else { return };
    etcd.require_logins(&lab, "--cacert ca.pem --cert leaf.pem --key leaf.key");

    let tracker = |flags: &str, password: &str| {
        let mut command = lab.command(&format!("tracker --listen 0 {} --etcd-user ann {flags}", etcd.flag()));
        command.env("TENSMITH_ETCD_PASSWORD", password);
        command
    };
    let tls = "--etcd-ca ca.pem --etcd-cert leaf.pem --etcd-key leaf.key";
    for (flags, password, said) in [
        ("--etcd-ca other.pem", "hunter2", "invalid peer certificate"),
        ("--etcd-ca absent.pem", "hunter2", "cannot be read"),
        ("--etcd-ca ca.pem", "hunter2", "--etcd-cert"),
        (tls, "hunter22", "invalid user ID or password"),
        (tls, "hunter2", "permission denied"),
    ] {
        let (_, stderr) = exits(1, &mut tracker(flags, password));
        println!("{stderr}");
        assert!(stderr.contains(said) && !stderr.contains("hunter2"), "{stderr}");
    }
    let (_, stderr) = lab.exits(2, &format!("tracker --listen 0 {}", etcd.flag().replace("//", "//ann:hunter2@")));
    assert!(stderr.contains("cannot hold a login") && !stderr.contains("hunter2"), "{stderr}");

    let tracker = lab.start(&mut tracker(&format!("{tls} --etcd-prefix /lab/"), "hunter2"));
    let _agent = lab.member(&tracker, "");
    lab.assert_serves(&tracker);
}

#[test]
fn a_tracker_whose_token_is_refused_logs_in_again_and_keeps_its_records() {
    // etcd forgets its own tokens when logins are turned off, and any change to a role outdates a signed one.
    for (tokens, steps) in [
        ("simple", &["--user root:root-password auth disable", "auth enable"][..]),
        ("jwt,sign-method=HS256,priv-key=signing.key", &["--user root:root-password role add other"]),
    ] {
        let lab = Lab::new();
        std::fs::write(lab.path("signing.key"), "any text will do").unwrap();
        let Some(etcd) = Etcd::start(&lab, "http", &format!("--bcrypt-cost 4 --auth-token {tokens}")) else { return };
        etcd.require_logins(&lab, "");
        let mut command =
            lab.command(&format!("tracker --listen 0 {} --etcd-user ann --etcd-prefix /lab", etcd.flag()));
        let tracker = lab.start(command.env("TENSMITH_ETCD_PASSWORD", "hunter2"));
        let own_key = || etcd.control(&lab, "--user ann:hunter2 get --prefix --keys-only /lab/1/trackers/");
        let before = own_key();
        assert_has(&before, &["/lab/1/trackers/"]);

        for step in steps {
            etcd.control(&lab, step);
        }
        let _agent = lab.member(&tracker, "");
        lab.assert_serves(&tracker);
        assert_eq!(own_key(), before, "{tokens}: {}", tracker.process.log());
    }
}

#[test]
fn a_tracker_passes_over_a_member_that_is_down_and_replaces_a_lease_that_is_lost() {
    let lab = Lab::new();
    let Some(etcd) = Etcd::start(&lab, "http", "") else { return };
    // It takes connections, and never answers.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let tracker = lab.tracker(&format!("--etcd {},{}", silent.local_addr().unwrap(), etcd.url));
    let lease = || etcd.control(&lab, "lease list").split_whitespace().last().unwrap().to_owned();
    let first = lease();
    etcd.control(&lab, &format!("lease revoke {first}"));
    tracker.process.logs("it has expired");
    tracker.process.logs("connected again");
    assert_ne!(lease(), first);
    let _agent = lab.member(&tracker, "");
    lab.assert_serves(&tracker);
}

#[test]
fn many_clients_share_agents_while_one_of_two_trackers_is_killed() {
    let lab = Lab::new();
    let Some(etcd) = Etcd::start(&lab, "http", "") else { return };
    load::share(&lab, vec![lab.tracker(&etcd.flag()), lab.tracker(&etcd.flag())]);
}
