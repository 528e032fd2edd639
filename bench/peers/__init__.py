"""What Tensmith is timed beside."""

from dataclasses import dataclass
from typing import Protocol

from bench.arrays import Array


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
