//! Losses.

use super::of;
use crate::error::{Result, ensure};
use crate::{Builder, NodeId, Op, Reducer};
use tensmith_plan::{DType, Scalar};

/// What is made of the losses of all the examples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Total {
    None,
    Sum,
    /// The sum over the sum of the examples' weights.
    Mean,
}

impl Builder {
    /// The negative log likelihood. `scores` is `[example, class, further..]`, `targets` is that without the classes,
    /// and `weights` has one value a class. A target that is neither a class nor `ignored` fails the run.
    pub fn likelihood_loss(
        &mut self,
        [scores, targets]: [NodeId; 2],
        weights: Option<NodeId>,
        ignored: Option<i64>,
        total: Total,
    ) -> Result<NodeId> {
        let to = &|b: &Self| format!("score {} against targets of shape {}", b.describe(scores), b.describe(targets));
        let mut shape = self.shape(scores);
        ensure!(shape.len() >= 2 && self.rank(targets) + 1 == shape.len(), "cannot {}", to(self));
        ensure!(self.dtype(targets).is_int(), "the targets must be integers, not {}", self.dtype(targets));
        self.expect_float(scores, "a loss")?;
        let classes = shape.remove(1);
        for (extent, given) in shape.iter().zip(self.shape(targets)) {
            self.unify(extent, &given, to)?;
        }
        let weights = weights.map(|weights| self.reshape(weights, &[&classes])).transpose()?;
        let targets = self.cast(targets, DType::I64)?;
        let skipped = match ignored {
            Some(ignored) => {
                let ignored = self.scalar(Scalar::int(DType::I64, ignored.into()))?;
                self.map(Op::Equal, &[targets, ignored])?
            }
            None => self.scalar(Scalar::int(DType::Bool, 0))?,
        };
        // A gather would count a negative one from the end.
        let past = self.extent_value(&classes, DType::I64)?;
        let targets = self.compute(of(skipped).select(0.0, of(targets).below(0.0).select(past, targets)))?;
        self.widened(scores, |b, scores| {
            let dtype = b.dtype(scores);
            let column = b.unsqueeze(targets, &[1])?;
            let picked = b.gather_elements(scores, column, 1)?;
            let picked = b.squeeze(picked, &[1])?;
            let weight = weights.map_or(Ok(1.0.into()), |weights| b.gather(weights, targets, 0).map(of))?;
            let weight = b.compute(of(skipped).select(0.0, weight.cast(dtype)))?;
            let losses = b.compute(of(skipped).select(0.0, of(picked).then(Op::Neg) * weight))?;
            if total == Total::None {
                return Ok(losses);
            }
            let all = Vec::from_iter(0..shape.len());
            let sum = b.reduce(Reducer::Sum, losses, &all, false)?;
            let weight = b.broadcast(weight, &shape)?;
            let weight = b.reduce(Reducer::Sum, weight, &all, false)?;
            if total == Total::Sum { Ok(sum) } else { b.map(Op::Div, &[sum, weight]) }
        })
    }
}
