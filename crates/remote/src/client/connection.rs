//! One link to a server, which takes one call at a time and is never used again once it has broken.

use super::line::{Line, Outcome, Watchers, is_fatal};
use super::work::Ids;
use crate::lock;
use crate::protocol::{Broken, Channel, Frame, Reply, Request};
use std::io::{Read, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};
use tensmith_plan::Tensor;
use tensmith_runtime::{DeviceInfo, Error, Labels, Process, Result};

/// A byte stream to a server, and what its maker knows of the other end. Dropping it ends the server's session.
pub trait Link: Read + Write + Send {
    /// A call starts, and so does its deadline. The greeting counts as the first.
    fn begin(&mut self) {}

    /// A call was answered, perhaps with an error that the link can add to.
    fn complete(&mut self, _error: Option<&mut Error>) {}

    /// From now on, what the other end prints is to reach this process's stdout, if the link has it.
    fn show_output(&mut self) {}

    /// Whether the other end is known to be gone. It must not wait.
    fn has_ended(&mut self) -> bool {
        false
    }

    /// Says why the link broke. It is dropped next.
    fn explain(&mut self, broken: Broken, call: &Call) -> Error;
}

/// What was being asked when a link broke.
pub struct Call<'a> {
    /// Words to follow "while".
    pub doing: &'a str,
    /// Of the plan that the call is about, if any.
    pub labels: &'a Labels,
    pub device: Option<&'a DeviceInfo>,
}

impl Call<'_> {
    /// What a link is `doing` until the other end has greeted it.
    pub const GREETING: &'static str = "starting";
}

/// Whether an executable's server had already gone before the call that gave this error, so that the call was never
/// made. Loading the plan again on the same device mends that. It is false for the call that a server died in.
pub fn needs_reload(error: &Error) -> bool {
    matches!(error, Error::Lost { earlier: true, .. })
}

/// The process that made something. A forked copy shares its parent's streams and may hold a lock that no thread will
/// release, so it must touch neither.
#[derive(Clone, Copy)]
pub(crate) struct Owner(Process, u32);

impl Owner {
    pub fn this_process() -> Self {
        Self(Process::current(), std::process::id())
    }

    pub fn check(self) -> Result<()> {
        if self.0.is_current() {
            return Ok(());
        }
        Err(Error::lost(
            format!("the device was opened by process {}, and cannot be used after a fork", self.1),
            Some("open the device and load the model again in the forked process".into()),
        ))
    }
}

/// The line, or why there is none.
type State = std::result::Result<Line, String>;

pub(super) struct Connection {
    pub owner: Owner,
    state: Mutex<State>,
    /// Whether the state is an error, for those who cannot wait for its lock.
    is_over: AtomicBool,
    /// A server stages one plan at a time, and an upload takes several calls.
    uploading: Mutex<()>,
    /// Of the protocol.
    pub version: u16,
    pub ids: Ids,
    pub device: Option<DeviceInfo>,
}

impl Connection {
    pub fn new(mut link: Box<dyn Link>) -> Result<Self> {
        link.begin();
        let mut channel = Channel::new(link);
        let call = Call { doing: Call::GREETING, labels: &Labels::default(), device: None };
        let version = channel.greet().map_err(|broken| channel.stream().explain(broken, &call))?;
        Ok(Self {
            owner: Owner::this_process(),
            state: Mutex::new(Ok(Line::new(channel))),
            is_over: AtomicBool::new(false),
            uploading: Mutex::new(()),
            version,
            ids: Ids::default(),
            device: None,
        })
    }

    pub fn start_upload(&self) -> MutexGuard<'_, ()> {
        lock(&self.uploading)
    }

    /// Why it can no longer be used, if it cannot.
    pub fn ending(&self) -> Option<String> {
        self.owner.check().ok()?;
        let mut state = lock(&self.state);
        self.notice_end(&mut state);
        state.as_ref().err().cloned()
    }

    pub fn is_over(&self) -> bool {
        self.is_over.load(Relaxed)
    }

    /// Fails as a call would, if it is known to be over.
    pub fn check_open(&self) -> Result<()> {
        self.is_over().then(|| self.ending()).flatten().map_or(Ok(()), |why| Err(lost_earlier(&why)))
    }

    pub fn show_output(&self) {
        if let Ok(line) = &mut *lock(&self.state) {
            line.channel.stream().show_output();
        }
    }

    /// Whether a request could be sent without waiting.
    pub fn is_quiet(&self) -> bool {
        self.state.try_lock().is_ok_and(|state| state.as_ref().is_ok_and(Line::has_room))
    }

    /// The first failure that nobody has been told of, among requests that were not waited for.
    pub fn take_untold(&self) -> Option<Error> {
        self.owner.check().ok()?;
        lock(&self.state).as_mut().ok()?.untold.take()
    }

    /// A call with no tensors, plan or progress.
    pub fn ask<T>(&self, request: &Request, doing: &str, expect: fn(Reply) -> Option<T>) -> Result<T> {
        self.call(Frame::new(request, Vec::new())?, doing, &Labels::default(), Watchers::NONE, |reply, _| expect(reply))
    }

    /// `expect` gives `None` for a reply that does not fit the request.
    pub fn call<T>(
        &self,
        request: Frame,
        doing: &str,
        labels: &Labels,
        watchers: Watchers,
        expect: impl FnOnce(Reply, Vec<Tensor>) -> Option<T>,
    ) -> Result<T> {
        self.talk(doing, labels, true, |line| line.exchange(request, watchers, expect))
    }

    /// Sends a request, and does not wait for its reply.
    pub fn post(&self, request: Frame, doing: &str) -> Result<()> {
        self.talk(doing, &Labels::default(), false, |line| line.post(request))
    }

    fn talk<T>(
        &self,
        doing: &str,
        labels: &Labels,
        waits: bool,
        talk: impl FnOnce(&mut Line) -> Outcome<T>,
    ) -> Result<T> {
        self.owner.check()?;
        let mut state = lock(&self.state);
        self.notice_end(&mut state);
        // The line is taken out, so that a panic in a watcher cannot leave half a call in it.
        let mut line = match std::mem::replace(&mut *state, Err("a call was abandoned".into())) {
            Ok(line) => line,
            Err(why) => {
                let error = lost_earlier(&why);
                self.end(&mut state, why);
                return Err(error);
            }
        };
        line.channel.stream().begin();
        let mut outcome = match talk(&mut line) {
            Ok(outcome) => outcome,
            Err(broken) => {
                let error =
                    line.channel.stream().explain(broken, &Call { doing, labels, device: self.device.as_ref() });
                self.end(&mut state, headline(&error));
                return Err(error);
            }
        };
        if waits || outcome.is_err() {
            line.channel.stream().complete(outcome.as_mut().err());
        }
        match &outcome {
            // Only a new process can use the device again, as after a CUDA kernel's fault.
            Err(error @ Error::Lost { .. }) => self.end(&mut state, format!("the device failed: {}", headline(error))),
            Err(error) if is_fatal(error) => self.end(&mut state, headline(error)),
            _ => *state = Ok(line),
        }
        outcome
    }

    fn end(&self, state: &mut State, why: String) {
        *state = Err(why);
        self.is_over.store(true, Relaxed);
    }

    /// A server that goes while it owes replies has failed at their work, which the next call must find and report.
    fn notice_end(&self, state: &mut State) {
        if let Ok(line) = state
            && line.is_idle()
            && line.channel.stream().has_ended()
        {
            let call = Call { doing: "idle", labels: &Labels::default(), device: self.device.as_ref() };
            let why = headline(&line.channel.stream().explain(Broken::Closed, &call));
            self.end(state, why);
        }
    }
}

fn lost_earlier(why: &str) -> Error {
    let cause = format!("the model's plan and tensors were lost earlier, when {why}");
    Error::Lost { cause, help: Some("load the model again".into()), earlier: true }
}

fn headline(error: &Error) -> String {
    error.to_string().lines().next().unwrap_or_default().into()
}
