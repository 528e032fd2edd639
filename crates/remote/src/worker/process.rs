//! The life of a worker, as its parent sees it.

use crate::client::Owner;
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

/// How long to wait for a killed worker. One that is stuck inside a kernel driver may never go.
const KILL_WAIT: Duration = Duration::from_secs(2);

pub(super) struct Process {
    /// Present until it is killed.
    child: Option<Child>,
    owner: Owner,
}

impl Process {
    /// The worker leads a new process group. So one signal ends it and the compilers that it started, and Ctrl-C in a
    /// terminal reaches only the parent.
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        Ok(Self { child: Some(command.process_group(0).spawn()?), owner: Owner::this_process() })
    }

    pub fn has_ended(&self) -> bool {
        !matches!(self.peek(), Ok(false))
    }

    /// Whether it has ended. It is not reaped, so that its id cannot pass to another process before `kill` uses it.
    /// This fails in a program that reaps its children by other means, or ignores `SIGCHLD`.
    fn peek(&self) -> Result<bool, Errno> {
        let pid = Pid::from_child(self.child.as_ref().ok_or(Errno::CHILD)?);
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pid(pid), options).map(|status| status.is_some())
    }

    /// Whether it ends by itself within this time.
    pub fn ends_within(&self, time: Duration) -> bool {
        let start = Instant::now();
        while !self.has_ended() {
            if start.elapsed() >= time {
                return false;
            }
            std::thread::sleep(start.elapsed() / 4 + Duration::from_micros(100));
        }
        true
    }

    /// Ends the whole group and reaps the worker. Gives how it ended, where that can be known.
    pub fn kill(&mut self) -> Option<ExitStatus> {
        self.owner.check().ok()?;
        self.peek().ok()?;
        let child = self.child.as_mut()?;
        // Neither can fail in a way that could be mended. The second is for a worker that left its group.
        let _ = kill_process_group(Pid::from_child(child), Signal::KILL);
        let _ = rustix::process::kill_process(Pid::from_child(child), Signal::KILL);
        let ended = self.ends_within(KILL_WAIT);
        let mut child = self.child.take()?;
        if ended {
            return child.wait().ok();
        }
        let _ = std::thread::Builder::new().name("tensmith-reaper".into()).spawn(move || child.wait());
        None
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
