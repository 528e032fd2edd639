//! Tensor cores from Turing on: each warp loads its operands into registers and multiplies 16x8 blocks.

use super::Sums;
use super::product::{A, B};
use super::stages::Staged;
use crate::kernel::{Expr, Place, Type, Value};
use crate::template::Emitter;
use tensmith_plan::{DType, Sym};

pub const WARP: usize = 32;
/// The side of the square of halves that one instruction loads.
pub const SQUARE: usize = 16;

/// Adds one square's depth, from `k`, to the sums of the warp whose tile starts at `corner`.
pub fn multiply(e: &mut Emitter, operands: &[Staged; 2], stage: &Sym, corner: &[Sym; 2], k: usize, sums: &Sums) {
    let [a, b] = [(A, sums.0.len()), (B, sums.0[0].len() / 2)].map(|(side, squares)| {
        let square = |i| load_square(e, &operands[side], stage, &corner[side] + i * SQUARE, k.into());
        (0..squares).map(square).collect::<Vec<_>>()
    });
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
