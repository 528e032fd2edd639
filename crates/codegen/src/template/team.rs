//! A team is a run of a GPU's work-items that share one row. They join their values in rounds, each among members
//! that lie a greater stride apart: by exchanges within a warp where CUDA has those, and else through local memory.

use super::Emitter;
use crate::kernel::{Array, Stmt, Value};
use crate::machine::{Machine, WARP};
use tensmith_plan::{DType, Sym};

/// How many members' values meet in each round through local memory.
const RADIX: usize = 16;

/// The largest team, if each item needs this many bytes of boards. It takes two rounds through them at most.
pub fn largest(machine: &Machine, bytes: usize) -> usize {
    machine.group_size((machine.target.local_bytes as usize / bytes).min(RADIX * RADIX))
}

/// The dtype in which values pass between members.
pub fn passed_as(dtype: DType) -> DType {
    if dtype.size() < 4 { DType::I32 } else { dtype }
}

/// Whether the round of this stride is one exchange.
pub fn exchanges(machine: &Machine, stride: usize) -> bool {
    machine.sm().is_some() && stride < WARP
}

/// One round through local memory.
pub struct Board {
    array: Array,
    first: Sym,
    stride: usize,
    /// How many members meet, this one among them.
    pub peers: usize,
}

impl Board {
    /// Every item of the group must post, since each waits for all the others.
    pub fn post(e: &mut Emitter, value: Value, stride: usize, team: usize) -> Self {
        let ((item, items), dtype, peers) = (e.item(), e.type_of(value).dtype, RADIX.min(team / stride));
        let array = e.local(dtype, items);
        e.store(array, &item, &[], value);
        e.push(Stmt::Barrier);
        Self { array, first: &item / (stride * peers) * (stride * peers) + &item % stride, stride, peers }
    }

    pub fn read(&self, e: &mut Emitter, peer: usize) -> Value {
        e.load(self.array, &(&self.first + peer * self.stride), &[])
    }
}
