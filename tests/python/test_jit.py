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
    "unknown_argument": (lambda x, y: x, {"z": ["n"]}, "'z'"),
}


@pytest.mark.quick
@pytest.mark.parametrize(("function", "shapes", "words"), MISTAKES.values(), ids=MISTAKES)
def test_what_cannot_be_traced_is_explained(function, shapes, words):
    with pytest.raises(ts.Error, match=words):
        ts.jit(function, shapes=shapes, device="reference")(rows(2), rows(3))
