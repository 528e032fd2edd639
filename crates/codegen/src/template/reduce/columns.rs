//! A CPU's reduction down long columns. Walking down each vector of columns in turn would read more streams than the
//! processor can prefetch, so a task reads a few rows from end to end, and keeps its sums in scratch memory.

use super::{operation, term};
use crate::machine::WIDE_ROW;
use crate::order::innermost;
use crate::template::Emitter;
use crate::template::emitter::working;
use tensmith_plan::{DType, Sym};

/// With fewer rows than this, they can all be read side by side.
const MANY_ROWS: usize = 24;
const MAX_COLUMNS: usize = 4096;

/// The result's innermost axis, if the kernel is one reduction along one other axis, and both are long.
pub fn axis(e: &Emitter, reduced: &[usize]) -> Option<usize> {
    let (&[anchor], &[var]) = (&e.group.anchors[..], reduced) else { return None };
    let node = &e.graph[anchor];
    let axis = innermost(&e.storage.layouts.reading_orders[anchor], &node.shape)?;
    let is_long =
        e.machine.estimate(&node.shape[axis]) >= WIDE_ROW && e.machine.estimate(&node.space()[var]) >= MANY_ROWS;
    let writes_rows = e.group.writes_along(reduced);
    (e.machine.is_cpu() && is_long && !writes_rows && working(node.dtype) != DType::Bool).then_some(axis)
}

pub fn emit<'a>(e: &mut Emitter<'a>, axis: usize, var: usize) -> Option<String> {
    let (anchor, lanes) = (e.group.anchors[0], e.machine.lanes());
    let node = &e.graph[anchor];
    let (space, dtype) = (node.space(), working(node.dtype));
    let (op, identity) = operation(e, anchor);
    let most = MAX_COLUMNS.min(e.machine.target.local_bytes as usize / dtype.size());
    let share = e.machine.estimate(&node.elements()) / (4 * e.machine.units());
    let width = share.max(WIDE_ROW / 2).next_power_of_two().min(most);
    let width = e.pick("columns", [width / 2, (2 * width).min(most)], width);
    let together = e.pick("rows", [2, 4, 8], 4);
    e.settle(true)?;

    let order = &e.storage.layouts.reading_orders[anchor];
    let (outer, [block]) = e.launch_tiles((&space, order), [(axis, space[axis].ceil_div(width))], 1);
    let columns = e.block_length(&space[axis], width, &block);
    let vars = |row: Sym, column: &Sym| {
        let mut vars = outer.clone();
        (vars[axis], vars[var]) = (&block * width + column, row);
        vars
    };
    let (sums, start) = (e.local(dtype, width), e.constant(identity));
    e.sweep(&columns, lanes, |e, column| e.store(sums, &column, &[], start));
    let add = |e: &mut Emitter<'a>, first: Sym, count: usize| {
        e.sweep(&columns, lanes, |e, column| {
            let value = |i| {
                let element = term(e, anchor, &vars(&first + i, &column));
                e.value_or(&element, &[], identity)
            };
            let values: Vec<_> = (0..count).map(value).collect();
            let both = [e.load(sums, &column, &[]), e.fold(op, &values)];
            let sum = e.op(op, &both);
            e.store(sums, &column, &[], sum);
        });
    };
    let (passes, rest) = space[var].divide(&together.into());
    e.repeat(&passes, Some(1), |e, pass| add(e, pass * together, together));
    e.repeat(&rest, Some(1), |e, row| add(e, &passes * together + row, 1));
    e.sweep(&columns, lanes, |e, column| {
        let sum = e.load(sums, &column, &[]);
        e.set_anchor(anchor, sum);
        e.store_root(&vars(Sym::default(), &column), &[]);
    });
    Some(format!("down {width} columns a task, {together} rows at a time"))
}
