//! Answers one client's requests, with any device.

mod shelf;
mod staging;

use crate::lock;
use crate::protocol::{Action, Broken, Channel, Frame, Open, Reply, Request};
use shelf::{Loaded, Shelf};
use staging::Staged;
use std::io::{Read, Write};
use std::sync::{Arc, Mutex};
use tensmith_plan::{Outline, Tensor};
use tensmith_runtime::doctor::Finding;
use tensmith_runtime::{Device, Error, Executable, Listing, Progress, Result, Store};

/// Where a server gets its devices.
pub trait Host {
    fn list(&self) -> Result<Listing>;
    fn examine(&self) -> Result<Vec<Finding>>;
    fn open(&self, open: Open) -> Result<Arc<dyn Device>>;

    /// Where uploads are kept for later connections.
    fn store(&self) -> Option<&Store> {
        None
    }
}

/// Serves until the client closes the stream. A request that fails is answered, and ends nothing.
pub fn serve(stream: impl Read + Write + Send, host: &dyn Host) -> std::result::Result<(), Broken> {
    let mut channel = Channel::new(stream);
    channel.greet()?;
    let mut session = Session { host, loaded: Loaded::default(), shelf: Shelf::default(), device: None, staged: None };
    while !channel.is_finished()? {
        let (request, tensors) = channel.receive().inspect_err(|broken| {
            if let Broken::Oversized(_) | Broken::Malformed(_) = broken {
                let cause = format!("the server hung up, as this client {broken}");
                let _ = send(&mut channel, Err(Error::remote(cause, "use the same release of Tensmith at both ends")));
            }
        })?;
        let shared = Mutex::new(&mut channel);
        // A broken stream shows again when the last reply is sent.
        let progress = |ready, total| drop(send(&mut lock(&shared), Ok((Reply::Progress(ready, total), Vec::new()))));
        let answer = session.answer(request, tensors, &progress);
        send(&mut channel, answer)?;
        if let Some(device) = &session.device {
            channel.max_tensor_bytes = device.info().target.max_buffer_bytes;
        }
    }
    Ok(())
}

type Answer = Result<(Reply, Vec<Tensor>)>;

fn send(channel: &mut Channel<impl Read + Write>, answer: Answer) -> std::result::Result<(), Broken> {
    let (reply, tensors) = answer.unwrap_or_else(|error| (Reply::Failed(error), Vec::new()));
    match Frame::new(&reply, tensors) {
        Ok(frame) => channel.send(frame, &|_| {}),
        // This error is short text, so it fits.
        Err(unsendable) => send(channel, Err(unsendable)),
    }
}

struct Session<'a> {
    host: &'a dyn Host,
    loaded: Loaded,
    shelf: Shelf,
    device: Option<Arc<dyn Device>>,
    /// The plan that is being uploaded.
    staged: Option<Staged>,
}

impl Session<'_> {
    fn answer(&mut self, request: Request, tensors: Result<Vec<Tensor>>, progress: Progress) -> Answer {
        let reply = match request {
            Request::List => Reply::Listing(self.host.list()?),
            Request::Examine => Reply::Findings(self.host.examine()?),
            Request::Open(_) if self.device.is_some() => return Err(usage("this connection already has a device")),
            Request::Open(open) => Reply::Opened(self.device.insert(self.host.open(open)?).info().clone()),
            Request::Load(outline) => self.load(*outline, tensors?, progress)?,
            Request::Offer(parts) => {
                self.staged = None;
                self.load_if_whole(Staged::new(parts, self.host.store()), progress)?
            }
            Request::Upload => {
                let mut staged = self.staged.take().ok_or_else(|| usage("an upload came that was not asked for"))?;
                staged.add(tensors?, self.host.store())?;
                self.load_if_whole(staged, progress)?
            }
            Request::Use(id, action) => return act(self.loaded.plan(id)?, action, tensors),
            Request::Unload(id) => {
                self.loaded.plans.remove(&id);
                self.loaded.programs.remove(&id);
                Reply::Done
            }
            Request::Work(dropped, job) => {
                self.shelf.free(&dropped);
                let device = self.device.as_deref().ok_or_else(|| usage("work came before a device was opened"))?;
                return self.shelf.work(device, &mut self.loaded, job, tensors);
            }
        };
        Ok((reply, Vec::new()))
    }

    fn load_if_whole(&mut self, staged: Staged, progress: Progress) -> Result<Reply> {
        let wanted = staged.wanted();
        if !wanted.is_empty() {
            self.staged = Some(staged);
            return Ok(Reply::Wanted(wanted));
        }
        let (outline, constants) = staged.finish()?;
        self.load(outline, constants, progress)
    }

    fn load(&mut self, outline: Outline, constants: Vec<Tensor>, progress: Progress) -> Result<Reply> {
        let device = self.device.as_ref().ok_or_else(|| usage("a plan came before a device was opened"))?;
        let plan = outline.join(constants).ok_or(Error::Plan("its constants do not fit its buffers".into()))?;
        let executable = device.load(plan, progress)?;
        let (id, stats) = (self.loaded.new_id(), executable.stats());
        self.loaded.plans.insert(id, executable);
        Ok(Reply::Loaded(id, stats))
    }
}

fn act(executable: &mut dyn Executable, action: Action, tensors: Result<Vec<Tensor>>) -> Answer {
    // Inputs that could not be received must still unset the last ones, as any failed `set_inputs` does.
    let inputs = tensors.inspect_err(|_| drop(executable.set_inputs(&[])))?;
    let reply = match action {
        Action::SetInputs => executable.set_inputs(&inputs).map(|()| Reply::Done)?,
        Action::Evaluate => return Ok((Reply::Done, executable.evaluate(&inputs)?)),
        Action::Run => executable.run().map(|()| Reply::Done)?,
        Action::Outputs => return Ok((Reply::Done, executable.outputs()?)),
        Action::Time(runs) => Reply::Times(executable.time(runs)?),
        Action::Profile(runs) => Reply::Times(executable.profile(runs)?),
    };
    Ok((reply, Vec::new()))
}

fn usage(text: &str) -> Error {
    Error::Usage(text.into())
}
