"""Bilinear resizing written with `compute`, beside the built-in operator: the same bytes, in about the same time.

python examples/resize_compute.py --device opencl
"""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

import tensmith as ts

ROUNDS = 5


def blend(index: ts.Array, old: int, new: int, read: Callable[[ts.Array], ts.Array]) -> ts.Array:
    """The value at `index` of an axis that had `old` elements and now has `new`. `read` gives the old elements."""
    place = ts.minimum(index.astype(ts.float32) / (new / old), old - 1)
    before = place.astype(ts.int32)
    a, b = read(before), read(ts.minimum(before + 1, old - 1))
    return a + (place - before) * (b - a)


def resize(x: ts.Array, height: int, width: int) -> ts.Array:
    """ONNX's linear, asymmetric Resize of channels-last bytes."""
    pictures, rows, columns, channels = x.shape

    def pixel(n: ts.Array, i: ts.Array, j: ts.Array, c: ts.Array) -> ts.Array:
        def source(row: ts.Array, column: ts.Array) -> ts.Array:
            return x[n, row, column, c].astype(ts.float32)

        # The inner blend is done once for all the pixels that share it. The order also decides the rounding.
        if height < rows:
            return blend(j, columns, width, lambda column: blend(i, rows, height, lambda row: source(row, column)))
        return blend(i, rows, height, lambda row: blend(j, columns, width, lambda column: source(row, column)))

    return ts.compute((pictures, height, width, channels), pixel, dtype=ts.uint8)


def built_in(x: ts.Array, height: int, width: int) -> ts.Array:
    return ts.nn.resize(x, (height, width, x.shape[3]), mode="linear", coordinates="asymmetric")


def compiled(function: Callable[[ts.Array, int, int], ts.Array], x: ts.Array, size: list[int]) -> ts.Model:
    """As a model, whose `bench` times the kernels alone."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "resize.tsm")
        ts.jit(function).export(path, x, *size)
        return ts.load(path, device=x.device)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--source", type=int, nargs=2, default=[520, 252], metavar=("HEIGHT", "WIDTH"))
    parser.add_argument("--size", type=int, nargs=2, default=[4160, 2016], metavar=("HEIGHT", "WIDTH"))
    parser.add_argument("--seconds", type=float, default=2.0, help="how long to time each")
    options = parser.parse_args()

    picture = np.random.default_rng(0).integers(0, 256, (1, *options.source, 3), np.uint8)
    x = ts.asarray(picture, device=options.device)
    models = [compiled(function, x, options.size) for function in (resize, built_in)]
    ours, theirs = (model.run({"x": picture})["output"] for model in models)
    if wrong := np.count_nonzero(ours != theirs):
        sys.exit(f"{wrong} of {ours.size} bytes differ")
    print(f"all {ours.size} bytes are the same on {x.device}")

    # They take turns, so that a busy moment counts against both.
    turn = options.seconds / ROUNDS
    rounds = [[model.bench({"x": picture}, duration=turn).median_us for model in models] for _ in range(ROUNDS)]
    written, given = map(statistics.median, zip(*rounds, strict=True))
    print(f"compute {written:.1f} us, built-in {given:.1f} us: {written / given:.2f} times")


if __name__ == "__main__":
    main()
