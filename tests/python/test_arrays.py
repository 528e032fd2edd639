"""The namespace's values beside NumPy's, and its errors."""

import copy
import pickle

import numpy as np
import pytest

import tensmith as ts

RNG = np.random.default_rng(0)
X, Y = RNG.standard_normal((2, 5, 7), "f4")
N = RNG.integers(-9, 9, (5, 7)).astype("i4")


def assigned(x, key, value):
    x = copy.copy(x)
    x[key] = value
    return x


def updated(x, y):
    x = copy.copy(x)
    x += y
    x[1:3] *= 2
    return x


# Each is of a namespace, two float32 matrices and an int32 one.
CASES = {
    "chain": lambda xp, x, y, n: (xp.zeros_like(x) - 5) * x + xp.exp(y) / 2,
    "broadcast": lambda xp, x, y, n: x[:, None, :] * y[None, :3] - y[0],
    "floor_division": lambda xp, x, y, n: n // 4 * 100 + n % -3,
    "signs": lambda xp, x, y, n: xp.signbit(xp.sign(xp.round(x))),
    "bits": lambda xp, x, y, n: (n << 2 ^ ~n) >> 1,
    "wrapping": lambda xp, x, y, n: xp.astype(n, xp.uint8) * 77,
    "promotion": lambda xp, x, y, n: xp.astype(n, xp.uint8) + xp.astype(n, xp.int8),
    "doubles": lambda xp, x, y, n: xp.astype(x, xp.float64) * 0.1 + y,
    "where": lambda xp, x, y, n: xp.where((x > 0) & (n != 1), xp.clip(y, -0.5, 0.5), 3.0),
    "strides": lambda xp, x, y, n: x[::-2, 1:6:3].T,
    "positions": lambda xp, x, y, n: x[[4, 0, -1], None, n[0, :3] % 7],
    "mask": lambda xp, x, y, n: x[n > 2],
    "assign_strides": lambda xp, x, y, n: assigned(x, np.s_[1::2, ::-3], y[0, :3]),
    "assign_positions": lambda xp, x, y, n: assigned(x, np.s_[[3, 1], 2:4], y[:2, :2]),
    "assign_mask": lambda xp, x, y, n: assigned(x, n < 0, -1),
    "in_place": lambda xp, x, y, n: updated(x, y),
    "joins": lambda xp, x, y, n: xp.concat([xp.roll(x, 2, axis=1), xp.flip(y, axis=0), xp.tril(x)]),
    "sum": lambda xp, x, y, n: xp.sum(n, axis=0),
    "var": lambda xp, x, y, n: xp.var(x, axis=1, correction=1, keepdims=True),
    "argmax": lambda xp, x, y, n: xp.argmax(n, axis=1),
    "scan": lambda xp, x, y, n: xp.cumulative_sum(x, axis=1, include_initial=True),
    "sort": lambda xp, x, y, n: xp.sort(x, axis=0),
    "stable_argsort": lambda xp, x, y, n: xp.argsort(n, axis=1, stable=True),
    "matmul": lambda xp, x, y, n: x @ y.T,
    "unique": lambda xp, x, y, n: xp.unique_counts(n).counts,
    "empty": lambda xp, x, y, n: xp.sum(x[:0], axis=0),
}


@pytest.fixture(scope="module")
def results(device):
    """They are computed together, as one program builds far sooner than many."""
    found = {name: case(ts, *(ts.asarray(a, device=device) for a in (X, Y, N))) for name, case in CASES.items()}
    ts.evaluate(found)
    return found


@pytest.mark.parametrize("name", CASES)
def test_an_operation_gives_what_numpy_does(results, name):
    np.testing.assert_allclose(results[name].numpy(), CASES[name](np, X, Y, N), rtol=1e-5, atol=1e-6, strict=True)


@pytest.mark.quick
def test_a_number_beside_an_array_in_a_list_is_rounded_only_to_the_dtype():
    assert ts.asarray([ts.ones((), device="reference"), 0.1], dtype=ts.float64).tolist() == [1, 0.1]


@pytest.mark.quick
def test_a_pooled_sum_of_bytes_does_not_wrap():
    pixels = ts.full((1, 1, 2, 2), 200, dtype=ts.uint8, device="reference")
    assert ts.nn.sum_pool(pixels, 2).item() == 800


def test_the_layers_follow_their_definitions(device):
    x, w = RNG.standard_normal((2, 3, 6, 8), "f4"), RNG.standard_normal((4, 3, 3, 3), "f4")
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    blocks, a = x.reshape(2, 3, 3, 2, 4, 2), ts.asarray(x, device=device)
    centred = x - x.mean(-1, keepdims=True)
    pairs = [
        (ts.nn.conv(a, w, stride=2, padding=1), np.einsum("nchwij,ocij->nohw", windows[:, :, ::2, ::2], w)),
        (ts.nn.max_pool(a, 2), blocks.max((3, 5))),
        (ts.nn.sum_pool(a, 3, stride=1, padding="same"), windows.sum((4, 5))),
        (ts.nn.mean_pool(a, 2), blocks.mean((3, 5))),
        (ts.nn.resize(a, (3, 4)), blocks.mean((3, 5))),
        (ts.nn.resize(a, (12, 8), mode="nearest"), x.repeat(2, 2)),
        (ts.nn.softmax(a, 1), np.exp(x) / np.exp(x).sum(1, keepdims=True)),
        (ts.nn.layer_norm(a, x[0, 0, 0], 1.0), centred / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * x[0, 0, 0] + 1),
        (ts.nn.rms_norm(a), x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5)),
        (ts.nn.pad(a[0, 0], [(1, 2), 3], mode="reflect"), np.pad(x[0, 0], [(1, 2), (3, 3)], "reflect")),
    ]
    ts.evaluate(pairs)
    for got, want in pairs:
        np.testing.assert_allclose(got.numpy(), want, rtol=1e-4, atol=1e-5, strict=True)


def test_random_numbers_follow_their_seed_and_their_distribution(device):
    def draw(seed, device):
        rng = ts.random.default_rng(seed, device=device)
        arrays = rng.random(4000), rng.integers(-2, 5, 4000), rng.normal(3, 2, 4000), rng.random(4000)
        ts.evaluate(arrays)
        return [array.numpy() for array in arrays]

    uniform, whole, normal, later = draw(7, device)
    assert all(map(np.array_equal, (uniform, whole), draw(7, "reference")))
    assert abs(np.corrcoef([uniform, later, draw(8, device)[0]]) - np.eye(3)).max() < 0.06
    assert [uniform.mean(), normal.mean(), normal.std()] == pytest.approx([0.5, 3, 2], rel=0.04)
    assert set(whole) == set(range(-2, 5))


@pytest.mark.quick
def test_each_element_of_a_parameter_has_its_own_draw():
    rng, zeros = ts.random.default_rng(0, device="reference"), np.zeros(9, "f4")
    assert [len(set(drawn.tolist())) for drawn in (rng.normal(zeros), rng.uniform(zeros, 1))] == [9, 9]
    with pytest.raises(ts.InputError, match="broadcast"):
        rng.normal(zeros, size=1)


def test_a_chain_is_one_kernel_for_any_number_and_length(device):
    def run(length, scale):
        values = np.arange(length, dtype="f4")
        a, before = ts.asarray(values, device=device), ts.counts(device)
        assert np.array_equal(((ts.zeros_like(a) - scale) * a + 1).numpy(), 1 - scale * values)
        return ts.counts(device).launches - before.launches, ts.counts(device).compiles - before.compiles

    assert run(20_000, 5)[0] == 1
    assert run(33_333, 0.25) == run(10_001, -2) == (1, 0)


def test_a_long_loop_keeps_little_pending(device):
    x = ts.asarray(np.zeros(8, "i4"), device=device)
    before = ts.counts(device)
    for step in range(2000):
        x = x + step
    after = ts.counts(device)
    assert after.evaluations - before.evaluations >= 2000 // 130
    assert after.compiles - before.compiles <= 2
    assert x.tolist() == [sum(range(2000))] * 8


def test_a_loop_of_assignments_compiles_its_body_once(device):
    def relax(x, turns):
        for _ in range(turns):
            x[1:-1] = (x[2:] + x[:-2]) * 0.5
        return x

    values = RNG.standard_normal(20_000, "f4")
    before = ts.counts(device)
    assert np.array_equal(relax(ts.asarray(values, device=device), 50).numpy(), relax(values, 50))
    after = ts.counts(device)
    assert (after.compiles - before.compiles, after.launches - before.launches) == (1, 50)


def test_many_arrays_are_joined_a_few_at_a_time():
    values = RNG.standard_normal((3000, 2), "f4")
    a, before = ts.asarray(values, device="reference") * 1, ts.counts("reference")
    joined = ts.stack(ts.unstack(a), axis=1)
    assert ts.counts("reference").evaluations - before.evaluations >= 3000 // 16
    assert np.array_equal(joined.numpy(), values.T)


@pytest.mark.quick
def test_a_generator_pickles_with_its_place():
    rng = ts.random.default_rng(3, device="reference")
    first = rng.random(4).tolist()
    again = pickle.loads(pickle.dumps(rng))
    assert again.random(4).tolist() == rng.random(4).tolist() != first


MISTAKES = {
    "broadcast": (lambda x: x + x.T, ValueError, "5x7 with 7x5"),
    "matmul": (lambda x: x @ x, ValueError, "matmul"),
    "dtype": (lambda x: x & x, TypeError, "integers or bools"),
    "operand": (lambda x: ts.add(x, "one"), TypeError, "str"),
    "index": (lambda x: x[5], IndexError, "index 5 is outside axis 0"),
    "positions": (lambda x: x[:, [0, 7]], IndexError, "index 7 is outside axis 1"),
    "axis": (lambda x: ts.sum(x, axis=2), ValueError, "axis 2"),
    "reshape": (lambda x: ts.reshape(x, (4, -1)), ValueError, "reshape"),
    "assignment": (lambda x: assigned(x, 0, x[:, 0]), ValueError, "assignment"),
    "truth": (lambda x: bool(x), ValueError, "not one number"),
    "devices": (lambda x: x + x.to_device("cpu"), ValueError, "one device"),
    "too_large": (lambda x: ts.broadcast_to(x, (1 << 20, 1 << 20, 5, 7)), ts.LimitError, "limit"),
    "complex": (lambda x: ts.asarray(1j, device=x.device), TypeError, "complex"),
    "keyword": (lambda x: ts.sum(x, axes=0), TypeError, "axes"),
    "no_picture": (lambda x: ts.nn.max_pool(x, 2), ValueError, "sample, channel"),
    "negative_count": (lambda x: ts.nn.pad(x, -1), ValueError, "zero or more, but got -1"),
    "too_many": (lambda x: ts.unstack(ts.broadcast_to(x[0, 0], (1 << 20) + 1)), ts.LimitError, "limit"),
    "window": (lambda x: ts.nn.max_pool(x[None], 0), ValueError, "pool"),
}


@pytest.mark.quick
@pytest.mark.parametrize(("mistake", "kind", "words"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_raised_at_its_call(mistake, kind, words):
    with pytest.raises(kind, match=words) as caught:
        mistake(ts.asarray(X, device="reference"))
    assert isinstance(caught.value, ts.Error)


@pytest.mark.quick
def test_a_cast_is_allowed_where_promotion_makes_it():
    pairs = [("?", "f8"), ("u1", "i2"), ("u4", "u8"), ("u1", "i1"), ("i1", "u8"), ("u8", "i8"), ("f8", "f4")]
    assert [ts.can_cast(*pair) for pair in pairs] == [True] * 3 + [False] * 4


@pytest.mark.quick
def test_a_diagonal_may_lie_any_distance_away():
    x = ts.asarray(X, device="reference")
    assert np.array_equal(ts.tril(x, k=2**70), X)
    assert not ts.any(ts.eye(3, k=-(2**70), device="reference"))


@pytest.mark.quick
def test_a_number_that_is_looked_for_takes_the_arrays_dtype():
    for values in np.array([0, 7], "u8"), np.array([0, 0.1], "f8"):
        a, number = ts.asarray(values, device="reference"), values[1].item()
        assert (ts.isin(a, number).tolist(), ts.isin(number, a).item()) == ([False, True], True)


@pytest.mark.quick
def test_an_array_prints_and_pickles():
    a = ts.asarray([[1, 2], [3, 4]], device="cpu") * 2
    assert repr(a) == "Array([[2, 4],\n       [6, 8]], dtype=int64, device='cpu')"
    again = pickle.loads(pickle.dumps(a))
    assert (again.tolist(), again.device, f"{a[1, 1]:03d}") == ([[2, 4], [6, 8]], "cpu", "008")
