//! What each operation means for single values.

use crate::{Op, threefry};
use tensmith_plan::{DType, Scalar};

/// The result, of that dtype, for operands that the verifier accepts.
pub fn apply(op: Op, operands: &[Scalar], dtype: DType) -> Scalar {
    let (a, b) = (operands[0], operands[op.arity() - 1]);
    let truth = |holds: bool| Scalar::int(DType::Bool, holds.into());
    let order = || {
        if a.dtype().is_float() { a.as_f64().partial_cmp(&b.as_f64()) } else { Some(a.as_int().cmp(&b.as_int())) }
    };
    match op {
        Op::Cast => a.cast(dtype),
        Op::Detach => a,
        Op::Threefry(word) => {
            let words = threefry::hash(&mut threefry::Direct, &[0, 1, 2, 3].map(|i| operands[i].bits() as u32));
            Scalar::from_bits(dtype, words[usize::from(word)].into())
        }
        Op::Bitcast => Scalar::from_bits(dtype, a.bits()),
        Op::Select => operands[if a.bits() != 0 { 1 } else { 2 }],
        Op::Equal => truth(order().is_some_and(|order| order.is_eq())),
        Op::Less => truth(order().is_some_and(|order| order.is_lt())),
        Op::LessEqual => truth(order().is_some_and(|order| order.is_le())),
        Op::Not if dtype == DType::Bool => truth(a.bits() == 0),
        // An f64 has over twice the digits of an f32, so rounding twice gives the correctly rounded + - * / and root.
        _ if dtype.is_float() => Scalar::float(dtype, float(op, a.as_f64(), b.as_f64())),
        _ => Scalar::int(dtype, integer(op, a.as_int(), b.as_int())),
    }
}

fn float(op: Op, a: f64, b: f64) -> f64 {
    match op {
        Op::Neg => -a,
        Op::Abs => a.abs(),
        Op::Floor => a.floor(),
        Op::Ceil => a.ceil(),
        Op::Round => a.round_ties_even(),
        Op::Sqrt => a.sqrt(),
        Op::Exp => a.exp(),
        Op::Expm1 => a.exp_m1(),
        Op::Log => a.ln(),
        Op::Log1p => a.ln_1p(),
        Op::Log2 => a.log2(),
        Op::Log10 => a.log10(),
        Op::Tanh => a.tanh(),
        Op::Erf => libm::erf(a),
        Op::Sin => a.sin(),
        Op::Cos => a.cos(),
        Op::Tan => a.tan(),
        Op::Asin => a.asin(),
        Op::Acos => a.acos(),
        Op::Atan => a.atan(),
        Op::Sinh => a.sinh(),
        Op::Cosh => a.cosh(),
        // The standard library's own formulas for these three overflow or lose digits.
        Op::Asinh => libm::asinh(a),
        Op::Acosh if a < 1.0 => f64::NAN,
        Op::Acosh => libm::acosh(a),
        Op::Atanh => libm::atanh(a),
        Op::Atan2 => a.atan2(b),
        Op::Hypot => a.hypot(b),
        Op::Add => a + b,
        Op::Sub => a - b,
        Op::Mul => a * b,
        Op::Div => a / b,
        Op::Rem => a % b,
        Op::Min | Op::Max if a.is_nan() || b.is_nan() => f64::NAN,
        Op::Min => a.min(b),
        Op::Max => a.max(b),
        Op::Pow => a.powf(b),
        _ => unreachable!("the verifier refuses {op:?} on floats"),
    }
}

fn integer(op: Op, a: i128, b: i128) -> i128 {
    // Shifting by 64 empties every dtype.
    let count = if (0..64).contains(&b) { b } else { 64 };
    match op {
        Op::Neg => -a,
        Op::Abs => a.abs(),
        Op::Not => !a,
        Op::Add => a + b,
        Op::Sub => a - b,
        Op::Mul => a.wrapping_mul(b),
        Op::Div => a.checked_div(b).unwrap_or(0),
        Op::Rem => a.checked_rem(b).unwrap_or(0),
        Op::Min => a.min(b),
        Op::Max => a.max(b),
        Op::And => a & b,
        Op::Or => a | b,
        Op::Xor => a ^ b,
        Op::ShiftLeft => a << count,
        Op::ShiftRight => a >> count,
        Op::Pow if b < 0 && a.abs() != 1 => 0,
        Op::Pow => (0..64).rev().fold(1, |power: i128, bit| {
            power.wrapping_mul(power).wrapping_mul(if (b >> bit) & 1 == 1 { a } else { 1 })
        }),
        _ => unreachable!("the verifier refuses {op:?} on integers"),
    }
}
