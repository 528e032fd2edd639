"""Dtypes, which are NumPy's own objects, and the functions about them."""

import builtins
import importlib
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from ._errors import ArgumentTypeError, UsageError, checked
from ._host import dtype_name, numpy_dtype
from ._native import Array, Size, facts, ops

__all__ = [
    "bool",
    "can_cast",
    "finfo",
    "float16",
    "float32",
    "float64",
    "iinfo",
    "int8",
    "int16",
    "int32",
    "int64",
    "isdtype",
    "result_type",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]

DType: TypeAlias = np.dtype[Any]

bool = np.dtype(np.bool_)
int8, int16, int32, int64 = np.dtype("i1"), np.dtype("i2"), np.dtype("i4"), np.dtype("i8")
uint8, uint16, uint32, uint64 = np.dtype("u1"), np.dtype("u2"), np.dtype("u4"), np.dtype("u8")
float16, float32, float64 = np.dtype("f2"), np.dtype("f4"), np.dtype("f8")

# As NumPy's letters for kinds.
_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "",
    "numeric": "iuf",
}


@dataclass(frozen=True)
class FloatInfo:
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


@dataclass(frozen=True)
class IntegerInfo:
    bits: int
    max: int
    min: int
    dtype: DType


def name_of(dtype: DTypeLike | None) -> str:
    """The native module asks this about any spelling but NumPy's own object."""
    if dtype is None:
        raise ArgumentTypeError("expected a dtype, but got None")
    if dtype is float:
        return "float32"
    is_narrow = isinstance(dtype, str) and dtype.startswith(("bfloat", "float8_"))
    return dtype_name(numpy_dtype(str(dtype)) if is_narrow else np.dtype(dtype))


def dtype_of(value: Array | DTypeLike) -> DType:
    found: DType = facts.dtype(value.dtype if isinstance(value, Array | np.ndarray | np.generic) else value)
    return found


def _kind(dtype: DType) -> str:
    name = dtype_name(dtype)
    return "f" if "float" in name else "b" if name == "bool" else name[0]


def _limits(dtype: DType) -> Any:
    return np if dtype.isbuiltin == 1 else importlib.import_module("ml_dtypes")


@checked
def finfo(type: Array | DTypeLike, /) -> FloatInfo:
    """The limits of a floating-point dtype."""
    dtype = dtype_of(type)
    if _kind(dtype) != "f":
        raise ArgumentTypeError(f"finfo takes a floating-point dtype, not {dtype}")
    info = _limits(dtype).finfo(dtype)
    return FloatInfo(info.bits, float(info.eps), float(info.max), float(info.min), float(info.smallest_normal), dtype)


@checked
def iinfo(type: Array | DTypeLike, /) -> IntegerInfo:
    """The limits of an integer dtype."""
    dtype = dtype_of(type)
    if _kind(dtype) not in "iu":
        raise ArgumentTypeError(f"iinfo takes an integer dtype, not {dtype}")
    info = _limits(dtype).iinfo(dtype)
    return IntegerInfo(info.bits, int(info.max), int(info.min), dtype)


@checked
def isdtype(dtype: DTypeLike, kind: DTypeLike | tuple[DTypeLike, ...]) -> builtins.bool:
    """Whether it is that dtype, of that kind (such as "integral" or "real floating"), or any of a tuple of these."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if not isinstance(kind, str):
        return dtype_of(dtype) == dtype_of(kind)
    if kind not in _KINDS:
        raise UsageError(f"there is no kind {kind!r}; expected a dtype, or one of {', '.join(_KINDS)}")
    return _kind(dtype_of(dtype)) in _KINDS[kind]


@checked
def can_cast(from_: Array | DTypeLike, to: DTypeLike, /) -> builtins.bool:
    """Whether the first promotes to the second. Bools promote to any dtype, and integers to any float."""
    source, target = dtype_of(from_), dtype_of(to)
    if uint64 in (source, target) and "i" in (_kind(source), _kind(target)):
        return False
    return builtins.bool(facts.promote(source, target) == target)


@checked
def result_type(*arrays_and_dtypes: Array | DTypeLike | float) -> DType:
    """The dtype in which arrays, dtypes and Python numbers are combined."""

    def operand(value: Any) -> object:
        if isinstance(value, Array | Size | int | float):
            return value
        return ops.full((), 0, dtype_of(value), "reference")

    found: DType = facts.result_type([operand(value) for value in arrays_and_dtypes])
    return found
