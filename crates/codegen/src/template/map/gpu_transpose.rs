//! A GPU's map whose inputs run along another axis than its result. Each item computes a square in vectors along the
//! inputs' axis, and stores it in vectors along the result's.

use crate::kernel::lane;
use crate::order::pick;
use crate::template::Emitter;
use crate::template::knobs::powers;
use tensmith_plan::Sym;

/// The side of an item's square.
const SIDE: usize = 4;
/// A warp's squares, across and down. It reads whole cache lines, which matters more than writing them whole.
const STRIP: usize = 4;
const STRIP_ROWS: usize = 8;

/// Whether the innermost axes of the inputs and of the result hold enough whole squares.
pub fn suits(e: &Emitter, axes: [usize; 2]) -> bool {
    let has_squares = |extent: &Sym| extent.is_multiple_of(SIDE as i64) && e.machine.estimate(extent) >= 4 * SIDE;
    let shape = &e.graph[e.group.root].shape;
    !e.machine.is_cpu() && !e.machine.is_phone() && axes[0] != axes[1] && pick(shape, &axes).iter().all(has_squares)
}

pub fn emit(e: &mut Emitter, axes @ [read, written]: [usize; 2]) -> Option<String> {
    let (root, most) = (e.group.root, e.machine.group_size(256));
    let shape = &e.graph[root].shape;
    let usual = |axis: usize| (e.machine.estimate(&shape[axis]) / SIDE).next_power_of_two().clamp(STRIP, 16);
    let usual = [usual(written), usual(read)];
    let across = e.pick("items_across", powers(STRIP, 32), usual[0]).min(most);
    let down = e.pick("items_down", powers(4, 32), usual[1]).min(most / across);
    e.settle(true)?;

    let squares = axes.map(|axis| &shape[axis] / SIDE);
    let tiled = [(read, squares[0].ceil_div(down)), (written, squares[1].ceil_div(across))];
    let (mut index, tile) = e.launch_tiles((shape, &e.storage.layouts.orders[root]), tiled, down * across);
    let (item, _) = e.item();
    let (strip, rows) = (STRIP.min(across), down.min(STRIP_ROWS));
    let within = e.coordinates(&item, &[down / rows, across / strip, rows, strip].map(Sym::from));
    let at = [&tile[0] * down + &within[0] * rows + &within[2], &tile[1] * across + &within[1] * strip + &within[3]];
    e.when(&[0, 1].map(|i| &squares[i] - 1 - &at[i]), |e| {
        let at = [0, 1].map(|i| e.named(&at[i], &squares[i]) * SIDE);
        let mut index_at = |row: Sym, column: Sym| {
            (index[read], index[written]) = (&at[0] + row, &at[1] + column);
            index.clone()
        };
        let columns: Vec<_> = (0..SIDE).map(|i| e.value(root, &index_at(lane(SIDE), i.into()), &[])).collect();
        for row in 0..SIDE {
            let lanes = columns.iter().map(|&column| e.extract(column, row)).collect();
            let value = e.pack(lanes);
            e.store_output(&index_at(row.into(), lane(SIDE)), &[], value);
        }
    });
    Some(format!("transposing {SIDE}x{SIDE} an item, groups of {down}x{across}"))
}
