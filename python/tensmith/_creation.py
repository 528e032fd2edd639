"""Arrays made from Python's data, from other libraries' arrays, and from numbers."""

import operator
import reprlib
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _dlpack, _native
from ._dtypes import dtype_of, float32
from ._errors import ArgumentTypeError, SharingError, UsageError, checked
from ._host import to_host
from ._native import Array, Size, facts, many, ops
from ._tree import MAX_DEPTH
from ._typing import Device, Extent, Operand, Shape

__all__ = [
    "arange",
    "asarray",
    "astype",
    "empty",
    "empty_like",
    "eye",
    "from_dlpack",
    "full",
    "full_like",
    "linspace",
    "meshgrid",
    "ones",
    "ones_like",
    "tril",
    "triu",
    "zeros",
    "zeros_like",
]


@checked
def asarray(
    obj: object, /, *, dtype: DTypeLike | None = None, device: Device | None = None, copy: bool | None = None
) -> Array:
    """An array of a number, nested lists, a buffer or another library's array.

    Python's floats become float32 and its integers int64. Anything else keeps its dtype.

    Another library's data is copied, so that it may be changed while operations on the array are pending. With
    `copy=False` it is shared instead, as by `from_dlpack`. An `Array` that needs no conversion is returned as it is,
    unless `copy` is true.
    """
    if isinstance(obj, Array):
        return _converted(obj, dtype, device, copy)
    is_python = isinstance(obj, int | float | list | tuple | Size) and not isinstance(obj, np.generic)
    if is_python and copy is False:
        raise SharingError(f"{type(obj).__name__} has no memory to share, so it cannot go with copy=False")
    if isinstance(obj, Size):
        return full((), obj, dtype=dtype, device=device)
    if hasattr(obj, "__dlpack__") and not isinstance(obj, np.ndarray):
        return _converted(from_dlpack(obj, device=device, copy=copy is not False), dtype, None, copy and None)
    first = _first_leaf(obj) if is_python else None
    if isinstance(obj, list | tuple) and (isinstance(first, Array | Size) or Array in map(type, obj)):
        home = device or next((leaf.device for leaf in (first, *obj) if isinstance(leaf, Array)), None)
        return ops.stack([asarray(part, dtype=dtype, device=home) for part in obj], 0)

    # NumPy's own errors for numbers that do not fit are the ones that users know.
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.asarray(obj, None if dtype is None or copy is False else dtype_of(dtype))
        if dtype is None and is_python and values.dtype == "f8" and not isinstance(first, np.ndarray | np.generic):
            values = values.astype(float32)
    if values.dtype.kind in "OSU" and not isinstance(obj, np.ndarray):
        raise ArgumentTypeError(f"expected an array, or real numbers that fit 64 bits, but got {reprlib.repr(obj)}")
    if copy is False:
        return _converted(_shared(values, obj, device), dtype, None, False)
    if values.ndim == 0 and values.dtype.kind in "biuf":
        return ops.full((), values.item(), values.dtype, device)
    return _native.upload(to_host(values), device)


def _first_leaf(obj: Any) -> object:
    for _ in range(MAX_DEPTH):
        if not isinstance(obj, list | tuple) or not obj:
            break
        obj = obj[0]
    return obj


def _shared(values: NDArray[Any], obj: object, device: Device | None) -> Array:
    if values.flags.owndata and values is not obj:
        raise SharingError(f"{type(obj).__name__} has no memory to share, so it cannot go with copy=False")
    return from_dlpack(values, device=device, copy=False)


def _converted(x: Array, dtype: DTypeLike | None, device: Device | None, copy: bool | None) -> Array:
    moves = device is not None and _native.device_name(device) != x.device
    converts = dtype is not None and dtype_of(dtype) != x.dtype
    if copy is False and (moves or converts):
        raise SharingError("another dtype or device needs a copy, so it cannot go with copy=False")
    # An array that stands for a number has no dtype to keep until it is given one.
    if converts or (dtype is not None and facts.result_type([x]) != x.dtype):
        x = ops.astype(x, dtype)
    if moves:
        return ops.to_device(ops.copy(x), device)
    return ops.copy(x) if copy else x


def adopt(value: object, device: Device | None) -> Array | None:
    """The native module asks this about an operand that is neither an Array nor a Python number."""
    if isinstance(value, list | tuple) or hasattr(value, "__array__") or hasattr(value, "__dlpack__"):
        return asarray(value, device=device)
    return None


def as_array(x: Operand) -> Array:
    return x if isinstance(x, Array) else asarray(x)


@checked
def from_dlpack(x: object, /, *, device: Device | None = None, copy: bool | None = None) -> Array:
    """An array of another library's tensor, on the same device unless another is named.

    A dense, row-major tensor on the CPU or on CUDA is shared, unless `copy` is true. The array then sees what that
    library writes, and so an operation on it is computed at once and not left pending. Tensmith never writes there.
    """
    if isinstance(x, Array):
        return _converted(x, None, device, copy)
    array, is_shared = _dlpack.receive(x, device)
    if copy is False and not is_shared:
        cause = "the tensor cannot be shared, so it cannot go with copy=False"
        raise SharingError(cause, "it must be dense, row-major and aligned, and the device must be its own")
    return _converted(array, None, device, copy)


@checked
def astype(x: Operand, dtype: DTypeLike, /, *, copy: bool = True, device: Device | None = None) -> Array:
    """The same values in another dtype. Floats are truncated to integers, and integers wrap."""
    converted = _converted(as_array(x), dtype_of(dtype), device, copy or None)
    return ops.astype(converted, dtype) if converted._is_traced else converted


@checked
def full(shape: Shape, fill_value: Operand, *, dtype: DTypeLike | None = None, device: Device | None = None) -> Array:
    """Every element is `fill_value`, whose dtype is the default."""
    if not isinstance(fill_value, int | float | Size):
        fill_value = asarray(fill_value, device=device)
        device = fill_value.device
    return ops.full(shape, fill_value, facts.result_type([fill_value]) if dtype is None else dtype, device)


@checked
def zeros(shape: Shape, *, dtype: DTypeLike | None = None, device: Device | None = None) -> Array:
    """Every element is zero. The default dtype is float32."""
    return ops.full(shape, 0, float32 if dtype is None else dtype, device)


@checked
def ones(shape: Shape, *, dtype: DTypeLike | None = None, device: Device | None = None) -> Array:
    """Every element is one. The default dtype is float32."""
    return ops.full(shape, 1, float32 if dtype is None else dtype, device)


@checked
def empty(shape: Shape, *, dtype: DTypeLike | None = None, device: Device | None = None) -> Array:
    """The same as `zeros`, which costs nothing until it is needed."""
    return zeros(shape, dtype=dtype, device=device)


@checked
def full_like(
    x: Operand, /, fill_value: Operand, *, dtype: DTypeLike | None = None, device: Device | None = None
) -> Array:
    """`full` with the shape of `x`, and by default its dtype and device."""
    x = as_array(x)
    dtype = facts.result_type([x]) if dtype is None else dtype
    return full(x.shape, fill_value, dtype=dtype, device=device or x.device)


@checked
def zeros_like(x: Operand, /, *, dtype: DTypeLike | None = None, device: Device | None = None) -> Array:
    """Zeros with the shape of `x`, and by default its dtype and device."""
    x = as_array(x)
    return ops.full(x.shape, 0, facts.result_type([x]) if dtype is None else dtype, device or x.device)


@checked
def ones_like(x: Operand, /, *, dtype: DTypeLike | None = None, device: Device | None = None) -> Array:
    """Ones with the shape of `x`, and by default its dtype and device."""
    return full_like(x, 1, dtype=dtype, device=device)


@checked
def empty_like(x: Operand, /, *, dtype: DTypeLike | None = None, device: Device | None = None) -> Array:
    """The same as `zeros_like`."""
    return zeros_like(x, dtype=dtype, device=device)


@checked
def arange(
    start: float | Size,
    /,
    stop: float | Size | None = None,
    step: float = 1,
    *,
    dtype: DTypeLike | None = None,
    device: Device | None = None,
) -> Array:
    """From `start` in steps of `step`, up to but not including `stop`. One number alone is the stop."""
    if stop is None:
        start, stop = 0, start
    if not isinstance(start, Size) and not isinstance(stop, Size):
        return ops.arange(start, stop, step, dtype, device)
    if isinstance(start, float) or isinstance(stop, float) or not isinstance(step, int) or step <= 0:
        raise UsageError("a range with a named size takes integers, and a step above zero")
    return _converted(ops.iota((stop - start + (step - 1)) // step, device) * step + start, dtype, None, None)


@checked
def linspace(
    start: float,
    stop: float,
    /,
    num: int,
    *,
    dtype: DTypeLike | None = None,
    device: Device | None = None,
    endpoint: bool = True,
) -> Array:
    """`num` evenly spaced numbers from `start`. With `endpoint` the last is `stop`, and without it the next is."""
    return ops.linspace(start, stop, num, endpoint, float32 if dtype is None else dtype, device)


@checked
def eye(
    n_rows: Extent,
    n_cols: Extent | None = None,
    /,
    *,
    k: int = 0,
    dtype: DTypeLike | None = None,
    device: Device | None = None,
) -> Array:
    """A matrix with ones on the diagonal that lies `k` above the main one, and zeros elsewhere."""
    columns = n_rows if n_cols is None else n_cols
    return ops.eye(n_rows, columns, _diagonal(k), float32 if dtype is None else dtype, device)


def _diagonal(k: int) -> int:
    """Those that lie beyond any matrix are all alike."""
    return max(-(1 << 62), min(operator.index(k), 1 << 62))


@checked
def tril(x: Operand, /, *, k: int = 0) -> Array:
    """Zeroes what lies above the diagonal `k` of the last two axes."""
    return ops.tril(x, _diagonal(k))


@checked
def triu(x: Operand, /, *, k: int = 0) -> Array:
    """Zeroes what lies below the diagonal `k` of the last two axes."""
    return ops.triu(x, _diagonal(k))


@checked
def meshgrid(*arrays: Operand, indexing: Literal["xy", "ij"] = "xy") -> tuple[Array, ...]:
    """Each vector repeated over the grid that they span. With "xy", the first two axes change places."""
    if indexing not in ("xy", "ij"):
        raise UsageError(f'indexing is {indexing!r}; expected "xy" or "ij"')
    return many.meshgrid(arrays, indexing == "xy")
