//! Puts a model's nodes in an order where each follows its inputs.

use crate::error::{Error, Result, ensure};
use crate::file::proto::{GraphProto, NodeProto};
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

/// Sorts the model's graph and every subgraph, keeping the file's order where that is sound.
pub fn sort(graph: &mut GraphProto) -> Result<()> {
    match sort_inner(graph, false)?.into_iter().next() {
        Some((name, reader)) => Err(Error::new(format!("{reader} reads {name:?}, which the model does not define"))),
        None => Ok(()),
    }
}

/// Names that a graph takes from around it, each with who reads it.
type Captured = Vec<(String, String)>;

fn sort_inner(graph: &mut GraphProto, is_subgraph: bool) -> Result<Captured> {
    let mut inner = vec![Captured::new(); graph.node.len()];
    for (node, captured) in graph.node.iter_mut().zip(&mut inner) {
        for subgraph in node.attribute.iter_mut().filter_map(|attribute| attribute.g.as_deref_mut()) {
            captured.extend(sort_inner(subgraph, true)?);
        }
    }
    let (sources, captured) = sources(graph, &inner, is_subgraph)?;
    graph.node = sorted(std::mem::take(&mut graph.node), &sources)?;
    Ok(captured)
}

fn sorted(nodes: Vec<NodeProto>, sources: &[Vec<usize>]) -> Result<Vec<NodeProto>> {
    let mut waiting: Vec<_> = sources.iter().map(Vec::len).collect();
    let mut readers = vec![Vec::new(); nodes.len()];
    for (reader, sources) in sources.iter().enumerate() {
        sources.iter().for_each(|&source| readers[source].push(reader));
    }
    let mut ready: BinaryHeap<_> = (0..nodes.len()).filter(|&i| waiting[i] == 0).map(Reverse).collect();
    let mut order = Vec::new();
    while let Some(Reverse(next)) = ready.pop() {
        order.push(next);
        for &reader in &readers[next] {
            waiting[reader] -= 1;
            ready.extend((waiting[reader] == 0).then_some(Reverse(reader)));
        }
    }
    if let Some(mut stuck) = waiting.iter().position(|&count| count > 0) {
        // Going back through waiting nodes must come round again, and does so on the cycle itself.
        let mut seen = HashSet::new();
        while seen.insert(stuck) {
            stuck = sources[stuck].iter().copied().find(|&source| waiting[source] > 0).unwrap_or(stuck);
        }
        return Err(Error::new(format!("the model has a cycle: {} depends on its own result", nodes[stuck].origin())));
    }
    let mut nodes: Vec<_> = nodes.into_iter().map(Some).collect();
    Ok(order.into_iter().filter_map(|i| nodes[i].take()).collect())
}

/// For each node, the nodes that it or its subgraphs read, and the names that none of them defines.
fn sources(graph: &GraphProto, inner: &[Captured], is_subgraph: bool) -> Result<(Vec<Vec<usize>>, Captured)> {
    let initializers = graph.initializer.iter().map(|tensor| &tensor.fields.name);
    let given: HashSet<_> = graph.input.iter().map(|input| &input.name).chain(initializers).collect();
    let mut makers = HashMap::new();
    for (i, node) in graph.node.iter().enumerate() {
        for name in node.output.iter().filter(|name| !name.is_empty()) {
            let fresh = !given.contains(name) && makers.insert(name, i).is_none();
            ensure!(fresh, "the model defines {name:?} twice, once by {}", node.origin());
        }
    }
    let (mut captured, mut seen) = (Captured::new(), HashSet::new());
    let mut find = |name: &String, reader: &dyn Fn() -> String| {
        let maker = makers.get(name).copied();
        if maker.is_none() && !name.is_empty() && !given.contains(name) && seen.insert(name.clone()) {
            captured.push((name.clone(), reader()));
        }
        maker
    };
    let mut sources = Vec::new();
    for (node, inner) in graph.node.iter().zip(inner) {
        let mut own: Vec<_> = node.input.iter().filter_map(|name| find(name, &|| node.origin().to_string())).collect();
        own.extend(inner.iter().filter_map(|(name, reader)| find(name, &|| reader.clone())));
        sources.push(own);
    }
    for output in graph.output.iter().filter(|_| is_subgraph) {
        find(&output.name, &|| "the output of a subgraph".into());
    }
    Ok((sources, captured))
}
