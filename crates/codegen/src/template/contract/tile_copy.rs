//! Loads stages with Hopper's copy engine, which takes any operand that has one stride for each of batch, row and
//! depth.

use super::product::Product;
use super::stages::{SWIZZLED_ROW, Staged};
use crate::kernel::{Array, Operand, Place, Stmt};
use crate::machine::PIECE_HALVES;
use crate::template::{Argument, Emitter};
use tensmith_plan::{DType, Sym, TileMap};

pub struct TileCopy {
    map: Operand,
    /// This group's rank in its pair, if the two each load half of every square, for both.
    rank: Option<Sym>,
}

/// Whether the copy engine can load that operand.
pub fn is_possible(e: &Emitter, product: &Product, side: usize) -> bool {
    product.can_pack(e, side) || strided(e, product, side).is_some()
}

/// The buffer of an operand that is not packed, and its map less the argument and the tile.
fn strided(e: &Emitter, product: &Product, side: usize) -> Option<(Argument, TileMap)> {
    let extents = [&product.free[side], &product.depth, &product.batches].map(Sym::clone);
    let (vars, mut probe) = (Sym::vars(&extents), product.clone());
    probe.batch = vars[2].clone();
    let found =
        probe.locate(e, side, &vars[0], &vars[1]).filter(|at| at.dtype == DType::F16 && at.guards.is_empty())?;
    let at = |unit: usize| found.address.at(&[0, 1, 2].map(|var| Sym::from(usize::from(var == unit))));
    let (offset, order) = (at(3), if product.runs_along_depth(e, side) { [1, 0, 2] } else { [0, 1, 2] });
    let steps = [0, 1, 2].map(|var| at(var) - &offset);
    let linear = steps.iter().zip(&vars).fold(offset.clone(), |sum, (step, var)| sum + step * var);
    let [inner, row, batch] = order.map(|var| steps[var].clone());
    let is_aligned =
        [&offset, &row, &batch].iter().all(|size| size.is_multiple_of(PIECE_HALVES as i64) && size.is_nonnegative());
    // Only an axis of one element may stand still.
    let moves = steps.iter().zip(&extents).all(|(step, extent)| !step.is(0) || extent.is(1));
    let extents = order.map(|var| extents[var].clone());
    let map = TileMap { argument: 0, offset, extents, strides: [row, batch], tile: [0; 2] };
    (linear == found.address && inner.is(1) && is_aligned && moves).then_some((found.argument, map))
}

impl TileCopy {
    pub fn new(e: &mut Emitter, product: &Product, side: usize, rank: Option<Sym>) -> Option<Self> {
        let (argument, map) = match &product.packed[side] {
            Some(packing) => {
                let extents = [packing.width, packing.elements() / packing.width, 1].map(Sym::from);
                let strides = [packing.width, packing.elements()].map(Sym::from);
                let map = TileMap { argument: 0, offset: Sym::default(), extents, strides, tile: [0; 2] };
                (Argument::Packed(packing.clone()), map)
            }
            None => strided(e, product, side)?,
        };
        let Array::Global(argument) = e.argument(argument) else { return None };
        let tile = [SWIZZLED_ROW, SWIZZLED_ROW >> usize::from(rank.is_some())].map(|extent| extent as u32);
        Some(Self { map: e.tile_map(TileMap { argument, tile, ..map }), rank })
    }

    /// Starts to load a stage from this row or column and depth. Its bytes arrive at `barrier`.
    pub fn start(&self, e: &mut Emitter, product: &Product, to: (&Staged, &Sym), from: [&Sym; 2], barrier: Operand) {
        let ((staged, stage), half) = (to, self.rank.clone().unwrap_or_default() * (SWIZZLED_ROW / 2));
        for square in (0..staged.extent()).step_by(SWIZZLED_ROW) {
            let [x, k] = if staged.along_depth { [&half + square, 0.into()] } else { [square.into(), half.clone()] };
            let offset = e.index(&staged.address_before_swizzle(stage, &x, &k));
            let (x, k) = (from[0] + x, from[1] + k);
            let at = match &product.packed[staged.side] {
                Some(packing) => {
                    let (row, column) = packing.address(&product.batch, &x, &k).divide(&packing.width.into());
                    [column, row, Sym::default()]
                }
                None if staged.along_depth => [k, x, product.batch.clone()],
                None => [x, k, product.batch.clone()],
            };
            let to = Operand::Place(Place { array: staged.array, offset, lanes: 8, aligned: true });
            let operands = [to, barrier, self.map].into_iter().chain(at.iter().map(|i| Operand::Value(e.index(i))));
            let helper = if self.rank.is_some() { "copy_tile_to_pair" } else { "copy_tile" };
            let call = Stmt::Call(helper, operands.collect());
            e.push(call);
        }
    }
}
