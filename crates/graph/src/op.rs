//! The operations on single elements. Graphs and kernels share them.

use tensmith_plan::{DType, Scalar};

/// Operands have one dtype, which is also the result's, except where noted. Integer arithmetic wraps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// To the node's dtype. Integers wrap, floats truncate towards zero, and all but zero is true. A float outside the
    /// integer's range gives an unspecified value, as in ONNX.
    Cast,
    /// Integers and floats.
    Neg,
    Abs,
    /// Logical on `Bool`, bitwise on integers, like `And`, `Or` and `Xor`.
    Not,
    /// Floats only, from here to `Cos`.
    Floor,
    Ceil,
    /// Ties go to even.
    Round,
    Sqrt,
    Exp,
    Log,
    Tanh,
    Erf,
    Sin,
    Cos,
    /// Integers and floats, from here to `Max`.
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
    /// Floats only.
    Pow,
    And,
    Or,
    Xor,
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
            Cast | Neg | Abs | Not | Floor | Ceil | Round | Sqrt | Exp | Log | Tanh | Erf | Sin | Cos => 1,
            Add | Sub | Mul | Div | Rem | Min | Max | Pow | And | Or | Xor | Equal | Less | LessEqual => 2,
            Select => 3,
        }
    }

    pub fn is_comparison(self) -> bool {
        matches!(self, Op::Equal | Op::Less | Op::LessEqual)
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
