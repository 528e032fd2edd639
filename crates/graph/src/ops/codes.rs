//! Small unsigned codes that are packed into words along the last axis, from the low bits up.

use super::of;
use crate::error::{Result, ensure};
use crate::{Builder, Kind, NodeId, Op, Reducer};
use tensmith_plan::{DType, Scalar, Sym, Tensor};

/// Each run of `group` codes is the digits of one number, least first, which takes as many bits as the largest needs.
#[derive(Clone, Copy, Debug)]
pub struct Codes {
    radix: i64,
    group: usize,
    bits: usize,
}

impl Codes {
    pub fn new(radix: i64, group: i64) -> Result<Self> {
        ensure!((2..=256).contains(&radix), "the radix is {radix}, but must be 2 to 256");
        let numbers = u32::try_from(group).ok().filter(|&group| group > 0).and_then(|group| radix.checked_pow(group));
        let numbers =
            numbers.ok_or_else(|| crate::Error(format!("{group} codes of radix {radix} are not a 63-bit group")))?;
        Ok(Self { radix, group: group as usize, bits: (numbers - 1).ilog2() as usize + 1 })
    }

    pub fn of_bits(bits: i64) -> Result<Self> {
        ensure!((1..=8).contains(&bits), "a code has 1 to 8 bits, not {bits}");
        Self::new(1 << bits, 1)
    }
}

impl Builder {
    pub fn pack_codes(&mut self, x: NodeId, codes: Codes, word: DType) -> Result<NodeId> {
        ensure!(self.dtype(x) == DType::U8 && self.rank(x) > 0, "codes are a u8 tensor that has an axis");
        ensure!(matches!(word, DType::U8 | DType::U32), "codes are packed in u8 or u32, not {word}");
        let digits = self.in_runs(x, codes.group)?;
        let places = self.places(codes)?;
        let terms = self.compute(of(digits).cast(DType::I64) * places)?;
        let numbers = self.reduce(Reducer::Sum, terms, &[self.rank(x)], false)?;
        let bits = self.bits_of(numbers, codes.bits)?;
        let words = self.numbers_of(bits, word.bits())?;
        self.cast(words, word)
    }

    /// The first `count` codes, which must take all the words.
    pub fn unpack_codes(&mut self, x: NodeId, codes: Codes, count: &Sym) -> Result<NodeId> {
        let (word, last) = (self.dtype(x), self.rank(x).saturating_sub(1));
        ensure!(matches!(word, DType::U8 | DType::U32), "codes are packed in u8 or u32, not {word}");
        let to = &|b: &Self| format!("unpack {} codes from {}", b.text(count), b.describe(x));
        self.require(0, count, to)?;
        self.unify(&self.extent(x, last)?, &(count.ceil_div(codes.group) * codes.bits).ceil_div(word.bits()), to)?;
        let bits = self.bits_of(x, word.bits())?;
        let numbers = self.numbers_of(bits, codes.bits)?;
        let numbers = self.remap(numbers, last, count.clone(), |i| i / codes.group)?;
        let places = self.places(codes)?;
        let places = self.remap(places, 0, count.clone(), |i| i % codes.group)?;
        self.compute((of(numbers) / places).with(Op::Rem, codes.radix as f64).cast(DType::U8))
    }

    /// The first `count` codes of 2, 4 or 8 bits in each row of a `U8` matrix, with rows as columns if `transposed`.
    /// A constant gives a constant of a narrow dtype, which kernels read packed.
    pub fn unpack_rows(&mut self, x: NodeId, bits: i64, count: i64, transposed: bool) -> Result<NodeId> {
        let dtype = [DType::U2, DType::U4, DType::U8].into_iter().find(|dtype| dtype.bits() as i64 == bits);
        let dtype = dtype.ok_or_else(|| crate::Error(format!("weights have 2, 4 or 8 bits, not {bits}")))?;
        ensure!(self.dtype(x) == DType::U8 && self.rank(x) == 2, "packed weights are rows of u8");
        let (each, width) = (8 / dtype.bits(), self.extent(x, 1)?);
        let to = &|b: &Self| format!("find {count} codes of {bits} bits in each row of {}", b.describe(x));
        self.require(0, count, to)?;
        self.require(count, &width * each, to)?;
        let Some(packed) = self.reshaped_constant(x) else {
            let codes = self.unpack_codes(x, Codes::of_bits(bits)?, &(width * each))?;
            let codes = self.slice(codes, 1, 0, count, 1)?;
            return if transposed { self.transpose(codes, &[1, 0]) } else { Ok(codes) };
        };
        let (rows, count) = (packed.shape()[0], count as usize);
        let (shape, steps) = if transposed { ([count, rows], [1, rows]) } else { ([rows, count], [count, 1]) };
        let mut codes = Tensor::zeros(dtype, &shape)?;
        let (to, mask) = (codes.bytes_mut(), u8::MAX >> (8 - bits));
        for (row, from) in packed.bytes().chunks(packed.shape()[1].max(1)).enumerate() {
            for i in 0..count {
                to[row * steps[0] + i * steps[1]] = from[i / each] >> (i % each * dtype.bits()) & mask;
            }
        }
        self.constant(codes)
    }

    /// A matrix transposed. A constant is rearranged now, so that its columns lie side by side.
    pub fn rows_as_columns(&mut self, x: NodeId) -> Result<NodeId> {
        match self.reshaped_constant(x).as_ref().map(|tensor| (tensor, tensor.shape())) {
            Some((tensor, &[rows, columns])) => {
                let element = |i| tensor.get(i % rows * columns + i / rows);
                self.constant(Tensor::from_fn(tensor.dtype(), &[columns, rows], element)?)
            }
            _ => self.transpose(x, &[1, 0]),
        }
    }

    /// The value of a constant, or of a constant that was reshaped.
    fn reshaped_constant(&self, x: NodeId) -> Option<Tensor> {
        let node = self.node(x);
        match (&node.kind, node.inputs.first().map(|&input| self.node(input))) {
            (Kind::Constant(tensor), _) => Some(tensor.clone()),
            (Kind::View { access, .. }, Some(source @ crate::Node { kind: Kind::Constant(tensor), .. })) => {
                let is_reshape =
                    Sym::flatten(&access.index, &source.shape) == Sym::flatten(&Sym::vars(&node.shape), &node.shape);
                tensor.reshaped(&crate::points::fixed(&node.shape).filter(|_| is_reshape)?).ok()
            }
            _ => None,
        }
    }

    fn places(&mut self, codes: Codes) -> Result<NodeId> {
        let place = |i| Scalar::int(DType::I64, codes.radix.pow(i as u32).into());
        self.constant(Tensor::from_fn(DType::I64, &[codes.group], place)?)
    }

    /// Cuts the last axis into runs along a new one, and fills the last run with zeros.
    fn in_runs(&mut self, x: NodeId, run: usize) -> Result<NodeId> {
        let (mut shape, last) = (self.shape(x), self.rank(x) - 1);
        let runs = shape[last].ceil_div(run);
        let whole = self.pad_to(x, last, &(&runs * run))?;
        shape.splice(last.., [runs, run.into()]);
        self.reshape(whole, &shape)
    }

    /// That many low bits of each number, end to end along the last axis.
    fn bits_of(&mut self, numbers: NodeId, bits: usize) -> Result<NodeId> {
        let last = self.rank(numbers) - 1;
        let length = self.extent(numbers, last)? * bits;
        let spread = self.remap(numbers, last, length.clone(), |i| i / bits)?;
        let place = self.iota(&[length], |i| &i[0] % bits)?;
        self.compute(of(spread).cast(DType::I64).with(Op::ShiftRight, place).with(Op::And, 1.0))
    }

    fn numbers_of(&mut self, bits: NodeId, each: usize) -> Result<NodeId> {
        let (runs, place) = (self.in_runs(bits, each)?, self.positions(&each.into())?);
        let terms = self.map(Op::ShiftLeft, &[runs, place])?;
        self.reduce(Reducer::Sum, terms, &[self.rank(bits)], false)
    }
}
