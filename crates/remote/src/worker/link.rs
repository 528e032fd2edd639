//! Starts a worker, and is the client's link to it.

use super::board::Board;
use super::output::Output;
use super::process::Process;
use super::report::{self, End};
use super::{Launcher, Stop};
use crate::client::{Call, Link};
use crate::protocol::Broken;
use crate::socket::{CHECK_EVERY, Patience, Socket};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tensmith_runtime::{Activity, Cache, Error, Result, Watch, doctor};

/// How long a program may take to greet where there is no timeout. One that is not a worker may never do so.
const GREETING_TIME: Duration = Duration::from_secs(60);
/// How long a worker whose socket has closed is given to end, so that its own status is the one reported.
const DYING_TIME: Duration = Duration::from_secs(2);

pub(super) type WorkerLink = Socket<UnixStream, Worker>;

pub(super) struct Worker {
    process: Process,
    board: Board,
    output: Arc<Output>,
    launcher: Launcher,
    stop: Stop,
    greeted: bool,
    /// When the call in hand began, how long it may take, and where its output starts.
    began: Instant,
    allowed: Option<Duration>,
    output_start: u64,
}

impl WorkerLink {
    pub fn start(launcher: &Launcher, cache: &Cache, stop: &Stop) -> Result<Box<dyn Link>> {
        match Self::spawn(launcher, cache, stop.clone()) {
            Ok(link) => Ok(Box::new(link)),
            Err(error) => Err(report::not_started(launcher, &error)),
        }
    }

    fn spawn(launcher: &Launcher, cache: &Cache, stop: Stop) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        let board = Board::share(&ours)?;
        let (output, writer) = Output::capture()?;
        let mut command = Command::new(&launcher.program);
        command.args(&launcher.args).envs(doctor::worker_environment(cache));
        // A worker has no use for it, and what it prints goes into messages.
        command.env_remove(crate::net::SECRET_VARIABLE);
        if let Cache::At(folder) = cache {
            command.env("TENSMITH_CACHE", folder);
        }
        if *cache == Cache::Off {
            // Drivers have caches of their own, which a tuner's candidates would fill.
            command.envs([("POCL_KERNEL_CACHE", "0"), ("CUDA_CACHE_DISABLE", "1")]);
        }
        command.stdin(OwnedFd::from(theirs)).stdout(writer.try_clone()?).stderr(writer);
        let (process, launcher, began) = (Process::spawn(command)?, launcher.clone(), Instant::now());
        Self::new(
            ours,
            Worker { process, board, output, launcher, stop, greeted: false, began, allowed: None, output_start: 0 },
        )
    }
}

impl Patience for Worker {
    fn allow(&mut self, _: Duration) -> io::Result<Option<Duration>> {
        if self.stop.is_set() {
            return Err(io::Error::other("its client has gone"));
        }
        if self.process.has_ended() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let left = self.allowed.map_or(Some(CHECK_EVERY), |allowed| allowed.checked_sub(self.began.elapsed()));
        Ok(Some(left.ok_or(io::ErrorKind::TimedOut)?.min(CHECK_EVERY)))
    }
}

impl Link for WorkerLink {
    fn begin(&mut self) {
        let worker = &mut self.patience;
        let is_greeting = !std::mem::replace(&mut worker.greeted, true);
        worker.allowed = worker.launcher.timeout.or(is_greeting.then_some(GREETING_TIME));
        worker.began = Instant::now();
        worker.output_start = worker.output.position();
    }

    fn complete(&mut self, error: Option<&mut Error>) {
        let worker = &self.patience;
        worker.board.note(Activity::Idle);
        worker.output.flush();
        if let Some(Error::Driver(cause) | Error::Lost { cause, .. }) = error {
            *cause += &report::quote(&worker.output.since(worker.output_start));
        }
    }

    fn show_output(&mut self) {
        self.patience.output.show();
    }

    fn has_ended(&mut self) -> bool {
        self.patience.process.has_ended()
    }

    fn explain(&mut self, broken: Broken, call: &Call) -> Error {
        let worker = &mut self.patience;
        let died = matches!(broken, Broken::Closed) && worker.process.ends_within(DYING_TIME);
        let status = worker.process.kill();
        let end = match (broken, worker.allowed) {
            _ if died => End::Died(status),
            (Broken::TimedOut, Some(allowed)) if worker.began.elapsed() >= allowed => End::TimedOut(allowed),
            (broken, _) => End::Broke(broken),
        };
        let queued = worker.board.queued().map(|label| format!("running {label}"));
        let doing = queued.or_else(|| call.labels.describe(worker.board.activity()));
        report::lost(&end, call, doing.as_deref().unwrap_or(call.doing), &worker.output.since(0), &worker.launcher)
    }
}
