//! Gives each output a node of its own to compute, since each has a buffer of its own.

use tensmith_graph::{Graph, Kind};

pub fn separate_outputs(graph: Graph) -> Graph {
    let mut graph = graph.pruned();
    for position in 0..graph.outputs.len() {
        let output = graph.outputs[position];
        if matches!(graph[output].kind, Kind::Input(_) | Kind::Variable(_) | Kind::Constant(_))
            || graph.outputs[..position].contains(&output)
        {
            let dtype = graph[output].dtype;
            graph.outputs[position] = super::push_cast(&mut graph, output, dtype);
        }
    }
    graph
}
