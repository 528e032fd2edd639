//! Reading through views, forwards and backwards.

use tensmith_graph::{Access, Graph, Kind, Node, NodeId};
use tensmith_plan::Sym;

/// An element of a node.
#[derive(Clone, Debug)]
pub struct Element {
    pub node: NodeId,
    pub index: Vec<Sym>,
    /// Each is negative where the element is padding.
    pub guards: Vec<Sym>,
}

impl Element {
    /// The element of `node` that an access reads when its variables have these values.
    pub fn of(graph: &Graph, node: NodeId, access: &Access, vars: &[Sym]) -> Self {
        let index = access.at(vars);
        let sides =
            access.padded.iter().flat_map(|&axis| [index[axis].clone(), &graph[node].shape[axis] - 1 - &index[axis]]);
        let guards = sides.filter(|guard| !guard.is_nonnegative()).collect();
        Self { node, index, guards }
    }

    /// The same element under all views, short of one that `stop` picks or that pads with anything but zero.
    pub fn beneath_views(mut self, graph: &Graph, stop: impl Fn(NodeId) -> bool) -> Self {
        while let Kind::View { access, fill } = &graph[self.node].kind
            && !stop(self.node)
            && (access.padded.is_empty() || fill.bits() == 0)
        {
            let inner = Self::of(graph, graph[self.node].inputs[0], access, &self.index);
            self = Self { guards: [self.guards, inner.guards].concat(), ..inner };
        }
        self
    }
}

/// The node under all views.
pub fn base(graph: &Graph, mut node: NodeId) -> NodeId {
    while let Kind::View { .. } = graph[node].kind {
        node = graph[node].inputs[0];
    }
    node
}

/// The value of every element, if the node is one number or a broadcast of it.
pub fn number(graph: &Graph, mut node: NodeId) -> Option<f64> {
    while matches!(&graph[node].kind, Kind::View { access, .. } if access.padded.is_empty()) {
        node = graph[node].inputs[0];
    }
    let Kind::Constant(only) = &graph[node].kind else { return None };
    (only.len() == 1).then(|| only.get(0).as_f64())
}

/// The axis of `input` that a variable of this extent runs along from end to end, if it moves no other.
pub fn whole_axis(input: &Node, access: &Access, var: usize, extent: &Sym) -> Option<usize> {
    let mut moved = (0..access.index.len()).filter(|&axis| access.index[axis].uses(var));
    let is_whole = |&axis: &usize| access.index[axis].as_var().is_some() && input.shape[axis] == *extent;
    moved.next().filter(is_whole).filter(|_| moved.next().is_none())
}

/// Where a transposition or a reshape puts the element that its input has at `index`. Other views have no answer.
pub fn invert(graph: &Graph, view: NodeId, index: &[Sym]) -> Option<Vec<Sym>> {
    let Kind::View { access, .. } = &graph[view].kind else { return None };
    let (from, to) = (&graph[graph[view].inputs[0]].shape, &graph[view].shape);
    if !access.padded.is_empty() || Sym::product(from) != Sym::product(to) || Sym::product(to).is(0) {
        return None;
    }
    let vars = Sym::vars(to);
    let source = |(var, extent): (&Sym, &Sym)| {
        let axis = (0..from.len()).find(|&axis| access.index[axis] == *var && from[axis] == *extent);
        if extent.is(1) { Some(Sym::default()) } else { Some(index[axis?].clone()) }
    };
    let permuted: Option<Vec<Sym>> = vars.iter().zip(to).map(source).collect();
    let is_reshape = || Sym::flatten(&access.index, from) == Sym::flatten(&vars, to);
    permuted.or_else(|| is_reshape().then(|| Sym::flatten(index, from).unflatten(to)))
}

/// Whether a reduction reads each element of its input exactly once, as a sum does and pooling does not.
pub fn is_plain_reduction(graph: &Graph, node: NodeId) -> bool {
    let Kind::Reduce { access, .. } = &graph[node].kind else { return false };
    let (space, input) = (graph[node].space(), &graph[graph[node].inputs[0]]);
    let whole_axis = |(i, extent): (&Sym, &Sym)| extent.is(1) || i.as_var().is_some_and(|var| space[var] == *extent);
    access.index.iter().zip(&input.shape).all(whole_axis) && Sym::product(&space) == input.elements()
}

/// For each node, whether it must lie in memory as the graph describes it: row-major, and in its own dtype.
pub fn exposed(graph: &Graph) -> Vec<bool> {
    let mut exposed = vec![false; graph.nodes.len()];
    let customs = graph.nodes.iter().filter(|node| matches!(node.kind, Kind::Custom(_)));
    customs.flat_map(|node| &node.inputs).chain(&graph.outputs).for_each(|&node| exposed[node] = true);
    exposed
}
