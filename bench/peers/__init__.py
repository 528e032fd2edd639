"""What Tensmith is timed beside."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from bench.arrays import Array

MIN_RUNS = 3


@dataclass(frozen=True)
class Timing:
    median_us: float
    # Left out by a peer that defines the expected output, or that computes only something similar.
    output: Array | None = None


class Peer(Protocol):
    @property
    def name(self) -> str: ...

    def time(self, seconds: float) -> Timing:
        """Warms up and runs for about that long. On return it uses neither the CPU nor the GPU."""
        ...


def median_us(run: Callable[[], object], seconds: float, warm_ups: int = 1) -> float:
    for _ in range(warm_ups):
        run()
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline or len(times) < MIN_RUNS:
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6
