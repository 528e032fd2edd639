//! The template for kernels with no anchor: each element of the result is computed on its own.

use super::Emitter;
use super::grid::Grid;

pub fn emit(e: &mut Emitter) -> Option<String> {
    let (graph, root, layouts) = (e.graph, e.group.root, &e.storage.layouts);
    let shape = &graph[root].shape;
    // An axis shorter than a vector shares its cache lines with its neighbours anyway.
    let innermost_read = layouts.reading_orders[root].iter().copied().rfind(|&axis| !shape[axis].is(1));
    let transposed = innermost_read.filter(|&axis| e.machine.estimate(&shape[axis]) >= e.machine.lanes());
    let grid = Grid {
        shape,
        order: layouts.orders[root].clone(),
        transposed,
        lanes: e.machine.lanes(),
        weight: 1,
        merges: true,
    };
    grid.emit(e, &|e, index| e.store_root(index, &[]))
}
