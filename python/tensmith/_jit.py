"""Functions that are traced once for each signature, and compiled as a whole."""

import functools
import inspect
import os
import threading
import types
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, ParamSpec, TypeAlias, TypeVar, overload

from . import _kernels, _native
from ._commands import Tuning
from ._creation import adopt
from ._errors import ArgumentTypeError, UsageError, checked
from ._native import Array, Size, ops
from ._options import Path
from ._tree import Structure, flatten, paths, unflatten
from ._typing import Device

__all__ = ["Jitted", "jit"]

P = ParamSpec("P")
R = TypeVar("R")
Shapes: TypeAlias = Mapping[str | int, Sequence[str | Size | None]]

MAX_TRACES = 64
# The numbers that are passed as data, in the order that they are tried. The others are compiled in.
_AS_DATA: tuple[tuple[type, ...], ...] = ((int, float), (float,), ())
# Marks the place of an array among leaves.
_ARRAY = object()


def _filled(leaves: Sequence[Any], arrays: Sequence[Array]) -> list[Any]:
    rest = iter(arrays)
    return [next(rest) if leaf is _ARRAY else leaf for leaf in leaves]


@dataclass(frozen=True, slots=True)
class _Call:
    """A call's arguments, taken apart."""

    structure: Structure
    leaves: list[Any]
    arrays: list[Array]
    signature: _native.Signature

    def key(self) -> tuple[Any, ...]:
        # 1, 1.0 and True are equal, and so are the two zeros.
        fixed = [(type(leaf), repr(leaf) if type(leaf) is float else leaf) for leaf in self.leaves]
        return self.structure, self.signature, tuple(fixed)


@dataclass(frozen=True, slots=True)
class _Trace:
    traced: _native.Traced
    # Of the result.
    structure: Structure
    leaves: list[Any]


class Jitted(Generic[P, R]):
    """What `jit` gives. Its other methods take the arguments of a call too, and are about that call's kernels."""

    def __init__(
        self, function: Callable[P, R], shapes: Shapes, device: Device | None, schedule: dict[str, int]
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._given, self._schedule = function, (shapes, device), schedule
        self._device = device
        self._names = _positional_names(function)
        self._shapes = {self._name(key): [_extent(name) for name in shape] for key, shape in shapes.items()}
        # With the last used last.
        self._traces: dict[Hashable, _Trace] = {}
        # By the structure of the arguments: the first of _AS_DATA that the function could be traced with.
        self._levels: dict[Structure, int] = {}
        self._lock = threading.Lock()

    @checked
    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        call, trace = self._prepare(args, kwargs)
        result: R = unflatten(trace.structure, _filled(trace.leaves, trace.traced.call(call.arrays)))
        return result

    @checked
    def export(self, path: Path, /, *args: Any, targets: str | Sequence[str] = (), **kwargs: Any) -> list[str]:
        """Writes it as a `.tsm` artifact for arguments like these, as `build` does, and gives the targets' names.

        The inputs are named after the parameters, and the outputs "output", or after their places in the result.
        Arguments that are not arrays, and arrays that the function captured, are built in.
        """
        call, trace = self._prepare(args, kwargs, len(_AS_DATA) - 1)
        names = [path for name, value in self._named(args, kwargs) for path in paths(flatten(value)[1], name)]
        inputs = [name for name, leaf in zip(names, call.leaves, strict=True) if leaf is _ARRAY]
        is_keyed = trace.structure is not None and trace.structure[0] not in (tuple, list)
        places = paths(trace.structure, "" if is_keyed else "output")
        outputs = [name for name, leaf in zip(places, trace.leaves, strict=True) if leaf is _ARRAY]
        if not outputs:
            raise UsageError("the function gives no array, so there is nothing to export")
        listed = [targets] if isinstance(targets, str) else [str(target) for target in targets]
        return trace.traced.export(os.fspath(path), listed, inputs, outputs)

    @checked
    def source(self, /, *args: Any, target: str | None = None, **kwargs: Any) -> str:
        """The generated source of its kernels, for its device or another target."""
        return _kernels.source(self._prepare(args, kwargs)[1].traced, target)

    @checked
    def inspect(self, /, *args: Any, target: str | None = None, **kwargs: Any) -> dict[str, Any]:
        """Its graph, kernels and memory plan, as `tensmith.inspect` gives a model's."""
        return _kernels.report(self._prepare(args, kwargs)[1].traced, target)

    @checked
    def knobs(self, /, *args: Any, **kwargs: Any) -> list[_kernels.Knobs]:
        """What `with_schedule` may pin in each of its kernels."""
        return _kernels.knobs(self._prepare(args, kwargs)[1].traced)

    def with_schedule(self, /, **knobs: int) -> "Jitted[P, R]":
        """The same function, with these parameters in each kernel that takes them all."""
        return Jitted(self._function, *self._given, self._schedule | knobs)

    @checked
    def tune(self, /, *args: Any, budget: float = 60.0, **kwargs: Any) -> Tuning:
        """Searches for faster schedules for `budget` seconds, as `tensmith.tune` does. Calls then use them."""
        call, trace = self._prepare(args, kwargs)
        return _kernels.tune(trace.traced, call.arrays, budget)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        # A decorated function's name leads here, and not to the function.
        module, name = inspect.getmodule(self._function), getattr(self, "__qualname__", "")
        return name if getattr(module, name, None) is self else (Jitted, (self._function, *self._given, self._schedule))

    def _name(self, key: str | int) -> str:
        if isinstance(key, str):
            return key
        return self._names[key] if key < len(self._names) else f"arg{key}"

    def _named(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[tuple[str, Any]]:
        return [*((self._name(position), value) for position, value in enumerate(args)), *kwargs.items()]

    def _prepare(self, args: tuple[Any, ...], kwargs: dict[str, Any], least: int = 0) -> tuple[_Call, _Trace]:
        leaves, structure = flatten((args, kwargs))
        device = next((leaf.device for leaf in leaves if type(leaf) is Array), None) or self._device
        level = max(least, self._levels.get(structure, 0))
        while True:
            call = self._split(structure, leaves, level, device, self._named(args, kwargs) if self._shapes else [])
            try:
                return call, self._find(call)
            # A function that needs a number's value fails in any number of ways, as in range(n) or table[n].
            except Exception:
                present = {type(leaf) for leaf in leaves}
                fewer = [at for at, kinds in enumerate(_AS_DATA) if present & (set(_AS_DATA[level]) - set(kinds))]
                if not fewer:
                    self._levels.pop(structure, None)
                    raise
            level = self._levels[structure] = fewer[0]

    def _split(
        self, structure: Structure, leaves: list[Any], level: int, device: Device | None, named: list[tuple[str, Any]]
    ) -> _Call:
        found = [leaf if type(leaf) is Array else _as_data(leaf, _AS_DATA[level], device) for leaf in leaves]
        arrays = [array for array in found if array is not None]
        marked = [leaf if array is None else _ARRAY for leaf, array in zip(leaves, found, strict=True)]
        shapes = self._symbolic(named, found) if self._shapes else []
        return _Call(structure, marked, arrays, _native.Signature(arrays, shapes, device))

    def _symbolic(self, named: list[tuple[str, Any]], found: list[Array | None]) -> list[tuple[int, list[Any]]]:
        if unknown := self._shapes.keys() - {name for name, _ in named}:
            raise UsageError(f"shapes names {min(unknown)!r}, but the call has no such argument")
        owners = [name for name, value in named for _ in flatten(value)[0]]
        arrays = [(name, array) for name, array in zip(owners, found, strict=True) if array is not None]
        shapes = []
        for position, (name, array) in enumerate(arrays):
            sizes = self._shapes.get(name, [])
            if len(sizes) > array.ndim:
                raise UsageError(f"shapes gives {name!r} {len(sizes)} axes, but it has the shape {array.shape}")
            if sizes:
                leading = [own if size is None else size for size, own in zip(sizes, array.shape, strict=False)]
                shapes.append((position, [*leading, *array.shape[len(sizes) :]]))
        return shapes

    def _find(self, call: _Call) -> _Trace:
        key = call.key()
        with self._lock:
            try:
                trace = self._traces.pop(key, None) if self._traces else self._traces.get(key)
            except TypeError as error:
                cause = f"an argument that is no array is compiled in, so it must be hashable ({error})"
                raise ArgumentTypeError(cause) from None
            if trace is not None:
                self._traces[key] = trace
                return trace
        trace = self._trace(call)
        if trace.traced.is_reusable:
            with self._lock:
                self._traces[key] = trace
                if len(self._traces) > MAX_TRACES:
                    del self._traces[next(iter(self._traces))]
        return trace

    def _trace(self, call: _Call) -> _Trace:
        leaves: list[Any] = []
        structure: Structure = None

        def run(parameters: Sequence[Array]) -> list[Array]:
            nonlocal leaves, structure
            args, kwargs = unflatten(call.structure, _filled(call.leaves, parameters))
            leaves, structure = flatten(self._function(*args, **kwargs))
            device = parameters[0].device if parameters else self._device
            leaves = [ops.full((), leaf, "int64", device) if type(leaf) is Size else leaf for leaf in leaves]
            return [leaf for leaf in leaves if type(leaf) is Array]

        traced = _native.Traced(call.signature, run)
        if self._schedule:
            traced = _native.with_schedule(traced, self._schedule)
        return _Trace(traced, structure, [_ARRAY if type(leaf) is Array else leaf for leaf in leaves])


def _as_data(leaf: Any, numbers: tuple[type, ...], device: Device | None) -> Array | None:
    if type(leaf) in numbers and not (type(leaf) is int and leaf.bit_length() > 63):
        return ops.number(leaf, device)
    return None if isinstance(leaf, type) else adopt(leaf, device)


def _extent(name: str | Size | None) -> Size | None:
    return name if name is None or isinstance(name, Size) else Size(name)


def _positional_names(function: Callable[..., Any]) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return []
    return [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]


@overload
def jit(function: Callable[P, R], /, *, shapes: Shapes | None = None, device: Device | None = None) -> Jitted[P, R]: ...
@overload
def jit(*, shapes: Shapes | None = None, device: Device | None = None) -> Callable[[Callable[P, R]], Jitted[P, R]]: ...
@checked
def jit(function: Any = None, /, *, shapes: Shapes | None = None, device: Device | None = None) -> Any:
    """Traces a function once for each signature that it is called with, and compiles it as a whole.

    Arguments and results may be tuples, lists, dicts and dataclasses of arrays. NumPy's arrays go to the device of the
    others, or else to `device`. Python's numbers are data, so another value needs no new trace, unless the function
    needs to know them. Anything else is compiled in, and so are the arrays that the function captures.

    `shapes` names the leading axes of arguments, by parameter or position: with `{"x": ["batch", None]}`, one trace
    serves any number of rows, and they share kernels as lazy arrays do.
    """
    if function is None:
        return functools.partial(jit, shapes=shapes, device=device)
    if not callable(function):
        raise ArgumentTypeError(f"jit takes a function, but got {type(function).__name__}")
    if any(isinstance(shape, str) for shape in dict(shapes or {}).values()):
        raise ArgumentTypeError('each of the shapes is a list of names, such as ["batch", None]')
    return Jitted(function, dict(shapes or {}), device, {})
