//! Lets intermediate tensors whose lives do not overlap share a buffer.
//!
//! Whole buffers are shared, not offsets in one arena: sizes may depend on free dimensions, and OpenCL's sub-buffers
//! are faulty on several phones.

use crate::machine::Machine;
use std::cmp::Reverse;
use std::ops::RangeInclusive;
use tensmith_plan::Sym;

pub struct Lifetime {
    pub bytes: Sym,
    /// From the step that writes it to the last that reads it.
    pub steps: RangeInclusive<usize>,
}

/// The size of each buffer, and the buffer of each tensor. Large tensors choose first, and small ones fill their gaps.
pub fn share(tensors: &[Lifetime], machine: &Machine) -> (Vec<Sym>, Vec<usize>) {
    let mut by_size: Vec<usize> = (0..tensors.len()).collect();
    by_size.sort_by_key(|&tensor| Reverse(machine.estimate(&tensors[tensor].bytes)));
    let mut buffers: Vec<(Sym, Vec<&RangeInclusive<usize>>)> = Vec::new();
    let mut homes = vec![0; tensors.len()];
    for tensor in by_size {
        let Lifetime { bytes, steps } = &tensors[tensor];
        let is_free = |busy: &[&RangeInclusive<usize>]| {
            busy.iter().all(|other| other.end() < steps.start() || steps.end() < other.start())
        };
        let home = buffers.iter().position(|(_, busy)| is_free(busy)).unwrap_or_else(|| {
            buffers.push(Default::default());
            buffers.len() - 1
        });
        let (size, busy) = &mut buffers[home];
        *size = grown(size, bytes);
        busy.push(steps);
        homes[tensor] = home;
    }
    (buffers.into_iter().map(|(size, _)| size).collect(), homes)
}

/// The greater size, without repeating one that an earlier maximum already covers.
fn grown(size: &Sym, bytes: &Sym) -> Sym {
    use tensmith_plan::sym::{Atom, Binary};
    fn covers(size: &Sym, bytes: &Sym) -> bool {
        match size.as_atom() {
            Some(Atom::Binary(Binary::Max, pair)) => pair.iter().any(|side| covers(side, bytes)),
            _ => bytes.is_at_most(size),
        }
    }
    if covers(size, bytes) { size.clone() } else { size.greater(bytes) }
}
