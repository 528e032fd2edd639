//! Which of the graph's operators each elementwise function is. The operands already have one dtype.

use super::{Binary, Unary};
use crate::array::operation::Lowered;
use tensmith_graph::{Activation, Builder, NodeId, Op, of};
use tensmith_plan::DType;

pub(super) fn unary(b: &mut Builder, function: Unary, x: NodeId) -> Lowered<NodeId> {
    use Unary::*;
    let op = match function {
        Ceil | Floor | Round if !b.dtype(x).is_float() => return Ok(x),
        Positive => return Ok(x),
        Gelu => return b.activate(Activation::Gelu, x),
        Relu => return b.activate(Activation::Relu, x),
        Sigmoid => return b.activate(Activation::Sigmoid, x),
        Silu => return b.activate(Activation::Swish { alpha: 1.0 }, x),
        Softplus => return b.activate(Activation::Softplus, x),
        Reciprocal => return b.compute(1.0 / of(x)),
        Rsqrt => return b.compute(1.0 / of(x).then(Op::Sqrt)),
        Square => return b.compute(of(x) * x),
        IsFinite => return b.is_finite(x),
        IsInf => return b.is_inf(x),
        IsNan => return b.is_nan(x),
        Sign if b.dtype(x).is_int() && !b.dtype(x).is_signed_int() => return b.compute(of(x).with(Op::Min, 1.0)),
        Sign => return b.sign(x),
        SignBit => return b.sign_bit(x),
        Trunc => return b.trunc(x),
        Abs => Op::Abs,
        Acos => Op::Acos,
        Acosh => Op::Acosh,
        Asin => Op::Asin,
        Asinh => Op::Asinh,
        Atan => Op::Atan,
        Atanh => Op::Atanh,
        BitwiseInvert | LogicalNot => Op::Not,
        Ceil => Op::Ceil,
        Cos => Op::Cos,
        Cosh => Op::Cosh,
        Erf => Op::Erf,
        Exp => Op::Exp,
        Expm1 => Op::Expm1,
        Floor => Op::Floor,
        Log => Op::Log,
        Log1p => Op::Log1p,
        Log2 => Op::Log2,
        Log10 => Op::Log10,
        Negative => Op::Neg,
        Round => Op::Round,
        Sin => Op::Sin,
        Sinh => Op::Sinh,
        Sqrt => Op::Sqrt,
        Tan => Op::Tan,
        Tanh => Op::Tanh,
    };
    b.map(op, &[x])
}

pub(super) fn binary(b: &mut Builder, function: Binary, x: NodeId, y: NodeId) -> Lowered<NodeId> {
    use Binary::*;
    let op = match function {
        CopySign => return b.copy_sign(x, y),
        FloorDivide => return b.floor_divide(x, y),
        LogAddExp => return b.log_add_exp(x, y),
        NextAfter => return b.next_after(x, y),
        Remainder => return b.modulo(x, y),
        Greater => return b.map(Op::Less, &[y, x]),
        GreaterEqual => return b.map(Op::LessEqual, &[y, x]),
        NotEqual => return b.compute(of(x).equals(y).then(Op::Not)),
        Maximum if b.dtype(x) == DType::Bool => Op::Or,
        Minimum if b.dtype(x) == DType::Bool => Op::And,
        Add => Op::Add,
        Atan2 => Op::Atan2,
        BitwiseAnd | LogicalAnd => Op::And,
        BitwiseLeftShift => Op::ShiftLeft,
        BitwiseOr | LogicalOr => Op::Or,
        BitwiseRightShift => Op::ShiftRight,
        BitwiseXor | LogicalXor => Op::Xor,
        Divide => Op::Div,
        Equal => Op::Equal,
        Hypot => Op::Hypot,
        Less => Op::Less,
        LessEqual => Op::LessEqual,
        Maximum => Op::Max,
        Minimum => Op::Min,
        Multiply => Op::Mul,
        Pow => Op::Pow,
        Subtract => Op::Sub,
    };
    b.map(op, &[x, y])
}
