//! Builds loops.

use super::Builder;
use super::flow::{Block, assign};
use crate::error::{Error, Result, ensure};
use crate::{Assignment, NodeId, Statement};
use tensmith_plan::sym::{Atom, MAX_DIM};
use tensmith_plan::{DType, Requirement, Sym};

/// What one turn of a loop gives.
pub struct Turn {
    /// Whether to go on: a tensor of one element. With none, only the number of trips ends the loop.
    pub more: Option<NodeId>,
    /// For the next turn. Their extents may change, but not their dtypes or ranks.
    pub carried: Vec<NodeId>,
    /// Each is joined with those of the other turns, along a new first axis.
    pub stacked: Vec<NodeId>,
}

/// What a loop starts from.
struct Header<'a> {
    counter: usize,
    trips: Option<&'a Sym>,
    start: &'a Sym,
    initial: &'a [NodeId],
    variables: Vec<NodeId>,
    /// Each extent that changes: which tensor's, its axis and its dimension.
    changing: Vec<(usize, usize, usize)>,
}

impl Builder {
    /// Runs `body` at most `trips` times, if `start` is positive and for as long as it asks for more. It gets the number
    /// of the turn and what the last one carried. Answers with the last values carried, and then the stacks.
    ///
    /// `body` is built again whenever an extent that it was given turns out to change from turn to turn.
    pub fn repeat<C: AsMut<Builder>, E: From<Error>>(
        context: &mut C,
        (trips, start): (Option<&Sym>, &Sym),
        initial: &[NodeId],
        mut body: impl FnMut(&mut C, &Sym, &[NodeId]) -> Result<Turn, E>,
    ) -> Result<Vec<NodeId>, E> {
        let builder = context.as_mut();
        let (counter, trips) = (builder.new_dim()?, trips.filter(|trips| trips.range().0 < MAX_DIM));
        let mut shapes: Vec<_> = initial.iter().map(|&x| builder.shape(x)).collect();
        let mut changing: Vec<(usize, usize, usize)> = Vec::new();
        loop {
            let builder = context.as_mut();
            let variable = |(&x, shape): (&NodeId, &Vec<Sym>)| builder.variable(builder.dtype(x), shape.clone());
            let variables: Vec<_> = initial.iter().zip(&shapes).map(variable).collect::<Result<_>>()?;
            let block = Self::block(context, |context| -> Result<_, E> {
                context.as_mut().slacks.extend(trips.map(|trips| trips - 1 - Sym::dim(counter)));
                let turn = body(context, &Sym::dim(counter), &variables)?;
                Ok(context.as_mut().end_turn(turn)?)
            })?;
            let builder = context.as_mut();
            let found = builder.changed_extents(&variables, &block.result.0.carried, &changing)?;
            if found.is_empty() {
                let header = Header { counter, trips, start, initial, variables, changing };
                return Ok(builder.close_loop(header, block)?);
            }
            for (which, axis) in found {
                let dim = builder.new_dim()?;
                shapes[which][axis] = Sym::dim(dim);
                changing.push((which, axis, dim));
            }
        }
    }

    /// Reads whether to go on, after all else is launched.
    fn end_turn(&mut self, turn: Turn) -> Result<(Turn, Sym)> {
        let Some(more) = turn.more else { return Ok((turn, 1.into())) };
        let more = self.cast(more, DType::Bool)?;
        let more = self.without_axes(more)?;
        let more = self.cast(more, DType::I64)?;
        if self.known_integers(more).is_none() {
            self.state([Statement::Keep([&turn.carried[..], &turn.stacked, &[more]].concat())])?;
        }
        Ok((turn, self.measure_one(more)?))
    }

    fn changed_extents(
        &self,
        old: &[NodeId],
        new: &[NodeId],
        known: &[(usize, usize, usize)],
    ) -> Result<Vec<(usize, usize)>> {
        ensure!(
            old.len() == new.len(),
            "its body takes {} tensors from turn to turn, but gives {}",
            old.len(),
            new.len()
        );
        let mut found = Vec::new();
        for (which, (&before, &after)) in old.iter().zip(new).enumerate() {
            let [from, to] = [before, after].map(|x| format!("{} {}", self.describe(x), self.dtype(x)));
            let is_alike = self.dtype(before) == self.dtype(after) && self.rank(before) == self.rank(after);
            ensure!(is_alike, "its body turns {from} into {to}, but dtypes and ranks must stay the same");
            let differs = |&axis: &usize| self.graph[before].shape[axis] != self.graph[after].shape[axis];
            let is_new = |&axis: &usize| !known.iter().any(|&(other, at, _)| (other, at) == (which, axis));
            found.extend((0..self.rank(before)).filter(differs).filter(is_new).map(|axis| (which, axis)));
        }
        Ok(found)
    }

    fn close_loop(&mut self, header: Header, block: Block<(Turn, Sym)>) -> Result<Vec<NodeId>> {
        let Header { counter, trips, start, initial, variables, changing } = header;
        let (Block { mut statements, result: (turn, more), first_node }, turns) = (block, Sym::dim(counter));
        let mut captured = self.captured(first_node, &[&turn.carried[..], &turn.stacked].concat());
        captured.retain(|node| variables.binary_search(node).is_err());
        let (mut first, mut next) = (vec![(counter, 0.into())], vec![(counter, &turns + 1)]);
        for &(which, axis, dim) in &changing {
            first.push((dim, self.extent(initial[which], axis)?));
            next.push((dim, self.extent(turn.carried[which], axis)?));
        }
        let left = trips.map_or(1.into(), |trips| trips - &turns);
        let (condition, count) = match trips {
            Some(trips) if [start, &more].iter().all(|truth| self.decides(truth) == Some(true)) => {
                (left, self.greater(trips, &0.into()))
            }
            _ => {
                let going = self.new_dim()?;
                first.push((going, start.greater(0)));
                next.push((going, more));
                (left.lesser(Sym::dim(going)), turns.clone())
            }
        };
        let mut assignments = assign(&variables, &turn.carried);
        let mut results = variables.clone();
        for &value in &turn.stacked {
            let mut shape = self.shape(value);
            for extent in shape
                .iter_mut()
                .filter(|extent| extent.mentions(&|atom| matches!(atom, Atom::Dim(dim) if *dim >= counter)))
            {
                let (dim, who) = (self.new_dim()?, self.origin.as_ref().map_or("a loop".into(), ToString::to_string));
                let change = (Sym::dim(dim) - &*extent) * turns.lesser(1);
                let reason = format!("{who} must stack tensors of one shape");
                statements.push(Statement::Require(Requirement {
                    low: change.greater(-change.clone()),
                    high: 0.into(),
                    reason,
                }));
                first.push((dim, 0.into()));
                next.push((dim, std::mem::replace(extent, Sym::dim(dim))));
            }
            let variable = self.variable(self.dtype(value), [vec![count.clone()], shape].concat())?;
            assignments.push(Assignment { variable, value, slot: turns.clone() });
            results.push(variable);
        }
        let kept = [captured, initial.to_vec()].concat();
        self.state([
            Statement::Keep(kept),
            Statement::Assign(assign(&variables, initial)),
            Statement::Set(first),
            Statement::While(condition),
        ])?;
        self.state(statements)?;
        self.state([Statement::Assign(assignments), Statement::Set(next), Statement::End]).map(|()| results)
    }
}
