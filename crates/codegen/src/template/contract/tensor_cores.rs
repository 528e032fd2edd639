//! Multiplies staged half-precision operands on tensor cores, with `f32` sums.

use super::mma::{self, SQUARE, WARP};
use super::product::{A, B, Product};
use super::stages::{SWIZZLED_ROW, Tiling};
use super::{Sums, wgmma};
use crate::kernel::{Stmt, lane};
use crate::template::Emitter;
use crate::template::knobs::{powers, powers_for};
use tensmith_plan::{DType, Sym};

/// Floats after each row of results in local memory, so that a warp's stores fall in different banks.
const RESULT_PADDING: usize = 8;
/// The most sums that an item has registers for.
const MAX_SUMS: usize = 128;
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

/// A tiling, and its warps down and across.
pub type Shape = (Tiling, [usize; 2]);

fn shape(tile: [usize; 2], depth: usize, stages: usize, warps: [usize; 2], swizzled: bool) -> Shape {
    (Tiling { tile, depth, stages, items: warps[A] * warps[B] * WARP, dtype: DType::F16, swizzled }, warps)
}

fn on_hopper(tile: [usize; 2], stages: usize) -> Shape {
    shape(tile, SWIZZLED_ROW, stages, [tile[A] / SQUARE, 1], true)
}

/// Whether the local memory of this many groups fits one multiprocessor.
fn fits(e: &Emitter, product: &Product, tiling: &Tiling, groups: usize) -> bool {
    let stages = tiling.bytes([A, B].map(|side| product.runs_along_depth(e, side)));
    let bytes = stages.max(4 * tiling.tile[A] * (tiling.tile[B] + RESULT_PADDING));
    tiling.fits(e, (groups * bytes).max(bytes + bytes / 8))
}

/// The cheapest shape that fits the device.
pub fn default(e: &Emitter, product: &Product) -> Option<Shape> {
    let [.., k] = product.estimates(e);
    let depth = if k >= 128 { 64 } else { 32 };
    let most_stages = if e.machine.sm() < Some(80) { 2 } else { (k.div_ceil(depth) + 1).min(4) };
    let by_warps = WARP_TILES
        .iter()
        .flat_map(|&(tile, warps)| (2..=most_stages).rev().map(move |stages| shape(tile, depth, stages, warps, false)));
    let by_fours = HOPPER_TILES.iter().filter(|_| e.machine.sm() == Some(90) && k >= 256);
    // Warps that multiply and load in turn need a second group on the multiprocessor to fill their waits.
    let fits =
        |(tiling, _): &Shape| fits(e, product, tiling, if tiling.stages > 2 && !tiling.swizzled { 2 } else { 1 });
    let cost = |(tiling, _): &Shape| tiling.cost(e, product, 96).saturating_mul(if tiling.swizzled { 2 } else { 3 });
    by_warps.chain(by_fours.map(|&(tile, stages)| on_hopper(tile, stages))).filter(fits).min_by_key(cost)
}

fn pick(e: &mut Emitter, product: &Product, (usual, warps): Shape) -> Shape {
    let [_, m, n, k] = product.estimates(e);
    let swizzled = e.switch("wgmma", e.machine.sm() == Some(90), usual.swizzled);
    let (least, most) = if swizzled { ([64, 64], [128, 256]) } else { ([16, 32], [256, 256]) };
    let tile = [("tile_rows", A, m), ("tile_columns", B, n)].map(|(name, side, size)| {
        e.pick(name, powers_for(size, least[side], most[side]), usual.tile[side].clamp(least[side], most[side]))
    });
    if swizzled {
        return on_hopper(tile, e.pick("stages", 3..=6, usual.stages.max(3)));
    }
    let warps = [("warps_down", A), ("warps_across", B)].map(|(name, side)| {
        let most = (tile[side] / SQUARE).min(4);
        e.pick(name, powers(1, most), warps[side].min(most))
    });
    let depth = e.pick("depth", powers_for(k, 32, 128), usual.depth);
    let stages = e.pick("stages", 2..=if e.machine.sm() < Some(80) { 2 } else { 4 }, usual.stages);
    shape(tile, depth, stages, warps, false)
}

pub fn emit(e: &mut Emitter, product: &mut Product, default: Shape) -> Option<String> {
    let (tiling, warps) = pick(e, product, default);
    let has_registers = tiling.tile[A] * tiling.tile[B] <= MAX_SUMS * tiling.items && tiling.pieces_an_item() <= 8;
    e.settle(has_registers && tiling.items <= 8 * WARP && fits(e, product, &tiling, 1))?;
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
