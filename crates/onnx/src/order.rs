//! Puts a model's nodes in an order where each follows its inputs.

use crate::error::{Error, Result, ensure};
use crate::file::proto::NodeProto;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

/// Keeps the file's order where that is sound. `given` holds the names of the inputs and initializers.
pub fn sorted(nodes: Vec<NodeProto>, given: &HashSet<&str>) -> Result<Vec<NodeProto>> {
    let sources = sources(&nodes, given)?;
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

/// For each node, the nodes that it reads.
fn sources(nodes: &[NodeProto], given: &HashSet<&str>) -> Result<Vec<Vec<usize>>> {
    let mut makers = HashMap::new();
    for (i, node) in nodes.iter().enumerate() {
        for name in node.output.iter().filter(|name| !name.is_empty()) {
            let fresh = !given.contains(name.as_str()) && makers.insert(name, i).is_none();
            ensure!(fresh, "the model defines {name:?} twice, once by {}", node.origin());
        }
    }
    let of_node = |node: &NodeProto| {
        let computed = node.input.iter().filter(|name| !name.is_empty() && !given.contains(name.as_str()));
        let undefined = |name| Error::new(format!("{} reads {name:?}, which the model does not define", node.origin()));
        computed.map(|name| makers.get(name).copied().ok_or_else(|| undefined(name))).collect()
    };
    nodes.iter().map(of_node).collect()
}
