//! Matrix products, softmax and the normalisations.

use super::axes::Axes;
use crate::array::operation::{Operands, Operation};
use crate::array::{Array, Operand};
use crate::{DType, Error, ErrorKind, Result};
use tensmith_graph::NodeId;

/// How many multiplications a tiled product does in the time of one elementwise operation.
pub(super) const PRODUCTS_A_STEP: u64 = 32;

impl Array {
    /// The matrix product. Leading axes broadcast, and a vector is a row on the left or a column on the right.
    pub fn matmul(&self, other: &Array) -> Result<Array> {
        let extent = |x: &Array, back: usize| x.shape().iter().rev().nth(back).and_then(|size| size.known());
        let [rows, columns] = [extent(self, 1), extent(other, 0).filter(|_| other.ndim() > 1)];
        let products = |x: &Array, times: Option<usize>| x.ty().elements().saturating_mul(times.unwrap_or(1) as u64);
        Operation::new("matmul", (), |b, x, ()| b.matmul(x[0], x[1]))
            .work(products(self, columns).max(products(other, rows)) / PRODUCTS_A_STEP)
            .apply_to(factors("matmul", [self, other])?)
    }

    /// Exponentials that sum to one over these axes together.
    pub fn softmax(&self, axes: impl Into<Axes>) -> Result<Array> {
        Operation::new("softmax", axes.into().of(self.ndim())?, |b, x, axes| b.softmax(x[0], axes))
            .apply(&[&self.floats()?])
    }

    /// The logarithm of [`Array::softmax`], which stays finite where that is zero.
    pub fn log_softmax(&self, axes: impl Into<Axes>) -> Result<Array> {
        Operation::new("log_softmax", axes.into().of(self.ndim())?, |b, x, axes| b.log_softmax(x[0], axes))
            .apply(&[&self.floats()?])
    }

    /// Brings it to a mean of zero and a variance of one over `axes`, then scales and shifts it. `epsilon` is added
    /// to the variance.
    pub fn layer_norm(
        &self,
        axes: impl Into<Axes>,
        scale: Option<&Array>,
        bias: Option<&Array>,
        epsilon: f64,
    ) -> Result<Array> {
        let parameters = (axes.into().of(self.ndim())?, [scale.is_some(), bias.is_some()], epsilon.to_bits());
        let norm = Operation::new("layer_norm", parameters, |b, x, (axes, given, epsilon)| {
            let [scale, bias] = optional(x, *given);
            b.layer_norm(x[0], axes, scale, bias, f64::from_bits(*epsilon))
        });
        norm.apply_to([&self.floats()?].into_iter().chain(scale).chain(bias).cloned().collect())
    }

    /// Divides it by the root of its mean square over `axes`, with `epsilon` added under the root, then scales it.
    pub fn rms_norm(&self, axes: impl Into<Axes>, scale: Option<&Array>, epsilon: f64) -> Result<Array> {
        let norm =
            Operation::new("rms_norm", (axes.into().of(self.ndim())?, epsilon.to_bits()), |b, x, (axes, bits)| {
                b.rms_norm(x[0], axes, x.nodes.get(1).copied(), f64::from_bits(*bits))
            });
        norm.apply_to([&self.floats()?].into_iter().chain(scale).cloned().collect())
    }

    /// Normalises each of `groups` runs of channels of each sample of a `[sample, channel, ..]` array. `scale` and
    /// `bias` have one value a channel.
    pub fn group_norm(
        &self,
        groups: usize,
        scale: Option<&Array>,
        bias: Option<&Array>,
        epsilon: f64,
    ) -> Result<Array> {
        let (x, [scale, bias]) = self.with_channel_vectors("group_norm", scale, bias)?;
        let norm = Operation::new("group_norm", (groups, epsilon.to_bits()), |b, x, &(groups, epsilon)| {
            b.group_norm(x[0], &groups.into(), x[1], x[2], f64::from_bits(epsilon))
        });
        norm.pin(&x.shape()[1..2]).apply(&[&x, &scale, &bias])
    }

    /// Normalises each channel of a `[sample, channel, ..]` array by a given mean and variance. The vectors have one
    /// value a channel.
    pub fn batch_norm(
        &self,
        mean: &Array,
        variance: &Array,
        scale: Option<&Array>,
        bias: Option<&Array>,
        epsilon: f64,
    ) -> Result<Array> {
        let (x, [scale, bias]) = self.with_channel_vectors("batch_norm", scale, bias)?;
        let norm = Operation::new("batch_norm", epsilon.to_bits(), |b, x, &epsilon| {
            b.batch_norm(x[0], [x[1], x[2], x[3], x[4]], f64::from_bits(epsilon))
        });
        norm.apply(&[&x, &scale, &bias, mean, variance])
    }

    /// Itself as floats, and a scale and a bias that change nothing where none is given.
    fn with_channel_vectors(
        &self,
        name: &str,
        scale: Option<&Array>,
        bias: Option<&Array>,
    ) -> Result<(Array, [Array; 2])> {
        self.matrix_shape(name)?;
        let x = self.floats()?;
        let or = |given: Option<&Array>, value| {
            given.cloned().map_or_else(|| Array::full(&x.shape()[1..2], value, x.dtype(), x.device()), Ok)
        };
        let vectors = [or(scale, 1)?, or(bias, 0)?];
        Ok((x, vectors))
    }
}

/// The inputs after the first, of which only those that were given are there.
fn optional<const N: usize>(x: &Operands, given: [bool; N]) -> [Option<NodeId>; N] {
    let mut nodes = x.nodes[1..].iter().copied();
    given.map(|is_given| is_given.then(|| nodes.next()).flatten())
}

/// The operands of a sum of products, in the dtype that they promote to.
pub(super) fn factors<'a>(name: &str, arrays: impl IntoIterator<Item = &'a Array> + Clone) -> Result<Vec<Array>> {
    let dtype = Operand::result_type(&arrays.clone().into_iter().map(Operand::from).collect::<Vec<_>>())?;
    if dtype == DType::Bool {
        return Err(Error::new(ErrorKind::Type, format!("{name} takes integers or floats, not bool")));
    }
    arrays.into_iter().map(|array| array.astype(dtype)).collect()
}
