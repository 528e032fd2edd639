//! Makes one product of those that multiply the same rows by different weights, as attention's three projections do.
//!
//! At a small batch a GPU spends longer on launching a product than on the product. A CPU would gain nothing, and would
//! hold the weights twice for a while.

use super::{push_constant, try_rewrite, view};
use crate::Error;
use crate::machine::{Machine, PIECE_HALVES};
use std::collections::{BTreeMap, HashMap};
use tensmith_graph::{Access, Graph, Kind, Node, NodeId, Op};
use tensmith_plan::{DType, Scalar, Sym, Tensor, TensorError};

/// What may follow a product, in this order, each with a constant for every column. The number changes no value.
const STEPS: [(Op, f64); 2] = [(Op::Add, -0.0), (Op::Mul, 1.0)];
/// The most nodes that are looked at between a sibling and the products that read it.
const MAX_FOLLOWERS: usize = 64;

struct Sibling {
    product: NodeId,
    /// The last of its steps.
    end: NodeId,
    weights: Tensor,
    /// The axis of the weights that has the columns.
    axis: usize,
    operands: [Option<Tensor>; STEPS.len()],
}

pub fn merge_siblings(graph: Graph, machine: &Machine) -> Result<Graph, Error> {
    // Where there are loops and branches, two readers of one node may not run together.
    if machine.is_cpu() || !graph.flow.is_empty() {
        return Ok(graph);
    }
    let families = families(&graph);
    let mut ends = HashMap::new();
    for (number, family) in families.iter().enumerate() {
        let mut first = 0;
        for sibling in family {
            ends.insert(sibling.end, (number, first));
            first += sibling.columns();
        }
    }
    let firsts: HashMap<_, _> =
        families.iter().enumerate().map(|(number, family)| (family[0].product, number)).collect();
    let mut merged = HashMap::new();
    let rewritten = try_rewrite(graph, |graph, old, node| {
        if let Some(&number) = firsts.get(&old) {
            merged.insert(number, merge(graph, node, &families[number])?);
        }
        let found = ends.get(&old).and_then(|(number, first)| Some((*merged.get(number)?, *first)));
        Ok(found.map(|(whole, first)| {
            let mut index = Sym::vars(&node.shape);
            index[node.shape.len() - 1] = &index[node.shape.len() - 1] + first;
            graph.push(Node { kind: view(Access::inside(index), node.dtype), inputs: vec![whole], ..node.clone() })
        }))
    });
    rewritten.map_err(|error: TensorError| Error(format!("cannot join the model's weights: {error}")))
}

/// The sets of two or more products that can be one.
fn families(graph: &Graph) -> Vec<Vec<Sibling>> {
    let (users, mut by_rows) = (graph.users(), BTreeMap::<NodeId, Vec<Vec<Sibling>>>::new());
    for sibling in (0..graph.nodes.len()).filter_map(|id| Sibling::new(graph, &users, id)) {
        let families = by_rows.entry(graph[sibling.product].inputs[0]).or_default();
        match families.iter_mut().find(|family| family[0].is_like(graph, &sibling)) {
            Some(family) => family.push(sibling),
            None => families.push(vec![sibling]),
        }
    }
    by_rows.into_values().flatten().filter(|family| family.len() > 1).collect()
}

impl Sibling {
    /// `None` also where other work follows, which a product can take in only while it stands alone.
    fn new(graph: &Graph, users: &[Vec<NodeId>], product: NodeId) -> Option<Self> {
        let node = &graph[product];
        let Kind::Contract { extents, accesses: [rows, columns] } = &node.kind else { return None };
        let Kind::Constant(weights) = &graph[node.inputs[1]].kind else { return None };
        let (rank, vars) = (node.shape.len(), Sym::vars(&node.space()));
        let last = rank.checked_sub(1).filter(|&last| extents.len() == 1 && !rows.uses(last))?;
        let axis = [[last, rank], [rank, last]]
            .iter()
            .position(|order| *columns == Access::inside(order.map(|var| vars[var].clone()).into()))?;
        let (width, depth) = (weights.shape()[axis], weights.shape()[1 - axis]);
        let is_whole = node.shape[last].is(width as i64) && extents[0].is(depth as i64) && !weights.is_empty();
        // Each sibling's columns must start on a whole piece, for tensor cores to copy them.
        if !is_whole || !width.is_multiple_of(PIECE_HALVES) || !matches!(node.dtype, DType::F16 | DType::F32) {
            return None;
        }
        let mut end = product;
        let operands = STEPS.map(|(op, _)| {
            let &[next] = &users[end][..] else { return None };
            let other = *graph[next].inputs.iter().find(|&&input| input != end)?;
            let is_step = graph[next].kind == Kind::Map(op) && !graph.outputs.contains(&end);
            for_each_column(graph, other, width).filter(|_| is_step).inspect(|_| end = next)
        });
        ends_a_kernel(graph, users, end).then(|| Self { product, end, weights: weights.clone(), axis, operands })
    }

    fn columns(&self) -> usize {
        self.weights.shape()[self.axis]
    }

    fn is_like(&self, graph: &Graph, other: &Self) -> bool {
        let form = |sibling: &Self| {
            let node = &graph[sibling.product];
            let Kind::Contract { extents, accesses } = &node.kind else { return None };
            Some((sibling.axis, node.dtype, &node.shape[..node.shape.len() - 1], extents, &accesses[0]))
        };
        form(self) == form(other)
    }
}

/// The constant that a node repeats in every row: one value, or one for each column.
fn for_each_column(graph: &Graph, node: NodeId, width: usize) -> Option<Tensor> {
    let Kind::View { access, .. } = &graph[node].kind else { return None };
    let Kind::Constant(values) = &graph[graph[node].inputs[0]].kind else { return None };
    let (address, column) =
        (Sym::flatten(&access.index, &graph[graph[node].inputs[0]].shape), Sym::vars(&graph[node].shape).pop()?);
    (access.padded.is_empty() && (values.len() == 1 || (values.len() == width && address == column)))
        .then(|| values.clone())
}

/// Whether it is stored in any case, since products read it or parts of it are sliced out, as for a rotation. It must
/// lead to nothing but products, as the whole family is stored in one dtype.
fn ends_a_kernel(graph: &Graph, users: &[Vec<NodeId>], node: NodeId) -> bool {
    let (mut pending, mut is_sliced, mut has_work) = (BTreeMap::from([(node, true)]), false, false);
    for _ in 0..MAX_FOLLOWERS {
        let Some((node, is_view)) = pending.pop_first() else { return is_sliced || !has_work };
        if graph.outputs.contains(&node) {
            return false;
        }
        for &user in &users[node] {
            match graph[user].kind {
                Kind::Contract { .. } => {}
                Kind::View { .. } => {
                    is_sliced |= is_view && !graph[node].elements().is_at_most(graph[user].elements());
                    pending.insert(user, is_view);
                }
                Kind::Map(_) | Kind::Concat { .. } => {
                    has_work = true;
                    pending.insert(user, false);
                }
                _ => return false,
            }
        }
    }
    false
}

/// Adds the whole family's product and steps. `first` is the first one's product.
fn merge(graph: &mut Graph, first: &Node, family: &[Sibling]) -> Result<NodeId, TensorError> {
    let Kind::Contract { extents, accesses } = &first.kind else { unreachable!("siblings are products") };
    let (last, axis, width) =
        (first.shape.len() - 1, family[0].axis, family.iter().map(Sibling::columns).sum::<usize>());
    let mut whole = first.clone();
    whole.shape[last] = width.into();
    let vars = Sym::vars(&whole.space());

    let mut shape = family[0].weights.shape().to_vec();
    shape[axis] = width;
    let (mut weights, lines) = (Tensor::zeros(first.dtype, &shape)?, if axis == 0 { 1 } else { shape[0] });
    let mut rest = weights.bytes_mut();
    for (line, sibling) in (0..lines).flat_map(|line| family.iter().map(move |sibling| (line, sibling))) {
        let length = sibling.weights.bytes().len() / lines;
        let (part, after) = rest.split_at_mut(length);
        part.copy_from_slice(&sibling.weights.bytes()[line * length..][..length]);
        rest = after;
    }
    let columns = if axis == 0 { [last, last + 1] } else { [last + 1, last] }.map(|var| vars[var].clone());
    let kind =
        Kind::Contract { extents: extents.clone(), accesses: [accesses[0].clone(), Access::inside(columns.into())] };
    let inputs = vec![first.inputs[0], push_constant(graph, first, weights)];
    let mut result = graph.push(Node { kind, inputs, ..whole.clone() });

    for (step, (op, neutral)) in STEPS.into_iter().enumerate() {
        if family.iter().all(|sibling| sibling.operands[step].is_none()) {
            continue;
        }
        let at = |sibling: &Sibling, column: usize| {
            sibling.operands[step]
                .as_ref()
                .map_or(Scalar::float(first.dtype, neutral), |own| own.get(column % own.len()))
        };
        let values: Vec<_> = family.iter().flat_map(|sibling| (0..sibling.columns()).map(|i| at(sibling, i))).collect();
        let values = push_constant(graph, first, Tensor::from_fn(first.dtype, &[width], |i| values[i])?);
        let kind = view(Access::inside(vec![vars[last].clone()]), first.dtype);
        let spread = graph.push(Node { kind, inputs: vec![values], ..whole.clone() });
        result = graph.push(Node { kind: Kind::Map(op), inputs: vec![result, spread], ..whole.clone() });
    }
    Ok(result)
}
