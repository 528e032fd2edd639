//! Recognises attention, however it was written: a product, anything elementwise, a softmax, and a second product.
//!
//! Its nodes become one kernel, which never stores the scores.

use crate::axes::Axes;
use crate::lower::Reach;
use crate::machine::Machine;
use crate::views::{Element, is_plain_reduction, number};
use std::collections::{BTreeMap, BTreeSet};
use tensmith_graph::{Access, Graph, Kind, NodeId, Op, Reducer};
use tensmith_plan::{DType, Sym};

/// The most nodes from one product to the other.
const MAX_MEMBERS: usize = 48;
/// A group takes at least this many queries, and walks all their keys. Where that leaves most of the device idle, three
/// kernels that share out many keys are quicker.
const FEWEST_QUERIES: usize = 16;
const MANY_KEYS: usize = 2048;
/// With no more than these, transposing the queries and the results costs a CPU more than fusing saves.
const FEW_KEYS: usize = 8;

#[derive(Clone)]
pub struct Attention {
    /// The product of queries and keys.
    pub product: NodeId,
    /// Its accesses and its axes. The variables are the second product's, and then its own summed ones.
    pub accesses: [Access; 2],
    pub axes: Axes,
    /// What the softmax takes, and its index in the second product's variables.
    pub scores: NodeId,
    pub index: Vec<Sym>,
    pub zeros: Zeros,
    /// The first product, and all between the two.
    pub members: BTreeSet<NodeId>,
    /// Which keys its mask leaves, if that is worked out.
    pub reach: Option<Reach>,
}

/// Which queries give zeros, where a plain softmax gives NaN.
#[derive(Clone, Copy, PartialEq)]
pub enum Zeros {
    Never,
    WhenAllAreMasked,
    ForAnyNan,
}

impl Attention {
    /// Those that the machine has a template for, by their second products. No two share a node.
    pub fn all(graph: &Graph, users: &[Vec<NodeId>], machine: &Machine) -> BTreeMap<NodeId, Self> {
        let (mut all, mut taken) = (BTreeMap::new(), BTreeSet::new());
        for last in 0..graph.nodes.len() {
            if let Some(found) =
                Self::ending_at(graph, users, last, machine).filter(|it| taken.is_disjoint(&it.members))
            {
                taken.extend(found.members.iter().copied().chain([last]));
                all.insert(last, found);
            }
        }
        all
    }

    fn ending_at(graph: &Graph, users: &[Vec<NodeId>], last: NodeId, machine: &Machine) -> Option<Self> {
        let Kind::Contract { accesses, .. } = &graph[last].kind else { return None };
        let axes = Axes::new(&graph[last], accesses, 0..graph[last].shape.len());
        let &[key] = &axes.summed[..] else { return None };
        let vars = Sym::vars(&axes.space);
        let weights = beneath_casts(graph, Element::of(graph, graph[last].inputs[0], &accesses[0], &vars));
        let softmax = Softmax { graph, index: &weights.index, key, keys: &vars[key], length: &axes.space[key] };
        let (scores, zeros) = softmax.guarded(weights.node).filter(|_| weights.guards.is_empty())?;
        let with_product = |product| {
            let members = between(graph, users, product, last)?;
            let at = index_of(graph, &members, product, scores, &weights.index)?;
            let (accesses, axes) = restate(graph, product, at, &axes)?;
            Some(Self { product, accesses, axes, scores, index: weights.index.clone(), zeros, members, reach: None })
        };
        let found = products_behind(graph, scores).into_iter().find_map(with_product)?;
        let sizes = [found.axes.size(&found.axes.summed).as_const()?, axes.size(&axes.free[1]).as_const()?];
        let is_float = |node: NodeId| matches!(graph[node].dtype, DType::F16 | DType::F32);
        let fits = crate::template::has_attention(machine, sizes.map(|size| size as usize));
        let [batches, queries, keys] =
            [&axes.batch, &axes.free[0], &axes.summed].map(|of| machine.estimate(&axes.size(of)));
        let is_starved =
            batches.saturating_mul(queries.div_ceil(FEWEST_QUERIES)) < machine.units() / 8 && keys > MANY_KEYS;
        let is_tiny = machine.is_cpu() && keys <= FEW_KEYS;
        (fits && !is_starved && !is_tiny && [found.product, scores, last].into_iter().all(is_float)).then_some(found)
    }
}

/// Looks for a softmax along one variable, at one index.
struct Softmax<'a> {
    graph: &'a Graph,
    index: &'a [Sym],
    key: usize,
    keys: &'a Sym,
    length: &'a Sym,
}

impl Softmax<'_> {
    fn operands<const N: usize>(&self, node: NodeId, op: Op) -> Option<[NodeId; N]> {
        let node = &self.graph[node];
        (node.kind == Kind::Map(op)).then(|| node.inputs[..].try_into().ok()).flatten()
    }

    fn at(&self, node: NodeId) -> Element {
        Element { node, index: self.index.to_vec(), guards: Vec::new() }
    }

    /// What a softmax takes, if its NaNs may be replaced with zeros.
    fn guarded(&self, node: NodeId) -> Option<(NodeId, Zeros)> {
        let Some([condition, zero, weights]) = self.operands(node, Op::Select) else {
            return Some((self.plain(node)?, Zeros::Never));
        };
        let inner = beneath_casts(self.graph, self.at(weights));
        let scores =
            self.plain(inner.node).filter(|_| inner.index == self.index && number(self.graph, zero) == Some(0.0))?;
        if let Some([is_number]) = self.operands(condition, Op::Not) {
            return (self.operands(is_number, Op::Equal)? == [weights; 2]).then_some((scores, Zeros::ForAnyNan));
        }
        let test = self.at(condition).beneath_views(self.graph, |_| false);
        let [peak, lowest] = self.operands(test.node, Op::Equal)?;
        let of_scores = self.reduced(Element { node: peak, ..test }, Reducer::Max)? == scores;
        (of_scores && number(self.graph, lowest) == Some(f64::NEG_INFINITY))
            .then_some((scores, Zeros::WhenAllAreMasked))
    }

    fn plain(&self, node: NodeId) -> Option<NodeId> {
        let [terms, sum] = self.operands(node, Op::Div)?;
        let [shifted] = self.operands(terms, Op::Exp)?;
        let [scores, peak] = self.operands(shifted, Op::Sub)?;
        (self.reduced(self.at(sum), Reducer::Sum)? == terms && self.reduced(self.at(peak), Reducer::Max)? == scores)
            .then_some(scores)
    }

    /// The node whose whole row this element sums up.
    fn reduced(&self, element: Element, wanted: Reducer) -> Option<NodeId> {
        let Element { node, mut index, guards } = element.beneath_views(self.graph, |_| false);
        let Kind::Reduce { reducer, extents, access } = &self.graph[node].kind else { return None };
        let is_one_row = guards.is_empty() && !index.iter().any(|i| i.uses(self.key));
        let mut long = extents.iter().filter(|extent| !extent.is(1));
        let is_whole = long.next() == Some(self.length) && long.next().is_none();
        index.extend(extents.iter().map(|extent| if extent.is(1) { Sym::default() } else { self.keys.clone() }));
        let is_same = *reducer == wanted && is_plain_reduction(self.graph, node) && access.at(&index) == self.index;
        (is_one_row && is_whole && is_same).then(|| self.graph[node].inputs[0])
    }
}

/// The same element under views, and under casts to floats.
fn beneath_casts(graph: &Graph, mut element: Element) -> Element {
    for _ in 0..super::MAX_VIEW_CHAIN {
        let node = &graph[element.node];
        match &node.kind {
            Kind::Map(Op::Cast) if matches!(node.dtype, DType::F16 | DType::F32) => element.node = node.inputs[0],
            Kind::View { access, .. } if access.padded.is_empty() => {
                (element.node, element.index) = (node.inputs[0], access.at(&element.index));
            }
            _ => break,
        }
    }
    element
}

/// The nearest contractions that a node is computed from by maps and views.
fn products_behind(graph: &Graph, node: NodeId) -> Vec<NodeId> {
    let (mut pending, mut found) = (BTreeSet::from([node]), Vec::new());
    for _ in 0..4 * MAX_MEMBERS {
        let Some(next) = pending.pop_last() else { break };
        match graph[next].kind {
            Kind::Contract { .. } => found.push(next),
            Kind::Map(_) | Kind::View { .. } => pending.extend(&graph[next].inputs),
            _ => {}
        }
    }
    found
}

/// All that depends on `first` short of `last`, unless anything but the first operand of `last` needs some of it.
fn between(graph: &Graph, users: &[Vec<NodeId>], first: NodeId, last: NodeId) -> Option<BTreeSet<NodeId>> {
    let (mut members, mut pending) = (BTreeSet::new(), vec![first]);
    while let Some(node) = pending.pop() {
        let is_simple = matches!(graph[node].kind, Kind::Map(_) | Kind::View { .. } | Kind::Reduce { .. });
        let escapes = node > last || graph.outputs.contains(&node) || node == graph[last].inputs[1];
        if escapes || users[node].is_empty() || members.len() > MAX_MEMBERS || !(is_simple || node == first) {
            return None;
        }
        if members.insert(node) {
            pending.extend(users[node].iter().filter(|&&user| user != last));
        }
    }
    Some(members)
}

/// The one element of `product` that the element of `scores` is computed from.
fn index_of(
    graph: &Graph,
    members: &BTreeSet<NodeId>,
    product: NodeId,
    scores: NodeId,
    index: &[Sym],
) -> Option<Vec<Sym>> {
    let (mut indices, mut views) = (BTreeMap::from([(scores, index.to_vec())]), 0);
    loop {
        let (node, index) = indices.pop_last()?;
        let index = match &graph[node].kind {
            _ if node == product => return Some(index),
            Kind::Map(_) => index,
            Kind::View { access, .. } if access.padded.is_empty() && views < super::MAX_VIEW_CHAIN => {
                views += 1;
                access.at(&index)
            }
            _ => return None,
        };
        for &input in graph[node].inputs.iter().filter(|input| members.contains(input)) {
            if *indices.entry(input).or_insert_with(|| index.clone()) != index {
                return None;
            }
        }
    }
}

/// The first product in the variables of the second, if its queries vary by row alone and its keys by key alone.
fn restate(graph: &Graph, product: NodeId, mut at: Vec<Sym>, last: &Axes) -> Option<([Access; 2], Axes)> {
    let Kind::Contract { extents, accesses } = &graph[product].kind else { return None };
    let space = [&last.space[..], extents].concat();
    at.extend_from_slice(&Sym::vars(&space)[last.space.len()..]);
    let accesses = accesses.each_ref().map(|access| Access { index: access.at(&at), padded: access.padded.clone() });
    let summed = (last.space.len()..space.len()).filter(|&var| !space[var].is(1)).collect();
    let axes = Axes { batch: last.batch.clone(), free: [last.free[0].clone(), last.summed.clone()], summed, space };
    let strays = |side: usize| axes.free[1 - side].iter().any(|&var| accesses[side].uses(var));
    (!strays(0) && !strays(1)).then_some((accesses, axes))
}
