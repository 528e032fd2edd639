//! A folder with a secret of its own, and the servers that are started in it.

use crate::{PATIENCE, eventually, plans};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tensmith_remote::fleet::Client;
use tensmith_remote::fleet::messages::Pool;
use tensmith_remote::net::{Address, Secret, SecretSource, random_id};
use tensmith_runtime::{Device, Result};

/// For a port that is let go and then taken again. On 127.0.0.1, another test's server could be given it meanwhile.
pub const QUIET_HOST: &str = "127.0.0.2";

pub struct Lab {
    folder: tempfile::TempDir,
    pub secret: String,
    started: AtomicUsize,
}

/// A process whose output goes to a file. It is killed when this is dropped.
pub struct Process {
    child: Child,
    log: PathBuf,
}

pub struct Server {
    pub process: Process,
    pub address: Address,
}

impl Lab {
    pub fn new() -> Self {
        let secret = (0..3).map(|_| random_id().unwrap()).collect();
        let lab = Self { folder: tempfile::tempdir().unwrap(), secret, started: AtomicUsize::new(0) };
        fs::write(lab.path("upscale.onnx"), include_bytes!("../../../../examples/upscale.onnx")).unwrap();
        fs::write(lab.path("picture.png"), include_bytes!("../../../../examples/picture.png")).unwrap();
        lab
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// It finds no OpenCL driver, as loading one is most of the cost of starting.
    pub fn command(&self, args: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tensmith"));
        command.args(args.split_whitespace()).current_dir(self.folder.path()).env_remove("TENSMITH_DEVICE");
        command.env("TENSMITH_SECRET", &self.secret).env("XDG_CONFIG_HOME", self.path("config"));
        command.env("TENSMITH_CACHE", self.path("cache")).env("TENSMITH_OPENCL", "absent.so");
        command
    }

    /// Its stdout and its stderr.
    #[track_caller]
    pub fn exits(&self, code: i32, args: &str) -> (String, String) {
        exits(code, &mut self.command(args))
    }

    pub fn spawn(&self, command: &mut Command) -> Process {
        let log = self.path(&format!("{}.log", self.started.fetch_add(1, Relaxed)));
        let file = File::create(&log).unwrap();
        let child = command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap();
        Process { child, log }
    }

    pub fn start(&self, command: &mut Command) -> Server {
        let process = self.spawn(command);
        let line = process.logs(" listening on ");
        Server { address: line.rsplit(' ').next().unwrap().parse().unwrap(), process }
    }

    pub fn agent(&self, flags: &str) -> Server {
        self.start(&mut self.command(&format!("serve --listen 127.0.0.1:0 {flags}")))
    }

    pub fn tracker(&self, flags: &str) -> Server {
        self.start(&mut self.command(&format!("tracker --listen 127.0.0.1:0 {flags}")))
    }

    /// Registered under `pi`.
    pub fn member(&self, tracker: &Server, flags: &str) -> Server {
        self.agent(&format!("--tracker {} --key pi {flags}", tracker.address))
    }

    pub fn client(&self) -> Client {
        let secret = Secret::find(&SecretSource::Text(self.secret.clone())).unwrap();
        Client { threads: Some(1), timeout: Some(PATIENCE), ..Client::new(secret) }
    }

    /// The CPU of a machine under `pi`.
    pub fn lease(&self, tracker: &Server, terms: &str) -> Result<Arc<dyn Device>> {
        self.client().open(&tracker.pi(terms).parse()?)
    }

    pub fn pool(&self, tracker: &Server) -> Pool {
        self.client().pool(std::slice::from_ref(&tracker.address)).unwrap()
    }

    /// The next client gets a machine, and a right result.
    pub fn assert_serves(&self, tracker: &Server) {
        plans::assert_works(&*self.lease(tracker, "").unwrap());
    }
}

#[track_caller]
pub fn exits(code: i32, command: &mut Command) -> (String, String) {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let (stdout, stderr) = (String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap());
    assert_eq!(status.code(), Some(code), "{:?}\n{stdout}{stderr}", command.get_args());
    (stdout, stderr)
}

impl Server {
    pub fn cpu(&self) -> String {
        format!("remote://{}/cpu", self.address)
    }

    pub fn pi(&self, terms: &str) -> String {
        format!("tracker://{}/pi/cpu?{terms}", self.address)
    }

    pub fn name(&self) -> String {
        self.address.to_string()
    }
}

impl Process {
    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    /// Waits for a whole line that holds `text`.
    #[track_caller]
    pub fn logs(&self, text: &str) -> String {
        let is_it = |line: &&str| line.contains(text) && line.ends_with('\n');
        eventually(text, || self.log().split_inclusive('\n').find(is_it).map(|line| line.trim_end().into()))
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Returns once every thread has stopped. The signal wakes only one, and until that runs the others still serve.
    pub fn freeze(&self) {
        let pid = Pid::from_child(&self.child);
        kill_process(pid, Signal::STOP).unwrap();
        let (_, status) = waitpid(Some(pid), WaitOptions::UNTRACED).unwrap().unwrap();
        assert!(status.stopped(), "{status:?}");
    }

    pub fn thaw(&self) {
        kill_process(Pid::from_child(&self.child), Signal::CONT).unwrap();
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    pub fn succeeds(&mut self) {
        assert!(eventually("its end", || self.child.try_wait().unwrap()).success());
    }

    /// A number from `/proc/ID/status`, such as `Threads`, or `RssAnon` in KiB.
    pub fn status(&self, field: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        line.unwrap().split_whitespace().next().unwrap().parse().unwrap()
    }

    pub fn open_files(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.id())).unwrap().count()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            println!("the end of {:?}:\n{}", self.log, lines[lines.len().saturating_sub(12)..].join("\n"));
        }
    }
}
