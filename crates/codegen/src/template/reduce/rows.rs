//! The general reduction, alone or chained as in a softmax or a norm.
//!
//! For each row it runs the reductions in turn, then writes the result: one element, or the whole row. Only the way
//! to walk a row varies, by where the reduced axes lie in memory.

use super::{operation, term};
use crate::kernel::{Array, Value, lane, lanes_in};
use crate::machine::{ITEMS_A_UNIT, WARP, floor_power_of_two};
use crate::order::{index_from, pick, put};
use crate::template::emitter::{pieces, working};
use crate::template::grid::Grid;
use crate::template::knobs::{powers, powers_for};
use crate::template::team::{self, Board};
use crate::template::{Argument, Emitter};
use crate::views::Element;
use std::cell::Cell;
use tensmith_graph::{Kind, Op};
use tensmith_plan::{DType, Sym};

/// Up to this many steps are written out, so that guards fold and values stay in registers from one pass to the next.
const UNROLLED_STEPS: usize = 9;
const FEW_ITEMS_A_UNIT: usize = 128;
const WAYS: usize = 4;
/// A shorter row that lies across memory is left to one item.
const TEAM_ROW: usize = 32;

#[derive(Clone)]
enum Walk {
    /// One element after another. Lanes, if any, lie across neighbouring rows.
    Serial,
    /// In vectors along the row, with this many of its outer axes as plain loops.
    Vectors { outer_axes: usize },
    /// This is `member` of a team of `size` work-items that share the row, and whose numbers are `stride` apart.
    Team { member: Sym, size: usize, stride: usize, lanes: usize },
}

struct Rows {
    /// The reduced variables, outermost first.
    order: Vec<usize>,
    extents: Vec<Sym>,
    /// The number of variables.
    space: usize,
}

/// Where a reduction's terms wait for the pass that writes the row: in scratch memory, or in that row itself.
#[derive(Clone, Copy)]
struct Kept {
    anchor: usize,
    array: Array,
}

/// Called with values for all variables, and with guards that fail past the row's end.
type Visit<'v, 'a> = &'v dyn Fn(&mut Emitter<'a>, &[Sym], &[Sym]);

/// `order` has the reduced variables, outermost first, and `along` is whether the last runs along memory.
pub fn emit(e: &mut Emitter, order: Vec<usize>, along: bool) -> Option<String> {
    let (graph, machine, anchor) = (e.graph, e.machine, e.group.anchors[0]);
    let space = graph[anchor].space();
    let rows = Rows { extents: pick(&space, &order), order, space: space.len() };
    let (shape, weight) = (&graph[anchor].shape, machine.estimate(&Sym::product(&rows.extents)).max(1));
    let order = &e.storage.layouts.reading_orders[anchor];
    let grid = |lanes| Grid { shape, order: order.clone(), transposed: None, lanes, weight, merges: true };
    let is_possible = !along && machine.has_teams() && weight >= TEAM_ROW / 2;
    let is_few = machine.estimate(&graph[anchor].elements()) <= machine.units() * FEW_ITEMS_A_UNIT;
    if e.switch("teams", is_possible, is_few && weight >= TEAM_ROW) {
        rows.emit_woven_teams(e, shape)
    } else if !along {
        let schedule = grid(machine.lanes()).emit(e, &|e, row| rows.emit(e, &Walk::Serial, row, &[]))?;
        Some(format!("across rows, {schedule}"))
    } else if machine.is_cpu() {
        e.cheapest("outer_axes", 0..rows.order.len(), |e, outer_axes| {
            grid(1).emit(e, &|e, row| rows.emit(e, &Walk::Vectors { outer_axes }, row, &[]))
        })?;
        Some(format!("along rows, {} lanes", machine.lanes()))
    } else {
        rows.emit_teams(e, shape)
    }
}

impl Rows {
    fn emit_teams(&self, e: &mut Emitter, shape: &[Sym]) -> Option<String> {
        let (machine, count, length) = (e.machine, Sym::product(shape), Sym::product(&self.extents));
        let widest = if length.is_multiple_of(machine.lanes() as i64) { machine.lanes() } else { 1 };
        let lanes = e.pick("lanes", [1], widest);
        let vectors = machine.estimate(&length) / lanes;
        let most = largest_team(e);
        // About four vectors an item or eight elements, but a whole warp where the row can feed one. Of many short
        // rows, an item has to load twice to keep memory busy.
        let is_many = machine.estimate(&count).saturating_mul(vectors) >= 4 * machine.units() * ITEMS_A_UNIT;
        let least = (vectors / if is_many { 2 } else { 1 }).min(WARP);
        let usual = floor_power_of_two(
            vectors.div_ceil(if lanes == 1 { 8 } else { 4 }).next_power_of_two().max(least).min(most),
        );
        let size = e.pick("team", powers_for(vectors, 1, most).filter(|size| 16 * size >= usual), usual);
        let (spare, fewest) =
            (floor_power_of_two(machine.estimate(&count) / machine.units()), size.max(WARP).min(most));
        let teams = e.pick("items", powers(fewest, most), (size * spare).min(128).clamp(fewest, most)) / size;
        e.choose_images(false);
        e.settle(true)?;

        self.launch_teams(e, shape, [teams, size], 1, lanes);
        Some(format!("along rows, {size} items a row, {lanes} lanes"))
    }

    /// For a few long rows that lie across memory. Neighbouring items take neighbouring rows, and so read together.
    fn emit_woven_teams(&self, e: &mut Emitter, shape: &[Sym]) -> Option<String> {
        let (machine, most) = (e.machine, largest_team(e));
        let [count, length] = [shape, &self.extents].map(|sizes| machine.estimate(&Sym::product(sizes)).max(1));
        let teams = floor_power_of_two(count / machine.units()).clamp(8, WARP).min(count.next_power_of_two());
        let teams = e.pick("rows", powers_for(count, 4, WARP.min(most)), teams.min(most));
        let size =
            e.pick("team", powers_for(length, 2, most / teams), floor_power_of_two(length / 4).min(most / teams));
        e.settle(true)?;

        self.launch_teams(e, shape, [teams, size], teams, 1);
        Some(format!("across rows, {teams} together, {size} items a row"))
    }

    /// A group has `teams` of `size` members, whose numbers are `stride` apart.
    fn launch_teams(&self, e: &mut Emitter, shape: &[Sym], [teams, size]: [usize; 2], stride: usize, lanes: usize) {
        let count = Sym::product(shape);
        let (group, item) = e.launch(count.ceil_div(teams), teams * size);
        // A team past the last row repeats it, as all items must reach the barriers.
        let row = group * teams + &item / (size * stride) + &item % stride;
        let wanted = if count.is_multiple_of(teams as i64) { Vec::new() } else { vec![&count - 1 - &row] };
        let row = e.named(&if wanted.is_empty() { row } else { row.lesser(&count - 1) }, &count);
        let index = index_from(shape, &[(&e.storage.layouts.reading_orders[e.group.anchors[0]], &row)]);
        self.emit(e, &Walk::Team { member: item / stride % size, size, stride, lanes }, &index, &wanted);
    }

    /// Everything for one row. The result is stored only where the `wanted` guards hold.
    fn emit(&self, e: &mut Emitter, walk: &Walk, row: &[Sym], wanted: &[Sym]) {
        let mut vars = row.to_vec();
        vars.resize(self.space, Sym::default());
        let writes_row = e.group.writes_along(&self.order);
        let kept = if writes_row && matches!(walk, Walk::Vectors { .. }) { self.keep(e) } else { None };
        for &anchor in &e.group.anchors {
            let total = self.reduce(e, walk, anchor, &vars, kept.filter(|kept| kept.anchor == anchor));
            e.set_anchor(anchor, total);
        }
        if writes_row {
            if kept.is_none_or(|kept| matches!(kept.array, Array::Local(_))) && matches!(walk, Walk::Vectors { .. }) {
                e.stream_if_large();
            }
            e.when(wanted, |e| {
                for part in self.parts(e, walk) {
                    self.walk(e, walk, (part, 1), &vars, &|e, vars, inside| {
                        if let Some(kept) = kept {
                            let (address, element) = (self.place(e, kept, vars), term(e, kept.anchor, vars));
                            let value = e.load(kept.array, &address, &[]);
                            e.remember(element.node, &element.index, &[], value);
                        }
                        e.store_root(vars, inside);
                    });
                }
            });
        } else {
            let leader = if let Walk::Team { member, .. } = walk { vec![-member.clone()] } else { Vec::new() };
            e.when(&[wanted, &leader].concat(), |e| e.store_root(&vars, &[]));
        }
    }

    /// A place for the last reduction's terms, if they are dear and the result is made from them, as a softmax's is.
    fn keep(&self, e: &mut Emitter) -> Option<Kept> {
        let (anchor, root) = (*e.group.anchors.last()?, e.group.root);
        let terms = e.graph[anchor].inputs[0];
        let is_dear = matches!(e.graph[terms].kind, Kind::Map(op) if op.is_function()) && !e.is_loaded(terms);
        let is_reused = e.group.nodes.iter().any(|&node| node > anchor && e.graph[node].inputs.contains(&terms));
        if !is_dear || !is_reused || working(e.graph[terms].dtype) != DType::F32 {
            return None;
        }
        let room = e.machine.target.local_bytes as i64 / 16;
        let array = match Sym::product(&self.extents).as_const() {
            Some(length) if length <= room => e.local(DType::F32, length as usize),
            _ if e.storage.dtypes[root] == DType::F32 => e.output(),
            _ => return None,
        };
        Some(Kept { anchor, array })
    }

    /// A later pass finds its row in the cache, and would leave memory idle. It asks for the next row instead.
    fn prefetch_next(&self, e: &mut Emitter, element: &Element) {
        for &read in &e.group.reads {
            if e.graph[read].shape == e.graph[element.node].shape && e.is_loaded(read) {
                let (array, address) = (e.argument(Argument::Tensor(read)), e.address(read, &element.index));
                e.prefetch(array, &(address + Sym::product(&self.extents)));
            }
        }
    }

    fn place(&self, e: &Emitter, kept: Kept, vars: &[Sym]) -> Sym {
        match kept.array {
            Array::Local(_) => Sym::flatten(&pick(vars, &self.order), &self.extents),
            Array::Global(_) => e.address(e.group.root, &e.root_index(vars)),
        }
    }

    fn reduce(&self, e: &mut Emitter, walk: &Walk, anchor: usize, vars: &[Sym], kept: Option<Kept>) -> Value {
        let (op, identity) = operation(e, anchor);
        let mut totals = Vec::new();
        for part in self.parts(e, walk) {
            let lanes = match walk {
                Walk::Serial => lanes_in(vars),
                Walk::Vectors { outer_axes } => pieces(&self.inner_length(*outer_axes), e.machine.lanes())[part].lanes,
                Walk::Team { lanes, .. } => *lanes,
            };
            let ways = self.ways(e, walk, part, anchor);
            let (sums, steps) = (Vec::from_iter((0..ways).map(|_| e.register_of(identity, lanes))), Cell::new(0));
            self.walk(e, walk, (part, ways), vars, &|e, vars, inside| {
                let sum = sums[steps.replace(steps.get() + 1) % ways];
                let mut element = term(e, anchor, vars);
                element.guards.splice(..0, inside.iter().cloned());
                let (value, so_far) = (e.value_or(&element, &[], identity), e.read(sum));
                if e.group.anchors.get(1) == Some(&anchor) && matches!(walk, Walk::Vectors { .. }) && e.is_large() {
                    self.prefetch_next(e, &element);
                }
                if let Some(kept) = kept {
                    let address = self.place(e, kept, vars);
                    e.store(kept.array, &address, &[], value);
                }
                let next = e.op(op, &[so_far, value]);
                e.assign(sum, next);
            });
            let sums: Vec<_> = sums.into_iter().map(|sum| e.read(sum)).collect();
            let sum = e.fold(op, &sums);
            match walk {
                Walk::Serial => totals.push(sum),
                Walk::Vectors { .. } if identity.dtype().size() == 4 => totals.push(e.fold_lanes(op, sum)),
                _ => totals.extend((0..lanes).map(|lane| e.extract(sum, lane))),
            }
        }
        let total = if totals.is_empty() { e.constant(identity) } else { e.fold(op, &totals) };
        if let Walk::Team { size, stride, .. } = walk {
            share(e, op, total, [*size, *stride], identity.dtype())
        } else {
            total
        }
    }

    /// How many sums take turns. With one, a long row of plain loads would wait on it at every step.
    fn ways(&self, e: &Emitter, walk: &Walk, part: usize, anchor: usize) -> usize {
        let Walk::Vectors { outer_axes } = walk else { return 1 };
        let count = &pieces(&self.inner_length(*outer_axes), e.machine.lanes())[part].count;
        let is_long = e.machine.estimate(count) >= 8 * WAYS && count.is_multiple_of(WAYS as i64);
        if is_long && e.is_loaded(e.graph[anchor].inputs[0]) { WAYS } else { 1 }
    }

    fn inner_length(&self, outer_axes: usize) -> Sym {
        Sym::product(&self.extents[outer_axes..])
    }

    /// A walk in vectors has a part for each width.
    fn parts(&self, e: &Emitter, walk: &Walk) -> std::ops::Range<usize> {
        let Walk::Vectors { outer_axes } = walk else { return 0..1 };
        0..pieces(&self.inner_length(*outer_axes), e.machine.lanes()).len()
    }

    fn walk<'a>(
        &self,
        e: &mut Emitter<'a>,
        walk: &Walk,
        (part, ways): (usize, usize),
        vars: &[Sym],
        visit: Visit<'_, 'a>,
    ) {
        let visit_at = |e: &mut Emitter<'a>, position: Vec<Sym>, inside: &[Sym]| {
            let mut vars = vars.to_vec();
            put(&mut vars, &self.order, position);
            visit(e, &vars, inside);
        };
        // A GPU hides its memory's latency only with several loads in flight, and with many where items are few.
        let is_few = e.machine.estimate(&e.graph[e.group.root].elements()) <= e.machine.units() * FEW_ITEMS_A_UNIT;
        let is_plain = matches!(walk, Walk::Serial) && self.extents.len() == 1 && e.group.nodes.len() <= 2;
        let unroll = (!e.machine.is_cpu()).then_some(match (is_plain, is_few) {
            (false, _) => 8,
            (true, false) => 16,
            (true, true) => 32,
        });
        match walk {
            Walk::Serial => {
                e.nest(&self.extents, &[], UNROLLED_STEPS, unroll, &|e, position| visit_at(e, position.to_vec(), &[]))
            }
            Walk::Vectors { outer_axes } => {
                let (outer, inner) = self.extents.split_at(*outer_axes);
                let piece = &pieces(&Sym::product(inner), e.machine.lanes())[part];
                e.nest(outer, &[], 1, unroll, &|e, outer| {
                    e.repeat(&(&piece.count / ways), None, |e, step| {
                        for way in 0..ways {
                            let i = &piece.start + (&step * ways + way) * piece.lanes + lane(piece.lanes);
                            visit_at(e, [outer, &i.unflatten(inner)].concat(), &[]);
                        }
                    });
                });
            }
            Walk::Team { member, size, lanes, .. } => {
                let length = Sym::product(&self.extents);
                e.nest(&[length.ceil_div(size * lanes)], &[], UNROLLED_STEPS, unroll, &|e, step| {
                    let i = (&step[0] * *size + member) * *lanes + lane(*lanes);
                    let inside = Some(&length - 1 - &i).filter(|_| !length.is_multiple_of((size * lanes) as i64));
                    visit_at(e, i.unflatten(&self.extents), inside.as_slice());
                });
            }
        }
    }
}

fn largest_team(e: &Emitter) -> usize {
    // Each reduction passes a value from every item through local memory, twice at most.
    let bytes: usize = e.group.anchors.iter().map(|&anchor| 2 * e.graph[anchor].dtype.size().max(4)).sum();
    team::largest(e.machine, bytes)
}

/// Combines one value from each member of a team, and gives every member the result.
fn share(e: &mut Emitter, op: Op, value: Value, [size, mut stride]: [usize; 2], dtype: DType) -> Value {
    let (mut value, span) = (e.cast(value, team::passed_as(dtype)), size * stride);
    while stride < span {
        let values = if team::exchanges(e.machine, stride) {
            vec![value, e.exchange(value, stride)]
        } else {
            let board = Board::post(e, value, stride, span);
            (0..board.peers).map(|peer| board.read(e, peer)).collect()
        };
        value = e.fold(op, &values);
        stride *= values.len();
    }
    value
}
