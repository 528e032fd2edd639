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
}

impl Builder {
    /// All three are `[batch, heads, sequence, size]`. Keys and values may have fewer heads, each serving several
    /// queries' heads in a row. A query that sees no key gives zeros.
    pub fn attention(&mut self, [queries, keys, values]: [NodeId; 3], options: &Attention) -> Result<NodeId> {
        let fit = [queries, keys, values].iter().all(|&x| self.rank(x) == 4);
        ensure!(fit, "attention takes queries, keys and values of four axes each");
        self.expect_float(queries, "attention")?;
        let (dtype, heads) = (self.dtype(queries), self.extent(queries, 1)?);
        let (keys, values) = (self.share_heads(keys, &heads)?, self.share_heads(values, &heads)?);
        let wide = if dtype == DType::F16 { DType::F32 } else { dtype };
        let scale = match options.scale {
            Some(scale) => scale.into(),
            None => 1.0 / of(self.extent_value(&self.extent(queries, 3)?, wide)?).then(Op::Sqrt),
        };
        // Unscaled products can overflow `F16`.
        let (queries, keys) = (self.cast(queries, wide)?, self.cast(keys, wide)?);
        let products = self.matmul_transposed(queries, keys, [false, true])?;
        let mut scores = of(products) * scale;
        if let Some(cap) = options.softcap {
            scores = (scores / cap).then(Op::Tanh) * cap;
        }
        let shape = self.shape(products);
        let weights = match self.attention_bias(&shape, wide, options)? {
            None => {
                let scores = self.compute(scores)?;
                self.softmax(scores, &[3])?
            }
            Some(bias) => {
                let spread = self.broadcast(bias, &shape)?;
                let scores = self.compute(scores + spread)?;
                let weights = self.softmax(scores, &[3])?;
                let peak = self.reduce(Reducer::Max, scores, &[3], true)?;
                self.compute(of(peak).equals(f64::NEG_INFINITY).select(0.0, weights))?
            }
        };
        let (weights, values) = (self.cast(weights, dtype)?, self.cast(values, dtype)?);
        self.matmul(weights, values)
    }

    fn share_heads(&mut self, x: NodeId, heads: &Sym) -> Result<NodeId> {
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
        if let Some(offset) = &options.causal {
            let ahead = self.iota(&shape[2..], |i| &i[1] - &i[0] - offset)?;
            bias = Some(of(ahead).above(0.0).select(f64::NEG_INFINITY, bias.unwrap_or_else(zero)));
        }
        bias.map(|bias| self.compute(bias)).transpose()
    }
}
