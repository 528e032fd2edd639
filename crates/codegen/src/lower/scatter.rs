//! Makes a GPU's scatters give the same result in every run, though its work-items keep no order.
//!
//! Atomic instructions serve where the order cannot matter. To replace, they find each row's last update, which is then
//! gathered. All other updates are sorted by row, so that each row's are neighbours and one item can combine them.

use super::{push_cast, view};
use crate::machine::Machine;
use tensmith_graph::{Access, Graph, Kind, Node, NodeId, Op, Reducer};
use tensmith_plan::{DType, Sym};

/// Whether the updates commute, and every GPU has an instruction for them.
pub fn is_atomic(reducer: Reducer, dtype: DType) -> bool {
    reducer != Reducer::Product && matches!(dtype, DType::I32 | DType::U32)
}

pub fn order_scatters(graph: Graph, machine: &Machine) -> Graph {
    if machine.is_cpu() {
        return graph;
    }
    graph.rewrite(|graph, _, node| {
        let Kind::Scatter { reducer } = node.kind else { return graph.push(node) };
        let count = graph[node.inputs[1]].elements();
        if count.is(0) || node.elements().is(0) || reducer.is_some_and(|reducer| is_atomic(reducer, node.dtype)) {
            return graph.push(node);
        }
        let depth = node.shape.len() + 1 - graph[node.inputs[2]].shape.len();
        let mut rewrite = Rewrite { graph, rows: &node.shape[..depth], node: &node };
        if reducer.is_some() { rewrite.sorted() } else { rewrite.last_wins() }
    })
}

struct Rewrite<'a> {
    graph: &'a mut Graph,
    node: &'a Node,
    /// The axes that positions count along.
    rows: &'a [Sym],
}

impl Rewrite<'_> {
    fn push(&mut self, kind: Kind, inputs: &[NodeId], dtype: DType, shape: &[Sym]) -> NodeId {
        let (inputs, shape, origin) = (inputs.to_vec(), shape.to_vec(), self.node.origin.clone());
        self.graph.push(Node { kind, inputs, dtype, shape, origin })
    }

    fn iota(&mut self, value: Sym, dtype: DType, shape: &[Sym]) -> NodeId {
        let value = self.push(Kind::Iota(value), &[], DType::I64, shape);
        push_cast(self.graph, value, dtype)
    }

    /// Repeats `x` along further trailing axes.
    fn spread(&mut self, x: NodeId, shape: &[Sym]) -> NodeId {
        let (dtype, access) = (self.graph[x].dtype, Access::inside(Sym::vars(&self.graph[x].shape)));
        self.push(view(access, dtype), &[x], dtype, shape)
    }

    /// The rows of `x` at these positions.
    fn take(&mut self, x: NodeId, positions: NodeId) -> NodeId {
        let (Node { dtype, shape: from, .. }, rank) = (self.graph[x].clone(), self.graph[positions].shape.len());
        let shape = [&self.graph[positions].shape, &from[1..]].concat();
        let index = [&[Sym::var(shape.len(), &from[0])], &Sym::vars(&shape)[rank..]].concat();
        let inputs = [x, self.spread(positions, &shape)];
        self.push(Kind::Gather { index, extents: from[..1].to_vec(), checked: false }, &inputs, dtype, &shape)
    }

    fn last_wins(&mut self) -> NodeId {
        let (Node { inputs, dtype, shape, .. }, rows) = (self.node, self.rows);
        // Updates are numbered from one, after a dummy that is read where there is none.
        let (mut sent, zeros) = (self.graph[inputs[2]].shape.clone(), self.iota(0.into(), DType::I32, rows));
        let numbers = self.iota(Sym::var(0, &sent[0]) + 1, DType::I32, &sent[..1]);
        let latest = Kind::Scatter { reducer: Some(Reducer::Max) };
        let last = self.push(latest, &[zeros, inputs[1], numbers], DType::I32, rows);
        sent[0] = &sent[0] + 1;
        let mut index = Sym::vars(&sent);
        index[0] = &index[0] - 1;
        let padding = view(Access { index, padded: vec![0] }, *dtype);
        let updates = self.push(padding, &[inputs[2]], *dtype, &sent);
        let (chosen, last) = (self.take(updates, last), self.spread(last, shape));
        let is_sent = push_cast(self.graph, last, DType::Bool);
        self.push(Kind::Map(Op::Select), &[is_sent, chosen, inputs[0]], *dtype, shape)
    }

    fn sorted(&mut self) -> NodeId {
        let (node, rows) = (self.node, Sym::product(self.rows));
        let (count, mut keys) = (self.graph[node.inputs[1]].shape.clone(), node.inputs[1]);
        keys = push_cast(self.graph, keys, DType::U64);
        if rows.is_at_most(i64::from(u32::MAX)) {
            let outside = self.iota(rows, DType::U64, &count);
            keys = self.push(Kind::Map(Op::Min), &[keys, outside], DType::U64, &count);
            keys = push_cast(self.graph, keys, DType::U32);
        }
        let order = self.push(Kind::Sort, &[keys], DType::I64, &count);
        let inputs = [node.inputs[0], self.take(node.inputs[1], order), self.take(node.inputs[2], order)];
        self.push(node.kind.clone(), &inputs, node.dtype, &node.shape)
    }
}
