//! A GPU's map that [stretches an axis](crate::fuse::stretched_axis). Each item walks down that axis, and keeps what
//! it gathered in registers for as long as the position stays the same.

use crate::fuse::stretched_axis;
use crate::kernel::{Register, Value, lane};
use crate::machine::{ITEMS_A_UNIT, floor_power_of_two};
use crate::order::{index_from, pick};
use crate::template::Emitter;
use crate::template::knobs::powers_for;
use tensmith_graph::{NodeId, Op};
use tensmith_plan::Sym;

/// Where rows do not start on whole vectors, lanes lie this far apart, so that a warp still stores neighbours together.
const SPACING: usize = 32;

pub struct Stretch {
    /// The axes outside the stretched one, that one, and those inside it, as they lie in memory.
    axes: [Vec<usize>; 3],
    gathers: Vec<NodeId>,
}

struct Held {
    gather: NodeId,
    position: Register,
    value: Register,
}

impl Stretch {
    pub fn of(e: &Emitter) -> Option<Self> {
        let (graph, root) = (e.graph, e.group.root);
        let whole = e.group.nodes.iter().copied().filter(|&node| graph[node].shape == graph[root].shape);
        let found: Vec<_> = whole.filter_map(|node| Some((node, stretched_axis(graph, e.machine, node)?))).collect();
        let (axis, order) = (found.last()?.1, &e.storage.layouts.orders[root]);
        let (outer, inner) = order.split_at(order.iter().position(|&other| other == axis)?);
        let gathers = found.iter().filter(|found| found.1 == axis).map(|found| found.0).collect();
        (inner.len() > 1).then(|| Self { axes: [outer, &[axis], &inner[1..]].map(Vec::from), gathers })
    }

    pub fn emit(&self, e: &mut Emitter) -> Option<String> {
        let root = &e.graph[e.group.root];
        let [outer, rows, columns] = self.axes.each_ref().map(|axes| Sym::product(&pick(&root.shape, axes)));
        let is_phone = e.machine.is_phone();
        let is_narrow = e.storage.dtypes[e.group.root].size() < 4 && self.gathers.len() <= 2 && !is_phone;
        let lanes = e.pick("lanes", [1, 4, 8], if is_narrow { 8 } else { 4 });
        let spare = e.machine.estimate(&root.elements()) / lanes / (e.machine.units() * ITEMS_A_UNIT);
        let depth =
            e.pick("rows", powers_for(e.machine.estimate(&rows), 4, 64), floor_power_of_two(spare.clamp(4, 32)));
        let most = e.machine.group_size(256);
        let size = e.pick("items", [64, 256].map(|size| size.min(most)), most.min(128));
        e.choose_images(false);
        e.settle(true)?;

        let spacing = if lanes == 1 || columns.is_multiple_of(lanes as i64) { 1 } else { SPACING };
        let blocks = [outer, rows.ceil_div(depth), columns.ceil_div(lanes * spacing), spacing.into()];
        e.launch_items(&blocks, size, |e, block| {
            let mut column = (&block[2] * lanes + lane(lanes)) * spacing + &block[3];
            if spacing > 1 {
                // Repeating the last column is harmless.
                let inside = e.index(&column.lesser(&columns - 1));
                column = e.as_index(inside, &columns);
            }
            let index_at = |e: &mut Emitter, row: Sym| {
                let row = e.named(&(&block[1] * depth + row), &rows);
                index_from(&root.shape, &[(&self.axes[0], &block[0]), (&self.axes[1], &row), (&self.axes[2], &column)])
            };
            let first = index_at(e, Sym::default());
            let held: Vec<_> = self.gathers.iter().map(|&gather| Held::new(e, gather, &first)).collect();
            let height = e.block_length(&rows, depth, &block[1]);
            e.repeat(&height, Some(4), |e, row| {
                let index = index_at(e, row);
                held.iter().for_each(|held| held.move_to(e, &index));
                e.store_root(&index, &[]);
            });
        });
        Some(format!("stretching, {depth}x{lanes} an item, groups of {size}"))
    }
}

impl Held {
    fn new(e: &mut Emitter, gather: NodeId, index: &[Sym]) -> Self {
        let (position, value) = (position(e, gather, index), e.value(gather, index, &[]));
        Self { gather, position: e.register(position), value: e.register(value) }
    }

    fn move_to(&self, e: &mut Emitter, index: &[Sym]) {
        let both = [position(e, self.gather, index), e.read(self.position)];
        let is_same = e.op(Op::Equal, &both);
        let has_moved = e.op(Op::Not, &[is_same]);
        e.open_if(has_moved);
        // What is computed from a register stays inside the branch.
        e.assign(self.position, both[0]);
        let inside = e.read(self.position);
        let moved = e.gather_at(self.gather, &[inside], index, &[]);
        e.assign(self.value, moved);
        e.close();
        let value = e.read(self.value);
        e.remember(self.gather, index, &[], value);
    }
}

fn position(e: &mut Emitter, gather: NodeId, index: &[Sym]) -> Value {
    e.value(e.graph[gather].inputs[1], index, &[])
}
