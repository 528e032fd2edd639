//! The first bytes that each end sends. Their layout must never change, so that any two releases can name each other.

use super::{Broken, OLDEST_VERSION, VERSION};
use std::io::Read;

pub(super) const RELEASE: &str = env!("CARGO_PKG_VERSION");
const MAGIC: [u8; 8] = *b"tensmith";
const RELEASE_BYTES: usize = 20;

pub(crate) fn ours() -> Vec<u8> {
    let release = format!("{RELEASE:RELEASE_BYTES$.RELEASE_BYTES$}");
    [&MAGIC[..], &VERSION.to_le_bytes(), &OLDEST_VERSION.to_le_bytes(), release.as_bytes()].concat()
}

/// The newest version that this end shares with one whose greeting was read.
pub(super) fn agreed(theirs: &[u8]) -> u16 {
    u16::from_le_bytes([theirs[MAGIC.len()], theirs[MAGIC.len() + 1]]).min(VERSION)
}

/// Gives the other end's greeting, if the two have a version in common. Both ends write before they read, so both
/// learn of a mismatch.
pub(crate) fn read(stream: &mut impl Read) -> Result<Vec<u8>, Broken> {
    let (mut magic, mut rest) = ([0; MAGIC.len()], [0; 4 + RELEASE_BYTES]);
    stream.read_exact(&mut magic)?;
    if magic != MAGIC {
        return Err(Broken::Stranger);
    }
    stream.read_exact(&mut rest)?;
    let [version, oldest] = [0, 2].map(|at| u16::from_le_bytes([rest[at], rest[at + 1]]));
    if version < OLDEST_VERSION || oldest > VERSION {
        return Err(Broken::Version { version, release: rest[4..].trim_ascii_end().escape_ascii().to_string() });
    }
    Ok([&magic[..], &rest].concat())
}
