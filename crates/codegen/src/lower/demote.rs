//! Writes a contraction as a sum of products where tiles would gain nothing.
//!
//! Tiles pay by using each loaded value for many rows and many columns. A depthwise convolution or a matrix-vector
//! product has only one of the two. `f64` and integers wider than bytes come here as well, as tiles cannot multiply them.

use crate::Error;
use crate::axes::Axes;
use crate::machine::Machine;
use crate::pack::Packing;
use crate::views::Element;
use tensmith_graph::{Access, Graph, Kind, Node, NodeId, Op, Reducer};
use tensmith_plan::{DType, Scalar, Sym};

pub fn demote_contractions(graph: Graph, machine: &Machine) -> Result<Graph, Error> {
    let mut failure = None;
    let graph = graph.rewrite(|graph, _, node| {
        let Kind::Contract { extents, accesses } = &node.kind else { return graph.push(node) };
        let axes = Axes::new(&node, accesses, 0..node.shape.len());
        let [one_row, one_column] = axes.free.each_ref().map(Vec::is_empty);
        let has_weights = matches!(graph[crate::views::base(graph, node.inputs[1])].kind, Kind::Constant(_));
        // On a CPU, one row times packed weights is a single sequential read.
        let streams = machine.is_cpu() && has_weights;
        let is_empty = Sym::product(&axes.space).is(0);
        let has_tiles = matches!(node.dtype, DType::F16 | DType::F32) || graph[node.inputs[0]].dtype != node.dtype;
        if has_tiles && !one_column && (!one_row || streams) && !is_empty {
            return graph.push(node);
        }
        let spread = |side: usize| {
            let (mut input, mut access) = (node.inputs[side], accesses[side].clone());
            match channels_last(graph, input, &access, &axes, side) {
                Ok(Some(packed)) => (input, access) = packed,
                Ok(None) => {}
                Err(error) => failure = Some(error),
            }
            let dtype = graph[input].dtype;
            let kind = Kind::View { access, fill: Scalar::int(dtype, 0) };
            let view = graph.push(Node { kind, inputs: vec![input], dtype, shape: axes.space.clone(), ..node.clone() });
            if dtype == node.dtype { view } else { super::push_cast(graph, view, node.dtype) }
        };
        let inputs = [0, 1].map(spread).to_vec();
        let products = graph.push(Node { kind: Kind::Map(Op::Mul), inputs, shape: axes.space.clone(), ..node.clone() });
        let access = Access::inside(Sym::vars(&axes.space));
        let kind = Kind::Reduce { reducer: Reducer::Sum, extents: extents.clone(), access };
        graph.push(Node { kind, inputs: vec![products], ..node })
    });
    failure.map_or_else(|| Ok(graph.pruned()), Err)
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
    let [k, channel] =
        [&axes.summed, &axes.batch].map(|class| Sym::flatten(&crate::views::pick(&vars, class), &axes.extents(class)));
    let (shape, origin) = (vec![packed.len().into()], graph[element.node].origin.clone());
    let constant = graph.push(Node { kind: Kind::Constant(packed), inputs: Vec::new(), dtype, shape, origin });
    Ok(Some((constant, Access::inside(vec![k * width + channel]))))
}
