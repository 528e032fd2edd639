//! Hopper's tensor cores: four warps together multiply 64 rows straight from local memory, while they go on with
//! other work.

use super::Sums;
use super::mma::{SQUARE, WARP};
use super::stages::Staged;
use crate::kernel::{Operand, Place, Signal, Stmt, Value};
use crate::template::Emitter;
use tensmith_plan::Sym;

/// The items that multiply together, and their rows.
pub const CREW: usize = 4 * WARP;
pub const CREW_ROWS: usize = 4 * SQUARE;

pub enum First<'a> {
    Staged(&'a Staged),
    /// In registers, a square at a time.
    Held(&'a [Value]),
}

/// Starts to multiply a whole stage.
pub fn multiply(e: &mut Emitter, a: First, b: &Staged, stage: &Sym, sums: &Sums) {
    let (rows, zero) = (e.item().0 / CREW * CREW_ROWS, Sym::default());
    let staged = |e: &mut Emitter, operand: &Staged, x: &Sym, k: usize| {
        let offset = e.index(&operand.address_before_swizzle(stage, x, &k.into()));
        (Operand::Place(Place { array: operand.array, offset, lanes: 8, aligned: true }), !operand.along_depth)
    };
    let held = if let First::Held(squares) = a { squares.iter().map(|&x| e.register(x)).collect() } else { vec![] };
    e.pin(&[&held[..], &sums.0[0]].concat());
    e.signal(Signal::BeginMultiplies);
    for k in (0..b.depth()).step_by(SQUARE) {
        let first = match a {
            First::Staged(a) => staged(e, a, &rows, k),
            First::Held(_) => (Operand::Value(held[k / SQUARE].0), false),
        };
        let operands = [first, staged(e, b, &zero, k)];
        e.push(Stmt::MultiplyAsync { sums: sums.0[0].clone(), operands });
    }
    e.signal(Signal::CommitMultiplies);
}

/// Waits for all multiplies, after which the sums may be read.
pub fn wait(e: &mut Emitter, sums: &Sums) {
    e.signal(Signal::WaitMultiplies(0));
    e.pin(&sums.0[0]);
}
