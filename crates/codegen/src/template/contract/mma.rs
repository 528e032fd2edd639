//! Tensor cores from Turing on: each warp loads its operands into registers and multiplies 16x8 blocks.

use super::Sums;
use super::product::A;
use super::stages::Staged;
use crate::kernel::{Expr, Place, Type, Value};
use crate::machine::WARP;
use crate::template::Emitter;
use tensmith_plan::{DType, Sym};

/// The side of the square of halves that one instruction loads.
pub const SQUARE: usize = 16;

/// So many squares of an operand, side by side from row or column `x`, at depth `k`.
pub fn load_squares(e: &mut Emitter, operand: &Staged, stage: &Sym, x: &Sym, k: usize, count: usize) -> Vec<Value> {
    (0..count).map(|i| load_square(e, operand, stage, x + i * SQUARE, k.into())).collect()
}

/// Adds the product of these squares, and of those of `b` from `column` at depth `k`, to a warp's sums.
pub fn multiply(e: &mut Emitter, a: &[Value], b: &Staged, stage: &Sym, column: &Sym, k: usize, sums: &Sums) {
    let b = load_squares(e, b, stage, column, k, sums.0[0].len() / 2);
    for (&a, row) in a.iter().zip(&sums.0) {
        for (block, &sum) in row.iter().enumerate() {
            let [near, far] = [0, 1].map(|half| e.extract(b[block / 2], block % 2 * 2 + half));
            let so_far = e.read(sum);
            let next = e.emit(Type { dtype: DType::F32, lanes: 4 }, Expr::MatrixMultiply([a, near, far, so_far]));
            e.assign(sum, next);
        }
    }
}

/// A square as four 8x8 blocks, in the order that puts each multiply's blocks in neighbouring registers.
fn load_square(e: &mut Emitter, operand: &Staged, stage: &Sym, x: Sym, k: Sym) -> Value {
    let member = &(e.item().0 % WARP);
    let (fast, slow, line) = (member / 8 % 2 * 8, member / 16 * 8, member % 8);
    let (x, k) = if operand.side == A { (x + fast, k + slow) } else { (x + slow, k + fast) };
    let (x, k) = if operand.along_depth { (x + line, k) } else { (x, k + line) };
    let address = operand.address(e, stage, &x, &k);
    let place = Place { array: operand.array, offset: e.index(&address), lanes: 8, aligned: true };
    e.emit(Type { dtype: DType::U32, lanes: 4 }, Expr::LoadBlocks(place, !operand.along_depth))
}
