//! `exp`, `tanh` and `erf` in plain `f32` arithmetic, because a CPU's library calls take one lane at a time.
//!
//! Each is within 1e-6 of the true value, relatively. `exp` gives zero where the result would be subnormal, since
//! subnormals cost x86 over a hundred cycles and every masked softmax would meet them.

use super::{Builder, Value};
use std::f64::consts::{LN_2, LOG2_E};
use tensmith_graph::Op;
use tensmith_plan::{DType, Scalar};

/// Adding this rounds a small float to an integer, and leaves that integer in the low bits.
const ROUNDER: f64 = 12_582_912.0;
/// The leading bits of ln 2, few enough that a product with an exponent is exact.
const LN_2_HEAD: f64 = 0.693_359_375;

/// An odd function that rises to one, as `w / (w + offset)`, where `1 + w = (1 + |x| * root(|x|))^16`. The root's
/// coefficients are a minimax fit, lowest power first. By `limit` the result has rounded to one.
struct Sigmoid {
    root: &'static [f64],
    offset: f64,
    limit: f64,
}

const TANH: Sigmoid = Sigmoid {
    root: &[0.125, 7.812_516e-3, 3.254_815_5e-4, 1.020_545_7e-5, 2.425_081e-7, 7.146_63e-9],
    offset: 2.0,
    limit: 10.0,
};

const ERF: Sigmoid = Sigmoid {
    root: &[
        7.052_371e-2,
        4.227_498_5e-2,
        9.293_765e-3,
        1.254_749e-4,
        2.758_918_3e-4,
        6.444_562e-5,
        -1.367_274_8e-5,
        2.594_343_6e-6,
    ],
    offset: 1.0,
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
        let (bits, sign_mask) = (self.bitcast(x, DType::U32), self.int(DType::U32, 1 << 31));
        let sign = self.plain(Op::And, &[bits, sign_mask]);
        let flip = |b: &mut Self, value| {
            let bits = b.bitcast(value, DType::U32);
            let flipped = b.plain(Op::Xor, &[bits, sign]);
            b.bitcast(flipped, DType::F32)
        };
        let [limit, offset, one] = [sigmoid.limit, sigmoid.offset, 1.0].map(|constant| self.float(constant));
        let magnitude = flip(self, x);
        let magnitude = self.op(Op::Min, &[magnitude, limit]);
        let root = self.horner(magnitude, sigmoid.root);
        let mut w = self.plain(Op::Mul, &[root, magnitude]);
        // Each step squares `1 + w`, without the cancellation that adding and removing the one would bring.
        for _ in 0..4 {
            let factor = self.with(Op::Add, w, 2.0);
            w = self.plain(Op::Mul, &[w, factor]);
        }
        // Past a half, the gap to one is found instead. A GELU's negative tail is made of that gap alone.
        let is_low = self.plain(Op::Less, &[w, offset]);
        let (above, below) = (self.plain(Op::Select, &[is_low, w, offset]), self.plain(Op::Add, &[w, offset]));
        let quotient = self.plain(Op::Div, &[above, below]);
        let rest = self.plain(Op::Sub, &[one, quotient]);
        let result = self.plain(Op::Select, &[is_low, quotient, rest]);
        flip(self, result)
    }
}
