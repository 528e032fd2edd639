"""Tensor expressions: an array that is given by a formula for one element."""

from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import DTypeLike

from ._creation import asarray
from ._errors import ArgumentTypeError, UsageError, checked
from ._native import Array, Size, expressions, is_expression, ops
from ._typing import Device, Extent, Operand, Shape

__all__ = ["axis", "compute"]


@checked
def axis(extent: Extent, /) -> Array:
    """A new index that runs from zero up to but not including `extent`, for a reduction inside `compute`.

    It is the `axis` of `sum`, `prod`, `min`, `max`, `mean`, `all`, `any` or `count_nonzero`, alone or in a tuple.
    """
    return expressions.axis(extent)


@checked
def compute(
    shape: Shape, element: Callable[..., Operand], /, *, dtype: DTypeLike | None = None, device: Device | None = None
) -> Array:
    """The array whose element at each index is `element(*index)`. The function is called once, with symbolic indices.

    It may do arithmetic on them, index arrays with one integer for each axis, call any elementwise function, choose
    with `where`, and reduce over an `axis`. A computed position never counts from the end: one outside the array is an
    error, unless a `where` discards what was read.

    The result is lazy, and fuses, tunes and differentiates like any other. By default it is on the device of the arrays
    that it reads.
    """
    if not callable(element):
        raise ArgumentTypeError(f"compute takes a function of the indices, but got {type(element).__name__}")
    axes = [expressions.axis(extent) for extent in (shape if isinstance(shape, Sequence) else [shape])]
    # `i += 1` changes the object that it is applied to.
    value: Any = element(*map(ops.copy, axes))
    if isinstance(value, int | float | Size) or (type(value) is not Array and getattr(value, "ndim", None) == 0):
        value = asarray(value, dtype=dtype, device=device)
    if type(value) is not Array:
        raise ArgumentTypeError(f"the function of a compute must give one element, not {type(value).__name__}")
    return asarray(expressions.tabulate(value, axes, device), dtype=dtype, device=device)


def names_indices(axes: object) -> bool:
    """Whether the `axis` of a reduction holds indices of an expression, and not the numbers of an array's axes."""
    return any(map(is_expression, axes)) if isinstance(axes, tuple | list) else is_expression(axes)


def reduce_over(name: str, x: Operand, axes: Any, keepdims: bool) -> Array:
    if keepdims:
        raise UsageError("an element of a compute has no axes to keep")
    if name in ("all", "any", "count_nonzero"):
        name, x = {"all": "min", "any": "max", "count_nonzero": "sum"}[name], ops.astype(x, "bool")
    if name not in ("sum", "prod", "min", "max", "mean"):
        raise UsageError("this reduction cannot run over an index of a compute", "write it with sum, min or max")
    result: Array = getattr(expressions, name)(x, axes)
    return result
