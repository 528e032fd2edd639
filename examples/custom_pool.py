"""Pooling as a custom operator: one body for the CPU, OpenCL and CUDA, and a second for its gradient.

python examples/custom_pool.py --device opencl
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

import tensmith as ts

MAX, SUM, MEAN = range(3)
PARAMETERS = {"MODE": MAX, "SIDE": 3, "STRIDE": 2, "PAD": 1, "MAX": MAX, "SUM": SUM, "MEAN": MEAN}

# An item makes one element of y.
FORWARD = """
const isize n = item(0), c = item(1), top = item(2) * STRIDE - PAD, left = item(3) * STRIDE - PAD;
real result = MODE == MAX ? -INFINITY : 0;
int count = 0;
for (isize h = top; h < top + SIDE; h++) {
    for (isize w = left; w < left + SIDE; w++) {
        // A window may hang over the edge.
        if (h >= 0 && h < extent(x, 2) && w >= 0 && w < extent(x, 3)) {
            switch (MODE) {
            case MAX:
                result = max(result, x(n, c, h, w));
                break;
            case MEAN:
                count++;
                // fall through
            case SUM:
                result += x(n, c, h, w);
            }
        }
    }
}
y(n, c, item(2), item(3)) = MODE == MEAN ? result / count : result;
"""

# An item takes one element of dy, and shares it out over its window. Windows overlap, so it adds.
BACKWARD = """
const isize n = item(0), c = item(1), i = item(2), j = item(3);
const isize top = max(i * STRIDE - PAD, 0), bottom = min(i * STRIDE - PAD + SIDE, extent(x, 2));
const isize left = max(j * STRIDE - PAD, 0), right = min(j * STRIDE - PAD + SIDE, extent(x, 3));
const real share = dy(n, c, i, j) / (MODE == MEAN ? (bottom - top) * (right - left) : 1);
for (isize h = top; h < bottom; h++) {
    for (isize w = left; w < right; w++) {
        if (MODE != MAX) {
            add_to(dx(n, c, h, w), share);
        } else if (x(n, c, h, w) == y(n, c, i, j)) {
            add_to(dx(n, c, h, w), share);
            return;
        }
    }
}
"""


def pooled_shape(x: ts.Array, *, SIDE: int, STRIDE: int, PAD: int, **_: int) -> tuple[Any, ...]:
    """An extent may be a named size, which has the same arithmetic as a number."""
    n, c, *area = x.shape
    return (n, c, *((extent + 2 * PAD - SIDE) // STRIDE + 1 for extent in area))


pool = ts.Custom("pool", ["x"], ["y"], FORWARD, parameters=PARAMETERS, shape=pooled_shape, zeroed=False)
unpool = ts.Custom(
    "unpool", ["x", "y", "dy"], ["dx"], BACKWARD, parameters=PARAMETERS, grid=lambda x, y, dy, **_: dy.shape
)
pool.gradient(unpool)


def expected(x: NDArray[Any], mode: int) -> NDArray[Any]:
    """The same in NumPy, with NaN for what is over the edge."""
    padded = np.pad(x.astype("f8"), [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=np.nan)
    windows = sliding_window_view(padded, (3, 3), axis=(2, 3))[:, :, ::2, ::2]
    reductions: list[Any] = [np.nanmax, np.nansum, np.nanmean]
    return np.asarray(reductions[mode](windows, axis=(4, 5)))


def check(mode: int, device: str) -> None:
    random = np.random.default_rng(mode)
    # No two elements are close, so a small step changes no maximum.
    x = (random.permutation(2 * 3 * 7 * 6).reshape(2, 3, 7, 6) / 100 - 1).astype("f4")
    weights = random.standard_normal(expected(x, mode).shape).astype("f4")
    np.testing.assert_allclose(pool(ts.asarray(x, device=device), MODE=mode), expected(x, mode), atol=1e-5)

    slope = ts.jit(ts.grad(lambda x: ts.sum(pool(x, MODE=mode) * weights)))(ts.asarray(x, device=device))
    steps = np.eye(x.size).reshape(-1, *x.shape) * 1e-3
    differences = [np.sum((expected(x + step, mode) - expected(x - step, mode)) * weights) / 2e-3 for step in steps]
    np.testing.assert_allclose(slope, np.reshape(differences, x.shape), atol=1e-5)


def check_artifact(device: str) -> None:
    """One file serves pictures of any size."""
    smooth = ts.jit(lambda x: pool(x * 2, MODE=MEAN), shapes={"x": ["batch", None, "height", "width"]})
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "smooth.tsm")
        smooth.export(path, ts.zeros((1, 3, 8, 8), device=device))
        model = ts.load(path, device=device)
        for shape in [(1, 3, 1, 1), (4, 3, 33, 20)]:
            x = np.random.default_rng(0).random(shape, "f4")
            np.testing.assert_allclose(model.run({"x": x})["output"], expected(x * 2, MEAN), atol=1e-5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    device = parser.parse_args().device
    for mode, name in enumerate(["max", "sum", "mean"]):
        check(mode, device)
        print(f"{name}: the result matches NumPy, and the gradient matches finite differences")
    check_artifact(device)
    print("the artifact matches NumPy at two sizes")


if __name__ == "__main__":
    main()
