//! Multiplies staged half-precision operands on tensor cores, with `f32` sums.

use super::Sums;
use super::product::{A, B, Product};
use super::stages::{Staged, Tiling};
use crate::kernel::{Expr, Stmt, Type, Value, lane};
use crate::template::Emitter;
use tensmith_plan::{DType, Sym};

const WARP: usize = 32;
/// The side of the square of halves that one instruction loads.
const SQUARE: usize = 16;
/// Floats after each row of results in local memory, so that a warp's stores fall in different banks.
const RESULT_PADDING: usize = 8;
/// A group's tile, and its warps down and across.
const TILES: [([usize; 2], [usize; 2]); 7] = [
    ([128, 128], [2, 2]),
    ([128, 64], [2, 2]),
    ([64, 64], [2, 2]),
    ([64, 32], [2, 2]),
    ([32, 64], [2, 2]),
    ([32, 32], [2, 2]),
    ([16, 32], [1, 2]),
];

/// Does nothing if no tile fits the device.
pub fn emit(e: &mut Emitter, product: &mut Product) -> Option<String> {
    let [.., k] = product.estimates(e);
    let depth = if k >= 128 { 64 } else { 32 };
    let most_stages = if e.machine.sm() < Some(80) { 2 } else { (k.div_ceil(depth) + 1).min(4) };
    let along_depth = [A, B].map(|side| product.runs_along_depth(e, side));
    let tilings = TILES.iter().flat_map(|&(tile, warps)| {
        let items = warps[A] * warps[B] * WARP;
        (2..=most_stages).rev().map(move |stages| (Tiling { tile, depth, stages, items, dtype: DType::F16 }, warps))
    });
    // Two groups share a multiprocessor where they can, so that one multiplies while the other waits.
    let fits = |tiling: &Tiling| {
        let bytes = tiling.bytes(along_depth).max(4 * tiling.tile[A] * (tiling.tile[B] + RESULT_PADDING));
        tiling.fits(e, if tiling.stages > 2 { 2 * bytes } else { bytes + bytes / 8 })
    };
    let (mut tiling, mut warps) =
        tilings.filter(|(tiling, _)| fits(tiling)).min_by_key(|(tiling, _)| tiling.cost(e, product, 96))?;
    if let Some(t) = crate::knob("TS_MMA") {
        warps = [t[2], t[3]];
        tiling = Tiling { tile: [t[0], t[1]], depth: t[4], stages: t[5], items: t[2] * t[3] * 32, dtype: DType::F16 };
    }
    let operands = tiling.launch(e, product, true);

    let (warp, member) = e.item().0.divide(&WARP.into());
    let extents = [A, B].map(|side| tiling.tile[side] / warps[side]);
    let corner = [&warp / warps[B] * extents[A], &warp % warps[B] * extents[B]];
    // Each sum is this item's four elements of a 16x8 block.
    let sums = Sums::zeros(e, extents[A] / SQUARE, extents[B] / 8, 4);
    tiling.run(e, product, &operands, tiling.depth / SQUARE, |e, stage, part| {
        let [a, b] = [A, B].map(|side| {
            let at = |i| [&corner[side] + i * SQUARE, (part * SQUARE).into()];
            (0..extents[side] / SQUARE)
                .map(|i| load_square(e, &operands[side], stage, at(i), &member))
                .collect::<Vec<_>>()
        });
        for (&a, row) in a.iter().zip(&sums.0) {
            for (block, &sum) in row.iter().enumerate() {
                let [near, far] = [0, 1].map(|half| e.extract(b[block / 2], block % 2 * 2 + half));
                let so_far = e.read(sum);
                let next = e.emit(Type { dtype: DType::F32, lanes: 4 }, Expr::MatrixMultiply([a, near, far, so_far]));
                e.assign(sum, next);
            }
        }
    });

    // The sums go through local memory, so that consumers are written once and their accesses are wide.
    let [rows, columns] = tiling.tile;
    e.push(Stmt::Barrier);
    e.reuse_local_memory();
    let results = e.local(DType::F32, rows * (columns + RESULT_PADDING));
    let address = |row: &Sym, column: &Sym| row * (columns + RESULT_PADDING) + column;
    sums.each(e, |e, square, block, sum| {
        for half in 0..2 {
            let pair = (0..2).map(|i| e.extract(sum, 2 * half + i)).collect();
            let pair = e.pack(pair);
            let row = &corner[A] + square * SQUARE + half * 8 + &member / 4;
            e.store(results, &address(&row, &(&corner[B] + block * 8 + &member % 4 * 2 + lane(2))), &[], pair);
        }
    });
    e.push(Stmt::Barrier);
    e.repeat(&(rows * columns / 4 / tiling.items).into(), Some(4), |e, round| {
        let (row, vector) = (round * tiling.items + e.item().0).divide(&(columns / 4).into());
        let column = vector * 4 + lane(4);
        let sum = e.load(results, &address(&row, &column), &[]);
        product.finish_in_tile(e, [&(&operands[A].start + row), &(&operands[B].start + column)], tiling.tile, sum);
    });
    Some(format!("{rows}x{columns}x{} tiles on tensor cores, {} stages", tiling.depth, tiling.stages))
}

/// The square at `[x, k]` as four 8x8 blocks, in the order that puts each multiply's blocks in neighbouring registers.
fn load_square(e: &mut Emitter, operand: &Staged, stage: &Sym, [x, k]: [Sym; 2], member: &Sym) -> Value {
    let (fast, slow, line) = (member / 8 % 2 * 8, member / 16 * 8, member % 8);
    let (x, k) = if operand.side == A { (x + fast, k + slow) } else { (x + slow, k + fast) };
    let (x, k) = if operand.along_depth { (x + line, k) } else { (x, k + line) };
    let offset = e.index(&operand.address(stage, &x, &k));
    let place = crate::kernel::Place { array: operand.array, offset, lanes: 8, aligned: true };
    e.emit(Type { dtype: DType::U32, lanes: 4 }, Expr::LoadBlocks(place, !operand.along_depth))
}
