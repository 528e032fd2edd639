//! Writes a contraction as a sum of products where tiles would gain nothing.
//!
//! Tiles pay by using each loaded value for many rows and many columns. A depthwise convolution or a matrix-vector
//! product has only one of the two. `f64` and integers wider than bytes come here as well, as tiles cannot multiply
//! them.

use super::{push_cast, push_constant, try_rewrite, view};
use crate::Error;
use crate::axes::Axes;
use crate::machine::Machine;
use crate::order::pick;
use crate::pack::Packing;
use crate::views::{Element, base};
use tensmith_graph::{Access, Graph, Kind, Node, NodeId, Op, Reducer};
use tensmith_plan::{DType, Sym};

pub fn demote_contractions(graph: Graph, machine: &Machine) -> Result<Graph, Error> {
    try_rewrite(graph, |graph, _, node| {
        let Kind::Contract { extents, accesses } = &node.kind else { return Ok(None) };
        let axes = Axes::new(node, accesses, 0..node.shape.len());
        if suits_tiles(graph, node, &axes, machine) {
            return Ok(None);
        }
        let mut inputs = Vec::new();
        for (side, (&input, access)) in node.inputs.iter().zip(accesses).enumerate() {
            let (input, access) = channels_last(graph, input, access, &axes, side)?.unwrap_or((input, access.clone()));
            let (dtype, shape) = (graph[input].dtype, axes.space.clone());
            let spread =
                graph.push(Node { kind: view(access, dtype), inputs: vec![input], dtype, shape, ..node.clone() });
            inputs.push(if dtype == node.dtype { spread } else { push_cast(graph, spread, node.dtype) });
        }
        let products = graph.push(Node { kind: Kind::Map(Op::Mul), inputs, shape: axes.space.clone(), ..node.clone() });
        let access = Access::inside(Sym::vars(&axes.space));
        let kind = Kind::Reduce { reducer: Reducer::Sum, extents: extents.clone(), access };
        Ok(Some(graph.push(Node { kind, inputs: vec![products], ..node.clone() })))
    })
}

fn suits_tiles(graph: &Graph, node: &Node, axes: &Axes, machine: &Machine) -> bool {
    let [one_row, one_column] = axes.free.each_ref().map(Vec::is_empty);
    // On a CPU, one row times packed weights is a single sequential read.
    let streams = machine.is_cpu() && matches!(graph[base(graph, node.inputs[1])].kind, Kind::Constant(_));
    let can_multiply = matches!(node.dtype, DType::F16 | DType::F32) || graph[node.inputs[0]].dtype != node.dtype;
    can_multiply && !one_column && (!one_row || streams) && !Sym::product(&axes.space).is(0)
}

/// The weights of a convolution that is depthwise or has one output, with the channel innermost as in its activations.
fn channels_last(
    graph: &mut Graph,
    input: NodeId,
    access: &Access,
    axes: &Axes,
    side: usize,
) -> Result<Option<(NodeId, Access)>, Error> {
    let vars = Sym::vars(&axes.space);
    let element = Element::of(graph, input, access, &vars).beneath_views(graph, |_| false);
    let channels = Axes { batch: Vec::new(), free: [axes.batch.clone(), Vec::new()], ..axes.clone() };
    let sizes = [&axes.summed, &axes.batch].map(|class| axes.size(class));
    let [Some(depth), Some(width)] = sizes.each_ref().map(Sym::as_const) else { return Ok(None) };
    if (axes.batch.is_empty() && axes.summed.len() < 2) || !axes.free[side].is_empty() || depth * width == 0 {
        return Ok(None);
    }
    let dtype = graph[input].dtype;
    let Some(packing) = Packing::new(graph, &element, &channels, 0, [width as usize, 1], dtype) else {
        return Ok(None);
    };
    let packed = packing.apply(graph)?;
    let [k, channel] = [&axes.summed, &axes.batch].map(|class| Sym::flatten(&pick(&vars, class), &axes.extents(class)));
    let weights = graph[element.node].clone();
    let constant = push_constant(graph, &weights, packed);
    Ok(Some((constant, Access::inside(vec![k * width + channel]))))
}
