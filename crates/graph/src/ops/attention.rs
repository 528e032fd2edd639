//! Scaled dot-product attention, as two matrix products around a softmax.

use super::of;
use crate::error::{Result, ensure};
use crate::{Builder, NodeId, Op, Reducer};
use tensmith_plan::{DType, Sym};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attention {
    /// What multiplies the scores. By default, one over the root of a head's size.
    pub scale: Option<f64>,
    /// Holds the scores within this bound through a `tanh`, before masking.
    pub softcap: Option<f64>,
    /// Broadcasts to `[batch, heads, queries, keys]`. It is added to the scores or, if `Bool`, says which keys take part.
    pub mask: Option<NodeId>,
    /// If given, query `i` sees only the keys up to `i` plus this.
    pub causal: Option<Sym>,
    /// If given, query `i` sees only the keys from `i` plus this.
    pub earliest: Option<Sym>,
    /// For each sample, how many of its keys take part. The queries are then the last of those, so `causal` and
    /// `earliest` move by this less the number of queries.
    pub lengths: Option<NodeId>,
}

/// An attention's result, and the `[batch, heads, queries, keys]` tensors on the way, in `F32` or wider.
pub struct AttentionSteps {
    pub scaled: NodeId,
    pub capped: NodeId,
    pub masked: NodeId,
    pub weights: NodeId,
    pub result: NodeId,
}

impl Builder {
    /// All three are `[batch, heads, sequence, size]`. Keys and values may have fewer heads, each serving several
    /// queries' heads in a row. A query that sees no key gives zeros.
    pub fn attention(&mut self, operands: [NodeId; 3], options: &Attention) -> Result<NodeId> {
        Ok(self.attention_steps(operands, options)?.result)
    }

    pub fn attention_steps(
        &mut self,
        [queries, keys, values]: [NodeId; 3],
        options: &Attention,
    ) -> Result<AttentionSteps> {
        let scaled = self.attention_scores(queries, keys, options.scale)?;
        let capped = self.compute(options.softcap.map_or(of(scaled), |cap| (of(scaled) / cap).then(Op::Tanh) * cap))?;
        let shape = self.shape(scaled);
        let (masked, weights) = match self.attention_bias(&shape, self.dtype(scaled), options)? {
            None => (capped, self.softmax(capped, &[3])?),
            Some(bias) => {
                let spread = self.broadcast(bias, &shape)?;
                let masked = self.map(Op::Add, &[capped, spread])?;
                let weights = self.softmax(masked, &[3])?;
                let peak = self.reduce(Reducer::Max, masked, &[3], true)?;
                (masked, self.compute(of(peak).equals(f64::NEG_INFINITY).select(0.0, weights))?)
            }
        };
        let result = self.attend(weights, values, self.dtype(queries))?;
        Ok(AttentionSteps { scaled, capped, masked, weights, result })
    }

    /// The scaled products of queries and keys, in `F32` or wider.
    pub fn attention_scores(&mut self, queries: NodeId, keys: NodeId, scale: Option<f64>) -> Result<NodeId> {
        ensure!(self.rank(queries) == 4 && self.rank(keys) == 4, "attention takes queries and keys of four axes each");
        self.expect_float(queries, "attention")?;
        let (keys, wide) = (self.share_heads(keys, &self.extent(queries, 1)?)?, self.real_dtype(queries));
        let scale = match scale {
            Some(scale) => scale.into(),
            None => 1.0 / of(self.extent_value(&self.extent(queries, 3)?, wide)?).then(Op::Sqrt),
        };
        // Unscaled products can overflow `F16`.
        let (queries, keys) = (self.cast(queries, wide)?, self.cast(keys, wide)?);
        let products = self.matmul_transposed(queries, keys, [false, true])?;
        self.compute(of(products) * scale)
    }

    /// The sums of the values by those weights, as `dtype`.
    pub fn attend(&mut self, weights: NodeId, values: NodeId, dtype: DType) -> Result<NodeId> {
        ensure!(self.rank(weights) == 4 && self.rank(values) == 4, "attention takes values of four axes");
        let values = self.share_heads(values, &self.extent(weights, 1)?)?;
        let (weights, values) = (self.cast(weights, dtype)?, self.cast(values, dtype)?);
        self.matmul(weights, values)
    }

    /// Repeats each element of axis 1, up to that many.
    pub(super) fn share_heads(&mut self, x: NodeId, heads: &Sym) -> Result<NodeId> {
        let own = self.extent(x, 1)?;
        let served = heads / &own;
        let to = &|b: &Self| format!("share the heads of {} equally among the queries' heads", b.describe(x));
        self.unify(&(&served * own), heads, to)?;
        self.remap(x, 1, heads.clone(), |head| head / served)
    }

    /// What the masks add to scores of that shape.
    fn attention_bias(&mut self, shape: &[Sym], dtype: DType, options: &Attention) -> Result<Option<NodeId>> {
        let zero = || super::Formula::from(0.0).cast(dtype);
        let mut bias = options.mask.map(|mask| match self.dtype(mask) {
            DType::Bool => of(mask).select(zero(), f64::NEG_INFINITY),
            _ => of(mask).cast(dtype),
        });
        let mut hidden = Vec::new();
        let mut shift = None;
        if let Some(lengths) = options.lengths {
            let lengths = self.reshape(lengths, &[shape[0].clone(), 1.into(), 1.into(), 1.into()])?;
            let (lengths, key) = (self.cast(lengths, DType::I64)?, self.counting(&shape[3..], 0, DType::I64)?);
            hidden.push(of(lengths).with(Op::LessEqual, key));
            shift = Some(of(lengths) - self.extent_value(&shape[2], DType::I64)?);
        }
        for (offset, is_latest) in [(&options.causal, true), (&options.earliest, false)] {
            let Some(offset) = offset else { continue };
            let ahead = of(self.iota(&shape[2..], |i| &i[1] - &i[0] - offset)?);
            let edge = shift.clone().unwrap_or(0.0.into());
            hidden.push(if is_latest { ahead.above(edge) } else { ahead.below(edge) });
        }
        if let Some(hidden) = hidden.into_iter().reduce(|a, b| a.with(Op::Or, b)) {
            bias = Some(hidden.select(f64::NEG_INFINITY, bias.unwrap_or_else(zero)));
        }
        bias.map(|bias| self.compute(bias)).transpose()
    }
}
