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
        let only_fours = columns.is_multiple_of(4) && !columns.is_multiple_of(8);
        let lanes = e.pick("lanes", [1, 4, 8], if is_narrow && !only_fours { 8 } else { 4 });
        let spare = e.machine.estimate(&root.elements()) / lanes / (e.machine.units() * ITEMS_A_UNIT);
        // A picture of free size may be far larger than its estimate, and a small one loses little by a long walk.
        let fewest = if rows.as_const().is_some() { 4 } else { 16 };
        let usual = floor_power_of_two((spare * 3 / 2).clamp(fewest, 32));
        let depth = e.pick("rows", powers_for(e.machine.estimate(&rows), 4, 64), usual);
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
                move_all(e, &held, &index);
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

    /// Whether it holds the value at this position.
    fn is_at(&self, e: &mut Emitter, position: Value) -> Value {
        let both = [position, e.read(self.position)];
        e.op(Op::Equal, &both)
    }

    /// Takes the value of another that gathers from the same tensor, if that is at the position wanted.
    fn take_over(&self, e: &mut Emitter, other: &Self, wanted: Value) {
        let way =
            |held: &Self| (&e.graph[held.gather].kind, e.graph[held.gather].inputs[0], e.type_of(held.position.0));
        if way(self) != way(other) {
            return;
        }
        let is_there = other.is_at(e, wanted);
        e.open_if(is_there);
        let value = e.read(other.value);
        e.assign(self.value, value);
        e.assign(self.position, wanted);
        e.close();
    }

    fn move_to(&self, e: &mut Emitter, wanted: Value, index: &[Sym]) {
        let is_there = self.is_at(e, wanted);
        let has_moved = e.op(Op::Not, &[is_there]);
        e.open_if(has_moved);
        // What is computed from a register stays inside the branch.
        e.assign(self.position, wanted);
        let inside = e.read(self.position);
        let moved = e.gather_at(self.gather, &[inside], index, &[]);
        e.assign(self.value, moved);
        e.close();
    }
}

/// Most rows take one test. When the taps of a blend move on, each takes over from the next, and only the last gathers.
fn move_all(e: &mut Emitter, held: &[Held], index: &[Sym]) {
    let wanted: Vec<_> = held.iter().map(|held| position(e, held.gather, index)).collect();
    let are_there: Vec<_> = held.iter().zip(&wanted).map(|(held, &wanted)| held.is_at(e, wanted)).collect();
    let all_there = e.fold(Op::And, &are_there);
    let any_moved = e.op(Op::Not, &[all_there]);
    e.open_if(any_moved);
    for (i, &wanted) in wanted.iter().enumerate() {
        if let Some(next) = held.get(i + 1) {
            held[i].take_over(e, next, wanted);
        }
        held[i].move_to(e, wanted, index);
    }
    e.close();
    for held in held {
        let value = e.read(held.value);
        e.remember(held.gather, index, &[], value);
    }
}

fn position(e: &mut Emitter, gather: NodeId, index: &[Sym]) -> Value {
    e.value(e.graph[gather].inputs[1], index, &[])
}
