//! One element that is known while the graph is built, and arithmetic on such elements.

use crate::Op;
use crate::builder::atoms;
use crate::limits::MAX_VALUE_PARTS;
use crate::reference::apply;
use tensmith_plan::{DType, Scalar, Sym};

/// A float factor is followed if it is a whole multiple of one over this.
const FINEST_FRACTION: i64 = 256;

#[derive(Clone)]
pub enum Known {
    Number(Scalar),
    /// A numerator that mentions a free dimension, over a positive denominator. Only a float's may be other than one.
    /// Extents are taken to be small enough for `I32` and `F32` to hold exactly.
    Free(Sym, i64),
    /// It depends on the free dimensions alone, but has grown too long to follow.
    TooLong,
}

impl Known {
    pub(super) fn ratio(numerator: Sym, denominator: i64, dtype: DType) -> Option<Self> {
        match numerator.as_const() {
            Some(value) if denominator == 1 => Some(Self::Number(Scalar::int(dtype, value.into()))),
            Some(value) => Some(Self::Number(Scalar::float(dtype, value as f64 / denominator as f64))),
            None => {
                let holds = matches!(dtype, DType::Bool | DType::I32 | DType::I64 | DType::F32 | DType::F64);
                let short = atoms(&numerator) <= MAX_VALUE_PARTS;
                holds.then_some(if short { Self::Free(numerator, denominator) } else { Self::TooLong })
            }
        }
    }

    pub(super) fn number(&self) -> Option<Scalar> {
        if let Self::Number(value) = self { Some(*value) } else { None }
    }

    pub(super) fn whole(&self) -> Option<Sym> {
        self.fraction().filter(|(_, denominator)| *denominator == 1).map(|(numerator, _)| numerator)
    }

    fn fraction(&self) -> Option<(Sym, i64)> {
        match self {
            Self::TooLong => None,
            Self::Free(numerator, denominator) => Some((numerator.clone(), *denominator)),
            Self::Number(value) if value.dtype().is_float() => {
                let powers = (0..=FINEST_FRACTION.ilog2()).map(|power| 1i64 << power);
                let mut scaled = powers.map(|denominator| (value.as_f64() * denominator as f64, denominator));
                let exact = scaled.find(|(scaled, _)| scaled.fract() == 0.0 && scaled.abs() <= f64::from(1 << 24));
                exact.map(|(numerator, denominator)| ((numerator as i64).into(), denominator))
            }
            Self::Number(value) => Some((i64::try_from(value.as_int()).ok()?.into(), 1)),
        }
    }

    pub(super) fn apply(op: Op, operands: &[Self], dtype: DType) -> Option<Self> {
        if let Some(numbers) = operands.iter().map(Self::number).collect::<Option<Vec<_>>>() {
            return Some(Self::Number(apply(op, &numbers, dtype)));
        }
        if operands.iter().any(|operand| matches!(operand, Self::TooLong)) {
            return Some(Self::TooLong);
        }
        let (a, below) = operands[0].fraction()?;
        // A quotient by other than a power of two was rounded, so only rounding it to a whole number is safe.
        let exact = below.count_ones() == 1;
        let (numerator, denominator) = match op {
            Op::Select if a.as_const().is_some() => return Some(operands[if a.is(0) { 2 } else { 1 }].clone()),
            Op::Cast if dtype.is_float() => (a, below),
            Op::Cast if dtype == DType::Bool => (a.greater(-a.clone()).lesser(1), 1),
            Op::Cast => (truncated(&a, &below.into())?, 1),
            Op::Floor => (a / below, 1),
            Op::Ceil => (a.ceil_div(below), 1),
            Op::Mul | Op::Div if dtype.is_float() && exact => {
                let (b, under) = operands[1].fraction().filter(|(_, under)| under.count_ones() == 1)?;
                let (b, under) = if op == Op::Mul { (b, under) } else { (under.into(), b.as_const()?) };
                (a * b, below.checked_mul(under).filter(|&product| product > 0)?)
            }
            _ => (whole_result(op, &operands.iter().map(Self::whole).collect::<Option<Vec<_>>>()?, dtype)?, 1),
        };
        Self::ratio(numerator, denominator, dtype)
    }
}

/// An operation on whole numbers, with zero and one for false and true.
fn whole_result(op: Op, operands: &[Sym], dtype: DType) -> Option<Sym> {
    let (a, b) = (&operands[0], &operands[operands.len() - 1]);
    let less = |a: &Sym, b: &Sym| (b - a).greater(0).lesser(1);
    let not = |truth: Sym| -truth + 1;
    Some(match op {
        Op::Div if dtype.is_int() => truncated(a, b)?,
        Op::Rem if dtype.is_int() && a.is_nonnegative() && b.is_nonnegative() => a % b,
        Op::Rem if dtype.is_int() && b.range().0 > 0 => a - truncated(a, b)? * b,
        Op::Less => less(a, b),
        Op::LessEqual => not(less(b, a)),
        Op::Equal => not(less(a, b) + less(b, a)),
        Op::Not if dtype == DType::Bool => not(a.clone()),
        Op::And if dtype == DType::Bool => a.lesser(b),
        Op::Or if dtype == DType::Bool => a.greater(b),
        Op::Xor if dtype == DType::Bool => less(a, b) + less(b, a),
        Op::Select => a * (&operands[1] - b) + b,
        _ => op.on_syms(a, b)?,
    })
}

/// The quotient rounded towards zero, where a `Sym`'s rounds down.
fn truncated(a: &Sym, b: &Sym) -> Option<Sym> {
    match () {
        _ if b.is(1) => Some(a.clone()),
        _ if b.is_nonnegative() => Some(a.greater(0) / b - (-a.clone()).greater(0) / b),
        _ => None,
    }
}
