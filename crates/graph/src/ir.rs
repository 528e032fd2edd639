//! The graph: a few kinds of node, in an order where each follows its inputs.
//!
//! A node says how to compute one element. In its index expressions, variable `i` is its own axis `i`. Variables past
//! its rank are the reduced axes of a `Reduce` or `Contract`, or the looked-up values of a `Gather`.

use crate::custom::Custom;
use crate::{Op, Reducer, Statement};
use std::sync::Arc;
use tensmith_plan::{DType, Scalar, Signature, Sym, Tensor};

/// A position in [`Graph::nodes`].
pub type NodeId = usize;

#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub signature: Signature,
    pub nodes: Vec<Node>,
    /// The node behind each output of the signature. It may be an input or a constant, and may repeat.
    pub outputs: Vec<NodeId>,
    /// What is done before the outputs are computed, where there are branches, loops or sizes that are data.
    pub flow: Vec<Statement>,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub kind: Kind,
    pub inputs: Vec<NodeId>,
    pub dtype: DType,
    pub shape: Vec<Sym>,
    pub origin: Option<Arc<Origin>>,
}

/// The node of the user's model that a graph node came from.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    /// Such as "Conv". Like `name`, this is the user's text.
    pub operator: String,
    pub name: String,
}

/// Which element of an input a node reads.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    /// One expression for each axis of the input.
    pub index: Vec<Sym>,
    /// The input's axes on which the index may fall outside. On all others it is promised to lie inside.
    pub padded: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    /// That input of the signature.
    Input(usize),
    /// Holds what the graph's statements last assigned to it. The number only tells it from others.
    Variable(usize),
    Constant(Tensor),
    /// An `I64` computed from the element's own index and the free dimensions: ranges, and shapes used as data.
    Iota(Sym),
    /// One operation on inputs that all have the node's shape. Broadcasting is a `View`.
    Map(Op),
    /// Reshape, transpose, slice, broadcast and pad. An element outside the input is `fill`.
    View {
        access: Access,
        fill: Scalar,
    },
    /// The inputs end to end along `axis`.
    Concat {
        axis: usize,
    },
    /// Reads the first input at positions found in the others, which are integers of the node's shape.
    ///
    /// Variable `rank + j` is the element of input `1 + j`, and lies in `0..extents[j]`. If `checked`, a negative one
    /// counts from the end, and one still outside fails the run. If not, the graph's builder promises that it is inside.
    Gather {
        index: Vec<Sym>,
        extents: Vec<Sym>,
        checked: bool,
    },
    /// Combines the elements that `access` reaches as the reduced axes run over `extents`, leaving out those outside
    /// the input. Sums and pooling are both this. `F16` accumulates in `F32`.
    Reduce {
        reducer: Reducer,
        extents: Vec<Sym>,
        access: Access,
    },
    /// The sum over `extents` of the products of two inputs of the node's dtype, with zero for an element outside its
    /// input. Matrix products and convolutions are both this, with the weights second. `F16` accumulates in `F32`.
    /// After [`lower_narrow`](crate::lower_narrow), an `I32` one may have inputs of bytes.
    Contract {
        extents: Vec<Sym>,
        accesses: [Access; 2],
    },
    /// Combines the input's elements along `axis`, from the start (or in `reverse`, the end) up to the element's own
    /// position, which is left out if `exclusive`. Never `F16` or `Bool`.
    Scan {
        reducer: Reducer,
        axis: usize,
        reverse: bool,
        exclusive: bool,
    },
    /// The `I64` positions that put the last axis of a `U32` or `U64` input in ascending order. Ties keep their order.
    Sort,
    /// The first input, with rows combined with updates, or with no reducer, replaced by the last that is sent there.
    ///
    /// The second input is an `I64` vector of row numbers, of which any outside are skipped. The third has an update for
    /// each along its first axis. Its other axes are the last of the first input, and make up a row.
    Scatter {
        reducer: Option<Reducer>,
    },
    /// The first result of a kernel that the user wrote.
    Custom(Arc<Custom>),
    /// That further result of its input, which is a `Custom`.
    Sibling(usize),
}

impl Access {
    /// An access that never leaves the input.
    pub fn inside(index: Vec<Sym>) -> Self {
        Self { index, padded: Vec::new() }
    }

    /// Whether the element read depends on that variable.
    pub fn uses(&self, var: usize) -> bool {
        self.index.iter().any(|i| i.uses(var))
    }

    /// The index read when the node's variables have these values.
    pub fn at(&self, vars: &[Sym]) -> Vec<Sym> {
        self.index.iter().map(|i| i.at(vars)).collect()
    }
}

impl Kind {
    /// Whether its elements are made all together, so that none can be computed where it is read.
    pub fn is_collective(&self) -> bool {
        matches!(self, Self::Scan { .. } | Self::Sort | Self::Scatter { .. } | Self::Custom(_) | Self::Sibling(_))
    }
}

impl Node {
    pub fn elements(&self) -> Sym {
        Sym::product(&self.shape)
    }

    /// The extent of each variable that its index expressions may use.
    pub fn space(&self) -> Vec<Sym> {
        match &self.kind {
            Kind::Gather { extents, .. } | Kind::Reduce { extents, .. } | Kind::Contract { extents, .. } => {
                [&self.shape[..], extents].concat()
            }
            _ => self.shape.clone(),
        }
    }
}

impl Graph {
    pub fn push(&mut self, node: Node) -> NodeId {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    /// For each node, the nodes that read it, in order and without repeats.
    pub fn users(&self) -> Vec<Vec<NodeId>> {
        let mut users = vec![Vec::new(); self.nodes.len()];
        for (id, node) in self.nodes.iter().enumerate() {
            for &input in &node.inputs {
                if users[input].last() != Some(&id) {
                    users[input].push(id);
                }
            }
        }
        users
    }

    /// Builds a new graph in order. `rule` gets each node, with its inputs already renumbered, and answers with the
    /// node of the new graph that stands for it.
    pub fn rewrite(self, mut rule: impl FnMut(&mut Graph, NodeId, Node) -> NodeId) -> Graph {
        let mut new = Graph { signature: self.signature, flow: self.flow, ..Graph::default() };
        let mut renumbered: Vec<NodeId> = Vec::with_capacity(self.nodes.len());
        for (old, mut node) in self.nodes.into_iter().enumerate() {
            node.inputs.iter_mut().for_each(|input| *input = renumbered[*input]);
            renumbered.push(rule(&mut new, old, node));
        }
        new.outputs = self.outputs.iter().map(|&output| renumbered[output]).collect();
        new.flow.iter_mut().for_each(|statement| statement.renumber(&renumbered));
        new
    }
}

impl std::ops::Index<NodeId> for Graph {
    type Output = Node;
    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id]
    }
}
