//! Lets intermediate tensors whose lives do not overlap share a buffer.
//!
//! Whole buffers are shared, not offsets in one arena: sizes may depend on free dimensions, and OpenCL's sub-buffers
//! are faulty on several phones.

use crate::machine::Machine;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use tensmith_plan::Sym;
use tensmith_plan::sym::{Atom, Binary};

/// A tensor tries this many of the first buffers and of the last. Trying all would take quadratic time where
/// thousands of tensors are alive at once.
const TRIED: usize = 256;
/// The most sizes that a buffer's may be the greatest of. The formula is stored, and evaluated at each new shape.
const MAX_SIZES: usize = 32;

#[derive(Default)]
struct Shared {
    bytes: Sym,
    sizes: usize,
    /// The first and last step of each of its tensors.
    busy: BTreeMap<usize, usize>,
}

pub struct Lifetime {
    pub bytes: Sym,
    /// From the step that writes it to the last that reads it.
    pub steps: RangeInclusive<usize>,
}

/// The size of each buffer, and the buffer of each tensor. Large tensors choose first, and small ones fill their gaps.
pub fn share(tensors: &[Lifetime], machine: &Machine) -> (Vec<Sym>, Vec<usize>) {
    let mut by_size: Vec<usize> = (0..tensors.len()).collect();
    by_size.sort_by_cached_key(|&tensor| Reverse(machine.estimate(&tensors[tensor].bytes)));
    let mut buffers: Vec<Shared> = Vec::new();
    let mut homes = vec![0; tensors.len()];
    for tensor in by_size {
        let Lifetime { bytes, steps } = &tensors[tensor];
        let suits = |buffer: &Shared| {
            let is_free = buffer.busy.range(..=steps.end()).next_back().is_none_or(|(_, end)| end < steps.start());
            is_free && (buffer.sizes < MAX_SIZES || covers(&buffer.bytes, bytes))
        };
        let count = buffers.len();
        let mut tried = (0..count.min(TRIED)).chain(count.saturating_sub(TRIED).max(TRIED)..count);
        homes[tensor] = tried.find(|&home| suits(&buffers[home])).unwrap_or(count);
        buffers.resize_with(count.max(homes[tensor] + 1), Shared::default);
        let buffer = &mut buffers[homes[tensor]];
        if !covers(&buffer.bytes, bytes) {
            (buffer.bytes, buffer.sizes) = (buffer.bytes.greater(bytes), buffer.sizes + 1);
        }
        buffer.busy.insert(*steps.start(), *steps.end());
    }
    (buffers.into_iter().map(|buffer| buffer.bytes).collect(), homes)
}

/// Whether a size, which may be the greatest of several, is certainly enough.
fn covers(size: &Sym, bytes: &Sym) -> bool {
    match size.as_atom() {
        Some(Atom::Binary(Binary::Max, pair)) => size == bytes || pair.iter().any(|side| covers(side, bytes)),
        _ => size == bytes || bytes.is_at_most(size),
    }
}
