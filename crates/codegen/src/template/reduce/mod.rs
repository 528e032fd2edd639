//! The templates for reductions. `rows` serves any, and each of the others is quicker for one common kind.

mod columns;
mod rows;
mod transform;
mod windows;

pub use transform::Transform;

use super::Emitter;
use super::emitter::working;
use crate::views::Element;
use tensmith_graph::{Kind, Op};
use tensmith_plan::{Scalar, Sym};

pub fn emit(e: &mut Emitter) -> Option<String> {
    let (reduced, along) = e.storage.layouts.reduced_order(e.graph, e.group.anchors[0], e.machine);
    if !along && let Some(axis) = columns::axis(e, &reduced) {
        columns::emit(e, axis, reduced[0])
    } else if !along && let Some(axis) = windows::axis(e, &reduced) {
        windows::emit(e, axis, &reduced)
    } else {
        rows::emit(e, reduced, along)
    }
}

/// How a reduction combines its terms, and what it starts from.
fn operation(e: &Emitter, anchor: usize) -> (Op, Scalar) {
    let node = &e.graph[anchor];
    let Kind::Reduce { reducer, .. } = &node.kind else { unreachable!("%{anchor} is not a reduction") };
    (reducer.op(), reducer.identity(working(node.dtype)))
}

/// What a reduction takes in when its variables have these values.
fn term(e: &Emitter, anchor: usize, vars: &[Sym]) -> Element {
    let Kind::Reduce { access, .. } = &e.graph[anchor].kind else { unreachable!("%{anchor} is not a reduction") };
    Element::of(e.graph, e.graph[anchor].inputs[0], access, vars)
}
