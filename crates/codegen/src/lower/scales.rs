//! Moves the scale of a GPU's queries or keys onto their product, where attention applies it for next to nothing.
//!
//! Exporters scale both after the heads are split. Each would be a launch of its own, or keep its projection from
//! joining the others.

use super::{push_number, try_rewrite};
use crate::Error;
use crate::fuse::Attention;
use crate::machine::Machine;
use std::collections::BTreeSet;
use tensmith_graph::{Graph, Kind, Node, NodeId, Op};
use tensmith_plan::{DType, Scalar, TensorError};

/// Without a factor in this range, an operand is too little larger to overflow a half where it did not before.
const FACTORS: std::ops::RangeInclusive<f64> = 1.0 / 16.0..=1.0;

pub fn move_scales(graph: Graph, machine: &Machine) -> Result<Graph, Error> {
    if machine.is_cpu() {
        return Ok(graph);
    }
    let attentions = Attention::all(&graph, &graph.users(), machine);
    let products: BTreeSet<_> = attentions.values().map(|attention| attention.product).collect();
    let rewritten = try_rewrite(graph, |graph, old, node| {
        if !products.contains(&old) {
            return Ok(None);
        }
        let (mut product, mut factors) = (node.clone(), Vec::new());
        for input in &mut product.inputs {
            if let Some((unscaled, factor)) = scaled_view(graph, *input) {
                *input = unscaled;
                factors.push(factor);
            }
        }
        // A product of two halves would be rounded.
        if let ([a, b], DType::F32) = (&factors[..], node.dtype) {
            factors = vec![a * b];
        }
        let mut result = graph.push(product);
        for factor in factors {
            let inputs = vec![result, push_number(graph, node, Scalar::float(node.dtype, factor))?];
            result = graph.push(Node { kind: Kind::Map(Op::Mul), inputs, ..node.clone() });
        }
        Ok(Some(result))
    });
    rewritten.map_err(|error: TensorError| Error(format!("cannot make a constant: {error}")))
}

/// The view and the number that a node is the product of. Anything but a view takes its scale in where it is made.
fn scaled_view(graph: &Graph, node: NodeId) -> Option<(NodeId, f64)> {
    let (Kind::Map(Op::Mul), &[a, b]) = (&graph[node].kind, &graph[node].inputs[..]) else { return None };
    [[a, b], [b, a]].into_iter().find_map(|[scaled, factor]| {
        let factor = crate::views::number(graph, factor).filter(|factor| FACTORS.contains(factor))?;
        matches!(graph[scaled].kind, Kind::View { .. }).then_some((scaled, factor))
    })
}
