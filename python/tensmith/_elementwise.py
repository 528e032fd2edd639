"""Functions of single elements, with broadcasting and promotion."""

from collections.abc import Callable
from typing import TypeVar

from ._creation import zeros_like
from ._errors import checked
from ._native import BINARY, UNARY, Array, ops
from ._typing import Operand

__all__ = [
    "abs",
    "acos",
    "acosh",
    "add",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "bitwise_and",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "ceil",
    "clip",
    "conj",
    "copysign",
    "cos",
    "cosh",
    "divide",
    "equal",
    "erf",
    "exp",
    "expm1",
    "floor",
    "floor_divide",
    "greater",
    "greater_equal",
    "hypot",
    "imag",
    "isfinite",
    "isinf",
    "isnan",
    "less",
    "less_equal",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "maximum",
    "minimum",
    "multiply",
    "negative",
    "nextafter",
    "not_equal",
    "positive",
    "pow",
    "real",
    "reciprocal",
    "remainder",
    "round",
    "rsqrt",
    "sign",
    "signbit",
    "sin",
    "sinh",
    "sqrt",
    "square",
    "subtract",
    "tan",
    "tanh",
    "trunc",
    "where",
]

Function = TypeVar("Function", bound=Callable[..., Array])


def _named(function: Function, name: str, doc: str, module: str) -> Function:
    function.__name__ = function.__qualname__ = name
    function.__doc__, function.__module__ = doc, module
    return function


def unary(name: str, doc: str, module: str = __name__) -> Callable[[Operand], Array]:
    number = UNARY.index(name)

    def function(x: Operand, /) -> Array:
        return ops.unary(number, x)

    return checked(_named(function, name, doc, module))


def binary(name: str, doc: str) -> Callable[[Operand, Operand], Array]:
    number = BINARY.index(name)

    def function(x1: Operand, x2: Operand, /) -> Array:
        return ops.binary(number, (x1, x2))

    return checked(_named(function, name, doc, __name__))


abs = unary("abs", "The magnitude.")
acos = unary("acos", "The inverse cosine.")
acosh = unary("acosh", "The inverse hyperbolic cosine.")
asin = unary("asin", "The inverse sine.")
asinh = unary("asinh", "The inverse hyperbolic sine.")
atan = unary("atan", "The inverse tangent.")
atanh = unary("atanh", "The inverse hyperbolic tangent.")
bitwise_invert = unary("bitwise_invert", "Every bit turned over.")
ceil = unary("ceil", "Rounds up.")
cos = unary("cos", "The cosine.")
cosh = unary("cosh", "The hyperbolic cosine.")
erf = unary("erf", "The error function.")
exp = unary("exp", "e to that power.")
expm1 = unary("expm1", "`exp(x) - 1`, accurate near zero.")
floor = unary("floor", "Rounds down.")
isfinite = unary("isfinite", "Whether it is neither infinite nor NaN.")
isinf = unary("isinf", "Whether it is infinite.")
isnan = unary("isnan", "Whether it is NaN.")
log = unary("log", "The natural logarithm.")
log1p = unary("log1p", "`log(1 + x)`, accurate near zero.")
log2 = unary("log2", "The logarithm to base 2.")
log10 = unary("log10", "The logarithm to base 10.")
logical_not = unary("logical_not", "Whether it is false.")
negative = unary("negative", "`-x`.")
positive = unary("positive", "`x` itself.")
reciprocal = unary("reciprocal", "`1 / x`.")
round = unary("round", "Rounds to nearest, and ties to even.")
rsqrt = unary("rsqrt", "`1 / sqrt(x)`.")
sign = unary("sign", "-1, 0 or 1, and NaN for NaN.")
signbit = unary("signbit", "Whether the sign bit is set.")
sin = unary("sin", "The sine.")
sinh = unary("sinh", "The hyperbolic sine.")
sqrt = unary("sqrt", "The square root.")
square = unary("square", "`x * x`.")
tan = unary("tan", "The tangent.")
tanh = unary("tanh", "The hyperbolic tangent.")
trunc = unary("trunc", "Rounds towards zero.")

add = binary("add", "The sum.")
atan2 = binary("atan2", "The angle of the point whose y is the first and whose x is the second.")
bitwise_and = binary("bitwise_and", "The bits that both have.")
bitwise_left_shift = binary("bitwise_left_shift", "Moves the bits up.")
bitwise_or = binary("bitwise_or", "The bits that either has.")
bitwise_right_shift = binary("bitwise_right_shift", "Moves the bits down, keeping the sign.")
bitwise_xor = binary("bitwise_xor", "The bits that just one has.")
copysign = binary("copysign", "The magnitude of the first with the sign of the second.")
divide = binary("divide", "The quotient, as a float.")
equal = binary("equal", "Whether they are equal.")
floor_divide = binary("floor_divide", "The quotient rounded down.")
greater = binary("greater", "Whether the first is greater.")
greater_equal = binary("greater_equal", "Whether the first is greater or they are equal.")
hypot = binary("hypot", "The root of the sum of the squares.")
less = binary("less", "Whether the first is less.")
less_equal = binary("less_equal", "Whether the first is less or they are equal.")
logaddexp = binary("logaddexp", "`log(exp(x1) + exp(x2))`, without overflow.")
logical_and = binary("logical_and", "Whether both are true.")
logical_or = binary("logical_or", "Whether either is true.")
logical_xor = binary("logical_xor", "Whether just one is true.")
maximum = binary("maximum", "The greater, or NaN if either is.")
minimum = binary("minimum", "The lesser, or NaN if either is.")
multiply = binary("multiply", "The product.")
nextafter = binary("nextafter", "The float beside the first, on the side of the second.")
not_equal = binary("not_equal", "Whether they differ.")
pow = binary("pow", "The first to the power of the second.")
remainder = binary("remainder", "The remainder with the divisor's sign.")
subtract = binary("subtract", "The difference.")


@checked
def where(condition: Operand, x1: Operand, x2: Operand, /) -> Array:
    """`x1` where the condition is true, and `x2` elsewhere."""
    return ops.select((condition, x1, x2))


@checked
def clip(x: Operand, /, min: Operand | None = None, max: Operand | None = None) -> Array:
    """Moves each element into the bounds that are given. It keeps its dtype, and a NaN anywhere gives NaN."""
    return ops.clip([x, *(bound for bound in (min, max) if bound is not None)], min is not None)


@checked
def real(x: Operand, /) -> Array:
    """`x` itself, since no dtype is complex."""
    return ops.copy(x)


@checked
def conj(x: Operand, /) -> Array:
    """`x` itself, since no dtype is complex."""
    return ops.copy(x)


@checked
def imag(x: Operand, /) -> Array:
    """Zeros, since no dtype is complex."""
    return zeros_like(x)
