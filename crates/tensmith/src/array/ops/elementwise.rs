//! Functions of single elements, with broadcasting and promotion.

use crate::array::operation::Operation;
use crate::array::term::Type;
use crate::array::{Array, Number, Operand, Size, size};
use crate::{DType, Error, ErrorKind, Result};
use std::sync::Arc;
use tensmith_graph::of;

/// The dtypes that a function takes, and what it gives.
#[derive(Clone, Copy)]
enum Domain {
    /// It computes in floats, and anything else becomes `F32`.
    Real,
    Numeric,
    Integer,
    /// Integers and bools.
    Bits,
    Any,
    /// Any dtype, giving bools.
    Test,
    /// Operands count as true unless they are zero.
    Logic,
}

macro_rules! functions {
    ($(#[$about:meta])* $kind:ident; $($variant:ident $method:ident $domain:ident $doc:literal;)*) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $kind {
            $(#[doc = $doc] $variant),*
        }

        impl $kind {
            /// Every one.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name of its method, which is the standard's where that has it.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => stringify!($method)),* }
            }

            fn domain(self) -> Domain {
                match self { $(Self::$variant => Domain::$domain),* }
            }
        }

        impl Array {
            $(functions!(@$kind $variant $method $doc);)*
        }
    };
    (@Unary $variant:ident $method:ident $doc:literal) => {
        #[doc = $doc]
        pub fn $method(&self) -> Result<Array> {
            Unary::$variant.apply(self)
        }
    };
    (@Binary $variant:ident $method:ident $doc:literal) => {
        #[doc = $doc]
        pub fn $method(&self, other: impl Into<Operand>) -> Result<Array> {
            Binary::$variant.apply(self, other)
        }
    };
}

functions! {
    /// An elementwise function of one array. Each is also a method of [`Array`].
    Unary;
    Abs abs Numeric "The magnitude.";
    Acos acos Real "The inverse cosine.";
    Acosh acosh Real "The inverse hyperbolic cosine.";
    Asin asin Real "The inverse sine.";
    Asinh asinh Real "The inverse hyperbolic sine.";
    Atan atan Real "The inverse tangent.";
    Atanh atanh Real "The inverse hyperbolic tangent.";
    BitwiseInvert bitwise_invert Bits "Every bit turned over.";
    Ceil ceil Any "Rounds up.";
    Cos cos Real "The cosine.";
    Cosh cosh Real "The hyperbolic cosine.";
    Erf erf Real "The error function.";
    Exp exp Real "e to that power.";
    Expm1 expm1 Real "`exp(x) - 1`, accurate near zero.";
    Floor floor Any "Rounds down.";
    Gelu gelu Real "`x` times the normal distribution's mass below it.";
    IsFinite isfinite Test "Whether it is neither infinite nor NaN.";
    IsInf isinf Test "Whether it is infinite.";
    IsNan isnan Test "Whether it is NaN.";
    Log log Real "The natural logarithm.";
    Log1p log1p Real "`log(1 + x)`, accurate near zero.";
    Log2 log2 Real "The logarithm to base 2.";
    Log10 log10 Real "The logarithm to base 10.";
    LogicalNot logical_not Logic "Whether it is false.";
    Negative negative Numeric "`-x`.";
    Positive positive Numeric "`x` itself.";
    Reciprocal reciprocal Real "`1 / x`.";
    Relu relu Numeric "The greater of `x` and zero.";
    Round round Any "Rounds to nearest, and ties to even.";
    Rsqrt rsqrt Real "`1 / sqrt(x)`.";
    Sigmoid sigmoid Real "`1 / (1 + exp(-x))`.";
    Sign sign Numeric "-1, 0 or 1, and NaN for NaN.";
    SignBit signbit Test "Whether the sign bit is set.";
    Silu silu Real "`x * sigmoid(x)`.";
    Sin sin Real "The sine.";
    Sinh sinh Real "The hyperbolic sine.";
    Softplus softplus Real "`log(1 + exp(x))`.";
    Sqrt sqrt Real "The square root.";
    Square square Numeric "`x * x`.";
    Tan tan Real "The tangent.";
    Tanh tanh Real "The hyperbolic tangent.";
    Trunc trunc Any "Rounds towards zero.";
}

functions! {
    /// An elementwise function of two operands. Each is also a method of [`Array`].
    Binary;
    Add add Numeric "The sum.";
    Atan2 atan2 Real "The angle of the point whose y is the first and whose x is the second.";
    BitwiseAnd bitwise_and Bits "The bits that both have.";
    BitwiseLeftShift bitwise_left_shift Integer "Moves the bits up.";
    BitwiseOr bitwise_or Bits "The bits that either has.";
    BitwiseRightShift bitwise_right_shift Integer "Moves the bits down, keeping the sign.";
    BitwiseXor bitwise_xor Bits "The bits that just one has.";
    CopySign copysign Real "The magnitude of the first with the sign of the second.";
    Divide divide Real "The quotient, as a float.";
    Equal equal Test "Whether they are equal.";
    FloorDivide floor_divide Numeric "The quotient rounded down.";
    Greater greater Test "Whether the first is greater.";
    GreaterEqual greater_equal Test "Whether the first is greater or they are equal.";
    Hypot hypot Real "The root of the sum of the squares.";
    Less less Test "Whether the first is less.";
    LessEqual less_equal Test "Whether the first is less or they are equal.";
    LogAddExp logaddexp Real "`log(exp(a) + exp(b))`, without overflow.";
    LogicalAnd logical_and Logic "Whether both are true.";
    LogicalOr logical_or Logic "Whether either is true.";
    LogicalXor logical_xor Logic "Whether just one is true.";
    Maximum maximum Any "The greater, or NaN if either is.";
    Minimum minimum Any "The lesser, or NaN if either is.";
    Multiply multiply Numeric "The product.";
    NextAfter nextafter Real "The float beside the first, on the side of the second.";
    NotEqual not_equal Test "Whether they differ.";
    Pow pow Numeric "The first to the power of the second.";
    Remainder remainder Numeric "The remainder with the divisor's sign.";
    Subtract subtract Numeric "The difference.";
}

impl Domain {
    /// The dtype that operands of this one are brought to, and the result's.
    fn dtypes(self, name: &str, dtype: DType) -> Result<(DType, DType)> {
        let takes = match self {
            Self::Real => return Ok((dtype.or_float(), dtype.or_float())),
            Self::Test => return Ok((dtype, DType::Bool)),
            Self::Logic => return Ok((DType::Bool, DType::Bool)),
            Self::Numeric if dtype == DType::Bool => "integers or floats",
            Self::Integer if !dtype.inner().is_int() => "integers",
            Self::Bits if dtype.is_float() => "integers or bools",
            _ => return Ok((dtype, dtype)),
        };
        Err(Error::new(ErrorKind::Type, format!("{name} takes {takes}, not {dtype}")))
    }
}

/// Numbers that meet only each other are computed as precisely as they can be, as they may yet meet `F64`.
fn as_numbers((dtype, result): (DType, DType), number: &Array) -> (DType, DType) {
    let widen = |dtype: DType| if dtype.is_float() && number.device().has_f64() { DType::F64 } else { dtype };
    (widen(dtype), widen(result))
}

impl Unary {
    /// Applies it to each element.
    pub fn apply(self, x: &Array) -> Result<Array> {
        let dtypes = self.domain().dtypes(self.name(), x.dtype())?;
        let (dtype, result) = if x.is_weak() { as_numbers(dtypes, x) } else { dtypes };
        let operation = Operation::new(self.name(), (self, dtype), |b, x, &(function, dtype)| {
            let x = b.cast(x[0], dtype.inner())?;
            super::formulas::unary(b, function, x)
        });
        map(operation, vec![x.clone()], result, x.is_weak())
    }
}

impl Binary {
    /// Applies it to each pair of elements. At least one of the two must be an array.
    pub fn apply(self, a: impl Into<Operand>, b: impl Into<Operand>) -> Result<Array> {
        let operands = [a.into(), b.into()];
        let common = Operand::result_type(&operands)?;
        let (dtype, result) = self.domain().dtypes(self.name(), common)?;
        // A number is otherwise data, and a general power is slow.
        if let (Self::Pow, [Operand::Array(base), Operand::Number(Number::Int(2) | Number::Float(2.0))]) =
            (self, &operands)
        {
            // The square of a number is a number too, and a conversion would give it a dtype of its own.
            let is_float_number = base.is_weak() && dtype.is_float();
            if base.dtype() == dtype || (is_float_number && base.dtype().is_float()) {
                return base.square();
            } else if !is_float_number {
                return base.astype(dtype)?.square();
            }
        }
        let weak = operands.iter().all(Operand::is_weak);
        let (dtype, result) = match operands.iter().find_map(Operand::as_array).filter(|_| weak) {
            Some(_) if self == Self::Pow && !dtype.is_float() => {
                let cause = "a power of two integers needs their values, as it may be a fraction or overflow";
                return Err(Error::new(ErrorKind::Usage, cause).with_help("make one of them a float"));
            }
            Some(number) => as_numbers((dtype, result), number),
            None => (dtype, result),
        };
        let operation = Operation::new(self.name(), (self, dtype), |b, x, &(function, dtype)| {
            let [left, right] = [b.cast(x[0], dtype.inner())?, b.cast(x[1], dtype.inner())?];
            super::formulas::binary(b, function, left, right)
        });
        map(operation, arrays(self.name(), operands, dtype)?, result, weak)
    }
}

impl Array {
    /// The same values in another dtype. Floats are truncated to integers, and integers wrap.
    pub fn astype(&self, dtype: DType) -> Result<Array> {
        if self.dtype() == dtype && !self.is_weak() {
            return Ok(self.clone());
        }
        map(
            Operation::new("astype", dtype, |b, x, dtype| b.cast(x[0], dtype.inner())),
            vec![self.clone()],
            dtype,
            false,
        )
    }

    /// `yes` where this array is true, and `no` elsewhere. The standard calls it `where`.
    pub fn select(&self, yes: impl Into<Operand>, no: impl Into<Operand>) -> Result<Array> {
        let values = [yes.into(), no.into()];
        let (dtype, [yes, no]) = (Operand::result_type(&values)?, values);
        let operation = Operation::new("where", dtype, |b, x, dtype| {
            let [yes, no] = [x[1], x[2]].map(|value| of(value).cast(dtype.inner()));
            b.compute(of(x[0]).cast(DType::Bool.inner()).select(yes, no))
        });
        map(operation, arrays("where", [self.into(), yes, no], dtype)?, dtype, false)
    }

    /// Moves each element into the bounds that are given. It keeps its dtype, and a NaN anywhere gives NaN.
    pub fn clip(&self, min: Option<Operand>, max: Option<Operand>) -> Result<Array> {
        let inner = self.dtype().inner();
        // An integer bound beyond the dtype's range holds nothing back.
        let within = |bound| match bound {
            Operand::Number(Number::Int(value)) if inner.is_int() => {
                let [low, high] = [tensmith_plan::Scalar::lowest(inner), tensmith_plan::Scalar::highest(inner)];
                Number::Int(value.clamp(low.as_int(), high.as_int())).into()
            }
            bound => bound,
        };
        let raised = min.map_or(Ok(self.clone()), |min| self.maximum(within(min)))?;
        max.map_or(Ok(raised.clone()), |max| raised.minimum(within(max)))?.astype(self.dtype())
    }
}

fn arrays<const N: usize>(name: &str, operands: [Operand; N], dtype: DType) -> Result<Vec<Array>> {
    let device = operands.iter().find_map(Operand::as_array).map(|array| array.device().clone());
    let device =
        device.ok_or_else(|| Error::new(ErrorKind::Type, format!("{name} needs an array, not only numbers")))?;
    operands.into_iter().map(|operand| operand.into_array(dtype, &device)).collect()
}

/// Finds the result's type with no graph, since these operations are many and each must be quick.
fn map(operation: Operation, inputs: Vec<Array>, dtype: DType, weak: bool) -> Result<Array> {
    let widest = inputs.iter().map(Array::ty).max_by_key(|ty| ty.shape.len()).expect("a map has inputs");
    let ty = if inputs.iter().any(|input| input.ndim() > 0 && input.shape() != widest.shape) {
        Type::new(dtype, Size::broadcast(inputs.iter().map(Array::shape))?)
    } else if (widest.dtype, widest.weak) == (dtype, weak) {
        widest.clone()
    } else {
        Arc::new(Type { dtype, shape: widest.shape.clone(), weak })
    };
    operation.elementwise().giving(ty).apply_to(inputs)
}

impl Size {
    /// The shape that all of these broadcast to. A named size is never taken to be a one that stretches.
    pub fn broadcast<'a>(shapes: impl IntoIterator<Item = &'a [Size]>) -> Result<Vec<Size>> {
        let mut common: Vec<Size> = Vec::new();
        for shape in shapes {
            let (long, short) = if common.len() >= shape.len() { (&common[..], shape) } else { (shape, &common[..]) };
            let mut wider = long.to_vec();
            for (extent, other) in wider.iter_mut().rev().zip(short.iter().rev()).filter(|(_, other)| **other != 1) {
                // Whether a named size equals another is checked at each call.
                if *extent == 1 || (extent.is_symbolic() && !other.is_symbolic()) {
                    *extent = other.clone();
                } else if extent != other && !other.is_symbolic() {
                    let cause = format!("cannot broadcast {} with {}", size::text(&common), size::text(shape));
                    return Err(Error::new(ErrorKind::Input, format!("{cause}: {extent} and {other} must be equal")));
                }
            }
            common = wider;
        }
        Ok(common)
    }
}
