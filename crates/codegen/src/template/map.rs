//! The template for kernels with no anchor: each element of the result is computed on its own.

use super::grid::Grid;
use super::stretch::Stretch;
use super::{Emitter, transpose, turn};
use tensmith_graph::NodeId;
use tensmith_plan::Sym;

pub fn emit(e: &mut Emitter) -> Option<String> {
    match Stretch::of(e) {
        Some(stretch) => stretch.emit(e),
        None => visit(e, &|e, index| e.store_root(index, &[])),
    }
}

/// Fills the root's buffer with another node of its shape.
pub fn copy(e: &mut Emitter, source: NodeId) -> Option<String> {
    visit(e, &|e, index| {
        let (value, output, address) = (e.value(source, index, &[]), e.output(), e.address(e.group.root, index));
        e.store(output, &address, &[], value);
    })
}

fn visit<'a>(e: &mut Emitter<'a>, body: &dyn Fn(&mut Emitter<'a>, &[Sym])) -> Option<String> {
    let (graph, root, layouts) = (e.graph, e.group.root, &e.storage.layouts);
    let shape = &graph[root].shape;
    // An axis shorter than a vector shares its cache lines with its neighbours anyway.
    let innermost_read = layouts.reading_orders[root].iter().copied().rfind(|&axis| !shape[axis].is(1));
    let transposed = innermost_read.filter(|&axis| e.machine.estimate(&shape[axis]) >= e.machine.lanes());
    let innermost = layouts.orders[root].iter().copied().rfind(|&axis| !shape[axis].is(1));
    match transposed.zip(innermost) {
        Some((read, written)) if transpose::suits(e, [read, written]) => return transpose::emit(e, [read, written]),
        Some((read, written)) if turn::suits(e, [written, read]) => return turn::emit(e, [written, read]),
        Some((read, written)) if read == written && !e.group.gathers(e.graph) => e.stream_if_large(),
        _ => {}
    }
    let grid = Grid {
        shape,
        order: layouts.orders[root].clone(),
        transposed,
        lanes: e.machine.lanes(),
        weight: 1,
        merges: true,
    };
    grid.emit(e, body)
}
