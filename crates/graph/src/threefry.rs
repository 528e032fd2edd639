//! Threefry-2x32 with 20 rounds, from Salmon and others, "Parallel random numbers: as easy as 1, 2, 3" (2011).
//!
//! It needs only 32-bit sums, rotations and exclusive ors, so it runs in any device's vectors. It is no cipher.

use crate::Op;

const PARITY: u32 = 0x1bd1_1bda;
const ROTATIONS: [[u32; 4]; 2] = [[13, 15, 26, 6], [17, 29, 16, 24]];

/// Arithmetic on `U32` words, which an interpreter does and a code generator writes down.
pub trait Words {
    type Word: Copy;
    fn word(&mut self, value: u32) -> Self::Word;
    fn combine(&mut self, op: Op, a: Self::Word, b: Self::Word) -> Self::Word;
}

/// The operands are the two words of the key, then the two of the counter.
pub fn hash<W: Words>(w: &mut W, operands: &[W::Word]) -> [W::Word; 2] {
    let (parity, both) = (w.word(PARITY), w.combine(Op::Xor, operands[0], operands[1]));
    let keys = [operands[0], operands[1], w.combine(Op::Xor, both, parity)];
    let [mut a, mut b] = [0, 1].map(|i| w.combine(Op::Add, operands[2 + i], keys[i]));
    for round in 1..=5 {
        for bits in ROTATIONS[(round - 1) % 2] {
            a = w.combine(Op::Add, a, b);
            let (up, down) = (w.word(bits), w.word(32 - bits));
            let (high, low) = (w.combine(Op::ShiftLeft, b, up), w.combine(Op::ShiftRight, b, down));
            let rotated = w.combine(Op::Or, high, low);
            b = w.combine(Op::Xor, rotated, a);
        }
        let number = w.word(round as u32);
        let tweak = w.combine(Op::Add, keys[(round + 1) % 3], number);
        (a, b) = (w.combine(Op::Add, a, keys[round % 3]), w.combine(Op::Add, b, tweak));
    }
    [a, b]
}

/// Computes at once.
pub(crate) struct Direct;

impl Words for Direct {
    type Word = u32;

    fn word(&mut self, value: u32) -> u32 {
        value
    }

    fn combine(&mut self, op: Op, a: u32, b: u32) -> u32 {
        match op {
            Op::Add => a.wrapping_add(b),
            Op::ShiftLeft => a << b,
            Op::ShiftRight => a >> b,
            Op::Or => a | b,
            _ => a ^ b,
        }
    }
}
