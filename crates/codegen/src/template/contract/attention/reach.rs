//! The keys that a group has to visit, and those whose mask it need not read.

use super::super::product::A;
use super::Products;
use crate::lower::Reach;
use crate::order::pick;
use crate::template::Emitter;
use tensmith_graph::Op;
use tensmith_plan::{DType, Sym};

/// Each counts from the first key.
#[derive(Clone, Default)]
pub struct Keys {
    pub visited: Sym,
    /// Their mask is zero for all the group's queries.
    pub clear: Sym,
}

impl Products<'_> {
    /// Launches a group for each block of so many queries, and gives its first.
    pub(super) fn launch_queries(&mut self, e: &mut Emitter, [queries, columns]: [usize; 2], items: usize) -> Sym {
        let [mut block, _] = self.values.launch(e, [queries, columns], items);
        self.scores.batch = self.values.batch.clone();
        self.keys = Keys { visited: self.values.depth.clone(), clear: Sym::default() };
        if let Some(reach) = &self.attention.reach {
            // Late queries usually see the most keys, and a long group should not be the last to start.
            let blocks = self.values.free[A].ceil_div(queries);
            block = e.named(&(&blocks - 1 - block), &blocks);
            self.keys = self.read_reach(e, reach, &(&block * queries), queries);
        }
        block * queries
    }

    fn read_reach(&self, e: &mut Emitter, reach: &Reach, first: &Sym, queries: usize) -> Keys {
        let (zero, all, last) = (&Sym::default(), &self.values.depth, &self.values.free[A] - 1);
        let batch = pick(&self.values.vars([zero; 2], zero), &reach.batch);
        let ends = (!queries.is_multiple_of(Reach::QUERIES)).then_some(queries - 1);
        let blocks =
            (0..queries).step_by(Reach::QUERIES).chain(ends).map(|i| (first + i).lesser(&last) / Reach::QUERIES);
        let blocks: Vec<_> = blocks.collect();
        let [visited, masked] = [0, 1].map(|which| {
            let count = |block: &Sym| e.value(reach.node, &[&batch[..], &[block.clone(), which.into()]].concat(), &[]);
            let mut counts: Vec<_> = blocks.iter().map(count).collect();
            counts.push(e.int(DType::I32, 0));
            let most = e.fold(Op::Max, &counts);
            let dtype = e.index_dtype();
            let both = [e.cast(most, dtype), e.index(all)];
            let count = e.op(Op::Min, &both);
            e.as_index(count, all + 1)
        });
        Keys { visited, clear: if reach.added.is_some() { all - masked } else { Sym::default() } }
    }

    /// Runs the body for a block of keys that stops before `end`, and tells it whether their mask is all zeros.
    pub(super) fn by_mask<'a>(&self, e: &mut Emitter<'a>, end: &Sym, body: &dyn Fn(&mut Emitter<'a>, bool)) {
        if self.keys.clear.is(0) {
            return body(e, false);
        }
        let spare = &self.keys.clear - end;
        e.when(std::slice::from_ref(&spare), |e| body(e, true));
        e.when(&[-spare - 1], |e| body(e, false));
    }

    pub(super) fn take_mask_as_zero(&self, e: &mut Emitter, vars: &[Sym], guards: &[Sym]) {
        if let Some(mask) = self.attention.reach.as_ref().and_then(|reach| reach.added.as_ref()) {
            let (index, zero) = (Vec::from_iter(mask.index.iter().map(|i| i.at(vars))), e.int(DType::F32, 0));
            // A literal would be remembered past the end of this branch.
            let zero = e.register(zero);
            let zero = e.read(zero);
            e.remember(mask.node, &index, guards, zero);
        }
    }
}
