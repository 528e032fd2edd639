//! Rewrites that keep every result and do not depend on the target.
//!
//! Chains of views are left alone: the code generator composes them, and inverts them one at a time.

mod algebra;
mod common;
mod dead;
mod fold;

pub(crate) use common::Classes;

use crate::{Graph, Kind, NodeId};
use tensmith_plan::Scalar;

pub(crate) use fold::SMALL_ELEMENTS;

/// Constants with no more elements than this are compared by value.
const COMPARED_ELEMENTS: usize = 1024;
/// Quantised weights larger than this stay as they are, so that compiling can multiply them as integers.
const WIDENED_BYTES: usize = 256;
/// The most views in a row that are looked through. With no limit, a long chain would take quadratic time.
const MAX_VIEWS: usize = 32;

/// An equivalent graph with constants folded and with needless, repeated and dead nodes removed.
pub fn simplify(graph: Graph) -> Graph {
    simplify_widening(graph, WIDENED_BYTES)
}

/// The same, where constants of up to that many bytes, one or less an element, may be folded into wider ones.
pub(crate) fn simplify_widening(graph: Graph, bytes: usize) -> Graph {
    let graph = fold::fold_constants(graph.pruned(), bytes);
    let graph = algebra::apply_identities(graph.pruned());
    common::share_subexpressions(graph).pruned()
}

/// The value that every element of a node has, if it is a small constant of one value or a view of one.
fn single_value(graph: &Graph, mut id: NodeId) -> Option<Scalar> {
    for _ in 0..=MAX_VIEWS {
        match &graph[id].kind {
            Kind::View { access, .. } if access.padded.is_empty() => id = graph[id].inputs[0],
            Kind::Constant(tensor) if (1..=COMPARED_ELEMENTS).contains(&tensor.len()) => {
                let first = tensor.get(0);
                return (1..tensor.len()).all(|i| tensor.get(i) == first).then_some(first);
            }
            _ => return None,
        }
    }
    None
}
