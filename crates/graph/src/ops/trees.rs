//! Decision trees. Every row walks every tree at once, one level a step.

use super::of;
use crate::error::{Result, ensure};
use crate::{Builder, NodeId, Op, Reducer};
use tensmith_plan::{DType, Scalar, Tensor};

/// The most forks on one path. Each is a further step of the graph.
const MAX_DEPTH: usize = 256;
/// The most entries in the table of sets, which is as wide as the largest.
const MAX_MEMBERS: usize = 1 << 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Fork(usize),
    Leaf(usize),
}

/// How a feature must stand to a fork's value.
#[derive(Clone, Debug, PartialEq)]
pub enum Comparison {
    AtMost,
    Below,
    AtLeast,
    Above,
    Equal,
    Unequal,
    /// It is one of these. The fork's own value is not used.
    Among(Vec<f64>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Fork {
    pub feature: i64,
    pub comparison: Comparison,
    pub value: f64,
    /// Whether a NaN passes whatever the comparison is.
    pub missing_passes: bool,
    /// Where a row goes that passes, and where one goes that does not.
    pub next: [Next; 2],
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Forest {
    pub roots: Vec<Next>,
    pub forks: Vec<Fork>,
    pub leaves: usize,
}

impl Forest {
    /// The most forks on any path, once all are seen to end at a leaf.
    fn depth(&self) -> Result<usize> {
        let (mut level, mut depth) = (self.roots.clone(), 0);
        loop {
            let mut forks = Vec::new();
            for next in level {
                let (Next::Fork(i) | Next::Leaf(i)) = next;
                let is_fork = next == Next::Fork(i);
                ensure!(
                    i < if is_fork { self.forks.len() } else { self.leaves },
                    "a tree leads to a node that it lacks"
                );
                forks.extend(is_fork.then_some(i));
            }
            if forks.is_empty() {
                return Ok(depth);
            }
            depth += 1;
            ensure!(depth <= MAX_DEPTH, "a tree has a cycle, or is deeper than the limit of {MAX_DEPTH}");
            forks.sort_unstable();
            forks.dedup();
            level = forks.into_iter().flat_map(|i| self.forks[i].next).collect();
        }
    }

    /// Leaves are numbered first, and forks after them.
    fn number(&self, next: Next) -> f64 {
        (match next {
            Next::Leaf(i) => i,
            Next::Fork(i) => self.leaves + i,
        }) as f64
    }
}

impl Fork {
    /// A bit each for whether a feature passes that is less than the value, equal, greater, or NaN.
    fn passes(&self) -> f64 {
        let ordered = match self.comparison {
            Comparison::Below => 1,
            Comparison::Equal => 2,
            Comparison::AtMost => 3,
            Comparison::Above => 4,
            Comparison::AtLeast => 6,
            Comparison::Unequal => 13,
            Comparison::Among(_) => 0,
        };
        f64::from(ordered | u8::from(self.missing_passes) << 3)
    }

    fn members(&self) -> &[f64] {
        if let Comparison::Among(members) = &self.comparison { members } else { &[] }
    }
}

impl Builder {
    /// `[row, tree]`: the leaf that each row of `x`, a matrix of floats, reaches in each tree, as an `I32`.
    pub fn walk_trees(&mut self, x: NodeId, forest: &Forest) -> Result<NodeId> {
        ensure!(self.rank(x) == 2, "trees take a matrix, not a tensor of shape {}", self.describe(x));
        self.expect_float(x, "a tree")?;
        let (depth, dtype, width) = (forest.depth()?, self.dtype(x), self.extent(x, 1)?);
        ensure!(forest.forks.iter().all(|fork| fork.feature >= 0), "a tree reads a negative feature");
        let highest = forest.forks.iter().map(|fork| fork.feature).max().unwrap_or(-1);
        self.require(highest.min(i32::MAX.into()) + 1, &width, &|_| format!("read feature {highest}"))?;
        let (nodes, set) =
            (forest.leaves + forest.forks.len(), forest.forks.iter().map(|fork| fork.members().len()).max());
        let set = set.unwrap_or(0);
        ensure!(nodes.saturating_mul(set) <= MAX_MEMBERS, "the trees' sets take more than {MAX_MEMBERS} entries");
        let mut table =
            |dtype, columns: usize, of_leaf: &dyn Fn(usize) -> f64, of_fork: &dyn Fn(&Fork, usize) -> f64| {
                let value = |i: usize| match (i / columns).checked_sub(forest.leaves) {
                    Some(fork) => of_fork(&forest.forks[fork], i % columns),
                    None => of_leaf(i / columns),
                };
                self.constant(Tensor::from_fn(dtype, &[nodes * columns], |i| Scalar::float(dtype, value(i)))?)
            };
        let features = table(DType::I32, 1, &|_| 0.0, &|fork, _| fork.feature as f64)?;
        let values = table(dtype, 1, &|_| 0.0, &|fork, _| fork.value)?;
        let passes = table(DType::I32, 1, &|_| 0.0, &|fork, _| fork.passes())?;
        let nexts = table(DType::I32, 2, &|leaf| leaf as f64, &|fork, side| forest.number(fork.next[side]))?;
        let members = table(dtype, set, &|_| f64::NAN, &|fork, i| *fork.members().get(i).unwrap_or(&f64::NAN))?;
        let members = self.reshape(members, &[nodes, set])?;

        let roots = |i: usize| Scalar::float(DType::I32, forest.number(forest.roots[i]));
        let roots = self.constant(Tensor::from_fn(DType::I32, &[forest.roots.len()], roots)?)?;
        let shape = [self.extent(x, 0)?, forest.roots.len().into()];
        let mut at = self.broadcast(roots, &shape)?;
        for _ in 0..depth {
            let column = self.entries(features, at)?;
            let feature = self.gather_inside(x, column, 1)?;
            let (value, passes) = (self.entries(values, at)?, self.entries(passes, at)?);
            let greater = of(feature).above(value).select(4.0, 8.0);
            let bit = of(feature).below(value).select(1.0, of(feature).equals(value).select(2.0, greater));
            let mut fails = of(passes).with(Op::And, bit.cast(DType::I32)).equals(0.0);
            if set > 0 {
                let (members, feature) = (self.gather(members, at, 0)?, self.unsqueeze(feature, &[2])?);
                let equal = self.map(Op::Equal, &[members, feature])?;
                fails = fails.with(Op::And, of(self.reduce(Reducer::Max, equal, &[2], false)?).then(Op::Not));
            }
            let edge = self.compute(of(at) * 2.0 + fails.cast(DType::I32))?;
            at = self.entries(nexts, edge)?;
        }
        Ok(at)
    }
}
