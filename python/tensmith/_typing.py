"""Names for what the namespace's functions take."""

from collections.abc import Sequence
from typing import TypeAlias

from numpy.typing import ArrayLike

from ._commands import DeviceInfo
from ._native import Array, Size

# Anything but an Array goes to the device of the arrays beside it. A Python number takes their dtype too.
Operand: TypeAlias = Array | Size | ArrayLike
Device: TypeAlias = str | DeviceInfo
Extent: TypeAlias = int | Size
Shape: TypeAlias = Extent | Sequence[Extent]
Axes: TypeAlias = int | Sequence[int]
# What a reduction runs over: some of an array's axes, None for all of them, or indices from `axis`.
Over: TypeAlias = Axes | Array | Sequence[Array] | None
