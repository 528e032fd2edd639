"""What the commands of the same names do. Each takes a model and the options of `load`."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

from numpy.typing import ArrayLike

from . import _native
from ._errors import checked
from ._host import named_hosts
from ._options import ModelLike, Options, Path, native, origin

__all__ = [
    "Comparison",
    "Culprit",
    "DeviceInfo",
    "Difference",
    "TunedKernel",
    "Tuning",
    "build",
    "check",
    "devices",
    "inspect",
    "tune",
]


@dataclass(frozen=True)
class DeviceInfo:
    """A device that is present. `id` is what `device=` takes, and so is the object itself."""

    id: str
    name: str
    driver: str

    def __str__(self) -> str:
        return self.id


@dataclass(frozen=True)
class Difference:
    """How a tensor differs from the reference's: `wrong` elements are off by more than `allowed`.

    The worst is at `index` and is off `by` that much. `index` is None where all are equal.
    """

    tensor: str
    allowed: float
    wrong: int
    index: tuple[int, ...] | None
    by: float


@dataclass(frozen=True)
class Culprit:
    """The first node whose result differs. `overflow` says which of its tensors is too large for f16, if one is."""

    operator: str
    name: str
    difference: Difference
    overflow: str | None


@dataclass(frozen=True)
class Comparison:
    """How a device's results stand beside the reference's. It is true if they match."""

    device: str
    tolerance: float
    outputs: list[Difference]
    culprit: Culprit | None

    def __bool__(self) -> bool:
        return self.culprit is None


@dataclass(frozen=True)
class TunedKernel:
    """One kernel with all its launches. `tried` of the `space` schedules have been; None is the default schedule."""

    label: str
    launches: int
    before_us: float
    after_us: float
    tried: int
    space: int
    schedule: str | None


@dataclass(frozen=True)
class Tuning:
    """What tuning found. `resumed` counts earlier runs' trials, and `exhausted` says that none is left to try."""

    device: str
    records: str
    elapsed_ms: float
    before_us: float
    after_us: float
    trials: int
    rejected: int
    resumed: int
    exhausted: bool
    kernels: list[TunedKernel]


@checked
def devices(agent: str | None = None, *, secret_file: Path | None = None) -> list[DeviceInfo]:
    """This machine's devices, or those of the agent "remote://HOST:PORT". A worker asks the drivers."""
    options = native({"device": agent or "auto", "secret_file": secret_file, "timeout": 60})
    return [DeviceInfo(found["id"], found["name"], found["driver"]) for found in json.loads(_native.devices(options))]


@checked
def build(
    model: ModelLike, output: Path, *, targets: str | Sequence[str] = (), **options: Unpack[Options]
) -> list[str]:
    """Compiles ahead of time into the `.tsm` file `output`, and gives its targets' names.

    A target is a device, a profile such as "aarch64", "mali-g52" or "sm_80", or a file from `tensmith devices --json`.
    With none, it is the device.
    """
    names = [targets] if isinstance(targets, str) else [str(target) for target in targets]
    return _native.build(origin(model), native(options), names, os.fspath(output))


@checked
def inspect(
    model: ModelLike,
    *,
    target: str | None = None,
    kernels: Path | None = None,
    html: Path | None = None,
    **options: Unpack[Options],
) -> dict[str, Any]:
    """The graph, kernels and memory plan, as `tensmith inspect --json` prints them. Nothing is built.

    Each kernel's source is written into the folder `kernels`, and a web page to `html`, if they are given.
    `Model.inspect` adds each kernel's time.
    """
    report: dict[str, Any] = json.loads(_native.inspect(origin(model), native(options), target, kernels, html))
    return report


@checked
def check(
    model: ModelLike,
    inputs: Mapping[str, ArrayLike] | None = None,
    *,
    target: str | None = None,
    tolerance: float | None = None,
    **options: Unpack[Options],
) -> Comparison:
    """Runs the model on the device and on the reference interpreter, and finds the first node that differs.

    Inputs that are not given are made up. A float may be off by `tolerance` times its tensor's largest value.
    With a `target`, the device runs the kernels that the target would get.
    """
    report = json.loads(_native.check(origin(model), native(options), named_hosts(inputs), target, tolerance))
    if culprit := report["culprit"]:
        report["culprit"] = Culprit(**{**culprit, "difference": _difference(**culprit["difference"])})
    return Comparison(**{**report, "outputs": [_difference(**output) for output in report["outputs"]]})


def _difference(tensor: str, allowed: float, wrong: int, index: list[int] | None, by: str) -> Difference:
    return Difference(tensor, allowed, wrong, None if index is None else tuple(index), float(by))


@checked
def tune(
    model: ModelLike,
    inputs: Mapping[str, ArrayLike] | None = None,
    *,
    budget: float = 60.0,
    sizes: Mapping[str, int] | None = None,
    **options: Unpack[Options],
) -> Tuning:
    """Searches for faster schedules on the device for `budget` seconds, and adds them to the records that `load` reads.

    `sizes` are those to tune free dimensions at, where no input gives them. After Ctrl-C, what was found is checked
    and kept before KeyboardInterrupt is raised; a second Ctrl-C raises it at once.
    """
    return read_tuning(_native.tune(origin(model), native(options), named_hosts(inputs), budget, dict(sizes or {})))


def read_tuning(text: str) -> Tuning:
    report = json.loads(text)
    return Tuning(**{**report, "kernels": [TunedKernel(**kernel) for kernel in report["kernels"]]})
