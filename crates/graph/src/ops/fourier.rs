//! Fourier transforms and their windows. The last axis of a signal holds a real part, or a real and an imaginary one.
//!
//! A short transform is one matrix product. A long one is split into two shorter, as Cooley and Tukey do.

use super::of;
use crate::error::{Result, ensure};
use crate::{Builder, NodeId, Op, Reducer};
use std::f64::consts::FRAC_PI_2;
use tensmith_plan::{DType, Sym};

/// Up to this length, one large product is quicker than two small ones and the passes between them.
const SHORT: i64 = 512;
/// The longest transform that cannot be split. Its matrix takes 256 MiB.
const MAX_WHOLE: i64 = 4096;
/// The longest transform or window. Four times this is still a 32-bit index.
const MAX_LENGTH: i64 = 1 << 26;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Dft {
    /// The signal is cut or padded with zeros to this. By default it is what the input holds.
    pub length: Option<Sym>,
    pub inverse: bool,
    /// The signal is real, and the spectrum has only the frequencies up to half the length.
    pub onesided: bool,
}

impl Builder {
    /// The discrete Fourier transform along an axis before the last.
    pub fn dft(&mut self, x: NodeId, axis: usize, how: &Dft) -> Result<NodeId> {
        self.expect_float(x, "a Fourier transform")?;
        let (shape, extent) = (self.shape(x), self.extent(x, axis)?);
        let last = shape.len() - 1;
        ensure!(
            axis < last && (shape[last].is(1) || shape[last].is(2)),
            "cannot transform axis {axis} of {}: a further last axis must hold 1 part (real) or 2 (complex)",
            self.describe(x)
        );
        let from_half = how.inverse && how.onesided;
        let length = how.length.clone().unwrap_or_else(|| if from_half { (&extent - 1) * 2 } else { extent.clone() });
        let to = &|b: &Self| format!("take a Fourier transform of length {}", b.text(&length));
        self.require(1, &length, to)?;
        self.require(&length, MAX_LENGTH, to)?;
        let half = &length / 2 + 1;
        let read = self.lesser(&extent, if from_half { &half } else { &length });
        let written =
            [if how.onesided && !how.inverse { half } else { length.clone() }, (2 - i64::from(from_half)).into()];
        let order: Vec<_> = (0..last).filter(|&other| other != axis).chain([axis, last]).collect();
        self.widened(x, |b, x| {
            let dtype = b.dtype(x);
            let x = b.remap(x, axis, read.clone(), Sym::clone)?;
            let mut x = b.transpose(x, &order)?;
            if from_half {
                // Every frequency but zero and half the length stands for its mirror image too.
                let twice = b.iota(&[read.clone(), 1.into()], |k| (&k[0] * 2 % &length).lesser(1) + 1)?;
                x = b.compute(of(x) * of(twice).cast(dtype))?;
            }
            let mut result = b.transform(x, &length, if how.inverse { 1 } else { -1 }, &written)?;
            if how.inverse {
                let count = b.extent_value(&length, dtype)?;
                result = b.map(Op::Div, &[result, count])?;
            }
            let mut shape = shape.clone();
            [shape[axis], shape[last]] = written.clone();
            b.place(result, shape, order.iter().copied())
        })
    }

    /// The transforms of frames of `length` that start `step` apart, from `[.., time, part]` to
    /// `[.., frame, frequency, 2]`. Each frame is first multiplied by `window`, a vector.
    pub fn stft(
        &mut self,
        x: NodeId,
        step: i64,
        length: &Sym,
        window: Option<NodeId>,
        onesided: bool,
    ) -> Result<NodeId> {
        let mut shape = self.shape(x);
        let to = &|b: &Self| format!("cut {} into frames of {} that are {step} apart", b.describe(x), b.text(length));
        ensure!(shape.len() >= 2 && (1..=MAX_LENGTH).contains(&step), "cannot {}", to(self));
        let time = shape.len() - 2;
        self.require(1, length, to)?;
        self.require(length, &shape[time], to)?;
        shape[time] = (&shape[time] - length) / step + 1;
        shape.insert(time + 1, length.clone());
        let mut index = Sym::vars(&shape);
        index[time] = &index[time] * step + index.remove(time + 1);
        let frames = self.view(x, shape, index)?;
        self.widened(frames, |b, frames| {
            let window = window.map(|window| b.reshape(window, &[length.clone(), 1.into()])).transpose()?;
            let frames = b.adjust(Op::Mul, frames, window)?;
            b.dft(frames, time + 1, &Dft { onesided, ..Dft::default() })
        })
    }

    /// A vector whose element `n` is the sum of `weights[k] * cos(2 pi k n / period)`, in `dtype`, a wide float.
    pub fn cosine_window(&mut self, size: &Sym, period: &Sym, weights: &[f64], dtype: DType) -> Result<NodeId> {
        let to = &|b: &Self| format!("make a window of {} elements", b.text(size));
        self.require(0, size, to)?;
        self.require(size, MAX_LENGTH, to)?;
        let period = period.greater(1);
        let sines = self.sines(&period, dtype)?;
        let mut sum = super::Formula::from(0.0);
        for (k, &weight) in weights.iter().enumerate() {
            let cosines = self.remap(sines, 0, size.clone(), |n| (n * (4 * k) + &period) % (&period * 4))?;
            sum = sum + of(cosines) * weight;
        }
        self.compute(sum)
    }

    /// The sines of a turn in `4 * n` steps. Angles are folded into a quarter turn as integers, so zeros are exact.
    fn sines(&mut self, n: &Sym, dtype: DType) -> Result<NodeId> {
        let folded = self.iota(&[n * 4], |i| i[0].lesser(n * 2 - &i[0]).greater(&i[0] - n * 4))?;
        let n = self.extent_value(n, dtype)?;
        self.compute((of(folded).cast(dtype) / n * FRAC_PI_2).then(Op::Sin))
    }

    /// `[j, from, k, to]`: what part `from` of a number adds to part `to`, when turned by `sign * j * k / n` of a turn.
    fn turns(&mut self, n: &Sym, sign: i64, shape: Vec<Sym>, dtype: DType) -> Result<NodeId> {
        let (sines, i) = (self.sines(n, dtype)?, Sym::vars(&shape));
        // A cosine is the sine a quarter turn on, and is even: the other direction swaps the roles of the parts.
        let quarters = (&i[1] - &i[3]) * sign + 1;
        self.view(sines, shape, vec![(&i[0] * &i[2] * 4 + quarters * n) % (n * 4)])
    }

    /// Of `[.., j, part]`, with zeros after it up to `n`. The result's last two extents are `written`.
    fn transform(&mut self, x: NodeId, n: &Sym, sign: i64, written: &[Sym; 2]) -> Result<NodeId> {
        let (shape, dtype) = (self.shape(x), self.dtype(x));
        let (outer, read) = shape.split_at(shape.len() - 2);
        let long = n.as_const().filter(|&n| n > SHORT);
        let result = match long.and_then(|n| (2..=n.isqrt()).rfind(|factor| n % factor == 0)) {
            Some(factor) => {
                let rows = self.reshape(x, &[&Sym::product(outer), &read[0], &read[1]])?;
                let rows = self.pad_to(rows, 1, n)?;
                let whole = self.transform_in_two(rows, [factor.into(), n / factor], sign)?;
                let shape = vec![Sym::product(outer), written[0].clone(), written[1].clone()];
                self.view(whole, shape.clone(), Sym::vars(&shape))?
            }
            None => {
                self.require(n, MAX_WHOLE, &|_| "take a Fourier transform of a free or a prime length".into())?;
                let matrix = self.turns(n, sign, [read, written].concat(), dtype)?;
                let matrix = self.reshape(matrix, &[Sym::product(read), Sym::product(written)])?;
                let rows = self.reshape(x, &[outer, &[Sym::product(read)]].concat())?;
                self.matmul(rows, matrix)?
            }
        };
        self.reshape(result, &[outer, written].concat())
    }

    /// Of `[row, a * b, part]`: transforms of length `a`, a turn of each result, then transforms of length `b`.
    fn transform_in_two(&mut self, x: NodeId, [a, b]: [Sym; 2], sign: i64) -> Result<NodeId> {
        let (shape, two) = (self.shape(x), Sym::from(2));
        let x = self.reshape(x, &[&shape[0], &a, &b, &shape[2]])?;
        let x = self.transpose(x, &[0, 2, 1, 3])?;
        let x = self.transform(x, &a, sign, &[a.clone(), two.clone()])?;
        let turns = self.turns(&shape[1], sign, vec![b.clone(), two.clone(), a.clone(), two.clone()], self.dtype(x))?;
        let apart = vec![shape[0].clone(), a, b.clone(), two.clone(), two.clone()];
        let (x, turns) = (self.place(x, apart.clone(), [0, 2, 1, 4])?, self.place(turns, apart, [2, 4, 1, 3])?);
        let terms = self.map(Op::Mul, &[x, turns])?;
        let x = self.reduce(Reducer::Sum, terms, &[4], false)?;
        let x = self.transform(x, &b, sign, &[b.clone(), two.clone()])?;
        let x = self.transpose(x, &[0, 2, 1, 3])?;
        self.reshape(x, &[&shape[0], &shape[1], &two])
    }
}
