//! Finishes the sums that tensor cores leave. Each warp passes its own through local memory, so that consumers are
//! written once and their accesses are wide.

use super::Sums;
use super::mma::SQUARE;
use super::product::{A, B, Product};
use crate::kernel::{Array, Signal, Value, lane};
use crate::machine::WARP;
use crate::template::Emitter;
use tensmith_plan::{DType, Sym};

/// Floats after each row, so that a warp's stores fall in different banks.
const PADDING: usize = 8;

/// The local memory for `items` whose warps each have so many rows, and pass on `width` columns at a time.
pub fn bytes(items: usize, rows: usize, width: usize) -> usize {
    items / WARP * rows * (width + PADDING) * DType::F32.size()
}

/// An item's two elements in the upper or the lower half of a 16x8 block.
pub fn pair(e: &mut Emitter, block: Value, half: usize) -> Value {
    let lanes = (0..2).map(|i| e.extract(block, 2 * half + i)).collect();
    e.pack(lanes)
}

pub struct Area {
    array: Array,
    rows: usize,
    width: usize,
}

impl Area {
    pub fn new(e: &mut Emitter, items: usize, rows: usize, width: usize) -> Self {
        Self { array: e.local(DType::F32, bytes(items, rows, width) / DType::F32.size()), rows, width }
    }

    /// `corner` is where this warp's sums lie in the product, and `tile` is what may overhang it. `adjust` gets each
    /// pair of sums first, with the number of its row among the item's own.
    pub fn finish<'a>(
        &self,
        e: &mut Emitter<'a>,
        product: &Product,
        sums: &Sums,
        corner: [Sym; 2],
        tile: [usize; 2],
        adjust: impl Fn(&mut Emitter<'a>, usize, Value) -> Value,
    ) {
        let (&Self { array, rows, width }, (warp, member)) = (self, e.item().0.divide(&WARP.into()));
        let address = |row: &Sym, column: &Sym| (&warp * rows + row) * (width + PADDING) + column;
        let is_narrow = e.storage.dtypes[e.group.root].size() < 4 && product.free[B].is_multiple_of(8);
        let runs_down = product.result_runs_down(e);
        let lanes = match () {
            _ if runs_down => 1,
            _ if is_narrow && (rows * width).is_multiple_of(8 * WARP) => 8,
            _ => 4,
        };
        let parts = sums.0[0].len() * 8 / width;
        e.repeat(&parts.into(), Some(1), |e, part| {
            // Registers cannot be indexed, so each part has a branch.
            for this in 0..parts {
                e.when(&[&part - this, Sym::from(this) - &part], |e| {
                    let blocks = this * width / 8..(this + 1) * width / 8;
                    let within = Sums(sums.0.iter().map(|row| row[blocks.clone()].to_vec()).collect());
                    within.each(e, |e, square, block, sum| {
                        for half in 0..2 {
                            let (row, two) = (&member / 4 + square * SQUARE + half * 8, pair(e, sum, half));
                            let two = adjust(e, 2 * square + half, two);
                            e.store(array, &address(&row, &(&member % 4 * 2 + block * 8 + lane(2))), &[], two);
                        }
                    });
                });
            }
            e.signal(Signal::WarpBarrier);
            e.repeat(&(rows * width / lanes / WARP).into(), Some(4), |e, round| {
                // Neighbouring items store neighbours.
                let number = round * WARP + &member;
                let (row, column) = match runs_down {
                    true => (&number % rows, &number / rows),
                    false => (&number / (width / lanes), &number % (width / lanes) * lanes + lane(lanes)),
                };
                let sum = e.load(array, &address(&row, &column), &[]);
                product.finish_in_tile(e, [&(&corner[A] + row), &(&corner[B] + &part * width + column)], tile, sum);
            });
            e.signal(Signal::WarpBarrier);
        });
    }
}
