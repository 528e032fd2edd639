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
/// Below this magnitude `tanh` and `erf` use their series, as the general forms would cancel.
const SERIES_LIMIT: f64 = 0.4;

impl Builder<'_> {
    pub(super) fn polynomial(&mut self, op: Op, x: Value) -> Value {
        match op {
            Op::Exp => self.exp(x),
            Op::Tanh => {
                let series = [1.0, -1.0 / 3.0, 2.0 / 15.0, -17.0 / 315.0, 62.0 / 2835.0, -1382.0 / 155_925.0];
                self.odd_sigmoid(x, &series, Self::tanh_gap)
            }
            _ => {
                let series = [1.0, -1.0 / 3.0, 1.0 / 10.0, -1.0 / 42.0, 1.0 / 216.0].map(|c| c * FRAC_2_SQRT_PI);
                self.odd_sigmoid(x, &series, Self::erf_gap)
            }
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

    /// An odd function that rises to one. `series` is in even powers and is multiplied by `x`; `gap` gives `1 - f(|x|)`.
    fn odd_sigmoid(&mut self, x: Value, series: &[f64], gap: fn(&mut Self, Value) -> Value) -> Value {
        let (bits, sign_mask) = (self.bitcast(x, DType::U32), self.int(DType::U32, 1 << 31));
        let sign = self.plain(Op::And, &[bits, sign_mask]);
        let flip = |b: &mut Self, value| {
            let bits = b.bitcast(value, DType::U32);
            let flipped = b.plain(Op::Xor, &[bits, sign]);
            b.bitcast(flipped, DType::F32)
        };
        let magnitude = flip(self, x);
        let (one, gap) = (self.float(1.0), gap(self, magnitude));
        let far = self.plain(Op::Sub, &[one, gap]);
        let far = flip(self, far);

        let square = self.plain(Op::Mul, &[x, x]);
        let near = self.horner(square, series);
        let near = self.plain(Op::Mul, &[near, x]);
        let is_near = self.with(Op::Less, magnitude, SERIES_LIMIT);
        self.plain(Op::Select, &[is_near, near, far])
    }

    fn tanh_gap(&mut self, x: Value) -> Value {
        let doubled = self.with(Op::Mul, x, 2.0);
        let power = self.exp(doubled);
        let (two, denominator) = (self.float(2.0), self.with(Op::Add, power, 1.0));
        self.plain(Op::Div, &[two, denominator])
    }

    /// Abramowitz and Stegun's formula 7.1.26.
    fn erf_gap(&mut self, x: Value) -> Value {
        let (one, denominator) = (self.float(1.0), self.horner(x, &[1.0, 0.327_591_1]));
        let t = self.plain(Op::Div, &[one, denominator]);
        let factor = self.horner(t, &[0.254_829_592, -0.284_496_736, 1.421_413_741, -1.453_152_027, 1.061_405_429]);
        let factor = self.plain(Op::Mul, &[factor, t]);
        let square = self.plain(Op::Mul, &[x, x]);
        let exponent = self.plain(Op::Neg, &[square]);
        // Past this the gap is lost in rounding, and the product below would be subnormal.
        let floor = self.float(-30.0);
        let exponent = self.op(Op::Max, &[exponent, floor]);
        let bell = self.exp(exponent);
        self.plain(Op::Mul, &[factor, bell])
    }
}
