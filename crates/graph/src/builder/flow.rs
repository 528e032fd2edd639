//! Builds the statements of a graph: sizes that are data, and branches.

use super::Builder;
use crate::error::{Error, Result, ensure};
use crate::limits::{MAX_FLOW_DIMS, MAX_MEASURED, MAX_STATEMENTS};
use crate::simplify::Classes;
use crate::{Assignment, Kind, NodeId, Statement};
use tensmith_plan::sym::Atom;
use tensmith_plan::{DType, Requirement, Sym};

#[derive(Default)]
pub(super) struct Control {
    /// How many arms and bodies are open.
    depth: usize,
    /// The dimensions that statements give values to, in rising order.
    dims: Vec<usize>,
    /// The tensors whose values are at hand as dimensions, each by its class.
    measured: Vec<(NodeId, Vec<Sym>)>,
    classes: Classes,
}

/// An arm or a body that has been built, but is not yet part of the graph's flow.
pub(super) struct Block<T> {
    pub(super) statements: Vec<Statement>,
    pub(super) result: T,
    pub(super) first_node: NodeId,
}

impl AsMut<Builder> for Builder {
    fn as_mut(&mut self) -> &mut Builder {
        self
    }
}

impl Builder {
    /// The elements of a small tensor of integers, as sizes. Those that depend on data become new dimensions, which
    /// cost a wait for the device, and fail the run if they are negative.
    pub(crate) fn measure(&mut self, x: NodeId) -> Result<Vec<Sym>> {
        if let Some(known) = self.known_integers(x) {
            known.iter().try_for_each(|size| self.require(0, size, &|_| "use a number as a size".into()))?;
            return Ok(known);
        }
        let count = self.graph[x].elements().as_const().filter(|&count| count <= MAX_MEASURED as i64);
        let count = count.ok_or_else(|| {
            Error(format!(
                "cannot take sizes from a tensor of shape {}; expected at most {MAX_MEASURED}",
                self.describe(x)
            ))
        })?;
        let value = self.cast(x, DType::I64)?;
        // Exporters repeat one NonZero for each of its uses, and all had better give the same dimension.
        let class = self.control.classes.of(&self.graph, value);
        if let Some((_, sizes)) = self.control.measured.iter().find(|(other, _)| *other == class) {
            return Ok(sizes.clone());
        }
        let dims: Vec<_> = (0..count).map(|_| self.new_dim()).collect::<Result<_>>()?;
        let sizes: Vec<_> = dims.iter().map(|&dim| Sym::dim(dim)).collect();
        self.state([Statement::Measure { value, dims }])?;
        self.control.measured.push((class, sizes.clone()));
        Ok(sizes)
    }

    /// The one element of a tensor of integers, as a size. If it depends on data, it becomes a new dimension.
    pub fn measure_one(&mut self, x: NodeId) -> Result<Sym> {
        let x = self.without_axes(x)?;
        Ok(self.measure(x)?.remove(0))
    }

    /// One if a tensor of one element is true, and otherwise zero.
    pub fn truth(&mut self, x: NodeId) -> Result<Sym> {
        let x = self.cast(x, DType::Bool)?;
        self.measure_one(x)
    }

    /// Runs `arm(true)` where the condition is positive, and otherwise `arm(false)`. Their results may differ in extents.
    ///
    /// Ranks are static. Where the arms differ in one and the inputs' shapes decide between them, as in "squeeze this
    /// axis if it is one", the first is required.
    pub fn branch<C: AsMut<Builder>, E: From<Error>>(
        context: &mut C,
        condition: &Sym,
        mut arm: impl FnMut(&mut C, bool) -> Result<Vec<NodeId>, E>,
    ) -> Result<Vec<NodeId>, E> {
        if let Some(taken) = context.as_mut().decides(condition) {
            return arm(context, taken);
        }
        let first = Self::block(context, |context| arm(context, true))?;
        let second = Self::block(context, |context| arm(context, false))?;
        Ok(context.as_mut().join_arms(condition, [first, second])?)
    }

    /// Whether a value is positive, if that is the same in every run.
    pub(super) fn decides(&self, condition: &Sym) -> Option<bool> {
        let (holds, fails) = (self.proves(&1.into(), condition), self.proves(condition, &0.into()));
        (holds || fails).then_some(holds)
    }

    fn join_arms(&mut self, condition: &Sym, mut arms: [Block<Vec<NodeId>>; 2]) -> Result<Vec<NodeId>> {
        let counts = arms.each_ref().map(|arm| arm.result.len());
        ensure!(counts[0] == counts[1], "one branch gives {} tensors and the other {}", counts[0], counts[1]);
        let pairs: Vec<_> = arms[0].result.iter().zip(&arms[1].result).map(|(&a, &b)| [a, b]).collect();
        if let Some(&[a, b]) = pairs.iter().find(|&&[a, b]| self.rank(a) != self.rank(b)) {
            let shapes = format!("{} and the other {}", self.describe(a), self.describe(b));
            ensure!(!self.is_measured(condition), "one branch gives {shapes}, but ranks must not depend on data");
            self.require(1, condition, &|_| format!("take its first branch, as one gives {shapes}"))?;
            let [first, _] = arms;
            return self.state(first.statements).map(|()| first.result);
        }
        let (mut results, mut extents) = (Vec::new(), [Vec::new(), Vec::new()]);
        for &[a, b] in &pairs {
            let dtype = self.dtype(a);
            ensure!(dtype == self.dtype(b), "one branch gives {dtype} and the other {}", self.dtype(b));
            let mut shape = self.shape(a);
            for (extent, other) in shape.iter_mut().zip(self.shape(b)).filter(|(extent, other)| *extent != other) {
                let dim = self.new_dim()?;
                extents[0].push((dim, std::mem::replace(extent, Sym::dim(dim))));
                extents[1].push((dim, other));
            }
            results.push(self.variable(dtype, shape)?);
        }
        let captured = self.captured(arms[0].first_node, pairs.as_flattened());
        for (arm, extents) in arms.iter_mut().zip(extents) {
            arm.statements.extend([Statement::Assign(assign(&results, &arm.result)), Statement::Set(extents)]);
        }
        let [first, second] = arms.map(|arm| arm.statements);
        self.state(
            [vec![Statement::Keep(captured), Statement::If(condition.clone())], first, vec![Statement::Else], second]
                .concat(),
        )?;
        self.state([Statement::End]).map(|()| results)
    }

    /// What is proved or measured inside holds only there.
    pub(super) fn block<C: AsMut<Builder>, T, E>(
        context: &mut C,
        build: impl FnOnce(&mut C) -> Result<T, E>,
    ) -> Result<Block<T>, E> {
        let Builder { graph, slacks, control, origin, .. } = context.as_mut();
        let (first_node, statements, proved) = (graph.nodes.len(), graph.flow.len(), slacks.len());
        let (measured, outer_origin) = (control.measured.len(), origin.clone());
        control.depth += 1;
        let result = build(context);
        let Builder { graph, slacks, control, origin, .. } = context.as_mut();
        control.depth -= 1;
        control.measured.truncate(measured);
        slacks.truncate(proved);
        *origin = outer_origin;
        let statements = graph.flow.split_off(statements);
        result.map(|result| Block { statements, result, first_node })
    }

    /// What the nodes from `first` on, and these results, read from before. A view costs its reader nothing.
    pub(super) fn captured(&self, first: NodeId, results: &[NodeId]) -> Vec<NodeId> {
        let read = self.graph.nodes[first..].iter().flat_map(|node| &node.inputs).chain(results);
        let beneath_views = |mut id: NodeId| {
            while let Kind::View { .. } = self.graph[id].kind {
                id = self.graph[id].inputs[0];
            }
            id
        };
        let outer: std::collections::BTreeSet<_> = read.copied().filter(|&id| id < first).collect();
        outer.into_iter().map(beneath_views).collect()
    }

    pub(super) fn variable(&mut self, dtype: DType, shape: Vec<Sym>) -> Result<NodeId> {
        self.push(Kind::Variable(self.graph.nodes.len()), &[], dtype, shape)
    }

    /// It is named for the operator that asks, such as `nonzero_2`.
    pub(super) fn new_dim(&mut self) -> Result<usize> {
        let few = self.control.dims.len() < MAX_FLOW_DIMS;
        ensure!(few, "more sizes, conditions and counts depend on data than the limit of {MAX_FLOW_DIMS}");
        let dims = &mut self.graph.signature.dims;
        let operator = self.origin.as_ref().map_or("size".into(), |origin| origin.operator.to_lowercase());
        self.control.dims.push(dims.len());
        dims.push(format!("{operator}_{}", self.control.dims.len()));
        Ok(dims.len() - 1)
    }

    pub(super) fn state(&mut self, statements: impl IntoIterator<Item = Statement>) -> Result<()> {
        self.graph.flow.extend(statements.into_iter().filter(|statement| *statement != Statement::Set(Vec::new())));
        ensure!(
            self.graph.flow.len() <= MAX_STATEMENTS,
            "branches and loops need more steps than the limit of {MAX_STATEMENTS}"
        );
        Ok(())
    }

    /// Whether it depends on data, and not only on the inputs' shapes.
    pub fn is_measured(&self, size: &Sym) -> bool {
        size.mentions(&|atom| matches!(atom, Atom::Dim(dim) if self.control.dims.binary_search(dim).is_ok()))
    }

    /// Has it checked before each run if it can be, and otherwise when the run gets here.
    pub(super) fn add_requirement(&mut self, need: Requirement) -> Result<()> {
        if self.control.depth > 0 || self.is_measured(&need.low) || self.is_measured(&need.high) {
            return self.state([Statement::Require(need)]);
        }
        self.graph.signature.requirements.push(need);
        Ok(())
    }
}

pub(super) fn assign(variables: &[NodeId], values: &[NodeId]) -> Vec<Assignment> {
    let whole = |(&variable, &value)| Assignment { variable, value, slot: 0.into() };
    variables.iter().zip(values).map(whole).collect()
}
