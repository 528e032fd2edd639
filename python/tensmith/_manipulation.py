"""Functions that only move elements."""

from collections.abc import Sequence
from typing import Any

from ._creation import as_array
from ._errors import UsageError, checked
from ._native import Array, Size, facts, many, ops
from ._typing import Axes, Extent, Operand, Shape

__all__ = [
    "broadcast_arrays",
    "broadcast_shapes",
    "broadcast_to",
    "concat",
    "expand_dims",
    "flip",
    "matrix_transpose",
    "moveaxis",
    "permute_dims",
    "repeat",
    "reshape",
    "roll",
    "squeeze",
    "stack",
    "take",
    "take_along_axis",
    "tile",
    "unstack",
]


def flat(x: Operand) -> Array:
    x = as_array(x)
    return ops.reshape(x, x.size)


@checked
def broadcast_arrays(*arrays: Operand) -> tuple[Array, ...]:
    """Each of them, broadcast to the shape that they have in common."""
    return many.broadcast_arrays(arrays)


@checked
def broadcast_shapes(*shapes: Shape) -> tuple[Any, ...]:
    """The shape that all of these broadcast to."""
    return tuple(facts.broadcast_shapes(shapes))


@checked
def broadcast_to(x: Operand, /, shape: Shape) -> Array:
    """Repeats it to fill that shape."""
    return ops.broadcast_to(x, shape)


@checked
def concat(arrays: Sequence[Operand], /, *, axis: int | None = 0) -> Array:
    """The arrays end to end along an axis. With None, they are flattened first."""
    return ops.concat([flat(x) for x in arrays], 0) if axis is None else ops.concat(arrays, axis)


@checked
def expand_dims(x: Operand, /, axis: Axes = 0) -> Array:
    """Adds axes of one, at these places of the result."""
    return ops.expand_dims(x, axis)


@checked
def flip(x: Operand, /, *, axis: Axes | None = None) -> Array:
    """Reverses these axes, or all of them."""
    return ops.flip(x, axis)


@checked
def matrix_transpose(x: Operand, /) -> Array:
    """Its last two axes the other way round."""
    return ops.matrix_transpose(x)


@checked
def moveaxis(x: Operand, source: Axes, destination: Axes, /) -> Array:
    """Puts each of the axes `source` at its place in `destination`. The others keep their order."""
    return ops.moveaxis(x, source, destination)


@checked
def permute_dims(x: Operand, /, axes: Sequence[int]) -> Array:
    """Axis `i` of the result is axis `axes[i]` of `x`."""
    return ops.permute_dims(x, axes)


@checked
def repeat(x: Operand, repeats: Operand, /, *, axis: int | None = None) -> Array:
    """Each element that many times in a row: one count for all, or an array of them. With no axis, it is flattened."""
    x = flat(x) if axis is None else x
    return (
        ops.repeat(x, repeats, axis or 0)
        if isinstance(repeats, int | Size)
        else ops.repeat_each((x, repeats), axis or 0)
    )


@checked
def reshape(x: Operand, /, shape: Shape, *, copy: bool | None = None) -> Array:
    """The same elements in row-major order. One extent may be -1. No array is a view, whatever `copy` says."""
    return ops.reshape(ops.copy(x) if copy else x, shape)


@checked
def roll(x: Operand, /, shift: int | Sequence[int], *, axis: Axes | None = None) -> Array:
    """Moves the elements along axes, or along the flattened array. Those that leave one end enter at the other."""
    x = as_array(x)
    axes = [0] if axis is None else list(axis) if isinstance(axis, Sequence) else [axis]
    shifts = list(shift) if isinstance(shift, Sequence) else [shift] * len(axes)
    if len(shifts) != len(axes):
        raise UsageError(f"roll got {len(shifts)} shifts for {len(axes)} axes")
    rolled = flat(x) if axis is None else x
    for by, along in zip(shifts, axes, strict=True):
        rolled = ops.roll(rolled, by, along)
    return ops.reshape(rolled, x.shape)


@checked
def squeeze(x: Operand, /, axis: Axes) -> Array:
    """Removes these axes, each of which has one element."""
    return ops.squeeze(x, axis)


@checked
def stack(arrays: Sequence[Operand], /, *, axis: int = 0) -> Array:
    """Arrays of one shape, side by side along a new axis."""
    return ops.stack(arrays, axis)


@checked
def take(x: Operand, indices: Operand, /, *, axis: int | None = None) -> Array:
    """The slices at these positions of an axis. With no axis, it is flattened first."""
    return ops.take((flat(x) if axis is None else x, indices), axis or 0)


@checked
def take_along_axis(x: Operand, indices: Operand, /, *, axis: int = -1) -> Array:
    """For each of `indices`, the element at its own place on the other axes, and at its value on this one."""
    return ops.take_along_axis((x, indices), axis)


@checked
def tile(x: Operand, repetitions: Sequence[Extent], /) -> Array:
    """Repeats the whole array that many times along each of the last axes, adding axes if there are too few."""
    return ops.tile(x, repetitions)


@checked
def unstack(x: Operand, /, *, axis: int = 0) -> tuple[Array, ...]:
    """Each slice along an axis, without that axis."""
    return many.unstack(x, axis)
