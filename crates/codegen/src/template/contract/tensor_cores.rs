//! Multiplies staged half-precision operands on tensor cores, with `f32` sums.

use super::mma::{self, SQUARE, WARP};
use super::product::{A, B, Product};
use super::stages::{SWIZZLED_ROW, Tiling};
use super::{Sums, wgmma};
use crate::kernel::{Stmt, lane};
use crate::template::Emitter;
use tensmith_plan::{DType, Sym};

/// Floats after each row of results in local memory, so that a warp's stores fall in different banks.
const RESULT_PADDING: usize = 8;
/// A group's tile, and its warps down and across.
const WARP_TILES: [([usize; 2], [usize; 2]); 7] = [
    ([128, 128], [2, 2]),
    ([128, 64], [2, 2]),
    ([64, 64], [2, 2]),
    ([64, 32], [2, 2]),
    ([32, 64], [2, 2]),
    ([32, 32], [2, 2]),
    ([16, 32], [1, 2]),
];
/// A group's tile on Hopper, and its stages. Each warp has sixteen whole rows.
const HOPPER_TILES: [([usize; 2], usize); 4] = [([128, 256], 4), ([128, 128], 5), ([128, 64], 4), ([64, 64], 4)];

/// The cheapest tiling that fits the device, and its warps down and across.
fn choose(e: &Emitter, product: &Product) -> Option<(Tiling, [usize; 2])> {
    let [.., k] = product.estimates(e);
    let tiling = |tile, depth, stages, warps: [usize; 2], swizzled| {
        (Tiling { tile, depth, stages, items: warps[A] * warps[B] * WARP, dtype: DType::F16, swizzled }, warps)
    };
    if let Some(t) = crate::knob("TS_MMA") {
        return Some(tiling([t[0], t[1]], t[4], t[5], [t[2], t[3]], false));
    }
    if let Some(t) = crate::knob("TS_WG") {
        return Some(tiling([t[0], t[1]], 64, t[2], [t[0] / 16, 1], true));
    }
    let depth = if k >= 128 { 64 } else { 32 };
    let most_stages = if e.machine.sm() < Some(80) { 2 } else { (k.div_ceil(depth) + 1).min(4) };
    let by_warps = WARP_TILES.iter().flat_map(|&(tile, warps)| {
        (2..=most_stages).rev().map(move |stages| tiling(tile, depth, stages, warps, false))
    });
    let on_hopper = HOPPER_TILES.iter().filter(|_| e.machine.sm() == Some(90) && k >= 256);
    let on_hopper = on_hopper.map(|&(tile, stages)| tiling(tile, SWIZZLED_ROW, stages, [tile[A] / SQUARE, 1], true));

    let along_depth = [A, B].map(|side| product.runs_along_depth(e, side));
    let fits = |(tiling, _): &(Tiling, _)| {
        let bytes = tiling.bytes(along_depth).max(4 * tiling.tile[A] * (tiling.tile[B] + RESULT_PADDING));
        // Warps that multiply and load in turn need a second group on the multiprocessor to fill their waits.
        tiling.fits(e, if tiling.stages > 2 && !tiling.swizzled { 2 * bytes } else { bytes + bytes / 8 })
    };
    let cost =
        |(tiling, _): &(Tiling, _)| tiling.cost(e, product, 96).saturating_mul(if tiling.swizzled { 2 } else { 3 });
    by_warps.chain(on_hopper).filter(fits).min_by_key(cost)
}

/// Does nothing if no tile fits the device.
pub fn emit(e: &mut Emitter, product: &mut Product) -> Option<String> {
    let (tiling, warps) = choose(e, product)?;
    let operands = tiling.launch(e, product, true);
    let (warp, member) = e.item().0.divide(&WARP.into());
    let extents = [A, B].map(|side| tiling.tile[side] / warps[side]);
    let corner = [&warp / warps[B] * extents[A], &warp % warps[B] * extents[B]];
    // Each sum is this item's four elements of a 16x8 block.
    let sums = Sums::zeros(e, extents[A] / SQUARE, extents[B] / 8, 4);
    if tiling.swizzled {
        tiling.run(e, product, &operands, 1, |e, stage, _| wgmma::multiply(e, &operands, stage, &sums));
    } else {
        let multiply =
            |e: &mut Emitter, stage: &Sym, part| mma::multiply(e, &operands, stage, &corner, part * SQUARE, &sums);
        tiling.run(e, product, &operands, tiling.depth / SQUARE, multiply);
    }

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
    let instruction = if tiling.swizzled { "wgmma" } else { "mma" };
    Some(format!("{rows}x{columns}x{} tiles on tensor cores ({instruction}), {} stages", tiling.depth, tiling.stages))
}
