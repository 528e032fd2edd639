//! The operations on single elements. Graphs and kernels share them.

use tensmith_plan::{DType, Scalar, Sym};

/// Operands have one dtype, which is also the result's, except where noted. Integer arithmetic wraps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// To the node's dtype. Integers wrap, floats truncate towards zero, and all but zero is true. A float outside the
    /// integer's range gives an unspecified value, as in ONNX. For a byte, one that fits `I32` wraps.
    Cast,
    /// The same bits as the node's dtype, which has the operand's size. One of the two is a float, and neither is `Bool`.
    Bitcast,
    /// A copy, of any dtype, through which no gradient flows.
    Detach,
    /// Integers and floats.
    Neg,
    Abs,
    /// Logical on `Bool`, bitwise on integers, like `And`, `Or` and `Xor`.
    Not,
    /// Floats only, from here to `Atanh`. Special cases are C's.
    Floor,
    Ceil,
    /// Ties go to even.
    Round,
    Sqrt,
    Exp,
    Expm1,
    Log,
    Log1p,
    Log2,
    Log10,
    Erf,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
    /// Integers and floats, from here to `Pow`.
    Add,
    Sub,
    Mul,
    /// Integers truncate towards zero, and give zero for a zero divisor.
    Div,
    /// Takes the dividend's sign, like C's `%` and `fmod`. Integers give zero for a zero divisor.
    Rem,
    /// A NaN on either side gives NaN, as for `Max`.
    Min,
    Max,
    /// An integer to a negative power is the truncated quotient: zero, unless the base is one or minus one.
    Pow,
    /// Floats only, as is `Hypot`. The operands are y and x.
    Atan2,
    Hypot,
    And,
    Or,
    Xor,
    /// Integers only, as is `ShiftRight`. A count that is negative, or the width or more, shifts every bit out.
    ShiftLeft,
    /// Signed integers keep their sign.
    ShiftRight,
    /// That word, 0 or 1, of the [random hash](crate::threefry) of four `U32` operands.
    Threefry(u8),
    /// Any dtype, giving `Bool`, as do `Less` and `LessEqual`.
    Equal,
    Less,
    LessEqual,
    /// A `Bool` condition, then the values for true and for false.
    Select,
}

impl Op {
    pub fn arity(self) -> usize {
        use Op::*;
        match self {
            Add | Sub | Mul | Div | Rem | Min | Max | Pow | Atan2 | Hypot => 2,
            And | Or | Xor | ShiftLeft | ShiftRight | Equal | Less | LessEqual => 2,
            Select => 3,
            Threefry(_) => 4,
            _ => 1,
        }
    }

    /// Whether it takes floats only, costs many instructions, and has its own name, in lower case, in C's library.
    pub fn is_function(self) -> bool {
        use Op::*;
        matches!(self, Sqrt | Exp | Expm1 | Log | Log1p | Log2 | Log10 | Erf | Hypot)
            || matches!(self, Sin | Cos | Tan | Asin | Acos | Atan | Atan2 | Sinh | Cosh | Tanh | Asinh | Acosh | Atanh)
    }

    pub fn is_comparison(self) -> bool {
        matches!(self, Op::Equal | Op::Less | Op::LessEqual)
    }

    /// The result for a first and a last operand, if symbolic integers have this operation with the same meaning.
    pub(crate) fn on_syms(self, a: &Sym, b: &Sym) -> Option<Sym> {
        Some(match self {
            Op::Neg => -a.clone(),
            Op::Abs => a.greater(-a.clone()),
            Op::Add => a + b,
            Op::Sub => a - b,
            Op::Mul => a * b,
            Op::Min => a.lesser(b),
            Op::Max => a.greater(b),
            _ => return None,
        })
    }
}

/// How a reduction combines integers or floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reducer {
    Sum,
    Product,
    Min,
    Max,
}

impl Reducer {
    pub fn op(self) -> Op {
        match self {
            Self::Sum => Op::Add,
            Self::Product => Op::Mul,
            Self::Min => Op::Min,
            Self::Max => Op::Max,
        }
    }

    /// The result for no elements.
    pub fn identity(self, dtype: DType) -> Scalar {
        match self {
            Self::Sum => Scalar::int(dtype, 0),
            Self::Product => Scalar::int(dtype, 1),
            Self::Min => Scalar::highest(dtype),
            Self::Max => Scalar::lowest(dtype),
        }
    }
}
