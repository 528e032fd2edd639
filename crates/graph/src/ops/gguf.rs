//! GGUF's blocks of quantised weights. Each element is a formula of a few bit fields of its block.

use super::{Formula, of};
use crate::error::{Result, ensure};
use crate::{Builder, NodeId, Op};
use tensmith_plan::{DType, Sym, Tensor};

/// The layout of one block.
#[derive(Clone, Copy)]
pub struct BlockFormat {
    elements: i64,
    bytes: i64,
    /// The value at a place in the block.
    decode: fn(&mut Block, &Sym) -> Result<Formula>,
}

const fn format(elements: i64, bytes: i64, decode: fn(&mut Block, &Sym) -> Result<Formula>) -> BlockFormat {
    BlockFormat { elements, bytes, decode }
}

impl BlockFormat {
    /// By their names in ONNX.
    pub const ALL: &[(&str, Self)] = &[
        ("gguf:q1_0", format(128, 18, |b, i| Ok(b.half(0)? * real(b.planes(2, 1, 1, i)? * 2.0 - 1.0)))),
        ("gguf:q2_0", format(64, 18, |b, i| Ok(b.half(0)? * real(b.planes(2, 2, 1, i)? - 1.0)))),
        ("gguf:q4_0", format(32, 18, |b, i| Ok(b.half(0)? * real(b.planes(2, 4, 16, i)? - 8.0)))),
        ("gguf:q4_1", format(32, 20, |b, i| Ok(b.half(0)? * real(b.planes(4, 4, 16, i)?) + b.half(2)?))),
        ("gguf:q5_0", format(32, 22, |b, i| Ok(b.half(0)? * real(five_bits(b, 2, i)? - 16.0)))),
        ("gguf:q5_1", format(32, 24, |b, i| Ok(b.half(0)? * real(five_bits(b, 4, i)?) + b.half(2)?))),
        ("gguf:q8_0", format(32, 34, |b, i| Ok(b.half(0)? * b.signed(i + 2)?))),
        ("gguf:q8_1", format(32, 36, |b, i| Ok(b.half(0)? * b.signed(i + 4)?))),
        ("gguf:q2_k", format(256, 84, q2_k)),
        ("gguf:q3_k", format(256, 110, q3_k)),
        ("gguf:q4_k", format(256, 144, |b, i| b.planes(16, 4, 32, i).and_then(|code| six_bit_scaled(b, i, code)))),
        ("gguf:q5_k", format(256, 176, q5_k)),
        ("gguf:q6_k", format(256, 210, q6_k)),
        ("gguf:q8_k", format(256, 292, |b, i| Ok(b.float(0, DType::U32, DType::F32)? * b.signed(i + 4)?))),
        ("gguf:iq4_nl", format(32, 18, |b, i| Ok(b.half(0)? * b.looked_up(&UNEVEN, 2, 16, i)?))),
        ("gguf:iq4_xs", format(256, 136, iq4_xs)),
        ("gguf:tq2_0", format(256, 66, |b, i| Ok(b.half(64)? * real(b.planes(0, 2, 32, i)? - 1.0)))),
        ("gguf:mxfp4", format(32, 17, mxfp4)),
        ("gguf:nvfp4", format(64, 36, nvfp4)),
    ];
}

const UNEVEN: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
/// Twice each value of `F4E2M1`.
const DOUBLED_FLOATS: [i8; 16] = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];

impl Builder {
    /// The `F32` tensor of that shape, whose blocks are the bytes of the vector `x`.
    pub fn decode_blocks(&mut self, x: NodeId, format: BlockFormat, shape: &[Sym]) -> Result<NodeId> {
        let (dtype, elements) = (self.dtype(x), format.elements);
        ensure!(dtype == DType::U8 && self.rank(x) == 1, "blocks are a vector of u8, not {dtype} {}", self.describe(x));
        ensure!(shape.last().is_some_and(|last| (last % elements).is(0)), "rows must be whole blocks of {elements}");
        self.check_size(DType::F32, shape)?;
        let count = Sym::product(shape) / elements;
        let bytes = self.reshape(x, &[count.clone(), format.bytes.into()])?;
        let mut block = Block { graph: self, bytes, shape: vec![count, elements.into()] };
        let place = Sym::vars(&block.shape).remove(1);
        let values = (format.decode)(&mut block, &place)?;
        let values = self.compute(values)?;
        self.reshape(values, shape)
    }
}

/// Reads fields for every element of every block. Integers are `I32`.
struct Block<'a> {
    graph: &'a mut Builder,
    /// A row for each block, as `shape` has.
    bytes: NodeId,
    shape: Vec<Sym>,
}

impl Block<'_> {
    fn byte(&mut self, at: Sym) -> Result<Formula> {
        let block = Sym::vars(&self.shape).remove(0);
        Ok(of(self.graph.view(self.bytes, self.shape.clone(), vec![block, at])?).cast(DType::I32))
    }

    fn signed(&mut self, at: Sym) -> Result<Formula> {
        Ok(real(self.byte(at)?.with(Op::Xor, 128.0) - 128.0))
    }

    fn number(&mut self, value: Sym) -> Result<Formula> {
        Ok(of(self.graph.iota(&self.shape, |_| value)?).cast(DType::I32))
    }

    /// Field `i` of those from `start`. A run of `width` bytes has as many fields in its low bits, then more above.
    fn planes(&mut self, start: i64, bits: i64, width: i64, i: &Sym) -> Result<Formula> {
        let (plane, each) = (i / width, 8 / bits);
        let (byte, shift) = (self.byte(&plane / each * width + i % width + start)?, self.number(&plane % each * bits)?);
        Ok(byte.with(Op::ShiftRight, shift).with(Op::And, ((1 << bits) - 1) as f64))
    }

    fn looked_up(&mut self, table: &[i8; 16], start: i64, width: i64, i: &Sym) -> Result<Formula> {
        let (codes, table) = (self.planes(start, 4, width, i)?, Tensor::from_slice(&[table.len()], table)?);
        let (codes, table) = (self.graph.compute(codes)?, self.graph.constant(table)?);
        Ok(real(of(self.graph.gather(table, codes, 0)?)))
    }

    fn half(&mut self, at: i64) -> Result<Formula> {
        self.float(at, DType::U16, DType::F16)
    }

    fn float(&mut self, at: i64, word: DType, dtype: DType) -> Result<Formula> {
        let mut bits = self.byte(at.into())?.cast(word);
        for i in 1..word.size() as i64 {
            bits = bits + self.byte((at + i).into())?.cast(word).with(Op::ShiftLeft, 8.0 * i as f64);
        }
        self.with_bits(bits, dtype)
    }

    fn with_bits(&mut self, bits: Formula, dtype: DType) -> Result<Formula> {
        let bits = self.graph.compute(bits)?;
        Ok(real(of(self.graph.bitcast(bits, dtype)?)))
    }
}

fn real(value: Formula) -> Formula {
    value.cast(DType::F32)
}

fn five_bits(b: &mut Block, start: i64, i: &Sym) -> Result<Formula> {
    Ok(b.planes(start, 1, 1, i)? * 16.0 + b.planes(start + 4, 4, 16, i)?)
}

fn q2_k(b: &mut Block, i: &Sym) -> Result<Formula> {
    let (scale, least) = (b.planes(0, 4, 1, &(i / 16 * 2))?, b.planes(0, 4, 1, &(i / 16 * 2 + 1))?);
    Ok(b.half(80)? * real(scale) * real(b.planes(16, 2, 32, i)?) - b.half(82)? * real(least))
}

fn q3_k(b: &mut Block, i: &Sym) -> Result<Formula> {
    let scale = b.planes(104, 2, 4, &(i / 16))? * 16.0 + b.planes(96, 4, 8, &(i / 16))? - 32.0;
    Ok(b.half(108)? * real(scale) * real(b.planes(0, 1, 32, i)? * 4.0 + b.planes(32, 2, 32, i)? - 4.0))
}

fn q5_k(b: &mut Block, i: &Sym) -> Result<Formula> {
    let code = b.planes(16, 1, 32, i)? * 16.0 + b.planes(48, 4, 32, i)?;
    six_bit_scaled(b, i, code)
}

/// Each 32 codes have a scale and an offset of six bits. The later four of each borrow the top bits of the first four.
fn six_bit_scaled(b: &mut Block, i: &Sym, code: Formula) -> Result<Formula> {
    let mut field = |which: i64| -> Result<Formula> {
        let place = i / 32 % 4 + 4 * which;
        let (first, low) = (b.byte(&place + 4)?, b.planes(12, 4, 4, &place)?);
        let later = first.clone().with(Op::ShiftRight, 6.0) * 16.0 + low;
        Ok(real(b.number(i.clone())?.below(128.0).select(first.with(Op::And, 63.0), later)))
    };
    let (scale, least) = (field(0)?, field(1)?);
    Ok(b.half(0)? * scale * real(code) - b.half(2)? * least)
}

fn q6_k(b: &mut Block, i: &Sym) -> Result<Formula> {
    let code = b.planes(128, 2, 32, i)? * 16.0 + b.planes(0, 4, 64, i)? - 32.0;
    Ok(b.half(208)? * b.signed(i / 16 + 192)? * real(code))
}

fn iq4_xs(b: &mut Block, i: &Sym) -> Result<Formula> {
    let scale = b.planes(2, 2, 1, &(i / 32))? * 16.0 + b.planes(4, 4, 1, &(i / 32))? - 32.0;
    Ok(b.half(0)? * real(scale) * b.looked_up(&UNEVEN, 8, 16, i)?)
}

/// The scale is two to the power of its byte less 128, which for the least two is subnormal.
fn mxfp4(b: &mut Block, i: &Sym) -> Result<Formula> {
    let (power, up) = (b.byte(0.into())?, |bits: Formula, by: f64| bits.with(Op::ShiftLeft, by));
    let bits = power.clone().below(2.0).select(up(power.clone() + 1.0, 21.0), up(power - 1.0, 23.0));
    Ok(b.with_bits(bits, DType::F32)? * b.looked_up(&DOUBLED_FLOATS, 1, 16, i)?)
}

/// Each 16 codes have a scale that is an `F8E4M3FN` with no sign, whose NaN means zero.
fn nvfp4(b: &mut Block, i: &Sym) -> Result<Formula> {
    let byte = b.byte(i / 16)?;
    let (power, digits) = (byte.clone().with(Op::ShiftRight, 3.0).with(Op::And, 15.0), byte.clone().with(Op::And, 7.0));
    let steps = power.clone().equals(0.0).select(digits.clone() * 2.0, (digits + 8.0).with(Op::ShiftLeft, power));
    Ok(real(byte.equals(127.0).select(0.0, steps)) / 2048.0 * b.looked_up(&DOUBLED_FLOATS, 4, 8, i)?)
}
