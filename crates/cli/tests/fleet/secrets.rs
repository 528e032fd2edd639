//! Who gets in.

use crate::lab::{Lab, exits};
use crate::{PATIENCE, assert_has, eventually, failure, plans};
use std::fs;
use std::io::Read;
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;

#[test]
fn a_wrong_secret_is_named_at_both_ends_and_never_shown() {
    let (lab, other) = (Lab::new(), Lab::new());
    let tracker = lab.tracker("");
    let agent = lab.member(&tracker, "");
    for (server, device) in [(&agent, agent.cpu()), (&tracker, tracker.pi(""))] {
        let (_, stderr) = other.exits(1, &format!("run upscale.onnx --input picture.png --device {device}"));
        assert_has(&stderr, &[&server.name(), "authentication failed", "TENSMITH_SECRET"]);
        server.process.logs("has another secret");
        let all = stderr + &server.process.log();
        assert!(!all.contains(&lab.secret) && !all.contains(&other.secret));
    }
    let (_, stderr) = other.exits(1, &format!("serve --listen 0 --tracker {} --key pi", tracker.address));
    assert_has(&stderr, &["the tracker at", "authentication failed"]);
    lab.assert_serves(&tracker);
}

#[test]
fn with_no_secret_a_server_makes_one_and_a_client_asks_for_it() {
    let (lab, other) = (Lab::new(), Lab::new());
    let agent = lab.start(lab.command("serve --listen 0").env_remove("TENSMITH_SECRET"));
    assert!(agent.name().starts_with("127.0.0.1:"));
    let path = lab.path("config/tensmith/secret");
    let secret = fs::read_to_string(&path).unwrap();
    assert_eq!((secret.trim().len(), path.metadata().unwrap().permissions().mode() & 0o777), (64, 0o600));
    assert!(agent.process.log().contains(path.to_str().unwrap()) && !agent.process.log().contains(secret.trim()));

    let list = format!("devices --agent {}", agent.address);
    exits(0, lab.command(&list).env_remove("TENSMITH_SECRET"));
    assert_has(&exits(1, other.command(&list).env_remove("TENSMITH_SECRET")).1, &["none is set", "--secret-file"]);
    other.exits(0, &format!("{list} --secret-file {}", path.display()));
}

#[test]
fn a_weak_secret_is_refused() {
    let lab = Lab::new();
    for weak in ["hunter2", "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa", "password123password123password123"] {
        for command in ["serve", "tracker"] {
            let (_, stderr) = exits(1, lab.command(&format!("{command} --listen 0")).env("TENSMITH_SECRET", weak));
            assert!(stderr.contains("too weak") && !stderr.contains(weak), "{stderr}");
        }
    }
}

#[test]
fn an_agent_and_a_tracker_are_not_taken_for_each_other() {
    let lab = Lab::new();
    let (tracker, agent) = (lab.tracker(""), lab.agent(""));
    failure(lab.client().open(&tracker.cpu().parse().unwrap()), &["is in fact a tracker"]);
    failure(lab.lease(&agent, ""), &["is in fact an agent"]);
}

#[test]
fn strangers_get_a_fixed_share_and_lock_nobody_out() {
    let lab = Lab::new();
    let agent = lab.agent("");
    let connect = |_| {
        let mut stream = TcpStream::connect(agent.name()).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.read_exact(&mut [0; 32]).unwrap();
        stream
    };
    let strangers: Vec<_> = (0..200).map(connect).collect();
    assert!(agent.process.open_files() < 170);
    plans::assert_works(&*lab.client().open(&agent.cpu().parse().unwrap()).unwrap());
    for mut stream in strangers {
        assert_eq!(stream.read(&mut [0]).unwrap(), 0);
    }
    eventually("their threads to end", || (agent.process.status("Threads") == 1).then_some(()));
    assert!(agent.process.log().lines().count() < 40);
}
