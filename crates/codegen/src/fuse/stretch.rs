//! Finds gathers that stretch an axis, as an upscale does: a table gives several rows in a run the same position.
//! A GPU's item walks down such an axis and computes the gathered value once a run, so that needs no tensor of its own.

use crate::machine::Machine;
use tensmith_graph::{Graph, Kind, NodeId};
use tensmith_plan::Sym;

/// The shortest mean length of the runs.
const RUN: f64 = 3.0;
/// The fewest elements in a row, which neighbouring items share out.
const ROW: usize = 32;

/// The axis that this node stretches, if it does.
pub fn stretched_axis(graph: &Graph, machine: &Machine, id: NodeId) -> Option<usize> {
    let node = &graph[id];
    let (Kind::Gather { index, extents, checked }, &[_, positions]) = (&node.kind, &node.inputs[..]) else {
        return None;
    };
    let Kind::View { access, .. } = &graph[positions].kind else { return None };
    let mut moving = access.index.iter().filter(|i| !i.is(0));
    let axis = moving.next()?.as_var().filter(|_| moving.next().is_none())?;
    let is_wide = machine.estimate(&Sym::product(&node.shape[axis + 1..])) >= ROW;
    let mean_run = || match &graph[graph[positions].inputs[0]].kind {
        Kind::Constant(table) => {
            table.len() as f64 / (1 + (1..table.len()).filter(|&i| table.get(i) != table.get(i - 1)).count()) as f64
        }
        // A model's own positions, such as tokens, come in any order.
        _ if *checked => 0.0,
        _ => machine.estimate(&node.shape[axis]) as f64 / machine.estimate(&extents[0]).max(1) as f64,
    };
    let is_tap = || graph.nodes.iter().filter(|it| it.kind == node.kind && it.inputs[0] == node.inputs[0]).count() > 1;
    // The taps of a blend hand their values on, so that even the least enlargement gains.
    let pays = |run: f64| run >= RUN || (run > 1.0 && is_tap());
    // As in `x[b, picked[b]]`, rows with the same position may still gather from different places.
    let repeats = !index.iter().any(|i| i.uses(axis));
    (!machine.is_cpu() && is_wide && repeats && pays(mean_run())).then_some(axis)
}
