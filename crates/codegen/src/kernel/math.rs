//! `exp`, `tanh` and `erf` in plain `f32` arithmetic, because a CPU's library calls take one lane at a time.
//!
//! Each is within 1e-6 of the true value, relatively. `exp` gives zero where the result would be subnormal, since
//! subnormals cost x86 over a hundred cycles and every masked softmax would meet them.

use super::{Builder, Value};
use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LOG2_E};
use tensmith_graph::Op;
use tensmith_plan::{DType, Scalar};

/// Adding this rounds a small float to an integer, and leaves that integer in the low bits.
const ROUNDER: f64 = 12_582_912.0;
/// The leading bits of ln 2, few enough that a product with an exponent is exact.
const LN_2_HEAD: f64 = 0.693_359_375;

/// An odd function that rises to one, as `x * above(x²) / below(x²)`. The coefficients are a minimax fit of the relative
/// error, lowest power first. At `limit` the quotient is safely past one.
struct Sigmoid {
    above: &'static [f64],
    below: &'static [f64],
    limit: f64,
}

const TANH: Sigmoid = Sigmoid {
    above: &[1.0, 0.133_810_25, 3.495_587_7e-3, 2.060_907_7e-5, 1.335_465_3e-8],
    below: &[1.0, 0.467_143_42, 2.587_698e-2, 3.285_634_2e-4, 7.776_555e-7],
    limit: 10.0,
};

const ERF: Sigmoid = Sigmoid {
    above: &[FRAC_2_SQRT_PI, 0.190_407_28, 5.274_883_7e-2, 3.765_653_1e-3, 2.848_837_5e-4, 2.050_083_4e-6],
    below: &[1.0, 0.502_076_8, 0.114_109_45, 1.496_928_8e-2, 1.162_544_6e-3, 3.809_173e-5],
    limit: 4.2,
};

impl Builder<'_> {
    pub(super) fn polynomial(&mut self, op: Op, x: Value) -> Value {
        match op {
            Op::Exp => self.exp(x),
            Op::Tanh => self.sigmoid(x, &TANH),
            _ => self.sigmoid(x, &ERF),
        }
    }

    fn float(&mut self, value: f64) -> Value {
        self.constant(Scalar::float(DType::F32, value))
    }

    fn with(&mut self, op: Op, x: Value, constant: f64) -> Value {
        let constant = self.float(constant);
        self.plain(op, &[x, constant])
    }

    /// The polynomial with these coefficients, lowest power first.
    fn horner(&mut self, x: Value, coefficients: &[f64]) -> Value {
        let mut sum = self.float(coefficients[coefficients.len() - 1]);
        for &coefficient in coefficients.iter().rev().skip(1) {
            let product = self.plain(Op::Mul, &[sum, x]);
            sum = self.with(Op::Add, product, coefficient);
        }
        sum
    }

    /// `e^x = 2^n * e^r`, with `|r| <= ln(2) / 2`.
    fn exp(&mut self, x: Value) -> Value {
        let rounded = self.horner(x, &[ROUNDER, LOG2_E]);
        let n = self.with(Op::Sub, rounded, ROUNDER);
        let mut r = x;
        for part in [LN_2_HEAD, LN_2 - LN_2_HEAD] {
            let step = self.with(Op::Mul, n, part);
            r = self.plain(Op::Sub, &[r, step]);
        }
        let fraction = self.horner(r, &[1.0, 1.0, 1.0 / 2.0, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0]);
        let (n_bits, to_exponent) = (self.bitcast(rounded, DType::U32), self.int(DType::U32, 1 << 23));
        let (exponent, fraction) = (self.plain(Op::Mul, &[n_bits, to_exponent]), self.bitcast(fraction, DType::U32));
        let bits = self.plain(Op::Add, &[fraction, exponent]);
        let result = self.bitcast(bits, DType::F32);

        let (tiny, zero) = (self.with(Op::Less, x, -87.33), self.float(0.0));
        let result = self.plain(Op::Select, &[tiny, zero, result]);
        let (finite, infinity_or_nan) = (self.with(Op::Less, x, 88.722_84), self.with(Op::Add, x, f64::INFINITY));
        self.plain(Op::Select, &[finite, result, infinity_or_nan])
    }

    fn sigmoid(&mut self, x: Value, sigmoid: &Sigmoid) -> Value {
        let x = self.within(x, sigmoid.limit);
        let square = self.plain(Op::Mul, &[x, x]);
        let [above, below] = [sigmoid.above, sigmoid.below].map(|coefficients| self.horner(square, coefficients));
        let above = self.plain(Op::Mul, &[above, x]);
        let quotient = self.plain(Op::Div, &[above, below]);
        self.within(quotient, 1.0)
    }

    /// Clamps the magnitude. A NaN stays.
    fn within(&mut self, x: Value, limit: f64) -> Value {
        let [low, high] = [-limit, limit].map(|end| self.float(end));
        let x = self.op(Op::Max, &[x, low]);
        self.op(Op::Min, &[x, high])
    }
}
