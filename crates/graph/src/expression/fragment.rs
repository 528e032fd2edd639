//! An expression that has been lowered once, to be put into other graphs.

use crate::error::Result;
use crate::{Access, Builder, Graph, Kind, Node, NodeId};
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::Write;
use std::hash::{Hash, Hasher};
use tensmith_plan::Sym;
use tensmith_plan::sym::Atom;

/// A graph with one output. Two that hash alike compute the same.
pub struct Fragment {
    graph: Graph,
    /// The free dimensions that it uses.
    dims: Vec<usize>,
    key: String,
}

impl Fragment {
    /// What `builder` needs for `result`. Its `Input` nodes stand for operands, by their numbers.
    pub fn new(mut builder: Builder, result: NodeId) -> Self {
        builder.output("", result);
        let (graph, dims, mut key) = (builder.finish(), RefCell::new(BTreeSet::new()), String::new());
        let note = |dim: usize| {
            dims.borrow_mut().insert(dim);
            Sym::dim(dim)
        };
        for node in &graph.nodes {
            let (kind, shape) = with_dims(node, &note);
            _ = match &kind {
                Kind::Constant(tensor) => write!(key, "{:?}", tensor.bytes()),
                kind => write!(key, "{kind:?}"),
            };
            _ = writeln!(key, "{:?} {} {shape:?}", node.inputs, node.dtype);
        }
        for requirement in &graph.signature.requirements {
            _ = writeln!(key, "{:?}", [&requirement.low, &requirement.high].map(|side| replaced(side, &note)));
        }
        Self { graph, dims: Vec::from_iter(dims.into_inner()), key }
    }

    pub fn dims(&self) -> Vec<Sym> {
        self.dims.iter().copied().map(Sym::dim).collect()
    }

    /// How many points its largest node visits, with free dimensions at their least.
    pub fn work(&self) -> u64 {
        let points = |node: &Node| if let Kind::Gather { .. } = node.kind { node.shape.clone() } else { node.space() };
        self.graph.nodes.iter().map(|node| Sym::product(&points(node)).eval(&[]).max(0) as u64).max().unwrap_or(0)
    }
}

impl Hash for Fragment {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.key, &self.graph.outputs).hash(state);
    }
}

impl Builder {
    /// Adds a fragment's nodes, with these operands, and with these values for [`Fragment::dims`].
    pub fn insert(&mut self, fragment: &Fragment, operands: &[NodeId], dims: &[Sym]) -> Result<NodeId> {
        let value = |dim: usize| dims[fragment.dims.partition_point(|&other| other < dim)].clone();
        for requirement in &fragment.graph.signature.requirements {
            let purpose = requirement.reason.split_once(" must ").map_or(&*requirement.reason, |(_, purpose)| purpose);
            self.require(replaced(&requirement.low, &value), replaced(&requirement.high, &value), &|_| purpose.into())?;
        }
        let mut ids: Vec<NodeId> = Vec::new();
        for node in &fragment.graph.nodes {
            let inputs: Vec<_> = node.inputs.iter().map(|&input| ids[input]).collect();
            ids.push(match with_dims(node, &value) {
                (Kind::Input(number), shape) => self.broadcast(operands[number], &shape)?,
                (kind, shape) => self.push(kind, &inputs, node.dtype, shape)?,
            });
        }
        Ok(ids[fragment.graph.outputs[0]])
    }
}

fn replaced(sym: &Sym, value: &dyn Fn(usize) -> Sym) -> Sym {
    sym.replace(&|atom| match atom {
        Atom::Dim(dim) => Some(value(*dim)),
        Atom::Var(id, extent) => Some(Sym::var(*id, replaced(extent, value))),
        Atom::Binary(..) => None,
    })
}

/// A node's kind and shape, with each free dimension replaced.
fn with_dims(node: &Node, value: &dyn Fn(usize) -> Sym) -> (Kind, Vec<Sym>) {
    let all = |syms: &[Sym]| syms.iter().map(|sym| replaced(sym, value)).collect::<Vec<_>>();
    let moved = |access: &Access| Access { index: all(&access.index), padded: access.padded.clone() };
    let kind = match &node.kind {
        Kind::Iota(index) => Kind::Iota(replaced(index, value)),
        Kind::View { access, fill } => Kind::View { access: moved(access), fill: *fill },
        Kind::Gather { index, extents, checked } => {
            Kind::Gather { index: all(index), extents: all(extents), checked: *checked }
        }
        Kind::Reduce { reducer, extents, access } => {
            Kind::Reduce { reducer: *reducer, extents: all(extents), access: moved(access) }
        }
        Kind::Contract { extents, accesses } => {
            Kind::Contract { extents: all(extents), accesses: accesses.each_ref().map(moved) }
        }
        other => other.clone(),
    };
    (kind, all(&node.shape))
}
