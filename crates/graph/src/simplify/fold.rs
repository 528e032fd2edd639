//! Constant folding, through the reference interpreter.
//!
//! Broadcasts and views of weights stay views. Folding the first would only add memory traffic, and the code generator
//! reads through the second as it packs.

use super::{MAX_VIEWS, single_value};
use crate::points::{count, fixed, has_dims};
use crate::reference::{apply, evaluate};
use crate::{Access, Graph, Kind, Node, NodeId};
use tensmith_plan::{DType, Scalar, Tensor};

/// A result of up to this many elements may be larger than what it is made from.
pub const SMALL_ELEMENTS: usize = 1 << 16;
/// The most elements that one fold may visit.
const MAX_WORK: usize = 1 << 24;

/// What folding may spend. It grows with the model, so a small file cannot ask for much time or memory.
struct Budget {
    /// The elements that all further folds may visit.
    work: usize,
    /// The elements in any one tensor that is made, or in any one sum.
    elements: usize,
}

impl Budget {
    fn new(graph: &Graph) -> Self {
        let sizes =
            graph.nodes.iter().map(|node| if let Kind::Constant(tensor) = &node.kind { tensor.len() } else { 0 });
        let weights: usize = sizes.sum();
        let work = weights.saturating_mul(16).saturating_add(64 * graph.nodes.len() + 2 * MAX_WORK);
        Self { work, elements: weights.saturating_mul(2).max(16 * SMALL_ELEMENTS) }
    }

    /// Takes the cost of evaluating these nodes, if it can be met.
    fn spend<'a>(&mut self, nodes: impl Iterator<Item = &'a Node>) -> Option<()> {
        let mut work = 0usize;
        for node in nodes {
            let [elements, steps] = fixed_work(node).filter(|sizes| sizes.iter().all(|&size| size <= self.elements))?;
            work = work.saturating_add(elements.saturating_mul(steps.max(1)));
        }
        self.work = self.work.checked_sub(work).filter(|_| work <= MAX_WORK)?;
        Some(())
    }
}

pub fn fold_constants(graph: Graph, widened_bytes: usize) -> Graph {
    let old_uses = graph.use_counts();
    let mut budget = Budget::new(&graph);
    // By new number: the readers that each node still has.
    let mut uses = Vec::new();
    graph.rewrite(|new, old, mut node| {
        if let Some(scalar) = uniform_result(new, &node) {
            release(new, &mut uses, std::mem::take(&mut node.inputs));
            let fill = Scalar::int(node.dtype, 0);
            node.inputs = vec![new.push(Node { kind: Kind::Constant(scalar), shape: Vec::new(), ..node.clone() })];
            node.kind = Kind::View { access: Access::inside(Vec::new()), fill };
            uses.push(1);
        }
        if let Some(tensor) = folded(new, &node, &mut budget, widened_bytes) {
            release(new, &mut uses, std::mem::take(&mut node.inputs));
            node.kind = Kind::Constant(tensor);
        }
        uses.push(old_uses[old]);
        new.push(node)
    })
}

/// The one value, as a scalar tensor, of a map whose operands each have one value.
fn uniform_result(graph: &Graph, node: &Node) -> Option<Tensor> {
    let Kind::Map(op) = node.kind else { return None };
    let operands: Vec<_> = node.inputs.iter().map(|&input| single_value(graph, input)).collect::<Option<_>>()?;
    Tensor::from_fn(node.dtype, &[], |_| apply(op, &operands, node.dtype)).ok()
}

/// The node's value, if it is known and worth storing. A node that fails is left to fail when it is run.
fn folded(graph: &Graph, node: &Node, budget: &mut Budget, widened_bytes: usize) -> Option<Tensor> {
    let elements = count(&fixed(&node.shape)?);
    let chains: Vec<_> = node.inputs.iter().map(|&input| view_chain(graph, input)).collect::<Option<_>>()?;
    let sources: usize = chains.iter().map(|(source, _)| source.len()).sum();
    let worthwhile = match node.kind {
        Kind::Input(_) | Kind::Variable(_) | Kind::Constant(_) => false,
        Kind::View { .. } => chains[0].1.is_empty() && elements <= sources && sources <= SMALL_ELEMENTS,
        _ => elements <= SMALL_ELEMENTS.max(2 * sources),
    };
    let is_quantised = |source: &Tensor| source.dtype().size() == 1 && source.dtype() != DType::Bool;
    let widens = chains.iter().any(|(source, _)| {
        is_quantised(source)
            && (source.len() > widened_bytes || elements > SMALL_ELEMENTS)
            && elements.saturating_mul(node.dtype.size()) > source.len()
    });
    if !worthwhile || widens {
        return None;
    }
    budget.spend(chains.iter().flat_map(|(_, views)| views.iter().copied()).chain([node]))?;
    let through = |(source, views): &(&Tensor, Vec<&Node>)| {
        views.iter().rev().try_fold((*source).clone(), |value, view| evaluate(view, &[value], &[]).ok())
    };
    evaluate(node, &chains.iter().map(through).collect::<Option<Vec<_>>>()?, &[]).ok()
}

/// The constant behind a node, and the views between, outermost first.
fn view_chain(graph: &Graph, mut id: NodeId) -> Option<(&Tensor, Vec<&Node>)> {
    let mut views = Vec::new();
    loop {
        match &graph[id].kind {
            Kind::Constant(tensor) => return Some((tensor, views)),
            Kind::View { .. } if views.len() < MAX_VIEWS => views.push(&graph[id]),
            _ => return None,
        }
        id = graph[id].inputs[0];
    }
}

/// How many elements a node has and how many it visits for each, if nothing about it depends on a free dimension.
fn fixed_work(node: &Node) -> Option<[usize; 2]> {
    let free = match &node.kind {
        Kind::Iota(value) => has_dims(value),
        Kind::View { access, .. } | Kind::Reduce { access, .. } => access.index.iter().any(has_dims),
        Kind::Gather { index, .. } => index.iter().any(has_dims),
        Kind::Contract { accesses, .. } => accesses.iter().flat_map(|access| &access.index).any(has_dims),
        Kind::Input(_) | Kind::Variable(_) | Kind::Constant(_) | Kind::Map(_) | Kind::Concat { .. } => false,
        Kind::Scan { .. } | Kind::Sort | Kind::Scatter { .. } => false,
        Kind::Custom(_) | Kind::Sibling(_) => return None,
    };
    let space = fixed(&node.space()).filter(|_| !free)?;
    let (shape, extents) = space.split_at(node.shape.len());
    Some([count(shape), if matches!(node.kind, Kind::Gather { .. }) { 1 } else { count(extents) }])
}

/// Takes one reader from each node, and frees the data of those left with none. Waiting for the next pruning would
/// keep a copy of a weight for every step folded.
fn release(graph: &mut Graph, uses: &mut [usize], mut ids: Vec<NodeId>) {
    while let Some(id) = ids.pop() {
        uses[id] -= 1;
        if uses[id] == 0 {
            ids.append(&mut graph.nodes[id].inputs);
            (graph.nodes[id].kind, graph.nodes[id].dtype) = (Kind::Iota(0.into()), DType::I64);
        }
    }
}
