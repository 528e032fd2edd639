"""Peers on the CPU beside onnxruntime: a plain copy, and OpenCV's resize."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.peers import Timing, median_us


@dataclass(frozen=True)
class Copy:
    """Reads half of so many bytes, and writes the other half. Each thread has one `memcpy` of its own share."""

    moved_bytes: int
    threads: int

    @property
    def name(self) -> str:
        return f"a copy of the bytes moved on {self.threads} threads"

    def time(self, seconds: float) -> Timing:
        shares = [np.array_split(np.ones(self.moved_bytes // 2, np.uint8), self.threads) for _ in range(2)]
        with ThreadPoolExecutor(self.threads) as pool:
            return Timing(median_us(lambda: list(pool.map(np.copyto, *shares)), seconds))


@dataclass(frozen=True)
class OpenCv:
    """It samples at the centres of pixels, and rounds its weights to 11 bits, so its output is not compared."""

    pixels: Path
    target: Sequence[int]
    threads: int

    @property
    def name(self) -> str:
        import cv2

        return f"OpenCV {cv2.__version__} on {self.threads} threads"

    def time(self, seconds: float) -> Timing:
        import cv2

        cv2.setNumThreads(self.threads)
        source, result = np.load(self.pixels)[0], np.empty(self.target[1:], np.uint8)
        size = result.shape[1], result.shape[0]
        return Timing(median_us(lambda: cv2.resize(source, size, result, interpolation=cv2.INTER_LINEAR), seconds))
