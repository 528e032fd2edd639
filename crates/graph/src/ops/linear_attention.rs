//! Linear attention, as a recurrence over a matrix for each head.

use super::of;
use crate::error::{Result, ensure};
use crate::{Builder, NodeId, Op, Reducer, Turn};
use tensmith_plan::Sym;

/// Each is `[batch, heads, sequence, size]`, in one float dtype. Fewer heads than the state has, or for the state
/// fewer than the queries have, each serve several in a row.
#[derive(Clone, Copy, Debug)]
pub struct LinearAttention {
    pub queries: NodeId,
    pub keys: NodeId,
    pub values: NodeId,
    /// The logarithm of what remains of the state at each step. Its size is one, or the keys'.
    pub decay: Option<NodeId>,
    /// With this, of size one, a step moves what the state holds for its key that far towards its value.
    pub rate: Option<NodeId>,
}

impl Builder {
    /// From a state of `[batch, heads, key size, value size]`. Answers with the unscaled results, the last state, and
    /// if `every_state`, the state after each step, on a new first axis.
    pub fn linear_attention(
        &mut self,
        given: &LinearAttention,
        state: NodeId,
        every_state: bool,
    ) -> Result<Vec<NodeId>> {
        let operands = [Some(given.queries), Some(given.keys), Some(given.values), given.decay, given.rate];
        ensure!(
            operands.iter().flatten().chain([&state]).all(|&x| self.rank(x) == 4),
            "linear attention takes tensors of four axes"
        );
        let length = self.extent(given.queries, 2)?;
        for x in operands.into_iter().flatten() {
            self.unify(&self.extent(x, 2)?, &length, &|_| "attend over sequences of one length".into())?;
        }
        let turn = |b: &mut Self, step: &Sym, carried: &[NodeId]| -> Result<Turn> {
            let (result, state) = b.linear_step(given, step, carried[0])?;
            let stacked = [result].into_iter().chain(every_state.then_some(state)).collect();
            Ok(Turn { more: None, carried: vec![state], stacked })
        };
        let mut results = if length.is(1) {
            let Turn { mut carried, stacked, .. } = turn(self, &0.into(), &[state])?;
            stacked.into_iter().try_for_each(|x| self.unsqueeze(x, &[0]).map(|x| carried.push(x)))?;
            carried
        } else {
            Self::repeat(self, (Some(&length), &1.into()), &[state], turn)?
        };
        results.swap(0, 1);
        results[0] = self.transpose(results[0], &[1, 2, 0, 3])?;
        Ok(results)
    }

    /// One step's result, `[batch, heads, value size]`, and the state after it.
    fn linear_step(&mut self, given: &LinearAttention, step: &Sym, mut state: NodeId) -> Result<(NodeId, NodeId)> {
        let shape = self.shape(state);
        // The step's vectors, as columns of the state's matrices or as rows.
        let vector = |b: &mut Self, x: NodeId, shape: &[Sym], is_column: bool| {
            let x = b.remap(x, 2, 1.into(), |_| step.clone())?;
            let x = b.share_heads(x, &shape[1])?;
            let x = b.transpose(x, if is_column { &[0, 1, 3, 2] } else { &[0, 1, 2, 3] })?;
            b.broadcast(x, shape)
        };
        let read = |b: &mut Self, state: NodeId, by: NodeId, keepdims: bool| {
            let terms = b.map(Op::Mul, &[state, by])?;
            b.reduce(Reducer::Sum, terms, &[2], keepdims)
        };
        let (key, mut value) =
            (vector(self, given.keys, &shape, true)?, of(vector(self, given.values, &shape, false)?));
        if let Some(decay) = given.decay {
            let decay = vector(self, decay, &shape, true)?;
            state = self.compute(of(state) * of(decay).then(Op::Exp))?;
        }
        if let Some(rate) = given.rate {
            value = (value - read(self, state, key, true)?) * vector(self, rate, &shape, true)?;
        }
        state = self.compute(of(state) + of(key) * value)?;
        let shared = self.share_heads(state, &self.greater(&self.extent(given.queries, 1)?, &shape[1]))?;
        let query = vector(self, given.queries, &self.shape(shared), true)?;
        Ok((read(self, shared, query, false)?, state))
    }
}
