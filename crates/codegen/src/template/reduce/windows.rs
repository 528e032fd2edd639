//! A CPU's small reduction for each of many channels, such as a depthwise convolution or pooling. Several neighbouring
//! results are computed together, so they share their weights and most of their loads, and no sum waits for another.

use super::{operation, term};
use crate::kernel::lanes_in;
use crate::order::{pick, put};
use crate::template::Emitter;
use crate::template::emitter::working;
use crate::template::grid::Grid;
use tensmith_plan::{DType, Sym};

const NEIGHBOURS: usize = 4;
const STEPS: std::ops::RangeInclusive<i64> = 9..=1024;
/// A row of a window is written out if it is no longer than this.
const UNROLLED_STEPS: usize = 7;

/// The axis along which results are neighbours, if the kernel is one reduction over a small area, and channels fill
/// vectors.
pub fn axis(e: &Emitter, reduced: &[usize]) -> Option<usize> {
    let &[anchor] = &e.group.anchors[..] else { return None };
    let node = &e.graph[anchor];
    let mut axes = e.storage.layouts.reading_orders[anchor].iter().copied().filter(|&axis| !node.shape[axis].is(1));
    let (channels, axis) = (node.shape[axes.next_back()?].as_const()? as usize, axes.next_back()?);
    let steps = Sym::product(&pick(&node.space(), reduced)).as_const()?;
    let writes_rows = e.group.writes_along(reduced);
    let fills =
        channels.is_multiple_of(e.machine.lanes().min(8)) && e.machine.estimate(&node.shape[axis]) >= NEIGHBOURS;
    let is_float = working(node.dtype) == DType::F32;
    (e.machine.is_cpu() && is_float && fills && reduced.len() > 1 && STEPS.contains(&steps) && !writes_rows)
        .then_some(axis)
}

pub fn emit(e: &mut Emitter, axis: usize, reduced: &[usize]) -> Option<String> {
    let anchor = e.group.anchors[0];
    let (whole, count) = (&e.graph[anchor].shape, e.pick("neighbours", [2, 8], NEIGHBOURS));
    let mut shape = whole.clone();
    shape[axis] = whole[axis].ceil_div(count);
    let weight = count * e.machine.estimate(&Sym::product(&pick(&e.graph[anchor].space(), reduced)));
    let (order, lanes) = (e.storage.layouts.reading_orders[anchor].clone(), e.machine.lanes());
    let grid = Grid { shape: &shape, order, transposed: None, lanes, weight, merges: false };
    e.stream_if_large();
    let schedule = grid.emit(e, &|e, block| {
        let neighbour = |i: Sym| {
            let mut row = block.to_vec();
            row[axis] = &block[axis] * count + i;
            row
        };
        let left = e.block_length(&whole[axis], count, &block[axis]);
        e.when(&[&left - count], |e| reduce(e, reduced, Vec::from_iter((0..count).map(|i| neighbour(i.into())))));
        e.when(&[Sym::from(count) - 1 - &left], |e| {
            e.repeat(&left, Some(1), |e, i| reduce(e, reduced, vec![neighbour(i)]))
        });
    })?;
    Some(format!("{count} windows together, {schedule}"))
}

fn reduce(e: &mut Emitter, reduced: &[usize], mut results: Vec<Vec<Sym>>) {
    let anchor = e.group.anchors[0];
    let (space, (op, identity)) = (e.graph[anchor].space(), operation(e, anchor));
    results.iter_mut().for_each(|vars| vars.resize(space.len(), Sym::default()));
    let lanes = lanes_in(&results[0]);
    let sums: Vec<_> = results.iter().map(|_| e.register_of(identity, lanes)).collect();
    e.nest(&pick(&space, reduced), &[], UNROLLED_STEPS, None, &|e, position| {
        for (mut vars, &sum) in results.iter().cloned().zip(&sums) {
            put(&mut vars, reduced, position.to_vec());
            let element = term(e, anchor, &vars);
            let both = [e.read(sum), e.value_or(&element, &[], identity)];
            let next = e.op(op, &both);
            e.assign(sum, next);
        }
    });
    for (vars, sum) in results.iter().zip(sums) {
        let total = e.read(sum);
        e.set_anchor(anchor, total);
        e.store_root(vars, &[]);
    }
}
