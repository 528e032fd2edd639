"""`compute` and `axis`: values beside NumPy's, gradients, kernels and errors."""

import numpy as np
import pytest

import tensmith as ts
from differences import assert_matches_differences, normal
from support import tuned_briefly

A, B, V = normal((5, 7)), normal((7, 6)), normal((7,))
ROWS = np.array([4, 0, 0, 3])


def product(p, q):
    k = ts.axis(p.shape[1])
    return ts.compute((p.shape[0], q.shape[1]), lambda i, j: ts.sum(p[i, k] * q[k, j], axis=k))


def blur(x, taps):
    t = ts.axis(3)

    def element(i, j):
        at = j + t - 1
        return ts.sum(ts.where((at >= 0) & (at < x.shape[1]), x[i, at], 0) * taps[t], axis=t)

    return ts.compute(x.shape, element)


def pooled(x):
    r, s = ts.axis(2), ts.axis(3)
    return ts.compute((2, 3), lambda i, j: ts.max(x[2 * i + r, 2 * j + s], axis=(r, s)))


def softmax(x):
    k = ts.axis(7)

    def element(i, j):
        top = ts.max(x[i, k], axis=k)
        return ts.exp(x[i, j] - top) / ts.sum(ts.exp(x[i, k] - top), axis=k)

    return ts.compute(x.shape, element)


def running(x):
    k = ts.axis(7)
    return ts.compute(7, lambda i: ts.prod(ts.where(k <= i, x[k], 1), axis=k) + ts.mean(x[k], axis=k))


def distances(x, y):
    k = ts.axis(7)
    return ts.compute((5, 6), lambda i, j: ts.sqrt(ts.sum((x[i, k] - y[k, j]) ** 2, axis=k)))


def gathered(x):
    rows = ts.asarray(ROWS, device=x.device)
    return ts.compute((4, 7), lambda i, j: x[rows[i], j] + x[-1, j])


def sampled(x):
    """At positions that are data, some of which lie outside."""

    def element(i):
        at = ts.floor(3 * x[i] + 3).astype(ts.int32)
        return ts.where((at >= 0) & (at < 7), x[at] * x[i], -1)

    return ts.compute(7, element)


def doubled(x):
    """A blend of four neighbours, at positions that are index arithmetic."""

    def blend(i, last, read):
        share = (i % 2).astype(x.dtype) / 2
        return read(i // 2) * (1 - share) + read(ts.minimum(i // 2 + 1, last)) * share

    rows, columns = x.shape
    return ts.compute(
        (2 * rows, 2 * columns), lambda i, j: blend(i, rows - 1, lambda r: blend(j, columns - 1, lambda c: x[r, c]))
    )


def doubled_by_numpy(x):
    for axis in (0, 1):
        x = np.apply_along_axis(lambda line: np.interp(np.arange(2 * len(line)) / 2, range(len(line)), line), axis, x)
    return x


def sampled_by_numpy(x):
    at = np.floor(3 * x + 3).astype(int)
    return np.where((at >= 0) & (at < 7), x[at % 7] * x, -1)


def windows(x):
    return np.lib.stride_tricks.sliding_window_view(x, (2, 3))[::2, ::2]


CASES = {
    "product": (product, np.matmul, A, B),
    "blur": (blur, lambda x, taps: np.array([np.correlate(row, taps, "same") for row in x]), A, V[:3]),
    "pool": (pooled, lambda x: windows(x).max(axis=(2, 3)), A),
    "softmax": (softmax, lambda x: np.exp(x) / np.exp(x).sum(axis=1, keepdims=True), A),
    "running": (running, lambda x: np.cumprod(x) + x.mean(), V),
    "distances": (distances, lambda x, y: np.linalg.norm(x[:, :, None] - y, axis=1), A, B),
    "gather": (gathered, lambda x: x[ROWS] + x[-1], A),
    "guarded gather": (sampled, sampled_by_numpy, 2 * V),
    "enlargement": (doubled, doubled_by_numpy, A),
    "quotients": (lambda x: ts.compute(35, lambda i: x[i % 5, i // 5]), lambda x: x.T.ravel(), A),
    "wrap": (lambda x: ts.compute(7, lambda i: x[(i - 9) % 7] * i), lambda x: np.roll(x, 9) * np.arange(7), V),
    "clamp": (lambda x: ts.compute(11, lambda i: x[ts.clip(i - 2, 0, 6)]), lambda x: np.pad(x, 2, "edge"), V),
    "mirror": (lambda x: ts.compute(10, lambda i: x[abs(i - 3)]), lambda x: np.pad(x, (3, 0), "reflect"), V),
    "diagonal": (lambda x: ts.compute((7, 7), lambda i, j: ts.where(i == j, x[i], 0)), np.diag, V),
    "idle guard": (
        lambda x: ts.compute(7, lambda i: ts.where(i < 7, x[i], 1) < 0) * x,
        lambda x: np.minimum(x, 0),
        V,
    ),
    "join": (
        lambda x, y: ts.compute(12, lambda i: ts.where(i < 7, x[i], y[i - 7, 0])),
        lambda x, y: np.concatenate([x, y[:, 0]]),
        V,
        A,
    ),
}


def test_values_are_numpys(device):
    given = {name: [x.astype("f4") for x in arguments] for name, (_, _, *arguments) in CASES.items()}
    found = ts.jit(lambda given: {name: CASES[name][0](*own) for name, own in given.items()}, device=device)(given)
    for name, own in given.items():
        want = CASES[name][1](*own).astype("f4")
        np.testing.assert_allclose(found[name].numpy(), want, rtol=1e-5, atol=1e-5, err_msg=name, strict=True)


@pytest.mark.parametrize("name", CASES)
def test_gradients_match_finite_differences(name):
    function, _, *arguments = CASES[name]
    assert_matches_differences(function, *arguments)


def test_results_that_read_nothing_or_hold_nothing():
    assert ts.compute((2, 3), lambda i, j: 10 * i + j, device="cpu").tolist() == [[0, 1, 2], [10, 11, 12]]
    constant = ts.compute(2, lambda i: 1.5, dtype=ts.float64, device="cpu")
    assert (constant.tolist(), constant.dtype, constant.device) == ([1.5, 1.5], ts.float64, "cpu")
    x, k, none = ts.asarray([0, 2, 3], device="cpu"), ts.axis(3), ts.axis(0)
    assert ts.compute((0, 3), lambda i, j: x[j]).numpy().shape == (0, 3)
    assert ts.compute(2, lambda i: ts.sum(x[none], axis=none) + x[i]).tolist() == [0, 2]
    found = [ts.compute((), lambda f=f: f(x[k], axis=k)).item() for f in (ts.all, ts.any, ts.count_nonzero, ts.min)]
    assert found == [False, True, 2, 0]


def test_numbers_that_are_made_beside_an_element_belong_to_no_device():
    x = ts.asarray([1.0, 2.0], device="cpu")
    found = ts.compute(2, lambda i: x[i + ts.zeros_like(i)] + (ts.ones_like(x[i]) + 1) * np.array(2, "f4"))
    assert (found.tolist(), found.device) == ([5, 6], "cpu")


def test_it_fuses_with_what_is_around_it(device):
    x, taps = (ts.asarray(normal(shape, "f4"), device=device) for shape in ((64, 300), (3,)))
    y = ts.tanh(blur(x * 2, taps)) + x
    before = ts.counts(device).launches
    want = np.tanh(CASES["blur"][1](x.numpy() * 2, taps.numpy())) + x.numpy()
    np.testing.assert_allclose(y, want, atol=1e-5)
    assert ts.counts(device).launches == before + 1


@pytest.mark.parametrize("target", ["x86-64-v3", "mali-g52", "sm_80"])
def test_a_sum_of_products_gets_the_kernel_of_matmul(target):
    p, q = normal((96, 64), "f4"), normal((64, 128), "f4")
    ours, theirs = (ts.jit(f, device="cpu").source(p, q, target=target) for f in (product, ts.matmul))
    assert ours.replace("compute", "matmul") == theirs


def test_an_enlargement_in_index_arithmetic_blends_one_axis_at_a_time():
    kernels = ts.jit(doubled, device="cpu").inspect(normal((100, 200), "f4"))["kernels"]
    assert [kernel["result"]["shape"] for kernel in kernels] == [[100, 400], [200, 400]]


def test_a_named_size_compiles_once(device):
    function, taps = ts.jit(blur, shapes={"x": ["rows", "columns"]}, device=device), V[:3].astype("f4")
    compiles = ts.counts(device).compiles
    for shape in ((5, 7), (2, 4), (9, 130)):
        x = normal(shape, "f4")
        np.testing.assert_allclose(function(x, taps), CASES["blur"][1](x, taps), atol=1e-5)
    assert ts.counts(device).compiles == compiles + 1


def test_a_pinned_schedule_changes_the_source_and_not_the_values():
    p, q = (ts.asarray(normal(shape, "f4"), device="cpu") for shape in ((96, 64), (64, 128)))
    (knobs,) = product(p, q).knobs()
    rows = knobs.values["tile_rows"]
    pinned = [product(p, q).with_schedule(tile_rows=count) for count in (rows[0], rows[-1])]
    assert pinned[0].source() != pinned[1].source()
    for each in pinned:
        np.testing.assert_allclose(each, p.numpy() @ q.numpy(), atol=1e-4)
    with pytest.raises(ts.Error, match="tile_rows"):
        product(p, q).with_schedule(tile_rows=1000).numpy()


def test_each_value_that_is_listed_can_be_pinned():
    p, q = (ts.asarray(normal(shape, "f4"), device="cpu") for shape in ((96, 64), (64, 128)))
    (knobs,) = product(p, q).knobs()
    for name, values in knobs.values.items():
        for value in values:
            assert product(p, q).with_schedule(**{name: value}).source()


def test_a_pin_leaves_a_sort_alone():
    x = ts.asarray(normal((40_000,), "f4"), device="cpu")
    found = ts.sort(x) + 1
    pinned = found.with_schedule(task=found.knobs()[-1].values["task"][0])
    np.testing.assert_array_equal(pinned, np.sort(x.numpy()) + 1)


def test_it_tunes():
    p, q = (ts.asarray(normal(shape, "f4"), device="cpu") for shape in ((48, 32), (32, 64)))
    found = product(p, q)
    tuning = tuned_briefly(lambda budget: found.tune(budget=budget))
    assert [kernel.space > 1 for kernel in tuning.kernels] == [True]
    np.testing.assert_allclose(found, p.numpy() @ q.numpy(), atol=1e-4)


@pytest.mark.parametrize("position", [3, -1])
def test_a_position_that_is_data_is_checked(device, position):
    x, at = ts.asarray([1.0, 2.0, 3.0], device=device), np.arange(5000) % 3
    at[1234] = position
    at = ts.asarray(at, device=device)
    with pytest.raises(ts.Error, match="out of range"):
        ts.compute(5000, lambda i: x[at[i]]).numpy()


@pytest.mark.parametrize(
    ("element", "error", "words"),
    [
        (lambda x, i: x[i + 1, 0], ValueError, "index 5 is out of range for axis 0"),
        (lambda x, i: x[i - 1, 0], ValueError, "index -1 is out of range for axis 0"),
        (lambda x, i: ts.where(i > 0, x[i + 1, 0], 0), ValueError, "index 5 is out of range"),
        (lambda x, i: x[i], IndexError, "has 2 indices, not 1"),
        (lambda x, i: x[i, :], IndexError, "a slice"),
        (lambda x, i: x[i / 2, 0], TypeError, "must be an integer"),
        (lambda x, i: x + i, ValueError, "works on single elements"),
        (lambda x, i: x, ValueError, "works on single elements"),
        (lambda x, i: x[i, 0] if i > 0 else 0, ValueError, "`where` in place of `if`"),
        (lambda x, i: x.numpy()[i, 0], ValueError, "only Tensmith's arrays take an index"),
        (lambda x, i: x[i, ts.axis(7)], ValueError, "outside any reduction"),
        (lambda x, i: ts.sum(x[i, 0], axis=ts.axis(7) + 1), ValueError, "with no arithmetic"),
        (lambda x, i: ts.var(x[i, 0], axis=ts.axis(7)), ValueError, "write it with sum"),
        (lambda x, i: ts.sum(x[i, 0]), ValueError, "works on whole arrays"),
        (lambda x, i: ts.max(x[i, 0], axis=ts.axis(0)), ValueError, "nothing to choose from"),
        (lambda x, i: ts.axis(-1), ValueError, "-1"),
        (lambda x, i: (x[i, 0], x[i, 1]), TypeError, "one element, not tuple"),
    ],
)
def test_misuse_is_refused_at_the_call(element, error, words):
    x = ts.asarray(A, device="cpu")
    with pytest.raises(ts.Error, match=words) as caught:
        ts.compute(5, lambda i: element(x, i))
    assert isinstance(caught.value, error)
