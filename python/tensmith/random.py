"""Seeded random arrays, made on the device, under the names of NumPy's generator. The numbers are not NumPy's."""

import operator
import os

from numpy.typing import DTypeLike

from . import _native
from ._creation import asarray
from ._dtypes import float32, int64, uint64
from ._errors import checked
from ._manipulation import broadcast_shapes
from ._native import Array, Size, ops
from ._typing import Device, Extent, Operand, Shape

__all__ = ["Generator", "default_rng"]


class Generator:
    """A source of random arrays. Each depends only on the seed, its shape, and how many were drawn before it.

    Every device gives the same integers and uniform floats. With no seed, the system gives one. A jitted function
    takes its seed as an argument, and makes the generator inside. A copy or a pickle goes on from the same place.
    """

    @checked
    def __init__(self, seed: int | Array | None = None, *, device: Device | None = None) -> None:
        if not isinstance(seed, Array):
            seed = ops.full((), int.from_bytes(os.urandom(8)) if seed is None else operator.index(seed), uint64, device)
        self._device = seed.device if device is None else device
        self._seed = asarray(seed, device=self._device, copy=True)
        self._random = _native.Random(self._seed, 0)

    def __getstate__(self) -> tuple[Array, int]:
        return self._seed, self._random.position()

    def __setstate__(self, state: tuple[Array, int]) -> None:
        self._seed, self._device, self._random = state[0], state[0].device, _native.Random(*state)

    @checked
    def random(self, size: Shape = (), *, dtype: DTypeLike = float32) -> Array:
        """Floats from zero up to but not including one."""
        return self._random.uniform(size, dtype)

    @checked
    def uniform(
        self, low: Operand = 0.0, high: Operand = 1.0, size: Shape | None = None, *, dtype: DTypeLike = float32
    ) -> Array:
        """Floats between `low` and `high`. The default size is the shape that those broadcast to."""
        share = self._random.uniform(self._shape(size, low, high), dtype)
        return (1 - share) * low + share * high

    @checked
    def standard_normal(self, size: Shape = (), *, dtype: DTypeLike = float32) -> Array:
        """Floats with a mean of zero and a variance of one."""
        return self._random.normal(size, dtype)

    @checked
    def normal(
        self, loc: Operand = 0.0, scale: Operand = 1.0, size: Shape | None = None, *, dtype: DTypeLike = float32
    ) -> Array:
        """Floats with the mean `loc` and the standard deviation `scale`, by default in their common shape."""
        return self._random.normal(self._shape(size, loc, scale), dtype) * scale + loc

    @checked
    def integers(self, low: int, high: int | None = None, size: Shape = (), *, dtype: DTypeLike = int64) -> Array:
        """Integers from `low` up to but not including `high`. One number alone is `high`."""
        low, high = (0, low) if high is None else (low, high)
        return self._random.integers(low, high, size, dtype)

    @checked
    def permutation(self, x: Extent | Array) -> Array:
        """An array's rows, or the numbers below a length, in a random order."""
        if isinstance(x, int | Size) or getattr(x, "ndim", None) == 0:
            return self._random.permutation(x)
        x = asarray(x, device=self._device)
        return ops.take((x, self._random.permutation(x.shape[0])), 0)

    def _shape(self, size: Shape | None, *parameters: Operand) -> Shape:
        """Parameters that were larger than it would share one draw among several elements."""
        arrays = [each if isinstance(each, Array) else asarray(each, device=self._device) for each in parameters]
        if size is None:
            return broadcast_shapes(*(array.shape for array in arrays))
        for array in arrays:
            ops.broadcast_to(array, size)
        return size


def default_rng(seed: int | Array | None = None, *, device: Device | None = None) -> Generator:
    """A `Generator`."""
    return Generator(seed, device=device)
