"""Reductions, scans and products. A reduction with no axis takes all, and `keepdims` leaves them as axes of one."""

from collections.abc import Sequence

from numpy.typing import DTypeLike

from ._compute import names_indices, reduce_over
from ._creation import as_array
from ._errors import UsageError, checked
from ._manipulation import flat
from ._native import Array, ops
from ._typing import Axes, Operand, Over

__all__ = [
    "all",
    "any",
    "count_nonzero",
    "cumulative_prod",
    "cumulative_sum",
    "diff",
    "logsumexp",
    "matmul",
    "max",
    "mean",
    "min",
    "prod",
    "std",
    "sum",
    "tensordot",
    "var",
    "vecdot",
    "vector_norm",
]


def _cast(x: Operand, dtype: DTypeLike | None) -> Array:
    return as_array(x) if dtype is None else ops.astype(x, dtype)


def _reduce(name: str, x: Operand, axis: Over, keepdims: bool, *more: float) -> Array:
    if axis is not None and names_indices(axis):
        return reduce_over(name, x, axis, keepdims)
    return getattr(ops, name)(x, axis, keepdims, *more)  # type: ignore[no-any-return]


@checked
def sum(x: Operand, /, *, axis: Over = None, dtype: DTypeLike | None = None, keepdims: bool = False) -> Array:
    """The sum. By default, integers and bools are summed in 64 bits."""
    return _cast(_reduce("sum", _cast(x, dtype), axis, keepdims), dtype)


@checked
def prod(x: Operand, /, *, axis: Over = None, dtype: DTypeLike | None = None, keepdims: bool = False) -> Array:
    """The product. By default, integers and bools are multiplied in 64 bits."""
    return _cast(_reduce("prod", _cast(x, dtype), axis, keepdims), dtype)


@checked
def min(x: Operand, /, *, axis: Over = None, keepdims: bool = False) -> Array:
    """The least element, or NaN if there is one. The axes must not be empty."""
    return _reduce("min", x, axis, keepdims)


@checked
def max(x: Operand, /, *, axis: Over = None, keepdims: bool = False) -> Array:
    """The greatest element, or NaN if there is one. The axes must not be empty."""
    return _reduce("max", x, axis, keepdims)


@checked
def all(x: Operand, /, *, axis: Over = None, keepdims: bool = False) -> Array:
    """Whether no element is zero."""
    return _reduce("all", x, axis, keepdims)


@checked
def any(x: Operand, /, *, axis: Over = None, keepdims: bool = False) -> Array:
    """Whether some element is not zero."""
    return _reduce("any", x, axis, keepdims)


@checked
def count_nonzero(x: Operand, /, *, axis: Over = None, keepdims: bool = False) -> Array:
    """How many elements are not zero."""
    return _reduce("count_nonzero", x, axis, keepdims)


@checked
def mean(x: Operand, /, *, axis: Over = None, keepdims: bool = False) -> Array:
    """The mean, as a float."""
    return _reduce("mean", x, axis, keepdims)


@checked
def logsumexp(x: Operand, /, *, axis: Axes | None = None, keepdims: bool = False) -> Array:
    """The logarithm of the sum of the exponentials, without overflow."""
    return _reduce("logsumexp", x, axis, keepdims)


@checked
def var(x: Operand, /, *, axis: Axes | None = None, correction: float = 0.0, keepdims: bool = False) -> Array:
    """The sum of squared distances from the mean, over the count less `correction`."""
    return _reduce("var", x, axis, keepdims, correction)


@checked
def std(x: Operand, /, *, axis: Axes | None = None, correction: float = 0.0, keepdims: bool = False) -> Array:
    """The square root of `var`."""
    return _reduce("deviation", x, axis, keepdims, correction)


@checked
def vector_norm(x: Operand, /, *, axis: Axes | None = None, keepdims: bool = False, ord: float = 2) -> Array:
    """The `ord`th root of the sum of the magnitudes to that power. Infinite orders give the greatest and the least."""
    return _reduce("vector_norm", x, axis, keepdims, ord)


def _scanned(x: Operand, axis: int | None, dtype: DTypeLike | None) -> tuple[Array, int]:
    x = _cast(x, dtype)
    if axis is None and x.ndim > 1:
        raise UsageError(f"an array of shape {x.shape} needs an axis to run along")
    return (flat(x), 0) if axis is None else (x, axis)


@checked
def cumulative_sum(
    x: Operand, /, *, axis: int | None = None, dtype: DTypeLike | None = None, include_initial: bool = False
) -> Array:
    """Running sums along an axis, in the dtype of `sum`. With `include_initial`, a zero comes first."""
    return _cast(ops.cumulative_sum(*_scanned(x, axis, dtype), include_initial), dtype)


@checked
def cumulative_prod(
    x: Operand, /, *, axis: int | None = None, dtype: DTypeLike | None = None, include_initial: bool = False
) -> Array:
    """Running products along an axis, in the dtype of `prod`. With `include_initial`, a one comes first."""
    return _cast(ops.cumulative_prod(*_scanned(x, axis, dtype), include_initial), dtype)


@checked
def diff(
    x: Operand, /, *, axis: int = -1, n: int = 1, prepend: Operand | None = None, append: Operand | None = None
) -> Array:
    """Each element less the one before it along an axis, taken `n` times, after joining `prepend` and `append`."""
    if prepend is not None or append is not None:
        x = ops.concat([part for part in (prepend, x, append) if part is not None], axis)
    return ops.diff(x, n, axis)


@checked
def matmul(x1: Operand, x2: Operand, /) -> Array:
    """The matrix product. Leading axes broadcast, and a vector is a row on the left or a column on the right."""
    return ops.matmul((x1, x2))


@checked
def tensordot(x1: Operand, x2: Operand, /, *, axes: int | tuple[Sequence[int], Sequence[int]] = 2) -> Array:
    """Sums of products over pairs of axes: those listed, or that many last ones of `x1` and first ones of `x2`."""
    if isinstance(axes, Sequence):
        own, others = axes
        return ops.tensordot((x1, x2), own, others)
    if not 0 <= axes <= 64:
        raise UsageError(f"tensordot cannot sum over {axes} axes")
    return ops.tensordot((x1, x2), [*range(-axes, 0)], [*range(axes)])


@checked
def vecdot(x1: Operand, x2: Operand, /, *, axis: int = -1) -> Array:
    """Dot products along an axis. The other axes broadcast."""
    return ops.vecdot((x1, x2), axis)
