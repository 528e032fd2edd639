"""The devices that arrays are on, and the standard's questions about them."""

import functools
from dataclasses import dataclass
from typing import Any

from numpy.typing import DTypeLike

from . import _commands, _dtypes, _native, _options
from ._errors import checked
from ._tree import flatten
from ._typing import Device

__all__ = ["Counts", "__array_namespace_info__", "counts", "evaluate", "open_device"]

_STANDARD = ["bool", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)), "float32", "float64"]


@dataclass(frozen=True)
class Counts:
    """What a device has done for its arrays. `interpreted` are those of the `evaluations` that needed no kernel."""

    evaluations: int
    interpreted: int
    launches: int
    compiles: int


@checked
def counts(device: Device | None = None) -> Counts:
    """What a device has done for its arrays so far."""
    return Counts(*_native.counts(device))


@checked
def open_device(
    device: Device,
    *,
    threads: int | None = None,
    records: _options.Path | None = None,
    timeout: float | None = None,
    isolate: bool | None = None,
    secret_file: _options.Path | None = None,
) -> str:
    """Opens a device for arrays with these options of `load`, and gives its name. It must precede its first array."""
    options = _options.Options(
        threads=threads, records=records, timeout=timeout, isolate=isolate, secret_file=secret_file
    )
    return _native.open_device(str(device), _options.native(options))


@checked
def evaluate(*arrays: object) -> None:
    """Computes arrays together, and waits until their devices are done. They may be in tuples, lists and dicts."""
    is_one = len(arrays) == 1 and type(arrays[0]) is _native.Array
    _native.evaluate(arrays if is_one else [leaf for leaf in flatten(arrays)[0] if isinstance(leaf, _native.Array)])


@functools.cache
def _present() -> tuple[str, ...]:
    return tuple(found.id for found in _commands.devices())


class NamespaceInfo:
    """What the array API standard lets a program ask about the namespace."""

    def capabilities(self) -> dict[str, Any]:
        """Shapes that depend on data are allowed, outside `jit`."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 16}

    @checked
    def default_device(self) -> str:
        """The one that TENSMITH_DEVICE names, or else the fastest."""
        return _native.device_name(None)

    @checked
    def devices(self) -> tuple[str, ...]:
        """This machine's, and the default."""
        return tuple(dict.fromkeys([*_present(), self.default_device()]))

    def default_dtypes(self, *, device: Device | None = None) -> dict[str, _dtypes.DType]:
        """They are the same on every device."""
        return {"real floating": _dtypes.float32, "integral": _dtypes.int64, "indexing": _dtypes.int64}

    @checked
    def dtypes(
        self, *, device: Device | None = None, kind: DTypeLike | tuple[DTypeLike, ...] | None = None
    ) -> dict[str, _dtypes.DType]:
        """Those of the standard's that a device has, by name."""
        names = _STANDARD if _native.has_float64(device) else _STANDARD[:-1]
        return {name: _dtypes.dtype_of(name) for name in names if kind is None or _dtypes.isdtype(name, kind)}


def __array_namespace_info__() -> NamespaceInfo:
    """What the array API standard lets a program ask about the namespace."""
    return NamespaceInfo()
