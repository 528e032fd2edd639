//! Models that are damaged, absurd or very large. This binary counts what it allocates.

mod allocator;
mod chains;
mod limits;
mod mutations;
mod seeds;
#[path = "../support/mod.rs"]
mod support;

const MIB: usize = 1 << 20;
