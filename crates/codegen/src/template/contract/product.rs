//! A contraction as a batch of matrix products with flat rows, columns and depth.

use crate::axes::Axes;
use crate::fuse::Attention;
use crate::kernel::{Array, TEXEL, Value};
use crate::machine::Dot;
use crate::order::index_from;
use crate::pack::Packing;
use crate::template::{Argument, Emitter};
use crate::views::Element;
use tensmith_graph::{Access, NodeId};
use tensmith_plan::{DType, Scalar, Sym};

pub const A: usize = 0;
pub const B: usize = 1;

#[derive(Clone)]
pub struct Product<'a> {
    node: NodeId,
    accesses: &'a [Access; 2],
    pub(super) axes: Axes,
    pub dtype: DType,
    pub batches: Sym,
    /// The rows and the columns: the free extents of A and of B.
    pub free: [Sym; 2],
    pub depth: Sym,
    /// How it multiplies, if it is a product of bytes.
    pub dot: Option<Dot>,
    /// The elements in one step of the depth. Only a product of bytes has more than one.
    pub each: usize,
    pub packed: [Option<Packing>; 2],
    /// Whether B is packed as an image.
    is_plane: bool,
    /// Which product of the batch this group works on.
    pub batch: Sym,
}

/// Where an operand's element lies in memory. It is zero where a guard fails.
pub struct Location {
    pub argument: Argument,
    pub dtype: DType,
    pub address: Sym,
    pub guards: Vec<Sym>,
}

impl<'a> Product<'a> {
    pub fn new(e: &Emitter<'a>, accesses: &'a [Access; 2]) -> Self {
        let node = e.group.anchors[0];
        let axes = Axes::new(&e.graph[node], accesses, e.storage.layouts.reading_orders[node].iter().copied());
        Self::over(e, node, accesses, axes)
    }

    /// Attention's first product, whose batches and rows are numbered as those of this, its second.
    pub fn of_scores(&self, e: &Emitter<'a>, attention: &'a Attention) -> Self {
        let free = [self.axes.free[A].clone(), self.axes.summed.clone()];
        let axes = Axes { batch: self.axes.batch.clone(), free, ..attention.axes.clone() };
        Self::over(e, attention.product, &attention.accesses, axes)
    }

    fn over(e: &Emitter<'a>, node: NodeId, accesses: &'a [Access; 2], axes: Axes) -> Self {
        let dot = super::words::dot_for(e, node);
        let each = dot.map_or(1, Dot::each);
        let (batches, depth) = (axes.size(&axes.batch), axes.size(&axes.summed).ceil_div(each));
        let free = axes.free.each_ref().map(|vars| axes.size(vars));
        let (dtype, packed, batch) = (e.graph[node].dtype, [None, None], Sym::default());
        Self { node, accesses, axes, dtype, batches, free, depth, dot, each, packed, is_plane: false, batch }
    }

    /// The likely batches, rows, columns and depth.
    pub fn estimates(&self, e: &Emitter) -> [usize; 4] {
        [&self.batches, &self.free[A], &self.free[B], &self.depth].map(|size| e.machine.estimate(size).max(1))
    }

    /// Whether it takes several times as long as a launch does.
    pub fn takes_long(&self, e: &Emitter) -> bool {
        let multiplies = self.estimates(e).into_iter().fold(1, usize::saturating_mul) / e.machine.units();
        multiplies >= if e.machine.uses_tensor_cores(self.dtype) { 1 << 20 } else { 1 << 18 }
    }

    /// The extents that the depth is made of, outermost first.
    pub fn depth_extents(&self) -> Vec<Sym> {
        let extents = self.axes.extents(&self.axes.summed);
        if self.each > 1 { super::words::extents(extents, self.each) } else { extents }
    }

    /// Launches a group for each tile of each product, and gives this group's tile, counted in tiles.
    pub fn launch(&mut self, e: &mut Emitter, tile: [usize; 2], items: usize) -> [Sym; 2] {
        let counts = [self.batches.clone(), self.free[A].ceil_div(tile[A]), self.free[B].ceil_div(tile[B])];
        let (group, _) = e.launch(Sym::product(&counts), items);
        let at = e.coordinates(&group, &counts);
        self.batch = at[0].clone();
        [at[1].clone(), at[2].clone()]
    }

    /// The packing of an operand in blocks of `[width, depth]`, if it is a constant.
    pub fn packing(&self, e: &Emitter, side: usize, block: [usize; 2]) -> Option<Packing> {
        let element = self.element_at(e, side, &Sym::vars(&self.axes.space));
        let dtype = e.machine.multiplied_as(self.dtype);
        let packing =
            e.is_loaded(element.node).then(|| Packing::new(e.graph, &element, &self.axes, side, block, dtype))??;
        Some(if self.each > 1 { packing.in_words(self.each, block[1]) } else { packing })
    }

    /// Whether the operand is a constant that can be packed.
    pub fn can_pack(&self, e: &Emitter, side: usize) -> bool {
        let element = self.element_at(e, side, &Sym::vars(&self.axes.space));
        e.is_loaded(element.node) && Packing::is_possible(e.graph, &element, &self.axes, side)
    }

    /// Packs B, if it is a constant, in panels of this width. `as_plane` asks for one image of them all, side by side,
    /// which it gets if the device's images are large enough.
    pub fn pack_weights(&mut self, e: &Emitter, width: usize, as_plane: bool) {
        let side = e.machine.target.features.image_side as usize;
        let columns = e.machine.estimate(&self.free[B]).max(1).next_multiple_of(width);
        let fits = |plane: &Packing| columns / TEXEL <= side && (1..=side).contains(&(plane.elements() / columns));
        let plane = as_plane.then(|| self.packing(e, B, [columns, 1])).flatten().filter(fits);
        self.is_plane = plane.is_some();
        self.packed[B] = plane.or_else(|| self.packing(e, B, [width, 1]));
    }

    /// The contraction's variables at a row, a column and a depth.
    pub fn vars(&self, free: [&Sym; 2], k: &Sym) -> Vec<Sym> {
        let Axes { batch, free: [rows, columns], summed, space } = &self.axes;
        index_from(space, &[(batch, &self.batch), (rows, free[A]), (columns, free[B]), (summed, k)])
    }

    /// The same for one operand, at its row or column `x`.
    pub(super) fn vars_of(&self, side: usize, x: &Sym, k: &Sym) -> Vec<Sym> {
        let zero = Sym::default();
        self.vars(if side == A { [x, &zero] } else { [&zero, x] }, k)
    }

    pub(super) fn element_at(&self, e: &Emitter, side: usize, vars: &[Sym]) -> Element {
        let element = Element::of(e.graph, e.graph[self.node].inputs[side], &self.accesses[side], vars);
        element.beneath_views(e.graph, |node| e.is_loaded(node))
    }

    /// The nodes that the operands are views of.
    pub fn sources(&self, e: &Emitter) -> [NodeId; 2] {
        [A, B].map(|side| self.element_at(e, side, &Sym::vars(&self.axes.space)).node)
    }

    fn element(&self, e: &Emitter, side: usize, x: &Sym, k: &Sym) -> Element {
        self.element_at(e, side, &self.vars_of(side, x, k))
    }

    /// Whether neighbours along the depth are closer in memory than neighbours along the free axis.
    pub fn runs_along_depth(&self, e: &Emitter, side: usize) -> bool {
        let element = self.element_at(e, side, &Sym::vars(&self.axes.space));
        let address = e.address(element.node, &element.index);
        let step = |class: &[usize]| class.last().map(|&var| e.machine.stride(&address, var)).filter(|&step| step > 0);
        self.packed[side].is_none()
            && step(&self.axes.summed).unwrap_or(u64::MAX) <= step(&self.axes.free[side]).unwrap_or(u64::MAX)
    }

    /// Whether the result's neighbours in memory are rows, as are a picture's that leaves the model channels first.
    pub fn result_runs_down(&self, e: &Emitter) -> bool {
        let address = e.address(e.group.root, &e.root_index(&Sym::vars(&self.axes.space)));
        self.axes.free[A].last().is_some_and(|&var| e.machine.stride(&address, var) == 1)
    }

    /// Whether the operand is likely to be copied from memory as it is, in aligned pieces of eight halves.
    pub fn is_in_whole_pieces(&self, e: &Emitter, side: usize) -> bool {
        let class = if self.runs_along_depth(e, side) { &self.axes.summed } else { &self.axes.free[side] };
        let is_whole = class.last().is_some_and(|&var| self.axes.space[var].is_multiple_of(8));
        let found = self.locate(e, side, &Sym::default(), &Sym::default());
        self.can_pack(e, side) || (is_whole && found.is_some_and(|at| at.dtype == DType::F16))
    }

    /// The guards for a position in a block of `[width, depth]` that may lie past the operand's edges.
    pub fn edges(&self, side: usize, [x, k]: [&Sym; 2], block: [usize; 2]) -> Vec<Sym> {
        let (row, depth) = match &self.packed[side] {
            Some(packing) => (None, packing.depth.into()),
            None => (self.edge(side, x, block[0]), self.depth.clone()),
        };
        // Whole blocks are in or out together, so one test serves a whole group.
        let left = if depth.is_multiple_of(block[1] as i64) { depth / block[1] - k / block[1] } else { depth - k };
        row.into_iter().chain([left - 1]).collect()
    }

    /// The guard for a row or column, unless blocks of this size never overhang.
    pub fn edge(&self, side: usize, x: &Sym, block: usize) -> Option<Sym> {
        (!self.free[side].is_multiple_of(block as i64)).then(|| &self.free[side] - 1 - x)
    }

    /// Where the operand's element at row or column `x` and depth `k` lies, unless it has to be computed.
    pub fn locate(&self, e: &Emitter, side: usize, x: &Sym, k: &Sym) -> Option<Location> {
        if let Some(packing) = &self.packed[side] {
            let argument = if self.is_plane { Argument::Plane } else { Argument::Packed }(packing.clone());
            let address = packing.address(&self.batch, x, k);
            return Some(Location { argument, dtype: packing.dtype, address, guards: Vec::new() });
        }
        let Element { node, index, guards } = self.element(e, side, x, k);
        let (argument, dtype) = (Argument::Tensor(node), e.storage.dtypes[node]);
        (e.is_loaded(node) && self.each == 1).then(|| Location {
            argument,
            dtype,
            address: e.address(node, &index),
            guards,
        })
    }

    /// The operand's element as `f32` (or its word of bytes), or zero where a guard fails.
    pub fn read(&self, e: &mut Emitter, side: usize, x: &Sym, k: &Sym, guards: &[Sym]) -> Value {
        if self.each > 1 {
            return self.read_word(e, side, [x, k], guards);
        }
        if let Some(location) = self.locate(e, side, x, k) {
            let value = e.fetch(location.argument, &location.address, &[guards, &location.guards].concat());
            return e.cast(value, DType::F32);
        }
        let mut element = self.element(e, side, x, k);
        element.guards.extend_from_slice(guards);
        e.value_or(&element, &[], Scalar::int(DType::F32, 0))
    }

    /// Runs the fused consumers on a finished sum, and stores the result.
    pub fn finish(&self, e: &mut Emitter, at: [&Sym; 2], guards: &[Sym], sum: Value) {
        e.set_anchor(self.node, sum);
        e.store_root(&self.vars(at, &Sym::default()), guards);
    }

    /// As [`Product::finish`], for a position in a tile that may overhang.
    pub fn finish_in_tile(&self, e: &mut Emitter, at: [&Sym; 2], tile: [usize; 2], sum: Value) {
        let row = self.edge(A, at[A], tile[A]);
        let column = self.edge(B, at[B], tile[B]);
        e.when(row.as_slice(), |e| self.finish(e, at, column.as_slice(), sum));
    }
}

impl Location {
    pub fn array(&self, e: &mut Emitter) -> Array {
        e.argument(self.argument.clone())
    }
}
