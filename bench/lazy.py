"""Times the Python package's arrays: on `cpu` beside NumPy, on OpenCL beside PyOpenCL, and on CUDA beside torch."""

import statistics
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.arrays import Array, Mismatch, check
from bench.binary import Binary, Device
from bench.measure import CPU_ROUNDS, CPU_SECONDS, Result, Settings
from bench.peers import median_us
from bench.startup import CACHES

WARM_UPS = 10


@dataclass(frozen=True)
class Library:
    name: str
    put: Callable[[Array], Any]
    # Returns once the array has been computed.
    finish: Callable[[Any], object]
    get: Callable[[Any], Array]


@dataclass(frozen=True)
class Case:
    size: int
    # Of three arrays of any library.
    formula: Callable[[Any, Any, Any], Any]
    # Whether the time includes reading the result into NumPy.
    reads: bool


def chain(a: Any, b: Any, c: Any) -> Any:
    return (a * b + c) * 0.5 - a


def repeated(a: Any, b: Any, _: Any) -> Any:
    for _ in range(1000):
        a = a + b
    return a


CASES = {
    "arrays:chain": Case(4 << 20, chain, reads=False),
    "arrays:chain_read": Case(4 << 20, chain, reads=True),
    "arrays:repeated": Case(1000, repeated, reads=False),
    "arrays:small": Case(1000, lambda a, b, _: a + b, reads=False),
    "arrays:small_read": Case(1000, lambda a, b, _: a + b, reads=True),
}
FIRST = "arrays:first"
NAMES = [*CASES, FIRST]

FIRST_SCRIPT = """
import sys, time
import numpy as np
import tensmith as ts

start = time.perf_counter()
a = ts.asarray(np.arange(6, dtype="f4"), device=sys.argv[1])
b = ((ts.zeros_like(a) - 5) * a).numpy()
print(time.perf_counter() - start, *b)
"""


def ours(device: Device) -> Library:
    import tensmith as ts

    return Library("Tensmith", lambda x: ts.asarray(x, device=device.id), ts.evaluate, ts.Array.numpy)


def peer(device: Device) -> Library:
    if device.id.startswith("opencl"):
        import pyopencl as cl
        import pyopencl.array

        found = (each for platform in cl.get_platforms() for each in platform.get_devices())
        queue = cl.CommandQueue(cl.Context([next(each for each in found if each.name.strip() == device.name)]))
        # Without a pool, PyOpenCL would spend most of its time on fresh pages.
        pool = cl.tools.MemoryPool(cl.tools.ImmediateAllocator(queue))
        return Library(
            f"PyOpenCL {cl.VERSION_TEXT}",
            lambda x: pyopencl.array.to_device(queue, x, allocator=pool),
            lambda _: queue.finish(),
            lambda x: x.get(),
        )
    if device.id.startswith("cuda"):
        import torch

        return Library(
            f"torch {torch.__version__}, eager",
            lambda x: torch.from_numpy(x).to(device.id),
            lambda _: torch.cuda.synchronize(),
            lambda x: x.cpu().numpy(),
        )
    return Library(f"NumPy {np.__version__}", np.copy, lambda _: None, lambda x: x)


def prepare(library: Library, case: Case, inputs: list[Array]) -> tuple[Callable[[], object], Callable[[], Array]]:
    """What is timed, and what gives its result."""
    arrays = [library.put(values) for values in inputs]
    last = library.get if case.reads else library.finish
    return lambda: last(case.formula(*arrays)), lambda: library.get(case.formula(*arrays))


def alternate(case: Case, device: Device, settings: Settings, result: Result) -> None:
    inputs = list(np.random.default_rng(0).random((3, case.size), dtype=np.float32))
    libraries = ours(device), peer(device)
    (our_step, our_output), (their_step, their_output) = (prepare(library, case, inputs) for library in libraries)
    seconds, rounds = settings.seconds or CPU_SECONDS, settings.rounds or CPU_ROUNDS
    times = [(median_us(our_step, seconds, WARM_UPS), median_us(their_step, seconds, WARM_UPS)) for _ in range(rounds)]
    result.peer = libraries[1].name
    result.median_us, result.peer_median_us = map(statistics.median, zip(*times, strict=True))
    result.error = check(our_output(), case.formula(*inputs))
    check(their_output(), case.formula(*inputs))


def first(device: Device, settings: Settings, result: Result) -> None:
    """From the first `asarray` of a process to its first result, with every cache empty."""
    times = []
    for _ in range(settings.rounds or CPU_ROUNDS):
        with tempfile.TemporaryDirectory() as folder:
            python = Binary(Path(sys.executable), {name: tempfile.mkdtemp(dir=folder) for name in CACHES})
            seconds, *values = map(float, python.call("-c", FIRST_SCRIPT, device.id).split())
        times.append(seconds * 1e6)
        result.error = check(np.array(values), np.arange(6) * -5.0)
    result.median_us = statistics.median(times)


def measure(name: str, device: Device, settings: Settings) -> Result:
    result = Result(name, device)
    try:
        if name == FIRST:
            first(device, settings, result)
        else:
            alternate(CASES[name], device, settings, result)
    except Mismatch as mismatch:
        result.status, result.note = "wrong", f"{mismatch}."
    # Peers raise types of their own, and no failure may stop the workloads that follow.
    except Exception as error:
        result.status, result.note = "failed", str(error) or repr(error)
    return result
