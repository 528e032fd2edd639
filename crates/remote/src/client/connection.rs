//! One link to a server, which takes one call at a time and is never used again once it has broken.

use crate::lock;
use crate::protocol::{Broken, Channel, Frame, Reply, Request};
use std::io::{Read, Write};
use std::sync::{Mutex, MutexGuard};
use tensmith_plan::Tensor;
use tensmith_runtime::{DeviceInfo, Error, Labels, Progress, Result};

/// A byte stream to a server, and what its maker knows of the other end. Dropping it ends the server's session.
pub trait Link: Read + Write + Send {
    /// A call starts, and so does its deadline. The greeting counts as the first.
    fn begin(&mut self) {}

    /// A call was answered, perhaps with an error that the link can add to.
    fn complete(&mut self, _error: Option<&mut Error>) {}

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
pub(crate) struct Owner(u32);

impl Owner {
    pub fn this_process() -> Self {
        Self(std::process::id())
    }

    pub fn check(self) -> Result<()> {
        if self.0 == std::process::id() {
            return Ok(());
        }
        Err(Error::lost(
            format!("the device was opened by process {}, and cannot be used after a fork", self.0),
            Some("open the device and load the model again in the forked process".into()),
        ))
    }
}

/// Who is told how a call is going.
#[derive(Clone, Copy)]
pub(super) struct Watchers<'a> {
    /// Takes the size of each run of bytes that has left.
    pub sent: &'a dyn Fn(usize),
    pub built: Progress<'a>,
}

impl Watchers<'_> {
    pub const NONE: Self = Self { sent: &|_| {}, built: &|_, _| {} };
}

type LinkChannel = Channel<Box<dyn Link>>;

/// The channel, or why there is none.
type State = std::result::Result<LinkChannel, String>;

pub(super) struct Connection {
    owner: Owner,
    state: Mutex<State>,
    /// A server stages one plan at a time, and an upload takes several calls.
    uploading: Mutex<()>,
    pub device: Option<DeviceInfo>,
}

impl Connection {
    pub fn new(mut link: Box<dyn Link>) -> Result<Self> {
        link.begin();
        let mut channel = Channel::new(link);
        let call = Call { doing: Call::GREETING, labels: &Labels::default(), device: None };
        channel.greet().map_err(|broken| channel.stream().explain(broken, &call))?;
        Ok(Self {
            owner: Owner::this_process(),
            state: Mutex::new(Ok(channel)),
            uploading: Mutex::new(()),
            device: None,
        })
    }

    pub fn start_upload(&self) -> MutexGuard<'_, ()> {
        lock(&self.uploading)
    }

    /// Why it can no longer be used, if it cannot.
    pub fn ending(&self) -> Option<String> {
        let mut state = lock(&self.state);
        self.notice_end(&mut state);
        state.as_ref().err().cloned()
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
        self.owner.check()?;
        let mut state = lock(&self.state);
        self.notice_end(&mut state);
        // The channel is taken out, so that a panic in a watcher cannot leave half a call in it.
        let mut channel = match std::mem::replace(&mut *state, Err("a call was abandoned".into())) {
            Ok(channel) => channel,
            Err(why) => {
                let cause = format!("the model's plan and tensors were lost earlier, when {why}");
                *state = Err(why);
                return Err(Error::Lost { cause, help: Some("load the model again".into()), earlier: true });
            }
        };
        channel.stream().begin();
        let mut outcome = match exchange(&mut channel, request, watchers, expect) {
            Ok(outcome) => outcome,
            Err(broken) => {
                let error = channel.stream().explain(broken, &Call { doing, labels, device: self.device.as_ref() });
                *state = Err(headline(&error));
                return Err(error);
            }
        };
        channel.stream().complete(outcome.as_mut().err());
        *state = match &outcome {
            // Only a new process can use the device again, as after a CUDA kernel's fault.
            Err(error @ Error::Lost { .. }) => Err(format!("the device failed: {}", headline(error))),
            Err(error @ Error::Remote { .. }) => Err(headline(error)),
            _ => Ok(channel),
        };
        outcome
    }

    fn notice_end(&self, state: &mut State) {
        if let Ok(channel) = state
            && channel.stream().has_ended()
        {
            let call = Call { doing: "idle", labels: &Labels::default(), device: self.device.as_ref() };
            *state = Err(headline(&channel.stream().explain(Broken::Closed, &call)));
        }
    }
}

fn exchange<T>(
    channel: &mut LinkChannel,
    request: Frame,
    Watchers { sent, built }: Watchers,
    expect: impl FnOnce(Reply, Vec<Tensor>) -> Option<T>,
) -> std::result::Result<Result<T>, Broken> {
    channel.send(request, sent)?;
    loop {
        match channel.receive()? {
            (Reply::Progress(ready, total), _) => built(ready, total),
            (Reply::Failed(error), _) | (_, Err(error)) => return Ok(Err(error)),
            (reply, Ok(tensors)) => {
                if let Reply::Opened(info) = &reply {
                    channel.max_tensor_bytes = info.target.max_buffer_bytes;
                }
                let unfitting = || Broken::Malformed("it does not answer the request".into());
                return expect(reply, tensors).map(Ok).ok_or_else(unfitting);
            }
        }
    }
}

fn headline(error: &Error) -> String {
    error.to_string().lines().next().unwrap_or_default().into()
}
