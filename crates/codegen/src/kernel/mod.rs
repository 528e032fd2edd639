//! The kernel IR, and the builder that templates emit it through.

mod builder;
mod bytes;
mod gather;
mod index;
mod integer;
mod ir;
mod lanes;
mod launch;
mod legalize;
mod math;
mod memory;
mod prune;
mod verify;

pub use builder::Builder;
pub use index::{at_lane, lane, lanes_in};
pub use ir::*;
pub use launch::one_if;
