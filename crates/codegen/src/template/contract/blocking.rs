//! Picks a CPU product's register tile and cache blocks, from the register file, the cache size and the thread count.

use super::product::{B, Product};
use crate::template::Emitter;
use crate::template::knobs::powers_for;
use std::collections::BTreeSet;

/// The deepest block. A panel of B this deep stays in the second-level cache beside a block of A.
const MAX_DEPTH: usize = 512;

#[derive(Clone, Copy)]
pub struct Blocking {
    /// The register tile: rows, and vectors of `lanes` in a row.
    pub tile_rows: usize,
    pub vectors: usize,
    pub lanes: usize,
    /// One task's share of the result, in whole tiles.
    pub rows: usize,
    pub columns: usize,
    /// How much of the depth is multiplied at a time.
    pub depth: usize,
    /// Where the depth has several axes: a divisor of `depth` that never crosses the end of the innermost.
    pub run: Option<usize>,
}

impl Blocking {
    pub fn panel_width(&self) -> usize {
        self.vectors * self.lanes
    }

    /// `copies` is the cost, in cycles an element, of bringing each operand into a task.
    pub fn choose(
        e: &mut Emitter,
        product: &Product,
        registers: usize,
        l2_bytes: usize,
        copies: [f64; 2],
    ) -> Option<Self> {
        let [batches, m, n, k] = product.estimates(e);
        let lanes = e.machine.lanes();
        let (tile_rows, vectors) = register_tile(m, n, lanes, registers, product.each == 2);
        let vectors = e.pick("vectors", 2..=n.div_ceil(lanes).min(4), vectors);
        let most = most_rows(registers, vectors).min(m).max(1);
        let tile_rows = e.pick("tile_rows", (4..=most).chain([most]), tile_rows.min(most));
        let width = vectors * lanes;
        // In floats. A quarter of the scratch memory is for the panel of B, and the rest for A and the sums.
        let scratch = (e.machine.target.local_bytes as usize).min(l2_bytes.max(1 << 18)) / 4 * 3 / 4;
        let room = (scratch / 4 / width.max(2 * tile_rows)).max(1);
        let deepest = e.pick("depth", powers_for(k.min(room), 128, 2 * MAX_DEPTH), MAX_DEPTH).min(room);
        let (depth, run) = depth_block(product, deepest, lanes);
        let several_passes = product.depth.as_const().is_none() || k > depth;

        let (tiles, panels) = (m.div_ceil(tile_rows), n.div_ceil(width));
        let cuts = |count: usize| {
            (1..=count.min(1 << 12))
                .map(move |parts| count.div_ceil(parts))
                .chain([1, 2, 4, 8].map(|size| count.min(size)))
                .collect::<BTreeSet<_>>()
        };
        let mut shapes: Vec<[usize; 2]> = Vec::new();
        for rows in cuts(tiles) {
            shapes.extend(cuts(panels).into_iter().map(|columns| [rows * tile_rows, columns * width]));
        }
        let fits = |&[rows, columns]: &[usize; 2]| {
            (rows + 1) * (depth + if several_passes { columns } else { 0 }) + depth * width <= scratch
        };
        let cycles = |&[rows, columns]: &[usize; 2]| {
            let tasks = batches as f64 * (m.div_ceil(rows) * n.div_ceil(columns)) as f64;
            // Weights that all tasks find in their own cache cost next to nothing to read again.
            let resident = product.packed[B].is_some() && n * k * 4 <= l2_bytes / 2;
            let (rows, columns) = (rows.min(m) as f64, columns as f64);
            let loads = rows * copies[0] + columns * if resident { 0.01 } else { copies[1] };
            let task = k as f64 * (rows * columns / (2 * lanes) as f64 + loads) + 200.0;
            // Threads never run quite evenly, so some wait for part of a task at the end.
            let units = e.machine.units() as f64;
            task * ((tasks / units).ceil() + if units > 1.0 { 0.15 } else { 0.0 })
        };
        let best = shapes.into_iter().filter(fits).min_by(|a, b| cycles(a).total_cmp(&cycles(b)));
        let [mut rows, columns] = best.unwrap_or([tile_rows, width]);
        // The number of rows is only a guess, so leave room for more.
        if product.free[0].as_const().is_none() && rows >= m {
            rows = (0..4).rev().map(|doublings| rows << doublings).find(|&rows| fits(&[rows, columns])).unwrap_or(rows);
        }
        let near = |size: usize, all: usize| [size / 2, size * 2].map(|size| size.clamp(1, all));
        let block = [("tiles", rows, tile_rows, tiles), ("panels", columns, width, panels)]
            .map(|(name, size, unit, all)| e.pick(name, near(size / unit, all), size / unit) * unit);
        e.settle(fits(&block) || block == [rows, columns])?;
        Some(Self { tile_rows, vectors, lanes, rows: block[0], columns: block[1], depth, run })
    }
}

/// Beside the sums, a step holds its vectors of B and one broadcast element of A. Each row also takes a pointer.
pub fn most_rows(registers: usize, vectors: usize) -> usize {
    ((registers - 1 - vectors) / vectors).min(8)
}

/// The tile that needs the fewest cycles, given two multiply-adds and two loads a cycle and a latency of four.
/// `widens` is whether each vector of B takes an instruction more.
fn register_tile(m: usize, n: usize, lanes: usize, registers: usize, widens: bool) -> (usize, usize) {
    let load = if widens { 0.7 } else { 0.2 };
    let step = |rows: usize, vectors: usize| (rows * vectors).max(8) as f64 + 0.2 * rows as f64 + load * vectors as f64;
    let cycles = |&(rows, vectors): &(usize, usize)| {
        let tail = if m.is_multiple_of(rows) { 0.0 } else { step(m % rows, vectors) };
        ((m / rows) as f64 * step(rows, vectors) + tail) * n.div_ceil(vectors * lanes) as f64
    };
    let tiles = (1..=4).flat_map(|vectors| (1..=most_rows(registers, vectors).min(m)).map(move |rows| (rows, vectors)));
    tiles.min_by(|a, b| cycles(a).total_cmp(&cycles(b))).unwrap_or((1, 1))
}

/// Equal blocks of at most `deepest`, and the run that they are made of.
fn depth_block(product: &Product, deepest: usize, lanes: usize) -> (usize, Option<usize>) {
    let extents = product.depth_extents();
    let run = (extents.len() > 1).then(|| {
        let innermost = extents[extents.len() - 1].as_const().unwrap_or(1) as usize;
        (1..=deepest).rfind(|&run| innermost.is_multiple_of(run)).unwrap_or(1)
    });
    let unit = run.unwrap_or(lanes.min(deepest));
    let most = deepest / unit;
    let depth = product.depth.as_const().map_or(most * unit, |k| {
        let units = (k as usize).div_ceil(unit);
        units.div_ceil(units.div_ceil(most)) * unit
    });
    (depth, run)
}
