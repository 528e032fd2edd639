"""The methods of `Array` that need not be native. Importing this adds them to it."""

import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _creation, _dlpack, _kernels, _native
from ._commands import Tuning
from ._errors import InputError, SharingError, UsageError, checked
from ._host import from_host
from ._native import Array, Size, ops
from ._typing import Device, Shape

__all__ = ["Array", "Size"]

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")

Method = TypeVar("Method", bound=Callable[..., Any])


def _method(function: Method) -> Method:
    function.__qualname__ = f"Array.{function.__name__}"
    setattr(Array, function.__name__, checked(function))
    return function


def _property(function: Method) -> Method:
    setattr(Array, function.__name__, property(checked(function)))
    return function


# So that NumPy leaves `ndarray + Array` to us.
Array.__array_priority__ = 100


@_method
def numpy(self: Array) -> NDArray[Any]:
    """Its elements in NumPy. On the CPU that shares its memory and is read-only; `numpy.array(x)` always copies."""
    return from_host(self._host())


@_method
def tolist(self: Array) -> Any:
    """Its elements as nested lists of Python numbers."""
    return self.numpy().tolist()


@_method
def astype(self: Array, dtype: DTypeLike, /) -> Array:
    """The same values in another dtype."""
    return _creation.astype(self, dtype)


@_method
def reshape(self: Array, /, *shape: Shape) -> Array:
    """The same elements in another shape, given as a tuple or as several extents."""
    return ops.reshape(self, shape[0] if len(shape) == 1 else shape)


@_method
def to_device(self: Array, device: Device, /, *, stream: None = None) -> Array:
    """The same value on another device, by way of the host."""
    if stream is not None:
        raise UsageError("to_device takes no stream")
    return _creation.asarray(self, device=device)


@_method
def source(self: Array, *, target: str | None = None) -> str:
    """The generated source of the kernels that would compute it, for its device or another target."""
    return _kernels.source(self, target)


@_method
def inspect(self: Array, *, target: str | None = None) -> dict[str, Any]:
    """The graph, kernels and memory plan that would compute it, as `tensmith.inspect` gives a model's."""
    return _kernels.report(self, target)


@_method
def knobs(self: Array) -> list[_kernels.Knobs]:
    """What `with_schedule` may pin in each of the kernels that would compute it."""
    return _kernels.knobs(self)


@_method
def with_schedule(self: Array, /, **knobs: int) -> Array:
    """The same value, computed with these parameters in each kernel that takes them all."""
    return _native.with_schedule(self, knobs)


@_method
def tune(self: Array, *, budget: float = 60.0) -> Tuning:
    """Searches for faster schedules of the kernels that would compute it, as `tensmith.tune` does."""
    return _kernels.tune(self, [], budget)


@_property
def T(self: Array) -> Array:
    """A matrix's transpose."""
    if self.ndim != 2:
        raise InputError(f"T takes a matrix, not the shape {self.shape}", "use mT, or permute_dims")
    return ops.matrix_transpose(self)


@_property
def mT(self: Array) -> Array:
    """Its last two axes the other way round."""
    return ops.matrix_transpose(self)


def _check_constant(x: Array, taker: str) -> None:
    if x._is_traced and x.dtype.kind not in "biu":
        cause = f"{taker} was given an array that is being differentiated, and no gradient can pass through {taker}"
        raise UsageError(cause, "use tensmith's functions, or call numpy() to take the values as constants")


@_method
def __array__(self: Array, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
    values = from_host(self._host())
    _check_constant(self, "NumPy")
    is_fresh = values.flags.writeable
    if copy is False and (is_fresh or (dtype is not None and values.dtype != dtype)):
        raise SharingError(f"NumPy needs a copy of this array on {self.device}, so it cannot go with copy=False")
    return values.astype(values.dtype if dtype is None else dtype, copy=bool(copy) and not is_fresh)


@_method
def __array_namespace__(self: Array, /, *, api_version: str | None = None) -> ModuleType:
    if api_version is not None and api_version not in API_VERSIONS:
        raise UsageError(f"the array API has no version {api_version!r} here; expected {', '.join(API_VERSIONS)}")
    return sys.modules["tensmith"]


@_method
def __dlpack__(
    self: Array,
    /,
    *,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[Any, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """A capsule that shares its memory on the CPU and on CUDA, and elsewhere holds a copy on the host.

    Shared memory is marked read-only. A library that writes it anyway changes this array, its copies and what is
    pending on them.
    """
    capsule = _dlpack.offer(self, stream, max_version, dl_device, copy)
    _check_constant(self, "DLPack")
    return capsule


@_method
def __dlpack_device__(self: Array, /) -> tuple[int, int]:
    return _native.dlpack_place(self.device)[0]


@_method
def __complex__(self: Array, /) -> complex:
    return complex(self.item())


@_method
def __iter__(self: Array) -> Iterator[Array]:
    rows = range(len(self))
    # Otherwise each row would compute what is pending afresh.
    _native.evaluate([self])
    return (self[row] for row in rows)


@_method
def __contains__(self: Array, value: Any) -> bool:
    return bool(ops.any(self == value, None, False))


@_method
def __repr__(self: Array) -> str:
    if _native.is_expression(self):
        return f"Array(element of a compute, dtype={self.dtype})"
    if self._is_traced:
        return f"Array(traced, shape={self.shape}, dtype={self.dtype}, device={self.device!r})"
    values = np.array2string(self.numpy(), separator=", ", prefix="Array(")
    shape = f", shape={self.shape}" if self.size == 0 or "..." in values else ""
    return f"Array({values}{shape}, dtype={self.dtype}, device={self.device!r})"


@_method
def __str__(self: Array) -> str:
    return repr(self) if self._is_traced or _native.is_expression(self) else str(self.numpy())


@_method
def __format__(self: Array, spec: str) -> str:
    return format(self.item(), spec) if spec else str(self)


@_method
def __copy__(self: Array) -> Array:
    return ops.copy(self)


@_method
def __deepcopy__(self: Array, memo: object) -> Array:
    return ops.copy(self)


@_method
def __reduce__(self: Array) -> tuple[Any, ...]:
    return _restore, (self.numpy(), self.device)


def _restore(values: NDArray[Any], device: str) -> Array:
    return _creation.asarray(values, device=device)
