//! Seeded random numbers. Each element is a hash of the key and of its own row-major offset, so there is no state, and
//! the bits are the same on every device.
//!
//! A key is a vector of two 64-bit integers, a seed and a stream. It may be an input, so a new one costs no compile.

use super::{Formula, of};
use crate::error::{Result, ensure};
use crate::{Builder, NodeId, Op};
use std::f64::consts::TAU;
use tensmith_plan::{DType, Scalar, Sym};

/// The low and the high half of 64 bits, as `U32`.
type Words = [NodeId; 2];

impl Builder {
    /// Uniform `U32` numbers.
    pub fn random_bits(&mut self, key: NodeId, shape: &[Sym]) -> Result<NodeId> {
        Ok(self.draw(key, shape, false)?[0])
    }

    /// Floats from zero up to but not including one, in steps as fine as the dtype has below one.
    pub fn random_uniform(&mut self, key: NodeId, shape: &[Sym], dtype: DType) -> Result<NodeId> {
        ensure!(
            dtype.is_float() && dtype.size() > 1,
            "uniform random numbers are floats of 16 bits or more, not {dtype}"
        );
        let words = self.draw(key, shape, false)?;
        self.compute(fraction(words, dtype))
    }

    /// Floats of mean zero and variance one, by Box and Muller's method. Devices differ in how they round them.
    pub fn random_normal(&mut self, key: NodeId, shape: &[Sym], dtype: DType) -> Result<NodeId> {
        ensure!(dtype.is_float(), "normal random numbers are floats, not {dtype}");
        let words = self.draw(key, shape, false)?;
        let (height, turn) = if dtype == DType::F64 {
            (1.0 - fraction(words, dtype), fraction(self.draw(key, shape, true)?, dtype))
        } else {
            // Small heights make the tails, and keep all 32 bits.
            ((of(words[0]).cast(DType::F32) + 0.5) * 0.5f64.powi(32), fraction([words[1]; 2], DType::F32))
        };
        self.compute(((height.then(Op::Log) * -2.0).then(Op::Sqrt) * (turn * TAU).then(Op::Cos)).cast(dtype))
    }

    /// Integers of the dtype of `low`, from it up to but not including `high`, which must be greater. Both broadcast
    /// to the shape. No value is likelier than another by more than one part in 2^64.
    pub fn random_integers(&mut self, key: NodeId, shape: &[Sym], low: NodeId, high: NodeId) -> Result<NodeId> {
        let dtype = self.dtype(low);
        ensure!(dtype.is_int() && self.dtype(high).is_int(), "the bounds of random integers must be integers");
        let (low, high) = (self.broadcast(low, shape)?, self.broadcast(high, shape)?);
        let span = self.compute(of(high).cast(DType::U64) - of(low).cast(DType::U64))?;
        let (coarse, fine) = (self.draw(key, shape, false)?, self.draw(key, shape, true)?);
        // The whole part of the span times a fraction of 128 bits, by long multiplication from its lowest word up.
        let [below, above] = self.halves(span)?.map(|half| of(half).cast(DType::U64));
        let mut whole = self.scalar(Scalar::int(DType::U64, 0))?;
        for word in [fine, coarse].concat() {
            let word = self.cast(word, DType::U64)?;
            let lower = below.clone() * word + of(whole).cast(DType::U32).cast(DType::U64);
            whole = self.compute(above.clone() * word + upper(of(whole)) + upper(lower))?;
        }
        self.compute(of(low) + of(whole).cast(dtype))
    }

    /// 64 bits for each element. The `second` draw is independent of the first.
    fn draw(&mut self, key: NodeId, shape: &[Sym], second: bool) -> Result<Words> {
        let dtype = self.dtype(key);
        ensure!(
            matches!(dtype, DType::U64 | DType::I64) && self.shape(key) == [Sym::from(2)],
            "a random key is two 64-bit integers, not {dtype} of shape {}",
            self.describe(key)
        );
        self.check_size(DType::U32, shape)?;
        let [seed, stream] = [0, 1].map(|i| self.view(key, Vec::new(), vec![i.into()]).and_then(|x| self.halves(x)));
        let key = self.hash(seed?, stream?)?;
        let offsets = self.iota(shape, |i| Sym::flatten(i, shape))?;
        let [low, mut high] = self.halves(offsets)?;
        if Sym::product(shape).is_at_most(1i64 << 32) {
            high = self.scalar(Scalar::int(DType::U32, 0))?;
        }
        let high = if second { self.map(Op::Not, &[high])? } else { high };
        self.hash(key, [low, high])
    }

    fn hash(&mut self, key: Words, counter: Words) -> Result<Words> {
        let operands = [key, counter].concat();
        Ok([self.map(Op::Threefry(0), &operands)?, self.map(Op::Threefry(1), &operands)?])
    }

    fn halves(&mut self, x: NodeId) -> Result<Words> {
        Ok([self.cast(x, DType::U32)?, self.compute(upper(of(x)).cast(DType::U32))?])
    }
}

fn upper(x: Formula) -> Formula {
    x.with(Op::ShiftRight, 32.0)
}

/// Every step of this is exact.
fn fraction([first, second]: Words, dtype: DType) -> Formula {
    let leading = |word: NodeId, bits: i32, dtype: DType| {
        of(word).with(Op::ShiftRight, f64::from(32 - bits)).cast(DType::I32).cast(dtype) * 0.5f64.powi(bits)
    };
    match dtype {
        DType::F64 => leading(first, 27, dtype) + leading(second, 26, dtype) * 0.5f64.powi(27),
        DType::F32 => leading(first, 24, dtype),
        _ => leading(first, if dtype == DType::F16 { 11 } else { 8 }, DType::F32).cast(dtype),
    }
}
