"""How an output is judged against the expected one."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Precision = Literal["f32", "f16"]

# As a share of the largest expected magnitude.
TOLERANCE: dict[Precision, float] = {"f32": 1e-3, "f16": 2e-2}

# For a model that rounds its activations to bytes. One that falls the other way changes all that follows it.
LEAST_COSINE = 0.995

# Elements compared at a time, so that the temporaries of a large output stay in cache.
CHUNK = 1 << 16


class Mismatch(AssertionError):
    """An output is not the expected one."""


def check(got: Array, want: Array, precision: Precision = "f32", *, slack: int = 0) -> float:
    """Returns the largest error: relative for floats, absolute for integers, which may be off by `slack`."""
    check_type(got, want)
    error, position, largest = largest_difference(got.reshape(-1), want.reshape(-1))
    allowed: float = slack
    if want.dtype.kind == "f":
        error /= largest or 1
        allowed = TOLERANCE["f16" if want.dtype == np.float16 else precision]
    if error > allowed:
        index = tuple(map(int, np.unravel_index(position, want.shape)))
        raise Mismatch(f"got {got[index]} at {index}, expected {want[index]}: error {error:.3g} exceeds {allowed:g}")
    return error


def check_direction(got: Array, want: Array) -> float:
    """Returns one less the cosine similarity."""
    check_type(got, want)
    ours, theirs = got.astype(np.float64), want.astype(np.float64)
    cosine = float(np.vdot(ours, theirs) / (np.linalg.norm(ours) * np.linalg.norm(theirs)))
    if not cosine >= LEAST_COSINE:
        raise Mismatch(f"the cosine similarity is {cosine:.4f}, below {LEAST_COSINE}")
    return 1 - cosine


def check_type(got: Array, want: Array) -> None:
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        raise Mismatch(f"got {got.dtype} {got.shape}, expected {want.dtype} {want.shape}")


def largest_difference(got: Array, want: Array) -> tuple[float, int, float]:
    """The largest difference of two vectors, its position, and the largest finite magnitude in `want`."""
    error, position, largest = 0.0, 0, 0.0
    for start in range(0, want.size, CHUNK):
        ours, theirs = got[start : start + CHUNK], want[start : start + CHUNK]
        if want.dtype.kind == "f":
            differences, magnitude = float_differences(ours, theirs)
            largest = max(largest, magnitude)
        else:
            # Unsigned, so that the difference of any two 64-bit integers is exact.
            differences = np.maximum(ours, theirs).astype(np.uint64) - np.minimum(ours, theirs).astype(np.uint64)
        worst = int(differences.argmax())
        if differences[worst] > error:
            error, position = float(differences[worst]), start + worst
    return error, position, largest


def float_differences(got: Array, want: Array) -> tuple[Array, float]:
    """A NaN or an infinity matches only its like, and is infinitely far from all else."""
    with np.errstate(invalid="ignore", over="ignore"):
        differences = np.abs(np.subtract(got, want, dtype=np.promote_types(want.dtype, np.float32)))
    if not np.isfinite(differences).all():
        differences[np.isnan(differences)] = np.inf
        differences[(got == want) | (np.isnan(got) & np.isnan(want))] = 0
        want = want[np.isfinite(want)]
    return differences, float(np.abs(want).max(initial=0))


def resize_slack(source: Sequence[int], target: Sequence[int]) -> int:
    """At power-of-two scales every weight is exact. At others, rounding may tip a truncation either way."""
    exact = all(math.log2(after / before).is_integer() for before, after in zip(source, target, strict=True))
    return 0 if exact else 1
