"""silx's own kernels, read from the installed package, against NumPy and SciPy."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

import tensmith as ts
from support import missing

RANDOM = np.random.default_rng(7)


@pytest.fixture(scope="module")
def silx(opencl):
    """Builds some of its files."""
    package = importlib.util.find_spec("silx") or missing("silx is not installed")
    folder = Path(package.origin).parent / "resources" / "opencl"
    return lambda *names, **defines: ts.Program([folder / name for name in names], device=opencl, defines=defines)


@pytest.fixture(scope="module")
def sorting(silx):
    return silx("bitonic.cl", "medfilt.cl")


def noise(program, *shape):
    values = RANDOM.standard_normal(shape, dtype=np.float32)
    return values, ts.asarray(values, device=program.device)


def test_addition(silx):
    program = silx("addition.cl")
    (x, a), (y, b) = noise(program, 6), noise(program, 6)
    out = ts.zeros_like(a)
    program.addition(a, b, out, 6, global_size=(64,), local_size=None)
    np.testing.assert_array_equal(out.numpy(), x + y)


def test_convolution(silx):
    program = silx("convolution.cl", USED_CONV_MODE="CONV_MODE_REFLECT")
    (x, volume), (w, line), (v, square) = noise(program, 3, 19, 26), noise(program, 7), noise(program, 5, 5)
    out = ts.empty_like(volume)
    program.convol_1D_Y(volume, out, line, 7, 26, 19, 3, global_size=(32, 20, 3))
    np.testing.assert_allclose(out.numpy(), ndimage.convolve1d(x, w, axis=1, mode="reflect"), atol=1e-5)
    program.convol_2D_XY(volume, out, square, 5, 5, 26, 19, 3, global_size=(32, 20, 3), local_size=(8, 4, 1))
    np.testing.assert_allclose(out.numpy(), ndimage.convolve(x, v[None], mode="reflect"), atol=1e-5)


def test_convolution_with_textures(silx):
    program = silx("convolution_textures.cl", IMAGE_DIMS=2, FILTER_DIMS=2, USED_CONV_MODE="CONV_MODE_NEAREST")
    (x, picture), (v, square) = noise(program, 19, 26), noise(program, 5, 5)
    out = ts.empty_like(picture)
    program.convol_2D_XY_tex(picture, out, square, 5, 5, 26, 19, 1, global_size=(26, 19))
    np.testing.assert_allclose(out.numpy(), ndimage.convolve(x, v, mode="nearest"), atol=1e-5)


def test_median_filter(sorting):
    x, picture = noise(sorting, 21, 34)
    out, group = ts.empty_like(picture), 8
    sorting.medfilt2d(picture, out, ts.local(32 * group), 2, 1, 21, 34, global_size=(group, 34), local_size=(group, 1))
    np.testing.assert_array_equal(out.numpy(), ndimage.median_filter(x, (5, 3), mode="nearest"))


def test_bitonic_sort(sorting):
    group = min(16, sorting.bsort_all.max_group_size)
    x, data = noise(sorting, 8 * group)
    sorting.bsort_all(data, ts.local(32 * group), global_size=group, local_size=group)
    np.testing.assert_array_equal(data.numpy(), np.sort(x))


def test_histogram(silx):
    program, bins, groups = silx("image/histogram.cl"), 64, 4
    # Each lies in the middle of its bin, so no rounding decides where it goes.
    x = RANDOM.integers(-8, bins + 8, 5000).astype(np.float32) + 0.5
    counts, parts, done = (ts.zeros(n, dtype=ts.int32, device=program.device) for n in (bins, bins * groups, 1))
    data, edges = ts.asarray(x, device=program.device), ts.zeros(bins + 1, device=program.device)
    arguments = data, x.size, 0, bins, 0, counts, edges, bins, parts, done, ts.local(4 * bins)
    program.histogram(*arguments, global_size=32 * groups, local_size=32)
    expected = np.histogram(x, bins, (0, bins))
    np.testing.assert_array_equal(counts.numpy(), expected[0])
    np.testing.assert_allclose(edges.numpy(), expected[1], rtol=1e-6)
