"""Traced functions, and their export."""

import dataclasses
import pickle

import numpy as np
import pytest

import tensmith as ts

RNG = np.random.default_rng(0)
W = RNG.standard_normal((4, 3), "f4")


def rows(count):
    return RNG.standard_normal((count, 4), "f4")


def step(w, x):
    return ts.sum(ts.tanh(x @ w))


def test_it_is_traced_and_compiled_once_whatever_the_numbers(device):
    traces = []

    @ts.jit
    def scaled(w, x, scale):
        traces.append(x.shape)
        return step(w, x) * scale

    w, before = ts.asarray(W, device=device), ts.counts(device).compiles
    for scale in 1.0, 0.5, -3.0:
        x = rows(5)
        result = scaled(w, x, scale)
        assert (float(result), result.dtype) == (pytest.approx(np.tanh(x @ W).sum() * scale, abs=1e-4), ts.float32)
    assert (traces, ts.counts(device).compiles - before) == ([(5, 4)], 1)


def test_a_named_size_serves_every_extent_here_and_in_an_artifact(device, tmp_path):
    w = ts.asarray(W, device=device)

    @ts.jit(shapes={"x": ["batch"]}, device=device)
    def layer(x):
        y = ts.nn.relu(x @ w)
        return {"mean": ts.sum(y, axis=0) / x.shape[0], "rest": ts.reshape(y[1:], (-1,))}

    layer.export(tmp_path / "layer.tsm", rows(2))
    model, before = ts.load(tmp_path / "layer.tsm", device=device), ts.counts(device).compiles
    assert model.inputs == [ts.Port("x", ts.float32, ("batch", 4))]
    for x in map(rows, (6, 37, 5)):
        y = np.maximum(x @ W, 0)
        for got in layer(x), model.run({"x": x}):
            np.testing.assert_allclose(got["mean"], y.mean(0), atol=1e-5)
            np.testing.assert_allclose(got["rest"], y[1:].ravel(), atol=1e-5)
    assert ts.counts(device).compiles - before == 1


@dataclasses.dataclass
class State:
    total: ts.Array
    name: str


@pytest.mark.quick
def test_trees_go_in_and_out_and_a_number_that_steers_is_compiled_in():
    @ts.jit(device="reference")
    def advance(state, parts, *, times):
        total = state.total
        for _ in range(times):
            total = total + parts["a"] * parts["b"][0]
        return State(total, state.name.upper()), None

    for times in 1, 3:
        state, nothing = advance(State(np.zeros(2, "i4"), "s"), {"a": np.arange(2, dtype="i4"), "b": [5]}, times=times)
        assert (state.total.tolist(), state.name, nothing) == ([0, 5 * times], "S", None)


# Each is of an array and a number.
WITH_NUMBERS = {
    "negative_power": (lambda x, n: x * 10**-n, 2),
    "large_power": (lambda x, n: x * (n**70 / 2**69), 2),
    "reciprocal": (lambda x, n: ts.astype(x, ts.float64) * (1 / n), 3),
    "root": (lambda x, n: ts.astype(x, ts.float64) * n**-0.5, 3),
    "full": (lambda x, s: ts.full(x.shape, s, device=x.device), 0.1),
    "where": (lambda x, s: ts.where(x > 0, s, 0.0), 0.1),
    "clip": (lambda x, s: x * ts.clip(s, 0, 1).to_device(x.device), 0.1),
    "stack": (lambda x, s: ts.stack([x[0, 0], s]), 0.1),
    "list": (lambda x, s: ts.asarray([x[0, 0], s, 0.3], dtype=ts.float64) - np.array([0, 0.1, 0.3]), 0.1),
    "sum": (lambda x, s: (ts.sum(s) + ts.zeros_like(s)).to_device(x.device) * x, 0.1),
    "precise": (lambda x, s: ts.astype(x, ts.float64) * ts.stop_gradient(-s), 0.1),
    "bytes": (lambda x, n: ts.astype(x > 0, ts.uint8) * n, 255),
}


@pytest.mark.quick
@pytest.mark.parametrize(("function", "number"), WITH_NUMBERS.values(), ids=WITH_NUMBERS)
def test_a_number_gives_what_it_does_without_jit(function, number):
    x = ts.asarray(W, device="reference")
    np.testing.assert_allclose(ts.jit(function)(x, number).numpy(), function(x, number).numpy(), 1e-15, strict=True)


@pytest.mark.quick
def test_a_number_must_fit_the_dtype_that_it_meets_at_every_call():
    above, x = ts.jit(ts.greater), ts.asarray([50], dtype=ts.uint8, device="reference")
    for function in above, ts.jit(lambda x, n: above(x, n)):
        assert function(x, 44).tolist() == [True]
        with pytest.raises(ts.Error, match="300 is outside the range of u8"):
            function(x, 300)


@pytest.mark.quick
def test_a_function_with_no_result_is_not_exported(tmp_path):
    with pytest.raises(ts.UsageError, match="nothing to export"):
        ts.jit(lambda x: None, device="reference").export(tmp_path / "empty.tsm", W)


@pytest.mark.quick
def test_it_pickles():
    again, x = pickle.loads(pickle.dumps(ts.jit(step, device="reference"))), rows(2)
    assert float(again(W, x)) == pytest.approx(np.tanh(x @ W).sum(), abs=1e-5)


MISTAKES = {
    "branch": (lambda x, y: x if x[0, 0] > 0 else y, {}, "no value"),
    "mask": (lambda x, y: x[x > 0], {}, "no value"),
    "unequal_sizes": (lambda x, y: x + y, {"x": ["n"], "y": ["n"]}, "n=2"),
    "unequal_names": (lambda x, y: x + y, {"x": ["n"], "y": ["m"]}, "(?i)equal|=="),
    "size_as_number": (lambda x, y: [*range(x.shape[0])], {"x": ["n"]}, "size n is not known"),
    "size_compared": (lambda x, y: x if x.shape[0] == 2 else y, {"x": ["n"]}, "size n is not known"),
    "size_divided": (lambda x, y: x * (1 / x.shape[0]), {"x": ["n"]}, "only integer arithmetic"),
    "unknown_argument": (lambda x, y: x, {"z": ["n"]}, "'z'"),
}


@pytest.mark.quick
@pytest.mark.parametrize(("function", "shapes", "words"), MISTAKES.values(), ids=MISTAKES)
def test_what_cannot_be_traced_is_explained(function, shapes, words):
    with pytest.raises(ts.Error, match=words):
        ts.jit(function, shapes=shapes, device="reference")(rows(2), rows(3))
