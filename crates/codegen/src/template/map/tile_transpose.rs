//! A GPU's transposing map whose sizes are odd or free, so that it cannot use vectors. A group passes a tile through
//! local memory, and both reads and writes it in runs.

use crate::kernel::Stmt;
use crate::template::Emitter;
use tensmith_plan::Sym;

const SIDE: usize = 32;
const ITEMS: usize = 128;
/// A smaller tensor stays in a cache however it is read.
const LARGE: usize = 1 << 14;

pub fn suits(e: &Emitter, axes: [usize; 2]) -> bool {
    let (machine, root) = (e.machine, &e.graph[e.group.root]);
    let has_room = machine.target.local_bytes as usize >= SIDE * (SIDE + 1) * root.dtype.size();
    (machine.has_teams() && has_room && machine.group_size(ITEMS) == ITEMS && axes[0] != axes[1])
        && axes.iter().all(|&axis| machine.estimate(&root.shape[axis]) >= SIDE)
        && machine.estimate(&root.elements()) >= LARGE
}

pub fn emit(e: &mut Emitter, axes @ [read, written]: [usize; 2]) -> Option<String> {
    let items = e.pick("items", [e.machine.group_size(2 * ITEMS)], ITEMS);
    e.settle(true)?;

    let root = e.group.root;
    let (shape, dtype) = (&e.graph[root].shape, e.storage.dtypes[root]);
    let tiled = axes.map(|axis| (axis, shape[axis].ceil_div(SIDE)));
    let (outer, tile) = e.launch_tiles((shape, &e.storage.layouts.orders[root]), tiled, items);
    let (line, place) = e.item().0.divide(&SIDE.into());
    // One more element a row spreads a column over the banks.
    let staged = e.local(dtype, SIDE * (SIDE + 1));
    let element = |at: [Sym; 2]| {
        let mut index = outer.clone();
        (index[read], index[written]) = (&tile[0] * SIDE + &at[0], &tile[1] * SIDE + &at[1]);
        let guards = axes.map(|axis| &shape[axis] - 1 - &index[axis]);
        (index, guards, &at[0] + &at[1] * (SIDE + 1))
    };
    let lines = || (0..SIDE).step_by(items / SIDE).map(|first| &line + first);
    for (index, guards, address) in lines().map(|line| element([place.clone(), line])) {
        let value = e.value(root, &index, &guards);
        e.store(staged, &address, &[], value);
    }
    e.push(Stmt::Barrier);
    for (index, guards, address) in lines().map(|line| element([line, place.clone()])) {
        let value = e.load(staged, &address, &[]);
        e.store_output(&index, &guards, value);
    }
    Some(format!("transposing {SIDE}x{SIDE} tiles in local memory, groups of {items}"))
}
