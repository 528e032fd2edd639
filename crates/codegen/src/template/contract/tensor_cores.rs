//! Multiplies staged half-precision operands on tensor cores, with `f32` sums.

use super::mma::{self, SQUARE};
use super::product::{A, B, Product};
use super::stages::{SWIZZLED_ROW, Tiling};
use super::{Sums, hopper, results, tile_copy};
use crate::kernel::Stmt;
use crate::machine::WARP;
use crate::template::Emitter;
use crate::template::knobs::{powers, powers_for};
use tensmith_plan::DType;

/// The most sums that an item has registers for.
const MAX_SUMS: usize = 128;
const SHALLOW: usize = 128;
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

/// A tiling, and its warps down and across.
type Shape = (Tiling, [usize; 2]);

/// The cheapest shapes that fit the device, and whether Hopper's is the better.
pub struct Defaults {
    by_warps: Shape,
    on_hopper: Option<(hopper::Shape, bool)>,
}

fn shape(tile: [usize; 2], depth: usize, stages: usize, warps: [usize; 2]) -> Shape {
    (Tiling { tile, depth, stages, items: warps[A] * warps[B] * WARP, dtype: DType::F16, swizzled: false }, warps)
}

/// Whether the local memory of this many groups fits one multiprocessor.
fn fits(e: &Emitter, product: &Product, (tiling, warps): &Shape, groups: usize) -> bool {
    let stages = tiling.bytes([A, B].map(|side| product.runs_along_depth(e, side)));
    let bytes = stages.max(results::bytes(tiling.items, tiling.tile[A] / warps[A], tiling.tile[B] / warps[B]));
    tiling.fits(e, (groups * bytes).max(bytes + bytes / 8))
}

pub fn default(e: &Emitter, product: &Product) -> Option<Defaults> {
    let [.., k] = product.estimates(e);
    let depth = if k >= 128 { 64 } else { 32 };
    let most_stages = if e.machine.sm() < Some(80) { 2 } else { (k.div_ceil(depth) + 1).min(4) };
    let shapes = WARP_TILES
        .iter()
        .flat_map(|&(tile, warps)| (2..=most_stages).rev().map(move |stages| shape(tile, depth, stages, warps)));
    // Warps that multiply and load in turn need a second group on the multiprocessor to fill their waits.
    let fits = |shape: &Shape| fits(e, product, shape, if shape.0.stages > 2 { 2 } else { 1 });
    // A shallow product mostly waits for its consumers' loads and stores, and many small groups overlap those.
    let overlaps = |(tiling, _): &Shape| k > SHALLOW || tiling.tile[A] * tiling.tile[B] <= 64 * 64;
    let cost = |(tiling, _): &Shape| tiling.cost(e, product, 96);
    let by_warps = shapes.filter(fits).filter(overlaps).min_by_key(cost)?;
    let is_copied = |side| product.is_in_whole_pieces(e, side) || tile_copy::is_possible(e, product, side);
    let least = if streams_another_tensor(e, product) { 2 * SHALLOW } else { SWIZZLED_ROW };
    let suits_hopper = k >= least && [A, B].into_iter().all(is_copied);
    let on_hopper = (e.machine.sm() == Some(90)).then(|| hopper::Shape::default(e, product)).flatten();
    let on_hopper = on_hopper.map(|(shape, own)| (shape, suits_hopper && own / 3 < cost(&by_warps) / 2));
    Some(Defaults { by_warps, on_hopper })
}

/// Whether the consumers read as much as they write, as with a residual, and that is too much for the cache. Hopper's
/// few warps cannot keep so many loads in flight.
fn streams_another_tensor(e: &Emitter, product: &Product) -> bool {
    let size = |node| e.machine.estimate(&e.graph[node].elements());
    let (results, operands) = (size(e.group.root), product.sources(e));
    results / e.machine.units() >= 1 << 16
        && e.group.reads.iter().any(|&read| size(read) >= results && !operands.contains(&read))
}

fn pick(e: &mut Emitter, product: &Product, (usual, warps): Shape) -> Shape {
    let [_, m, n, k] = product.estimates(e);
    let tile = [("tile_rows", A, m, 16), ("tile_columns", B, n, 32)]
        .map(|(name, side, size, least)| e.pick(name, powers_for(size, least, 256), usual.tile[side]));
    let warps = [("warps_down", A), ("warps_across", B)].map(|(name, side)| {
        let most = (tile[side] / SQUARE).min(4);
        e.pick(name, powers(1, most), warps[side].min(most))
    });
    let depth = e.pick("depth", powers_for(k, 32, 128), usual.depth);
    let stages = e.pick("stages", 2..=if e.machine.sm() < Some(80) { 2 } else { 4 }, usual.stages);
    shape(tile, depth, stages, warps)
}

pub fn emit(e: &mut Emitter, product: &mut Product, defaults: Defaults) -> Option<String> {
    if let Some((shape, is_better)) = defaults.on_hopper
        && e.switch("wgmma", true, is_better)
    {
        return hopper::emit(e, product, shape);
    }
    let shape @ (tiling, warps) = pick(e, product, defaults.by_warps);
    let has_registers = tiling.tile[A] * tiling.tile[B] <= MAX_SUMS * tiling.items && tiling.pieces_an_item() <= 8;
    e.settle(has_registers && tiling.items <= 8 * WARP && fits(e, product, &shape, 1))?;
    let (operands, start) = tiling.launch(e, product, true);
    let (warp, extents) = (e.item().0 / WARP, [A, B].map(|side| tiling.tile[side] / warps[side]));
    let corner = [&warp / warps[B] * extents[A], &warp % warps[B] * extents[B]];
    // Each sum is this item's four elements of a 16x8 block.
    let sums = Sums::zeros(e, extents[A] / SQUARE, extents[B] / 8, 4);
    tiling.run_product(e, product, (&operands, &start), |e, stage, refill| {
        for k in (0..tiling.depth).step_by(SQUARE) {
            let a = mma::load_squares(e, &operands[A], stage, &corner[A], k, sums.0.len());
            mma::multiply(e, &a, &operands[B], stage, &corner[B], k, &sums);
            // The first multiplies run while the loads are being issued.
            if k == 0 {
                refill(e);
            }
        }
    });

    e.push(Stmt::Barrier);
    e.reuse_local_memory();
    let area = results::Area::new(e, tiling.items, extents[A], extents[B]);
    area.finish(e, product, &sums, [A, B].map(|side| &start[side] + &corner[side]), tiling.tile, |_, _, sum| sum);
    let [rows, columns] = tiling.tile;
    Some(format!("{rows}x{columns}x{} tiles on tensor cores (mma), {} stages", tiling.depth, tiling.stages))
}
