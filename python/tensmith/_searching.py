"""Sorting, searching and sets. NaN sorts last, and positions are int64.

`nonzero` and the `unique` functions have shapes that depend on the data, so they compute it at once.
"""

from typing import Literal, NamedTuple

from ._errors import UsageError, checked
from ._native import Array, facts, many, ops
from ._typing import Extent, Operand

__all__ = [
    "argmax",
    "argmin",
    "argsort",
    "isin",
    "nonzero",
    "searchsorted",
    "sort",
    "top_k",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
]


class TopK(NamedTuple):
    values: Array
    indices: Array


class UniqueAll(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCounts(NamedTuple):
    values: Array
    counts: Array


class UniqueInverse(NamedTuple):
    values: Array
    inverse_indices: Array


@checked
def argmax(x: Operand, /, *, axis: int | None = None, keepdims: bool = False) -> Array:
    """The position of the first greatest element along an axis, or with none in row-major order. A NaN wins."""
    return ops.argmax(x, axis, keepdims)


@checked
def argmin(x: Operand, /, *, axis: int | None = None, keepdims: bool = False) -> Array:
    """The position of the first least element along an axis, or with none in row-major order. A NaN wins."""
    return ops.argmin(x, axis, keepdims)


@checked
def sort(x: Operand, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Array:
    """The elements in order along an axis. It is always stable."""
    return ops.sort(x, axis, descending)


@checked
def argsort(x: Operand, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Array:
    """The positions that sort an axis. Equal elements always keep their order."""
    return ops.argsort(x, axis, descending)


@checked
def top_k(x: Operand, k: Extent, /, *, axis: int = -1, largest: bool = True) -> TopK:
    """The `k` greatest or least elements along an axis, best first, and their positions."""
    return TopK(*many.top_k(x, k, axis, largest))


@checked
def searchsorted(
    x1: Operand, x2: Operand, /, *, side: Literal["left", "right"] = "left", sorter: Operand | None = None
) -> Array:
    """Where each of `x2` would go in the vector `x1`, which must be rising, or be so in the order of `sorter`."""
    if side not in ("left", "right"):
        raise UsageError(f'the side is {side!r}; expected "left" or "right"')
    return ops.searchsorted((x1 if sorter is None else ops.take((x1, sorter), 0), x2), side == "right")


@checked
def nonzero(x: Operand, /) -> tuple[Array, ...]:
    """For each axis, the positions of the elements that are not zero, in row-major order."""
    return many.nonzero(x)


@checked
def isin(x1: Operand, x2: Operand, /, *, invert: bool = False) -> Array:
    """Whether each element of `x1` equals some element of `x2`, or with `invert` none."""
    if isinstance(x1, Array) and isinstance(x2, int | float):
        x2 = ops.full((), x2, facts.result_type([x1, x2]), x1.device)
    elif isinstance(x2, Array) and isinstance(x1, int | float):
        x1 = ops.full((), x1, facts.result_type([x1, x2]), x2.device)
    found = ops.isin((x1, x2))
    return ~found if invert else found


@checked
def unique_values(x: Operand, /) -> Array:
    """The distinct elements, rising. Each NaN is distinct, and the two zeros are not."""
    return many.unique(x, False, False, False)[0]


@checked
def unique_counts(x: Operand, /) -> UniqueCounts:
    """The distinct elements, and how often each occurs."""
    return UniqueCounts(*many.unique(x, False, False, True))


@checked
def unique_inverse(x: Operand, /) -> UniqueInverse:
    """The distinct elements, and for each element of `x` its position among them."""
    return UniqueInverse(*many.unique(x, False, True, False))


@checked
def unique_all(x: Operand, /) -> UniqueAll:
    """The distinct elements, where each first occurs, each element's position among them, and their counts."""
    return UniqueAll(*many.unique(x, True, True, True))
