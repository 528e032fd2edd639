"""Operators whose kernels are written once, in a small dialect of C, for every device."""

import linecache
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from . import _native
from ._errors import ArgumentTypeError, UsageError, checked
from ._native import Array
from ._sources import Source, read
from ._typing import Operand

__all__ = ["Custom"]

Rule = TypeVar("Rule", bound=Callable[..., Any])


class Custom:
    """An operator whose body runs once for each index of a grid, on any device. docs/custom.md has the dialect.

    >>> body = "y(item(0)) = x(item(0)) + WEIGHT * x(size(x) - 1 - item(0));"
    >>> fold = ts.Custom("fold", ["x"], ["y"], body, parameters={"WEIGHT": 1})
    >>> fold(ts.asarray([1.0, 2.0, 3.0]), WEIGHT=10)

    `body` is the text, or a `pathlib.Path` to it. `parameters` has the constants that it knows by name, with the values
    that they have unless a call gives others. Each new value is compiled anew.

    `shape` and `dtype` are those of the output, or lists with one for each. By default they are the first input's.
    `grid` is a shape, by default that of the first output. Each of the three may be a function, which is given the
    inputs and then the parameters by keyword.

    With `checked`, an index outside an argument is an error that names the argument and the line, and on `cpu` so is an
    integer division by zero. With `zeroed`, the outputs start as zeros; without it the body must write every element.
    """

    @checked
    def __init__(
        self,
        name: str,
        inputs: Sequence[str],
        outputs: Sequence[str],
        body: Source,
        *,
        parameters: Mapping[str, float] | None = None,
        shape: Any = None,
        dtype: Any = None,
        grid: Any = None,
        checked: bool = True,
        zeroed: bool = True,
    ) -> None:
        if isinstance(inputs, str) or isinstance(outputs, str):
            raise ArgumentTypeError('inputs and outputs are lists of names, such as ["x"]')
        self._name, self._inputs, self._outputs = name, list(inputs), list(outputs)
        self._parameters = dict(parameters or {})
        self._shape, self._dtype, self._grid = shape, dtype, grid
        self._gradient: Callable[..., Any] | None = None
        self._definition = (name, self._inputs, self._outputs, _located(body, name), checked, zeroed)
        self._build()

    def _build(self) -> None:
        self._native = _native.Custom(*self._definition).with_parameters(list(self._parameters.items()))

    def gradient(self, rule: Rule, /) -> Rule:
        """Sets the rule for gradients, and may decorate it.

        It is given the inputs, the outputs and the outputs' gradients in one row, and then the parameters by keyword.
        It gives the input's gradient, or a tuple with one for each, where None means zero. It is traced, so it cannot
        look at values, and it may call any operator, this one included.
        """
        if not callable(rule):
            raise ArgumentTypeError(f"a gradient rule is a function, but got {type(rule).__name__}")
        self._gradient = rule
        return rule

    @checked
    def __call__(self, /, *inputs: Operand, **parameters: float) -> Any:
        """The output, or a tuple of them. They are computed when they are first needed."""
        if len(inputs) != len(self._inputs):
            names = ", ".join(self._inputs)
            raise ArgumentTypeError(f"{self._name} takes the inputs ({names}), but was given {len(inputs)}")
        if unknown := parameters.keys() - self._parameters.keys():
            names = ", ".join(self._parameters) or "none"
            raise ArgumentTypeError(f"{self._name} has no parameter {min(unknown)}; it has {names}")
        arrays, values, rule = _native.Custom.arrays(inputs), self._parameters | parameters, self._gradient

        def follow(given: Any) -> Any:
            # NumPy's scalar types can be called too.
            return given(*arrays, **values) if callable(given) and not isinstance(given, type) else given

        shapes = self._each("shape", follow(self._shape), arrays[0].shape)
        dtypes = self._each("dtype", follow(self._dtype), arrays[0].dtype)
        grid = shapes[0] if self._grid is None else follow(self._grid)

        def gradient(given: Sequence[Array]) -> Any:
            return rule and rule(*given, **values)

        native = self._native.with_parameters(list(parameters.items()))
        outputs = native.call(arrays, list(zip(shapes, dtypes, strict=True)), grid, gradient if rule else None)
        return outputs[0] if len(outputs) == 1 else outputs

    def _each(self, what: str, given: Any, default: Any) -> list[Any]:
        count = len(self._outputs)
        if given is None or count == 1:
            return [default if given is None else given] * count
        if not isinstance(given, list | tuple) or len(given) != count:
            raise UsageError(f"{self._name} has {count} outputs, so its {what} must be a list of {count}, not {given}")
        return list(given)

    def __repr__(self) -> str:
        return f"Custom({self._name}({', '.join(self._inputs)}) -> ({', '.join(self._outputs)}))"

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_native"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._build()


def _located(body: Source, name: str) -> tuple[str, str, int]:
    """The text, and the file and line where it starts. A string is looked for in the files of the callers."""
    name, text = read(name, body)
    if not isinstance(body, str):
        return text, name, 1
    frame = sys._getframe().f_back
    while frame is not None:
        if not str(frame.f_globals.get("__name__")).startswith("tensmith."):
            file = frame.f_code.co_filename
            source = "".join(linecache.getlines(file, frame.f_globals))
            # Of several copies, the nearest before the call's end is the likeliest.
            ends = [end for _, end, _, _ in frame.f_code.co_positions()]
            last = ends[frame.f_lasti // 2] or frame.f_lineno
            start = source.rfind(body, 0, sum(map(len, source.splitlines(keepends=True)[:last])))
            if start >= 0:
                return body, Path(file).name, 1 + source.count("\n", 0, start)
        frame = frame.f_back
    return body, name, 1
