"""Compiled models."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native, _options
from ._errors import ModelError, checked
from ._host import named_arrays, named_hosts, numpy_dtype
from ._options import ModelLike, Options, Path

__all__ = ["Benchmark", "Model", "Port", "TimedLaunch", "load"]


@dataclass(frozen=True)
class Port:
    """An input or an output of a model. A free extent is a name, or for an output a formula."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]


@dataclass(frozen=True)
class TimedLaunch:
    """One launch of a kernel, and the model's nodes that were fused into it.

    `operations` and `bytes` are estimated from its shapes, and are None where those do not say.
    """

    name: str
    nodes: list[str]
    schedule: str
    median_us: float
    operations: float | None
    bytes: float | None


@dataclass(frozen=True)
class Benchmark:
    """Times for one whole run, with inputs and outputs on the device. `kernels` counts the launches of a run.

    With a profile, `upload_us` and `download_us` are the times to copy the inputs there and the outputs back.
    """

    device: str
    runs: int
    median_us: float
    min_us: float
    max_us: float
    kernels: int
    kernels_tuned: int
    kernels_built: int
    kernels_cached: int
    compile_ms: float
    upload_us: float | None
    download_us: float | None
    profile: list[TimedLaunch]
    outputs: dict[str, NDArray[Any]] = field(repr=False, compare=False)


@dataclass(frozen=True)
class _Recipe:
    """All that another process needs to load the same model."""

    origin: str | bytes
    options: dict[str, Any]
    # The file's size and time of change.
    stamp: tuple[int, int] | None


# The last model that this process loaded from a recipe. A pool sends the same one with every task.
_latest: tuple[int, _Recipe, _native.Model] | None = None


class Model:
    """A model compiled for a device, from `load`. Threads may share one, and take turns.

    It stays usable after any error. It pickles as its path, or its bytes, and its options, and is compiled again on
    its first use in another process, a forked one too.
    """

    @checked
    def __init__(self, model: ModelLike, **options: Unpack[Options]) -> None:
        origin, plain = _options.origin(model), _options.plain(options)
        stamp = _stamp(origin)
        compiled = _native.Model(origin, _native.Options(**plain))
        self._loaded: tuple[int, _native.Model] | None = (os.getpid(), compiled)
        self._description = json.loads(compiled.description)
        # TENSMITH_DEVICE may differ where it is loaded again.
        plain.setdefault("device", os.environ.get("TENSMITH_DEVICE") or "auto")
        self._recipe = _Recipe(os.path.realpath(origin) if isinstance(origin, str) else origin, plain, stamp)

    @property
    def inputs(self) -> list[Port]:
        """What the model takes."""
        return self._ports("inputs")

    @property
    def outputs(self) -> list[Port]:
        """What the model gives."""
        return self._ports("outputs")

    @property
    def device(self) -> str:
        """Where it runs, such as "cpu" or "opencl:1"."""
        return str(self._description["device"]["id"])

    @property
    def precision(self) -> str:
        """The one that was asked for, or that which its artifact was built with."""
        return str(self._description["precision"])

    @checked
    def run(self, inputs: Mapping[str, ArrayLike] | None = None) -> dict[str, NDArray[Any]]:
        """Runs the model once, and gives its outputs by name, in its own order.

        Free dimensions are taken from the inputs' shapes, and a new size costs no compile. Dtypes must be the model's.
        """
        return named_arrays(self._compiled().run(named_hosts(inputs)))

    @checked
    def bench(
        self,
        inputs: Mapping[str, ArrayLike] | None = None,
        *,
        runs: int | None = None,
        duration: float = 1.0,
        profile: bool = False,
        trace: Path | None = None,
    ) -> Benchmark:
        """Warms up, then times exactly `runs` runs, or as many as fit in `duration` seconds.

        Inputs that are not given are made up. With `profile`, further runs time each launch and each copy.
        `trace` implies that, and is a file to write them to, as a Chrome trace.
        """
        text, outputs = self._compiled().bench(named_hosts(inputs), runs, duration, profile, trace)
        report = json.loads(text)
        report["profile"] = [TimedLaunch(**launch) for launch in report["profile"]]
        return Benchmark(**report, outputs=named_arrays(outputs))

    @checked
    def inspect(
        self, inputs: Mapping[str, ArrayLike] | None = None, *, kernels: Path | None = None, html: Path | None = None
    ) -> dict[str, Any]:
        """As `tensmith.inspect`, of the kernels that are loaded, with their times on these inputs under "timing".

        Inputs that are not given are made up. It takes a few seconds, as it also measures the device's peak.
        """
        report: dict[str, Any] = json.loads(self._compiled().inspect(named_hosts(inputs), kernels, html))
        return report

    def __repr__(self) -> str:
        def names(ports: list[Port]) -> str:
            return ", ".join(port.name for port in ports)

        return f"<tensmith.Model ({names(self.inputs)}) -> ({names(self.outputs)}) on {self.device}>"

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_loaded": None}

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def _ports(self, which: str) -> list[Port]:
        return [Port(name, numpy_dtype(dtype), tuple(shape)) for name, dtype, shape in self._description[which]]

    def _compiled(self) -> _native.Model:
        global _latest
        process, recipe = os.getpid(), self._recipe
        if self._loaded is not None and self._loaded[0] == process:
            return self._loaded[1]
        latest = _latest
        if latest is None or latest[:2] != (process, recipe):
            if _stamp(recipe.origin) != recipe.stamp:
                cause = f"{recipe.origin!r} has changed or gone since the model was loaded from it"
                raise ModelError(cause, "load a model from its bytes if it must outlive its file")
            latest = _latest = (process, recipe, _native.Model(recipe.origin, _native.Options(**recipe.options)))
        self._loaded = (process, latest[2])
        return latest[2]


def _stamp(origin: str | bytes) -> tuple[int, int] | None:
    try:
        status = os.stat(origin) if isinstance(origin, str) else None
    except OSError:
        return None
    return None if status is None else (status.st_size, status.st_mtime_ns)


@checked
def load(model: ModelLike, device: object = None, **options: Unpack[_options.Settings]) -> Model:
    """Compiles an ONNX model, or loads a `.tsm` artifact. `model` is a path, bytes or an `onnx.ModelProto`.

    device       "auto", "cpu", "opencl[:N]", "cuda[:N]", "reference", "remote://..." or "tracker://...".
                 The default is TENSMITH_DEVICE, or else "auto".
    precision    "f32", or "f16" to keep weights and the tensors around matrix products as halves.
    dims         Sizes to pin free dimensions at, by name. Kernels may then be faster, and take only that size.
    threads      How many a CPU device uses. The default is one a core.
    records      The file of tuning records. The default is the user's own.
    timeout      The seconds that each call to the device may take. It implies `isolate`.
    isolate      True runs any device in a worker process, and False none. The default is OpenCL's alone.
    secret_file  Holds the secret of agents and trackers. The default is TENSMITH_SECRET.
    """
    return Model(model, device=device, **options)
