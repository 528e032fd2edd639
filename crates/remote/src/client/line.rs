//! Requests and their replies, which come in the same order. Some replies are read only later.

use super::Link;
use crate::protocol::{Broken, Channel, Frame, Reply};
use tensmith_plan::Tensor;
use tensmith_runtime::{Error, Progress, Result};

/// The most requests, and bytes of them, that may be unanswered while another is sent. Each direction then fits in the
/// system's buffers, so a write never waits on a server that is busy.
const MOST_OWED: usize = 64;
const MOST_OWED_BYTES: usize = 32 << 10;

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

/// The outer error ends the connection, and the inner one is the server's answer.
pub(super) type Outcome<T> = std::result::Result<Result<T>, Broken>;

pub(super) struct Line {
    pub channel: Channel<Box<dyn Link>>,
    /// The size of each request whose reply has not been read.
    owed: Vec<usize>,
    /// The first failure among such requests that nobody has been told of.
    pub untold: Option<Error>,
}

/// Whether the connection is of no more use after it.
pub(super) fn is_fatal(error: &Error) -> bool {
    matches!(error, Error::Lost { .. } | Error::Remote { .. })
}

impl Line {
    pub fn new(channel: Channel<Box<dyn Link>>) -> Self {
        Self { channel, owed: Vec::new(), untold: None }
    }

    pub fn is_idle(&self) -> bool {
        self.owed.is_empty()
    }

    /// Whether a small request can be sent without reading a reply first.
    pub fn has_room(&self) -> bool {
        self.owed.len() < MOST_OWED && self.owed.iter().sum::<usize>() < MOST_OWED_BYTES / 2
    }

    /// Sends a request, and leaves its reply for later.
    pub fn post(&mut self, request: Frame) -> Outcome<()> {
        let bytes = request.byte_len();
        if let Err(fatal) = self.make_room(bytes)? {
            return Ok(Err(fatal));
        }
        self.channel.send(request, &|_| {})?;
        self.owed.push(bytes);
        Ok(Ok(()))
    }

    /// `expect` gives `None` for a reply that does not fit the request.
    pub fn exchange<T>(
        &mut self,
        request: Frame,
        Watchers { sent, built }: Watchers,
        expect: impl FnOnce(Reply, Vec<Tensor>) -> Option<T>,
    ) -> Outcome<T> {
        if let Err(fatal) = self.make_room(request.byte_len())? {
            return Ok(Err(fatal));
        }
        self.channel.send(request, sent)?;
        if let Err(fatal) = self.collect(self.owed.len())? {
            return Ok(Err(fatal));
        }
        loop {
            match self.channel.receive()? {
                (Reply::Progress(ready, total), _) => built(ready, total),
                (Reply::Failed(error), _) | (_, Err(error)) => {
                    self.untold.take_if(|untold| untold.to_string() == error.to_string());
                    return Ok(Err(error));
                }
                (reply, Ok(tensors)) => {
                    if let Reply::Opened(info) = &reply {
                        self.channel.max_tensor_bytes = info.target.max_buffer_bytes;
                    }
                    let unfitting = || Broken::Malformed("it does not answer the request".into());
                    return expect(reply, tensors).map(Ok).ok_or_else(unfitting);
                }
            }
        }
    }

    fn make_room(&mut self, bytes: usize) -> Outcome<()> {
        match self.owed.len() {
            all if self.owed.iter().sum::<usize>() + bytes > MOST_OWED_BYTES => self.collect(all),
            // The server has the other half to be getting on with.
            MOST_OWED.. => self.collect(MOST_OWED / 2),
            _ => Ok(Ok(())),
        }
    }

    /// Reads the oldest replies that are owed.
    fn collect(&mut self, count: usize) -> Outcome<()> {
        for _ in self.owed.drain(..count) {
            match self.channel.receive()?.0 {
                Reply::Failed(error) if is_fatal(&error) => return Ok(Err(error)),
                Reply::Failed(error) => _ = self.untold.get_or_insert(error),
                _ => {}
            }
        }
        Ok(Ok(()))
    }
}
