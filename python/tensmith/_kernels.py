"""The kernels behind an array or a jitted function."""

import json
from dataclasses import dataclass
from typing import Any

from . import _native
from ._commands import Tuning, read_tuning

__all__ = ["Knobs"]


@dataclass(frozen=True)
class Knobs:
    """The parameters of one kernel's schedule, with the values that each may take. Not all combinations fit."""

    kernel: str
    values: dict[str, list[int]]


def report(subject: _native.Array | _native.Traced, target: str | None) -> dict[str, Any]:
    found: dict[str, Any] = json.loads(_native.inspect_kernels(subject, target)[0])
    return found


def source(subject: _native.Array | _native.Traced, target: str | None) -> str:
    return _native.inspect_kernels(subject, target)[1]


def knobs(subject: _native.Array | _native.Traced) -> list[Knobs]:
    found = _native.knobs(subject)
    return [Knobs(kernel, {name: sorted(each) for name, each in values.items()}) for kernel, values in found]


def tune(subject: _native.Array | _native.Traced, arguments: list[_native.Array], budget: float) -> Tuning:
    return read_tuning(_native.tune_kernels(subject, arguments, budget))
