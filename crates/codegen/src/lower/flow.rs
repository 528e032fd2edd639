//! Makes outputs of the nodes that statements need, so that every later pass stores them whole and row-major.

use std::collections::HashSet;
use tensmith_graph::{Graph, Kind, Statement};

/// They follow the outputs of the signature.
pub fn store_flow_values(mut graph: Graph) -> Graph {
    // What comes from weights alone is left for its reader to pack or compute, even in a loop.
    let mut is_data: Vec<bool> = Vec::with_capacity(graph.nodes.len());
    for node in &graph.nodes {
        let is_source = matches!(node.kind, Kind::Input(_) | Kind::Variable(_));
        is_data.push(is_source || node.inputs.iter().any(|&input| is_data[input]));
    }
    let (mut flow, mut stored) = (std::mem::take(&mut graph.flow), HashSet::<_>::from_iter(graph.outputs.clone()));
    for statement in &mut flow {
        let values = match statement {
            Statement::Keep(values) => {
                values.retain(|&id| is_data[id] && !graph[id].inputs.is_empty());
                values.iter_mut().collect()
            }
            Statement::Measure { value, .. } => vec![value],
            Statement::Assign(assignments) => assignments.iter_mut().map(|assignment| &mut assignment.value).collect(),
            _ => Vec::new(),
        };
        for value in values {
            match graph[*value].kind {
                Kind::Input(_) => continue,
                // A variable may be written before it is copied.
                Kind::Constant(_) | Kind::Variable(_) => {
                    let dtype = graph[*value].dtype;
                    *value = super::push_cast(&mut graph, *value, dtype);
                }
                _ => {}
            }
            graph.outputs.extend(stored.insert(*value).then_some(*value));
        }
    }
    Graph { flow, ..graph }
}
