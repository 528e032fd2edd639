//! The template for kernels with no anchor: each element of the result is computed on its own.

mod cpu_transpose;
mod gpu_transpose;
mod stretch;
mod tile_transpose;

use super::Emitter;
use super::grid::Grid;
use crate::order::innermost;
use stretch::Stretch;
use tensmith_graph::NodeId;
use tensmith_plan::Sym;

pub fn emit(e: &mut Emitter) -> Option<String> {
    if let Some(stretch) = Stretch::of(e) {
        return stretch.emit(e);
    }
    match innermost_axes(e) {
        Some([read, written]) if gpu_transpose::suits(e, [read, written]) => gpu_transpose::emit(e, [read, written]),
        Some(axes) if tile_transpose::suits(e, axes) => tile_transpose::emit(e, axes),
        Some([read, written]) if cpu_transpose::suits(e, [written, read]) => cpu_transpose::emit(e, [written, read]),
        _ => visit(e, &|e, index| e.store_root(index, &[])),
    }
}

/// Fills the root's buffer with another node of its shape.
pub fn copy(e: &mut Emitter, source: NodeId) -> Option<String> {
    visit(e, &|e, index| {
        let value = e.value(source, index, &[]);
        e.store_output(index, &[], value);
    })
}

/// Those of the inputs and of the result, unless the former is shorter than a vector, and so shares its cache lines
/// with its neighbours anyway.
fn innermost_axes(e: &Emitter) -> Option<[usize; 2]> {
    let (root, layouts) = (e.group.root, &e.storage.layouts);
    let shape = &e.graph[root].shape;
    let axes = [innermost(&layouts.reading_orders[root], shape)?, innermost(&layouts.orders[root], shape)?];
    (e.machine.estimate(&shape[axes[0]]) >= e.machine.lanes()).then_some(axes)
}

fn visit<'a>(e: &mut Emitter<'a>, body: &dyn Fn(&mut Emitter<'a>, &[Sym])) -> Option<String> {
    let (root, axes) = (e.group.root, innermost_axes(e));
    if axes.is_some_and(|[read, written]| read == written) && !e.group.gathers(e.graph) {
        e.stream_if_large();
    }
    let (shape, order) = (&e.graph[root].shape, e.storage.layouts.orders[root].clone());
    let transposed = axes.map(|[read, _]| read);
    Grid { shape, order, transposed, lanes: e.machine.lanes(), weight: 1, merges: true }.emit(e, body)
}
