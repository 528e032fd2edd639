//! Hopper's tensor cores: four warps together multiply 64 rows straight from local memory, while they go on with
//! other work.

use super::Sums;
use super::mma::{SQUARE, WARP};
use super::stages::{SWIZZLED_ROW, Staged};
use crate::kernel::{Operand, Place, Signal, Stmt};
use crate::template::Emitter;
use tensmith_plan::Sym;

/// Starts to multiply a whole stage.
pub fn multiply(e: &mut Emitter, operands: &[Staged; 2], stage: &Sym, sums: &Sums) {
    let corner = [e.item().0 / (4 * WARP) * (4 * SQUARE), Sym::default()];
    e.push(Stmt::Signal(Signal::BeginMultiplies));
    for k in (0..SWIZZLED_ROW).step_by(SQUARE) {
        let places = operands.each_ref().map(|operand| {
            let offset = e.index(&operand.address_before_swizzle(stage, &corner[operand.side], &k.into()));
            (Operand::Place(Place { array: operand.array, offset, lanes: 8, aligned: true }), !operand.along_depth)
        });
        e.push(Stmt::MultiplyAsync { sums: sums.0[0].clone(), operands: places });
    }
    e.push(Stmt::Signal(Signal::CommitMultiplies));
}
