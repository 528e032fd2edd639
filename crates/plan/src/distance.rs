//! How far one result is from another.

use crate::{Scalar, Tensor};

impl Scalar {
    /// Two NaNs are alike, as are two infinities of one sign. Integers are compared exactly.
    pub fn distance(self, other: Self) -> f64 {
        if !other.dtype().is_float() {
            return self.as_int().abs_diff(other.as_int()) as f64;
        }
        match (self.as_f64(), other.as_f64()) {
            (a, b) if a == b || (a.is_nan() && b.is_nan()) => 0.0,
            (a, b) if a.is_finite() && b.is_finite() => (a - b).abs(),
            _ => f64::INFINITY,
        }
    }
}

impl Tensor {
    /// The greatest magnitude among the finite elements, which tolerances are a share of.
    pub fn largest_finite(&self) -> f64 {
        let magnitudes = (0..self.len()).map(|position| self.get(position).as_f64().abs());
        magnitudes.filter(|magnitude| magnitude.is_finite()).fold(0.0, f64::max)
    }
}
