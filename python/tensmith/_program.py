"""Hand-written OpenCL C and CUDA C."""

import operator
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Literal, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._creation import asarray
from ._errors import ArgumentTypeError, UsageError, checked
from ._host import to_host
from ._native import Array
from ._sources import Source, files
from ._typing import Device

__all__ = ["Kernel", "Program", "image", "local", "sampler"]

Sizes = SupportsIndex | Sequence[SupportsIndex]


@dataclass(frozen=True)
class Special:
    """An argument that is neither an array nor a number."""

    kind: str
    content: object


class NoKernelError(UsageError, AttributeError, LookupError):
    """A program has no kernel of that name."""


@checked
def local(nbytes: SupportsIndex) -> Special:
    """Local memory of this many bytes for each group, as a kernel's argument.

    For CUDA it is the dynamic shared memory, and comes after the kernel's own arguments.
    """
    if (count := operator.index(nbytes)) < 0:
        raise UsageError(f"local memory cannot have {count} bytes")
    return Special("local", count)


@checked
def image(x: Array, /, *, normalized: bool = False) -> Special | Array:
    """An array as an image argument. If `normalized`, its 8 or 16-bit integers are read and written as fractions."""
    if not isinstance(x, Array):
        raise ArgumentTypeError(f"expected an Array, but got {type(x).__name__}")
    return Special("normalized", x) if normalized else x


@checked
def sampler(
    *, normalized: bool = False, linear: bool = False, edge: Literal["nearest", "zero", "repeat", "mirror"] = "nearest"
) -> Special:
    """A `sampler_t`: whether coordinates run from 0 to 1, whether texels are blended, and what lies outside."""
    return Special("sampler", (bool(normalized), bool(linear), edge))


def _sizes(name: str, sizes: Sizes) -> list[int]:
    try:
        extents = [operator.index(size) for size in (sizes if np.iterable(sizes) else [sizes])]
    except TypeError:
        raise ArgumentTypeError(f"{name} is {sizes!r}; expected one to three integers") from None
    if min(extents, default=0) < 0:
        raise UsageError(f"{name} is {sizes!r}, which has a negative extent")
    return extents


def _plain(array: NDArray[Any]) -> NDArray[Any]:
    """Records as a row of numbers if they are vectors, and else of bytes."""
    if not array.dtype.names:
        return array
    first, *others = (array.dtype[name] for name in array.dtype.names)
    is_vector = first.isbuiltin and others == [first] * len(others) and array.itemsize % first.itemsize == 0
    return array.ravel().view(first if is_vector else np.uint8)


class Kernel:
    """One kernel of a `Program`. Calling it launches it.

    `parameters` are as the compiler gives them. `max_group_size` is the most work-items in one of this kernel's groups,
    `required_group_size` is its `reqd_work_group_size` or None, and `max_local_bytes` is what `local` may ask for.
    """

    def __init__(self, native: _native.Kernel, device: str) -> None:
        name, parameters, self.max_group_size, required, self.max_local_bytes = native.describe()
        self.name: str = name
        self.parameters: tuple[str, ...] = tuple(parameters)
        self.required_group_size: tuple[int, ...] | None = None if required is None else tuple(required)
        self._native = native
        self._device = device

    @checked
    def __call__(
        self, *arguments: object, global_size: Sizes, local_size: Sizes | None = None, wait: bool = True
    ) -> None:
        """Checks the arguments against the parameters, and runs `global_size` work-items in groups of `local_size`.

        An array whose parameter is not const is written in place. Unless `wait`, the call returns once the kernel is
        queued, and a crash is the error of a later one.
        """
        sizes = _sizes("global_size", global_size), None if local_size is None else _sizes("local_size", local_size)
        uploads: dict[int, Array] = {}
        given = [self._sorted(position, argument, uploads) for position, argument in enumerate(arguments)]
        self._native.launch(given, *sizes, wait)
        for position, argument in enumerate(arguments if uploads else ()):
            if isinstance(argument, np.ndarray) and self._native.access(position)[1] and argument.flags.writeable:
                written = uploads[id(argument)].numpy()
                np.copyto(
                    argument,
                    (written.view(argument.dtype) if argument.dtype.names else written).reshape(argument.shape),
                )

    def _sorted(self, position: int, argument: object, uploads: dict[int, Array]) -> object:
        if type(argument) in (Array, int, float, bool, type(None)):
            return argument
        if isinstance(argument, Special):
            return argument.kind, argument.content
        if isinstance(argument, np.ndarray) and self._native.access(position)[0]:
            if id(argument) not in uploads:
                uploads[id(argument)] = asarray(_plain(argument), device=self._device, copy=True)
            return uploads[id(argument)]
        if isinstance(argument, np.ndarray | np.generic):
            return ("bytes", argument.tobytes()) if argument.dtype.names else ("typed", to_host(argument))
        if isinstance(argument, bytes | bytearray):
            return "bytes", bytes(argument)
        if isinstance(argument, tuple | list):
            return "vector", [lane.item() if isinstance(lane, np.generic) else lane for lane in argument]
        if isinstance(argument, SupportsIndex):
            return operator.index(argument)
        raise ArgumentTypeError(
            f"argument {position + 1} of kernel {self.name} is a {type(argument).__name__}; expected an array, a "
            "number, a tuple of numbers, bytes, None, or what `local`, `image` or `sampler` gives"
        )

    def __repr__(self) -> str:
        return f"<Kernel {self.name}({', '.join(self.parameters)}) on {self._device}>"


def _body(value: object) -> str:
    return "1" if value is None else str(int(value) if isinstance(value, bool | np.bool_) else value)


class Program:
    """OpenCL C or CUDA C, built for a device of that kind. Each kernel is an attribute, and is in `kernels`.

    `source` is text or a `pathlib.Path`, a list of those, or a dict of texts by name. They are compiled end to end, and
    an error gives the name and line of its own. `defines` are macros, and `options` go to the compiler. `instances` are
    CUDA templates to make kernels of, such as "scale<float>".
    """

    @checked
    def __init__(
        self,
        source: Source | Sequence[Source] | Mapping[str, Source],
        *,
        device: Device | None = None,
        defines: Mapping[str, object] | None = None,
        options: str | Iterable[str] = (),
        instances: Iterable[str] = (),
    ) -> None:
        if not isinstance(defines, Mapping | None):
            raise ArgumentTypeError(f"defines is a {type(defines).__name__}; expected a dict")
        self._recipe = (
            files(source),
            [(name, _body(value)) for name, value in (defines or {}).items()],
            shlex.split(options) if isinstance(options, str) else list(options),
            [instances] if isinstance(instances, str) else list(instances),
        )
        self._build(device)

    def _build(self, device: Device | None) -> None:
        self.device, built = _native.build_program(device, *self._recipe)
        kernels = [Kernel(native, self.device) for native in built]
        self.kernels: Mapping[str, Kernel] = MappingProxyType({kernel.name: kernel for kernel in kernels})

    def __getattr__(self, name: str) -> Kernel:
        kernels: Mapping[str, Kernel] = vars(self).get("kernels", {})
        if name not in kernels:
            raise NoKernelError(f"the program has no kernel {name!r}; it has {', '.join(kernels) or 'none'}")
        return kernels[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.kernels]

    def __getstate__(self) -> tuple[Any, str]:
        return self._recipe, self.device

    def __setstate__(self, state: tuple[Any, str]) -> None:
        self._recipe = state[0]
        self._build(state[1])

    def __repr__(self) -> str:
        return f"<Program of {', '.join(self.kernels) or 'no kernels'} on {self.device}>"
