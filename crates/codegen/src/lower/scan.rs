//! Cuts long scans of few rows into chunks, which are scanned side by side and then joined by a scan of their totals.
//!
//! The joining is a map, so it fuses with whatever reads the result.

use crate::machine::Machine;
use tensmith_graph::{Access, Graph, Kind, Node, NodeId, Reducer};
use tensmith_plan::Sym;

/// Each round divides the length by a chunk.
const MAX_ROUNDS: usize = 2;

pub fn split_scans(graph: Graph, machine: &Machine) -> Graph {
    graph.rewrite(|graph, _, node| push_scan(graph, node, machine, 0))
}

/// The length of a chunk, if cutting pays.
fn chunk_for(node: &Node, axis: usize, machine: &Machine, round: usize) -> Option<usize> {
    let others = node.shape.iter().enumerate().filter(|(other, _)| *other != axis);
    let (length, rows) = (&node.shape[axis], Sym::product(others.map(|(_, extent)| extent)));
    // Where only the length is free, it is what makes the tensor large.
    let unbounded = round == 0 && length.as_const().is_none() && rows.as_const().is_some();
    let (length, rows) = (machine.estimate(length).max(if unbounded { 1 << 20 } else { 0 }), machine.estimate(&rows));
    let is_last = node.shape[axis + 1..].iter().all(|extent| extent.is(1));
    let (chunk, enough_rows) = match (machine.is_cpu(), is_last) {
        (true, _) => (1 << 12, machine.units()),
        (false, true) => (1 << 11, 2 * machine.units()),
        (false, false) => (1 << 6, 256 * machine.units()),
    };
    // One running sum of floats rounds away more of each term the longer it goes.
    let drifts = node.dtype.is_float() && length >= 1 << 16;
    (round < MAX_ROUNDS && length >= 4 * chunk && rows > 0 && (rows < enough_rows || drifts)).then_some(chunk)
}

fn push_scan(graph: &mut Graph, node: Node, machine: &Machine, round: usize) -> NodeId {
    let Kind::Scan { reducer, axis, reverse, exclusive } = node.kind else { return graph.push(node) };
    let Some(chunk) = chunk_for(&node, axis, machine, round) else { return graph.push(node) };
    let (length, fill) = (&node.shape[axis], reducer.identity(node.dtype));
    let along = |position: &Sym| if reverse { length - 1 - position } else { position.clone() };
    let like = |kind, inputs, shape: &[Sym]| Node { kind, inputs, shape: shape.to_vec(), ..node.clone() };
    let view = |input, shape: &[Sym], index, padded| {
        like(Kind::View { access: Access { index, padded }, fill }, vec![input], shape)
    };

    let (mut cut, width) = (node.shape.clone(), length.lesser(chunk));
    cut.splice(axis..=axis, [length.ceil_div(chunk), width.clone()]);
    let mut index = Sym::vars(&cut);
    let within = index.remove(axis + 1);
    index[axis] = along(&(&index[axis] * chunk + within - usize::from(exclusive)));
    let chunks = graph.push(view(node.inputs[0], &cut, index, vec![axis]));
    let partial = graph.push(like(forwards(reducer, axis + 1, false), vec![chunks], &cut));

    let mut ends = cut.clone();
    ends.remove(axis + 1);
    let mut index = Sym::vars(&ends);
    index.insert(axis + 1, width - 1);
    let totals = graph.push(view(partial, &ends, index, Vec::new()));
    let carried = push_scan(graph, like(forwards(reducer, axis, true), vec![totals], &ends), machine, round + 1);

    let mut index = Sym::vars(&node.shape);
    let (number, within) = along(&index[axis]).divide(&chunk.into());
    index[axis] = number;
    let before = graph.push(view(carried, &node.shape, index.clone(), Vec::new()));
    index.insert(axis + 1, within);
    let own = graph.push(view(partial, &node.shape, index, Vec::new()));
    graph.push(like(Kind::Map(reducer.op()), vec![before, own], &node.shape))
}

fn forwards(reducer: Reducer, axis: usize, exclusive: bool) -> Kind {
    Kind::Scan { reducer, axis, reverse: false, exclusive }
}
