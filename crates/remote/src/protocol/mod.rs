//! What a client and a server say to each other.

mod channel;
mod encoding;
pub(crate) mod greeting;
mod job;
mod part;
#[cfg(test)]
mod pinned;

pub use channel::Channel;
pub(crate) use channel::Frame;
pub use encoding::{decode, encode};
pub(crate) use job::{Job, Operand, TensorId};
pub(crate) use part::Part;

use serde::{Deserialize, Serialize};
use std::io;
use std::time::Duration;
use tensmith_plan::{Outline, TensorType};
use tensmith_runtime::doctor::Finding;
use tensmith_runtime::{Cache, DeviceInfo, DeviceSpec, Error, Listing, Options, Prototype, Stats};

/// Rises with any change that an older peer could not ignore. A field that is safe to drop needs only a default.
pub const VERSION: u16 = 2;
/// The oldest version that this release still speaks.
pub const OLDEST_VERSION: u16 = 1;

/// The most bytes in a frame, apart from its tensors' elements.
pub const MAX_FRAME_BYTES: usize = 64 << 20;

/// Which device to open, and how. It names no path, as the server's files are its own business.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Open {
    pub spec: DeviceSpec,
    pub threads: Option<usize>,
    /// Whether the server may use its cache.
    pub cache: bool,
}

impl Open {
    /// What a server opens the device with.
    pub fn options(&self) -> Options {
        Options { threads: self.threads, cache: if self.cache { Cache::User } else { Cache::Off }, watch: None }
    }
}

/// Stands for a loaded plan, on one connection.
pub(crate) type PlanId = u64;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Request {
    List,
    Examine,
    Open(Open),
    /// Its tensors are the plan's constants.
    Load(Box<Outline>),
    /// A load that sends only what the server has not kept. The first part is the encoded outline, and the others
    /// are the constants.
    Offer(Vec<Part>),
    /// Its tensors are the next of the parts that were wanted. The last upload loads the plan.
    Upload,
    Use(PlanId, Action),
    Unload(PlanId),
    /// Frees these tensors, and then does the job.
    Work(Vec<TensorId>, Job),
}

/// A method of `Executable`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Action {
    /// Its tensors are the inputs.
    SetInputs,
    Run,
    Outputs,
    /// Its tensors are the inputs.
    Evaluate,
    Time(usize),
    Profile(usize),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Reply {
    /// Kernels that are ready, and of how many. It is the one reply that another follows.
    Progress(usize, usize),
    Failed(Error),
    /// In answer to `Outputs`, `Evaluate` and `Get`, its tensors are the results.
    Done,
    Listing(Listing),
    Findings(Vec<Finding>),
    Opened(DeviceInfo),
    /// Positions among the offered parts. If there are none, the reply is `Loaded` instead.
    Wanted(Vec<usize>),
    Loaded(PlanId, Stats),
    Times(Vec<Duration>),
    /// A call's outputs, and whether inputs of the same types would give the same again and cannot fault.
    Made {
        types: Vec<TensorType>,
        steady: bool,
    },
    Built(PlanId, Vec<Prototype>),
}

/// Why a connection can no longer be used. Each reads as a clause whose subject is the other end.
#[derive(Debug, thiserror::Error)]
pub enum Broken {
    #[error("closed the connection")]
    Closed,
    #[error("did not answer in time")]
    TimedOut,
    #[error("could not be reached ({0})")]
    Io(io::Error),
    #[error("does not speak Tensmith's protocol")]
    Stranger,
    #[error(
        "speaks version {version} of the protocol (Tensmith {release}), but this end speaks version {VERSION} \
        (Tensmith {})",
        greeting::RELEASE
    )]
    Version { version: u16, release: String },
    #[error("has another secret")]
    Secret,
    #[error("sent bytes that were damaged or forged on the way")]
    Forged,
    #[error("sent a frame of {0} bytes (the limit is {MAX_FRAME_BYTES})")]
    Oversized(usize),
    #[error("sent a malformed message ({0})")]
    Malformed(String),
}

impl From<io::Error> for Broken {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::{BrokenPipe, ConnectionReset, InvalidData, TimedOut, UnexpectedEof, WouldBlock};
        match error.kind() {
            UnexpectedEof | BrokenPipe | ConnectionReset => Self::Closed,
            TimedOut | WouldBlock => Self::TimedOut,
            InvalidData => Self::Forged,
            _ => Self::Io(error),
        }
    }
}
