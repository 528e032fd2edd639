//! Takes zero points and scales out of a product of quantised tensors, which leaves one of bytes:
//!
//! `sum((a - p) * (b - q)) = sum(a * b) - p * (sum(b) - depth * q) - q * sum(a)`
//!
//! Integer products, and DequantizeLinear before any product or convolution, all come to this one form.

use super::operand::{Operand, Read, uniform};
use crate::error::Result;
use crate::points::{advance, count, fixed, has_dims};
use crate::{Access, Builder, Kind, Node, NodeId, Op, Reducer, of};
use tensmith_plan::{DType, Scalar, Sym, Tensor};

/// The deepest sum of products of nine bits that an `I32` is sure to hold. One that is meant to be `I32` may wrap.
const MAX_FLOAT_DEPTH: i64 = i32::MAX as i64 / (255 * 255);

/// One side of the product of bytes.
struct Side {
    bytes: NodeId,
    access: Access,
    /// `I32`, and ready to broadcast against the result.
    zero: Option<NodeId>,
}

impl Builder {
    /// The node's value by way of a product of bytes, if it is a contraction that gains by that.
    pub(super) fn product_of_bytes(&mut self, node: &Node, rows: Option<DType>) -> Result<Option<NodeId>> {
        let Kind::Contract { extents, accesses } = &node.kind else { return Ok(None) };
        let depth = Sym::product(extents);
        let is_exact = node.dtype == DType::I32 || (node.dtype == DType::F32 && depth.range().1 <= MAX_FLOAT_DEPTH);
        let has_columns = (0..node.shape.len()).any(|axis| accesses[1].uses(axis) && !accesses[0].uses(axis));
        if !is_exact || !has_columns || Sym::product(&node.space()).is(0) {
            return Ok(None);
        }
        let [Some(left), Some(right)] = [0, 1].map(|side| Operand::of(self.nodes(), node, side, &accesses[side]))
        else {
            return Ok(None);
        };
        let (a, b) = (self.side(node, &left, rows)?, self.side(node, &right, Some(DType::I8))?);
        let kind = Kind::Contract { extents: extents.clone(), accesses: [a.access.clone(), b.access.clone()] };
        // Sums come first, so that the product's kernel can take in all that follows it.
        let sums = [(&b, a.zero), (&a, b.zero)].map(|(side, zero)| zero.map(|_| self.sums(node, side)).transpose());
        let [of_b, of_a] = sums;
        let mut total = of(self.push(kind, &[a.bytes, b.bytes], DType::I32, node.shape.clone())?);
        if let Some((p, sums)) = a.zero.zip(of_b?) {
            let depth = self.extent_value(&depth, DType::I32)?;
            total = total - of(p) * b.zero.map_or(of(sums), |q| of(sums) - of(depth) * q);
        }
        if let Some((q, sums)) = b.zero.zip(of_a?) {
            total = total - of(q) * sums;
        }
        let scales = left.scale.iter().chain(&right.scale).map(|scale| self.against(node, scale).map(of));
        let scale = scales.collect::<Result<Vec<_>>>()?.into_iter().reduce(|first, second| first * second);
        let total = total.cast(node.dtype);
        self.compute(scale.map_or(total.clone(), |scale| total * scale)).map(Some)
    }

    /// What does not vary along the sum, with an axis of one wherever it does not vary along the result either.
    fn against(&mut self, node: &Node, read: &Read) -> Result<NodeId> {
        self.view(read.node, varying(node, |axis| read.uses(axis)), read.index.clone())
    }

    fn side(&mut self, node: &Node, operand: &Operand, dtype: Option<DType>) -> Result<Side> {
        let (mut bytes, own) = (operand.bytes.node, self.dtype(operand.bytes.node));
        let dtype = dtype.unwrap_or(own);
        // Turning the top bit over moves every level, and so the zero, by as much as the ranges differ.
        let shift = Scalar::lowest(dtype).as_f64() - Scalar::lowest(own).as_f64();
        if dtype != own {
            bytes = self.with_top_bit_turned(bytes, dtype)?;
        }
        let level =
            operand.zero.as_ref().map_or(Some(0.0), |zero| uniform(self.nodes(), zero.node).map(Scalar::as_f64));
        let zero = match (level, &operand.zero) {
            (None, Some(zero)) => {
                let zero = self.against(node, zero)?;
                Some(self.compute(of(zero).cast(DType::I32) + shift)?)
            }
            _ => match level.unwrap_or(0.0) + shift {
                0.0 => None,
                level => Some(self.scalar(Scalar::float(DType::I32, level))?),
            },
        };
        let access = Access { index: operand.bytes.index.clone(), padded: operand.padded.clone() };
        let mut side = Side { bytes, access, zero };
        if let Some(zero) = zero.filter(|_| !operand.padded.is_empty()) {
            self.write_out_padding(&mut side, node, zero)?;
        }
        Ok(side)
    }

    fn with_top_bit_turned(&mut self, bytes: NodeId, dtype: DType) -> Result<NodeId> {
        let Kind::Constant(tensor) = &self.node(bytes).kind else {
            return self.compute(of(bytes).cast(dtype).with(Op::Xor, 128.0));
        };
        let mut turned = Tensor::from_bytes(dtype, tensor.shape(), tensor.bytes())?;
        turned.bytes_mut().iter_mut().for_each(|byte| *byte ^= 128);
        self.constant(turned)
    }

    /// Makes the side read a copy with its padding written out, as contractions pad with nothing but zero.
    fn write_out_padding(&mut self, side: &mut Side, node: &Node, zero: NodeId) -> Result<()> {
        let (mut shape, space) = (self.shape(side.bytes), node.space());
        let (first, last) =
            (vec![Sym::default(); space.len()], space.iter().map(|extent| extent - 1).collect::<Vec<_>>());
        let mut starts = vec![Sym::default(); shape.len()];
        let padded = std::mem::take(&mut side.access.padded);
        for &axis in &padded {
            let index = &mut side.access.index[axis];
            starts[axis] = index.at(&first);
            shape[axis] = (index.at(&last) - &starts[axis] + 1).greater(0);
            *index = &*index - &starts[axis];
        }
        let index = Sym::vars(&shape).iter().zip(&starts).map(|(var, start)| var + start).collect();
        let (dtype, zero) = (self.dtype(side.bytes), self.without_axes(zero)?);
        let zero = self.cast(zero, dtype)?;
        let apart = self.map(Op::Xor, &[side.bytes, zero])?;
        let wide = self.padded_view(apart, shape, Access { index, padded }, Scalar::int(dtype, 0))?;
        side.bytes = self.map(Op::Xor, &[wide, zero])?;
        Ok(())
    }

    /// The sum of one side's bytes for each of its rows or columns.
    fn sums(&mut self, node: &Node, side: &Side) -> Result<NodeId> {
        let (shape, extents) = (varying(node, |axis| side.access.uses(axis)), node.space().split_off(node.shape.len()));
        if let Kind::Constant(weights) = &self.node(side.bytes).kind
            && let Some(sums) = constant_sums(weights, &side.access, &shape, &extents)
        {
            return self.constant(sums?);
        }
        let wide = self.cast(side.bytes, DType::I32)?;
        self.push(
            Kind::Reduce { reducer: Reducer::Sum, extents, access: side.access.clone() },
            &[wide],
            DType::I32,
            shape,
        )
    }
}

fn varying(node: &Node, varies: impl Fn(usize) -> bool) -> Vec<Sym> {
    node.shape.iter().enumerate().map(|(axis, extent)| if varies(axis) { extent.clone() } else { 1.into() }).collect()
}

/// Folding would first widen the weights to many times their size.
fn constant_sums(weights: &Tensor, access: &Access, shape: &[Sym], extents: &[Sym]) -> Option<Result<Tensor>> {
    let (rank, kept, summed) = (shape.len(), fixed(shape)?, fixed(extents)?);
    let address = Sym::flatten(&access.index, &crate::builder::syms(weights.shape()));
    let mixes = |term: Sym| (0..rank).any(|var| term.uses(var)) && (0..summed.len()).any(|var| term.uses(rank + var));
    let is_separable = !address.terms().iter().any(|term| mixes(term.clone().into())) && !has_dims(&address);
    if !is_separable || !access.padded.is_empty() || count(&kept).saturating_mul(count(&summed)) > weights.len() {
        return None;
    }
    let offsets = |first: usize, extents: &[usize]| {
        let mut vars = vec![0; rank + summed.len()];
        let next = |_| {
            let offset = address.eval_at(&[], &vars);
            advance(&mut vars[first..first + extents.len()], extents);
            offset
        };
        (0..count(extents)).map(next).collect::<Vec<_>>()
    };
    let (starts, bytes) = (offsets(0, &kept), weights.bytes());
    let (mut sums, is_signed) = (vec![0i32; starts.len()], weights.dtype() == DType::I8);
    for step in offsets(rank, &summed) {
        let step = step - starts[0];
        for (sum, start) in sums.iter_mut().zip(&starts) {
            let byte = bytes[(start + step) as usize];
            *sum = sum.wrapping_add(if is_signed { (byte as i8).into() } else { byte.into() });
        }
    }
    Some(Tensor::from_slice(&kept, &sums).map_err(Into::into))
}
