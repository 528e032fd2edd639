//! The kernel IR, and the builder that templates emit it through.

mod builder;
mod index;
mod integer;
mod ir;
mod lanes;
mod legalize;
mod math;
mod memory;
mod prune;
mod verify;

pub use builder::Builder;
pub use index::{at_lane, lane, lanes_in};
pub use ir::*;
