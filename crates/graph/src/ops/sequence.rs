//! Work along the time axis of a sequence, or of a batch of them.

use super::{PadMode, of};
use crate::error::{Result, ensure};
use crate::{Builder, NodeId, Op};
use tensmith_plan::{DType, Scalar, Sym};

/// The longest free axis of a running log-sum-exp, which takes a pass for each doubling of its reach.
const MAX_FREE_RUN: i64 = 1 << 24;

impl Builder {
    /// The first extent, which these must all have.
    pub fn common_length(&mut self, all: &[NodeId]) -> Result<Sym> {
        ensure!(!all.is_empty(), "there is nothing to walk along");
        all.iter().try_fold(self.extent(all[0], 0)?, |length, &x| {
            self.unify(&length, &self.extent(x, 0)?, &|b| {
                format!("walk along {} and {}", b.describe(all[0]), b.describe(x))
            })
        })
    }

    /// One position of the first axis, which must lie inside.
    pub fn row(&mut self, x: NodeId, position: &Sym) -> Result<NodeId> {
        self.extent(x, 0)?;
        let shape = self.shape(x).split_off(1);
        self.view(x, shape.clone(), [vec![position.clone()], Sym::vars(&shape)].concat())
    }

    /// With its first axis reversed.
    pub fn backwards(&mut self, x: NodeId) -> Result<NodeId> {
        let length = self.extent(x, 0)?;
        self.remap(x, 0, length.clone(), |i| length - 1 - i)
    }

    /// Reverses the first `lengths[sample]` elements on the `time` axis. A length past the axis fails the run.
    pub fn reverse_sequences(&mut self, x: NodeId, lengths: NodeId, batch: usize, time: usize) -> Result<NodeId> {
        ensure!(batch != time, "the batch and the time must be different axes");
        self.extent(x, time)?;
        let lengths = self.per_sample(lengths, x, batch)?;
        let at = self.counting(&self.shape(x), time, DType::I64)?;
        let positions = self.compute(of(at).below(lengths).select(of(lengths) - 1.0 - at, at))?;
        self.gather_elements(x, positions, time)
    }

    /// A copy of `x` with `update` written on `axis` from `starts[sample]`, where samples are the first axis. With
    /// `wrap` it goes on from the start at the end, and without, one that does not fit fails the run.
    pub fn overwrite_runs(&mut self, [x, update, starts]: [NodeId; 3], axis: usize, wrap: bool) -> Result<NodeId> {
        let to = &|b: &Self| format!("write {} into {} along axis {axis}", b.describe(update), b.describe(x));
        let (shape, extent, run) = (self.shape(x), self.extent(x, axis)?, self.extent(update, axis)?);
        ensure!(axis > 0 && self.rank(update) == shape.len(), "cannot {}", to(self));
        for (other, given) in self.shape(update).iter().enumerate().filter(|&(other, _)| other != axis) {
            self.unify(given, &shape[other], to)?;
        }
        self.require(&run, &extent, to)?;
        if run.is(0) {
            return Ok(x);
        }
        self.require(1, &run, to)?;
        let mut starts = self.cast(starts, DType::I64)?;
        let [size, length] = [&extent, &run].map(|count| self.extent_value(count, DType::I64));
        let (size, length) = (size?, length?);
        if !wrap {
            let fitting = self.counting(&[&extent - &run + 1], 0, DType::I64)?;
            let forwards = self.compute(of(starts).below(0.0).select(size, starts))?;
            starts = self.gather(fitting, forwards, 0)?;
        }
        let (starts, at) = (self.per_sample(starts, x, 0)?, self.counting(&shape, axis, DType::I64)?);
        let step = self.map(Op::Sub, &[at, starts])?;
        let step = if wrap { self.modulo(step, size)? } else { step };
        let near = self.compute(of(step).clamp(0.0, of(length) - 1.0))?;
        let written = self.gather_inside(update, near, axis)?;
        self.compute(of(near).equals(step).select(written, x))
    }

    /// The logarithm of the sum of the exponentials up to each element. No one shift would keep every such sum in
    /// range, so pairs of logarithms are joined, from ever farther apart.
    pub fn running_log_sum_exp(&mut self, x: NodeId, axis: usize) -> Result<NodeId> {
        self.expect_float(x, "a log-sum-exp")?;
        let extent = self.extent(x, axis)?;
        let longest = extent.as_const().unwrap_or(MAX_FREE_RUN);
        self.require(&extent, longest, &|_| "take a running log-sum-exp of a free length".into())?;
        self.widened(x, |b, mut x| {
            for reach in (0..63).map(|power| 1i64 << power).take_while(|&reach| reach < longest) {
                let fill = PadMode::Constant(Scalar::lowest(b.dtype(x)));
                let earlier = b.pad_axis(x, axis, [reach, -reach].map(Sym::from), fill)?;
                x = b.log_add_exp(x, earlier)?;
            }
            Ok(x)
        })
    }

    /// A vector of integers as `I64`, laid along one axis of `x`.
    fn per_sample(&mut self, vector: NodeId, x: NodeId, axis: usize) -> Result<NodeId> {
        ensure!(self.dtype(vector).is_int(), "positions must be integers, not {}", self.dtype(vector));
        let vector = self.reshape(vector, &[self.extent(x, axis)?])?;
        let vector = self.cast(vector, DType::I64)?;
        self.place(vector, self.shape(x), [axis])
    }
}
