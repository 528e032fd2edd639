//! Sees any contraction as a batch of matrix products.

use crate::order::pick;
use tensmith_graph::{Access, Node};
use tensmith_plan::Sym;

/// A contraction's variables by role. Each list is outermost first.
#[derive(Clone)]
pub struct Axes {
    /// Both operands vary along these.
    pub batch: Vec<usize>,
    /// Only that operand varies along these: the rows for the first, and the columns for the second.
    pub free: [Vec<usize>; 2],
    pub summed: Vec<usize>,
    /// The extent of each variable.
    pub space: Vec<Sym>,
}

impl Axes {
    /// `order` lists the node's axes, outermost first.
    pub fn new(node: &Node, accesses: &[Access; 2], order: impl IntoIterator<Item = usize>) -> Self {
        let space = node.space();
        let summed = (node.shape.len()..space.len()).filter(|&var| !space[var].is(1)).collect();
        let mut axes = Self { batch: Vec::new(), free: Default::default(), summed, space };
        for axis in order.into_iter().filter(|&axis| !node.shape[axis].is(1)) {
            match accesses.each_ref().map(|access| access.uses(axis)) {
                [true, true] => axes.batch.push(axis),
                [false, true] => axes.free[1].push(axis),
                [_, false] => axes.free[0].push(axis),
            }
        }
        axes
    }

    pub fn extents(&self, vars: &[usize]) -> Vec<Sym> {
        pick(&self.space, vars)
    }

    pub fn size(&self, vars: &[usize]) -> Sym {
        Sym::product(&self.extents(vars))
    }
}
