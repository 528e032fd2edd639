//! Streams between machines, authenticated and encrypted from a shared secret.

mod address;
mod dial;
mod gate;
mod handshake;
mod secret;
mod wire;

pub use address::Address;
pub use dial::{DialError, dial};
pub use gate::{Gate, log};
pub use handshake::Service;
pub use secret::{SECRET_VARIABLE, Secret, SecretSource};
pub use wire::{Line, Wire};

use std::time::Duration;

/// How often an end that is being waited for shows that it is alive.
pub const HEARTBEAT: Duration = Duration::from_secs(1);
/// An end that owes an answer, and is silent for this long, has gone.
pub const SILENCE: Duration = Duration::from_secs(10);

/// A name that no other process will pick.
pub fn random_id() -> tensmith_runtime::Result<String> {
    secret::random_hex(8)
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

/// Takes `30s`, `10m` and the like. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.or_else(|| humantime::parse_duration(text).ok()).ok_or("expected a time such as 500ms or 10s")
}

pub fn parse_timeout(text: &str) -> Result<Duration, &'static str> {
    parse_duration(text).ok().filter(|time| !time.is_zero()).ok_or("expected a time above zero, such as 30s")
}
