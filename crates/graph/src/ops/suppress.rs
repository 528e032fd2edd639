//! Non-maximum suppression, as a loop that takes the best box that is left and drops those that overlap it.

use super::{Scan, Scatter, of};
use crate::error::{Result, ensure};
use crate::{Builder, NodeId, Op, Reducer, Turn};
use tensmith_plan::{DType, Scalar, Sym};

impl Builder {
    /// Greedy non-maximum suppression, for every class of every picture at once. `boxes` is `batch x count x 4`, each
    /// two opposite corners or, if `centred`, a centre and a size. `scores` is `batch x classes x count`.
    ///
    /// Answers with rows of `[picture, class, box]`. A box is dropped if it overlaps a better one by more than `overlap`,
    /// or does not score above `least`.
    pub fn suppress_overlaps(
        &mut self,
        [boxes, scores]: [NodeId; 2],
        (most, overlap, least): (&Sym, NodeId, Option<NodeId>),
        centred: bool,
    ) -> Result<NodeId> {
        let to = &|b: &Self| format!("choose among boxes {} by scores {}", b.describe(boxes), b.describe(scores));
        ensure!(self.rank(boxes) == 3 && self.rank(scores) == 3, "cannot {}: both must have three axes", to(self));
        let (batch, classes, count) = (self.extent(scores, 0)?, self.extent(scores, 1)?, self.extent(scores, 2)?);
        for (extent, wanted) in self.shape(boxes).iter().zip([&batch, &count, &4.into()]) {
            self.unify(extent, wanted, to)?;
        }
        if count.is(0) {
            return self.iota(&[0.into(), 3.into()], |_| 0.into());
        }
        let (places, alive) = self.contenders(scores, least)?;
        let (shape, width) = (self.shape(places), self.extent(places, 2)?);
        let scores = self.gather_elements(scores, places, 2)?;
        let [a, b, c, d] = std::array::from_fn(|side| -> Result<NodeId> {
            let all = [batch.clone(), classes.clone(), count.clone()];
            let vars = Sym::vars(&all);
            let values = self.view(boxes, all.to_vec(), vec![vars[0].clone(), vars[2].clone(), side.into()])?;
            self.gather_elements(values, places, 2)
        });
        let mut edges = Vec::new();
        for (p, q) in [(a?, c?), (b?, d?)] {
            let (from, to) = if centred { (of(p) - of(q) / 2.0, of(p) + of(q) / 2.0) } else { (of(p), of(q)) };
            edges
                .extend([self.compute(from.clone().with(Op::Min, to.clone()))?, self.compute(from.with(Op::Max, to))?]);
        }

        let pick = |builder: &mut Self, _: &Sym, alive: &[NodeId]| -> Result<Turn> {
            let merit = builder
                .compute(of(alive[0]).select(of(scores).with(Op::Max, f64::from(f32::MIN)), f64::NEG_INFINITY))?;
            let best = builder.arg_reduce(Reducer::Max, merit, 2, true, false)?;
            let chosen: Vec<_> =
                edges.iter().map(|&all| builder.gather_elements(all, best, 2)).collect::<Result<_>>()?;
            let area = |e: &[NodeId]| (of(e[1]) - e[0]) * (of(e[3]) - e[2]);
            let shared = |i: usize| {
                let (low, high) =
                    (of(edges[i]).with(Op::Max, chosen[i]), of(edges[i + 1]).with(Op::Min, chosen[i + 1]));
                (high - low).with(Op::Max, 0.0)
            };
            let shared = builder.compute(shared(0) * shared(2))?;
            let overlaps = (of(shared) / (area(&edges) + area(&chosen) - shared)).above(overlap);
            let own = builder.iota(&shape, |i| i[2].clone())?;
            let left = builder
                .compute(of(alive[0]).with(Op::And, overlaps.with(Op::Or, of(own).equals(best)).then(Op::Not)))?;
            let (is_real, place) =
                (builder.gather_elements(alive[0], best, 2)?, builder.gather_elements(places, best, 2)?);
            let taken = builder.compute(of(is_real).select(place, -1.0))?;
            let any = builder.cast(left, DType::I32)?;
            let any = builder.reduce(Reducer::Max, any, &[0, 1, 2], false)?;
            Ok(Turn { more: Some(builder.compute(of(any).above(0.0))?), carried: vec![left], stacked: vec![taken] })
        };
        let taken = Self::repeat(self, (Some(&most.lesser(width)), &1.into()), &[alive], pick)?[1];
        let taken = self.squeeze(taken, &[3])?;
        let taken = self.transpose(taken, &[1, 2, 0])?;
        let is_real = self.compute(of(taken).above(-1.0))?;
        let found = self.nonzero(is_real)?;
        let found = self.transpose(found, &[1, 0])?;
        let (whose, which) = (self.slice(found, 1, 0, 2, 1)?, self.gather_nd(taken, found, 0)?);
        let which = self.unsqueeze(which, &[1])?;
        self.concat(&[whose, which], 1)
    }

    /// The places in each row that score above `least`, in order, and which entries are real rather than padding. A
    /// detector's threshold leaves a few in a hundred, and then each turn of the loop visits only those.
    fn contenders(&mut self, scores: NodeId, least: Option<NodeId>) -> Result<(NodeId, NodeId)> {
        let mut shape = self.shape(scores);
        let places = self.iota(&shape, |i| i[2].clone())?;
        let Some(least) = least else { return Ok((places, self.compute(of(scores).equals(scores))?)) };
        let passes = self.compute(of(scores).above(least))?;
        let ones = self.cast(passes, DType::I32)?;
        let ranks = self.scan(Reducer::Sum, ones, 2, Scan::default())?;
        let widest = self.reduce(Reducer::Max, ranks, &[0, 1, 2], false)?;
        let widest = self.compute(of(widest).with(Op::Max, 0.0))?;
        let width = self.measure_one(widest)?;
        // All that fail go to a first column, which is then cut off.
        shape[2] = &width + 1;
        let none = self.scalar(Scalar::int(DType::I64, -1))?;
        let (table, columns) = (self.broadcast(none, &shape)?, self.compute(of(ranks) * ones)?);
        let table = self.scatter_elements([table, columns, places], 2, Scatter::Replace)?;
        let table = self.remap(table, 2, width, |i| i + 1)?;
        Ok((self.compute(of(table).with(Op::Max, 0.0))?, self.compute(of(table).above(-1.0))?))
    }
}
