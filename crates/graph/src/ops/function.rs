//! Elementwise functions that are made of several operations, with the special cases of the array API standard.

use super::{Formula, of};
use crate::error::{Error, Result};
use crate::{Builder, NodeId, Op};
use tensmith_plan::DType;

impl Builder {
    /// A power with the base's dtype. The exponent may have another. Between integers it is exact, and wraps.
    pub fn power(&mut self, base: NodeId, exponent: NodeId) -> Result<NodeId> {
        let (dtype, other) = (self.dtype(base), self.dtype(exponent));
        let common = match () {
            _ if dtype == other || dtype == DType::Bool => dtype,
            // A narrower float would round the exponent, and a power magnifies that.
            _ if dtype.is_float() => self.real_dtype(base),
            _ if other.is_float() => DType::F64,
            _ if dtype.is_signed_int() || other.is_signed_int() => DType::I64,
            _ => DType::U64,
        };
        self.compute(of(base).cast(common).with(Op::Pow, of(exponent).cast(common)).cast(dtype))
    }

    /// The remainder that takes the divisor's sign, like Python's `%`.
    pub fn modulo(&mut self, a: NodeId, b: NodeId) -> Result<NodeId> {
        let rest = self.map(Op::Rem, &[a, b])?;
        let zero = of(rest).then(Op::Abs);
        let signed_zero = of(b).below(0.0).select(zero.clone().then(Op::Neg), zero);
        self.compute(of(rest).equals(0.0).select(signed_zero, opposed(rest, b).select(of(rest) + b, rest)))
    }

    /// The quotient that goes with [`Builder::modulo`], like Python's `//`.
    pub fn floor_divide(&mut self, a: NodeId, b: NodeId) -> Result<NodeId> {
        let (ratio, rest) = (self.map(Op::Div, &[a, b])?, self.map(Op::Rem, &[a, b])?);
        let dtype = self.dtype(ratio);
        let borrow = of(rest).equals(0.0).then(Op::Not).with(Op::And, opposed(rest, b)).cast(dtype);
        if dtype.is_int() {
            return self.compute(of(ratio) - borrow);
        }
        // The ratio itself may have been rounded up to a whole number, as 1 / 0.1 is.
        let whole = self.compute(((of(a) - rest) / b).then(Op::Round) - borrow)?;
        let usual = of(whole).equals(0.0).select(of(ratio) * 0.0, whole);
        let is_usual = of(self.is_finite(ratio)?).with(Op::And, self.is_finite(b)?);
        self.compute(is_usual.select(usual, of(ratio).then(Op::Floor)))
    }

    /// Rounds towards zero. Integers stay as they are.
    pub fn trunc(&mut self, x: NodeId) -> Result<NodeId> {
        if !self.dtype(x).is_float() {
            return Ok(x);
        }
        self.compute(of(x).below(0.0).select(of(x).then(Op::Ceil), of(x).then(Op::Floor)))
    }

    /// `log(exp(a) + exp(b))`, without overflow.
    pub fn log_add_exp(&mut self, a: NodeId, b: NodeId) -> Result<NodeId> {
        self.expect_float(a, "logaddexp")?;
        // One choice for both keeps every derivative right at a tie, where a maximum and a magnitude have corners.
        let leads = self.compute(of(a).above(b))?;
        let (high, low) = (self.compute(of(leads).select(a, b))?, of(leads).select(b, a));
        let usual = of(high) + (low - high).then(Op::Exp).then(Op::Log1p);
        // Taking an infinity from itself would give NaN.
        let is_unbounded = of(a).equals(b).with(Op::And, self.is_inf(a)?);
        self.compute(is_unbounded.select(of(a) * 0.5 + of(b) * 0.5, usual))
    }

    /// -1, 0 or 1, and NaN for NaN.
    pub fn sign(&mut self, x: NodeId) -> Result<NodeId> {
        self.compute(of(x).above(0.0).select(1.0, of(x).below(0.0).select(-1.0, of(x).then(Op::Abs))))
    }

    /// Whether the sign bit is set, as it is in minus zero.
    pub fn sign_bit(&mut self, x: NodeId) -> Result<NodeId> {
        let bits = if self.dtype(x).is_float() { self.signed_bits(x)? } else { x };
        self.compute(of(bits).below(0.0))
    }

    /// The magnitude of `x` with the sign bit of `sign`.
    pub fn copy_sign(&mut self, x: NodeId, sign: NodeId) -> Result<NodeId> {
        self.expect_float(x, "copysign")?;
        let (negative, magnitude) = (self.sign_bit(sign)?, self.map(Op::Abs, &[x])?);
        self.compute(of(negative).select(of(magnitude).then(Op::Neg), magnitude))
    }

    /// The neighbour of `x` in the direction of `toward`.
    pub fn next_after(&mut self, x: NodeId, toward: NodeId) -> Result<NodeId> {
        self.expect_float(x, "nextafter")?;
        let rises = self.map(Op::Less, &[x, toward])?;
        let (bits, wanted) = (self.signed_bits(x)?, self.signed_bits(toward)?);
        let stepped = of(rises).with(Op::Xor, of(bits).below(0.0)).select(of(bits) + 1.0, of(bits) - 1.0);
        // From zero, the step is to the least magnitude with the sign of the goal.
        let top = 8.0 * self.dtype(x).size() as f64 - 1.0;
        let least = of(wanted).with(Op::ShiftRight, top).with(Op::ShiftLeft, top) + 1.0;
        let next = self.compute(of(x).equals(0.0).select(least, stepped))?;
        let next = self.bitcast(next, self.dtype(x))?;
        // Bits have no gradient. Taking away a zero that is made from `x` gives it that of `x`.
        let zero = of(self.stop_gradient(x)?) - x;
        let tied = self.compute(of(next) - zero)?;
        let next = of(tied).then(Op::Abs).above(0.0).select(tied, next);
        let differ = of(rises).with(Op::Or, of(x).above(toward));
        self.compute(differ.select(next, of(x).equals(toward).select(toward, of(x) + toward)))
    }

    pub fn is_nan(&mut self, x: NodeId) -> Result<NodeId> {
        self.compute(of(x).equals(x).then(Op::Not))
    }

    pub fn is_inf(&mut self, x: NodeId) -> Result<NodeId> {
        if !self.dtype(x).is_float() {
            return self.is_nan(x);
        }
        self.compute(self.magnitude(x).equals(f64::INFINITY))
    }

    pub fn is_finite(&mut self, x: NodeId) -> Result<NodeId> {
        if !self.dtype(x).is_float() {
            return self.compute(of(x).equals(x));
        }
        self.compute(self.magnitude(x).below(f64::INFINITY))
    }

    /// In a dtype that has an infinity to compare with. Most floats of a byte or less have none.
    fn magnitude(&self, x: NodeId) -> Formula {
        of(x).cast(self.dtype(x).computed()).then(Op::Abs)
    }

    /// A float's bits as a signed integer.
    fn signed_bits(&mut self, x: NodeId) -> Result<NodeId> {
        let dtype = match self.dtype(x).size() {
            1 => return Err(Error(format!("it takes floats of 16 bits or more, not {}", self.dtype(x)))),
            2 => DType::I16,
            4 => DType::I32,
            _ => DType::I64,
        };
        self.bitcast(x, dtype)
    }
}

/// Whether just one of the two is below zero.
fn opposed(a: NodeId, b: NodeId) -> Formula {
    of(a).below(0.0).with(Op::Xor, of(b).below(0.0))
}
