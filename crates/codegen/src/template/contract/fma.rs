//! Multiplies staged operands with each work-item's own multiply-adds, in a register tile of 4x4 blocks.

use super::Sums;
use super::product::{A, B, Product};
use super::stages::Tiling;
use crate::kernel::lane;
use crate::template::Emitter;
use tensmith_plan::{DType, Sym};

const LANES: usize = 4;
/// A group's tile, and an item's blocks down and across.
const TILES: [([usize; 2], [usize; 2]); 7] = [
    ([128, 128], [2, 2]),
    ([128, 64], [2, 2]),
    ([64, 64], [1, 2]),
    ([64, 32], [1, 1]),
    ([32, 64], [1, 1]),
    ([32, 32], [1, 1]),
    ([16, 32], [1, 1]),
];

/// Does nothing if no tile fits the device.
pub fn emit(e: &mut Emitter, product: &mut Product) -> Option<String> {
    let tilings = TILES.iter().flat_map(|&(tile, blocks)| {
        let items = tile[A] * tile[B] / (blocks[A] * blocks[B] * LANES * LANES);
        [16, 8].map(|depth| (Tiling { tile, depth, stages: 2, items, dtype: DType::F32, swizzled: false }, blocks))
    });
    let fitting = tilings.filter(|(tiling, _)| tiling.fits(e, tiling.bytes([false; 2])));
    let (mut tiling, mut blocks) = fitting.min_by_key(|(tiling, _)| tiling.cost(e, product, 24))?;
    let mut resident = 512 / tiling.items;
    if let Some(t) = crate::knob("TS_FMA") {
        blocks = [t[2], t[3]];
        tiling = Tiling {
            tile: [t[0], t[1]],
            depth: t[4],
            stages: 2,
            items: t[0] * t[1] / t[2] / t[3] / 16,
            dtype: DType::F32,
            swizzled: false,
        };
        resident = t[5];
    }
    let operands = tiling.launch(e, product, false);
    e.keep_resident(resident);

    // Each warp covers four rows of eight items, so that its reads of local memory are one transaction each.
    let (item, across) = (e.item().0, tiling.tile[B] / blocks[B] / LANES);
    let position = [&item / 8 % 4 + &item / (4 * across) * 4, &item % 8 + &item / 32 % (across / 8) * 8];
    let first = |side: usize, block: usize| &position[side] * LANES + block * (tiling.tile[side] / blocks[side]);
    let sums = Sums::zeros(e, blocks[A] * LANES, blocks[B], LANES);
    tiling.run(e, product, &operands, 1, |e, stage, _| {
        e.repeat(&tiling.depth.into(), Some(tiling.depth), |e, k| {
            let [a, b] = [A, B].map(|side| {
                let load = |block| {
                    let address = operands[side].address(e, stage, &(first(side, block) + lane(LANES)), &k);
                    e.load(operands[side].array, &address, &[])
                };
                (0..blocks[side]).map(load).collect::<Vec<_>>()
            });
            sums.add(e, |e, row| e.extract(a[row / LANES], row % LANES), &b);
        });
    });
    sums.each(e, |e, row, block, sum| {
        let m: Sym = &operands[A].start + first(A, row / LANES) + row % LANES;
        let n = &operands[B].start + first(B, block) + lane(LANES);
        product.finish_in_tile(e, [&m, &n], tiling.tile, sum);
    });
    let Tiling { tile: [rows, columns], depth, .. } = tiling;
    Some(format!("{rows}x{columns}x{depth} tiles in local memory, {}x{} an item", blocks[A] * LANES, blocks[B] * LANES))
}
