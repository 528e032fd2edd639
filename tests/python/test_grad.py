"""`grad` and `value_and_grad`: their arguments, and how they nest."""

from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pytest

import tensmith as ts
from differences import normal
from tensmith import nn

X = np.array([0.5, -1.0, 2.0], "f4")


def on_cpu(values):
    return ts.asarray(values, device="cpu")


def cubes(x):
    return ts.sum(x * x * x)


def test_a_jitted_step_differentiates_and_compiles_once(device):
    w, x = normal((5, 7), "f4"), normal((9, 5), "f4")
    step = ts.jit(lambda w, x: ts.sum(ts.tanh(x @ w)))
    want = x.T @ (1 - np.tanh(x @ w) ** 2)
    for slope in (ts.grad(step), ts.jit(ts.grad(step))):
        found = slope(ts.asarray(w, device=device), x)
        assert (found.dtype, found.device) == (w.dtype, ts.asarray(w, device=device).device)
        np.testing.assert_allclose(found, want, atol=1e-5)
        compiles = ts.counts(device).compiles
        slope(ts.asarray(w + 1, device=device), x).numpy()
        assert ts.counts(device).compiles == compiles


@dataclass
class Layer:
    weight: object
    bias: object = None


def test_a_gradient_has_its_arguments_structure():
    Pair = namedtuple("Pair", "left right")
    tree = {"layers": [Layer(on_cpu(X)), Layer(X, 2.0)], "pair": Pair(on_cpu(X.astype("f2")), on_cpu(X.astype("f8")))}

    def function(tree):
        first, second = tree["layers"]
        return ts.sum(first.weight * second.weight + second.bias + 3 * tree["pair"].left)

    found = ts.grad(function)(tree)
    first, second = found["layers"]
    assert (first.weight.tolist(), first.bias, second.weight.tolist()) == (X.tolist(), None, X.tolist())
    assert (second.bias.shape, float(second.bias)) == ((), 3)
    assert (found["pair"].left.dtype, found["pair"].left.tolist()) == (ts.float16, [3, 3, 3])
    assert (found["pair"].right.dtype, found["pair"].right.tolist()) == (ts.float64, [0, 0, 0])


def test_argnums_picks_arguments_and_one_array_may_be_several():
    x = on_cpu(X)

    def function(a, power, b, *, scale):
        return scale * ts.sum(a * b**power * x)

    value, (by_b, by_a) = ts.value_and_grad(function, (-1, 0))(x, 2, x, scale=10)
    np.testing.assert_allclose(value, 10 * np.sum(X**4))
    np.testing.assert_allclose([by_a, by_b], [10 * X**3, 20 * X**3])
    np.testing.assert_allclose(ts.grad(function, argnums=2)(x, 2, x, scale=10), by_b)


def test_further_results_pass_through():
    def function(x):
        return cubes(x), {"double": 2 * x, "name": "text"}

    slope, aux = ts.grad(function, has_aux=True)(on_cpu(X))
    (value, same), again = ts.jit(ts.value_and_grad(function, has_aux=True))(on_cpu(X))
    assert (aux["name"], same["name"], float(value)) == ("text", "text", np.sum(X**3))
    np.testing.assert_array_equal([slope, again, aux["double"], same["double"]], [3 * X**2, 3 * X**2, 2 * X, 2 * X])


def test_higher_derivatives():
    first = ts.grad(lambda x: x**5)
    second = ts.grad(first)
    assert [float(each(on_cpu(2.0))) for each in (first, second, ts.grad(ts.jit(second)))] == [80, 160, 240]
    hessian_times = ts.jit(lambda x, v: ts.grad(lambda x: ts.vecdot(ts.grad(cubes)(x), v))(x))
    np.testing.assert_allclose(hessian_times(on_cpu(X), X + 1), 6 * X * (X + 1))


def test_an_inner_gradient_takes_the_outer_argument_as_constant():
    assert float(ts.grad(lambda x: x * ts.grad(lambda y: x + y)(x))(on_cpu(1.0))) == 1
    assert float(ts.grad(lambda x: ts.grad(lambda y: x * x * y)(on_cpu(5.0)))(on_cpu(3.0))) == 6


def test_one_compile_serves_every_named_size(device, tmp_path):
    def function(w, x):
        return ts.mean((x[1:] @ w) ** 2)

    w, shapes = normal((4,), "f4"), {"x": ["rows"]}
    slope = ts.jit(ts.grad(function, (0, 1)), shapes=shapes, device=device)
    outside = ts.grad(ts.jit(function, shapes=shapes, device="cpu"))
    slope.export(tmp_path / "slope.tsm", w, normal((8, 4), "f4"))
    model, compiles = ts.load(tmp_path / "slope.tsm", device=device), ts.counts(device).compiles
    for rows in (6, 2, 37):
        x = normal((rows, 4), "f4")
        y = 2 * (x[1:] @ w) / (rows - 1)
        for by_w, by_x in (slope(w, x), model.run({"w": w, "x": x}).values()):
            np.testing.assert_allclose(by_w, y @ x[1:], atol=1e-5)
            np.testing.assert_allclose(by_x, np.outer([0, *y], w), atol=1e-5)
    assert ts.counts(device).compiles == compiles + 1
    np.testing.assert_allclose(outside(on_cpu(w), x), y @ x[1:], atol=1e-5)


def test_a_function_may_branch_loop_and_assign():
    def function(x):
        x[0] = x[1] * x[2]
        while ts.max(x) < 10:
            x *= 2
        return ts.sum(x[x > 0])

    x = on_cpu(np.abs(X))
    assert ts.grad(function)(x).tolist() == [0, 24, 16]
    assert x.tolist() == np.abs(X).tolist()


def test_a_maximum_finds_its_elements_however_multiplies_and_adds_fuse(device):
    x, bias = normal((8, 4, 16, 16), "f4"), normal((4, 1, 1), "f4")

    def function(x):
        # The product's second use keeps a C compiler from fusing it into the sum, but only in the backward kernel.
        y = x * 0.3
        return ts.sum(ts.max(y + bias, axis=0)) + ts.sum(y * y)

    want = 0.3 * (x == x.max(axis=0)) + 0.18 * x
    np.testing.assert_allclose(ts.jit(ts.grad(function), device=device)(x), want, atol=1e-6)


def test_corners_have_the_gradients_that_the_manual_gives():
    def slope(function, *values):
        return ts.grad(lambda x: ts.sum(function(x)))(on_cpu(list(values))).tolist()

    assert (slope(ts.max, 2.0, 1.0, 2.0), slope(nn.relu, 0.0)) == ([0.5, 0, 0.5], [0.5])
    for function in (ts.abs, lambda x: ts.hypot(x, x), ts.vector_norm, ts.std, ts.sign, ts.floor):
        assert slope(function, 0.0, 0.0) == [0, 0]
    assert slope(lambda x: ts.where(x > 0, ts.sqrt(x), 0), -1.0, 0.0, 4.0) == [0, 0, 0.25]
    assert slope(ts.logsumexp, -np.inf, 1.0, 1.0) == [0, 0.5, 0.5]
    assert slope(nn.softplus, -1e4, 1e4) == slope(lambda x: ts.logaddexp(x, 0.0), -np.inf, np.inf) == [0, 1]


def test_a_stopped_gradient_is_a_constant():
    assert ts.grad(lambda x: ts.sum(x * ts.stop_gradient({"x": x})["x"]))(on_cpu(X)).tolist() == X.tolist()
    assert ts.grad(lambda x: ts.sum(x * x.numpy()))(on_cpu(X)).tolist() == X.tolist()


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: ts.grad(x), TypeError, "of a function, not of Array"),
        (lambda x: ts.grad(cubes, "x"), TypeError, "integer"),
        (lambda x: ts.grad(cubes, 1)(x), ValueError, "names argument 1, but the call has 1"),
        (lambda x: ts.grad(cubes)(x=x), ValueError, "the call has 0 by position"),
        (lambda x: ts.grad(cubes, (0, -1))(x), ValueError, "twice"),
        (lambda x: ts.grad(cubes)([]), ValueError, "needs an array"),
        (lambda x: ts.grad(cubes)(x.astype("i4")), TypeError, "only floats have gradients"),
        (lambda x: ts.grad(cubes)([x, "text"]), TypeError, "holds a str"),
        (lambda x: ts.grad(ts.exp)(x), ValueError, "take its sum"),
        (lambda x: ts.grad(ts.argmax)(x), TypeError, "the function gives i64"),
        (lambda x: ts.grad(lambda x: float(cubes(x)))(x), TypeError, "the function gives float"),
        (lambda x: ts.grad(lambda x: (cubes(x), x))(x), TypeError, "has_aux=True"),
        (lambda x: ts.grad(cubes, has_aux=True)(x), TypeError, "must give a pair"),
        (
            lambda x: ts.grad(lambda x: ts.sum(ts.linspace(x[0], 1, 4)))(x),
            ValueError,
            "plain number and has no gradient",
        ),
        (
            lambda x: ts.grad(lambda x: ts.sum(nn.pad(x, 1, value=x[0])))(x),
            ValueError,
            "plain number and has no gradient",
        ),
        (lambda x: ts.grad(lambda x: ts.sum(x * np.sin(x)))(x), ValueError, "no gradient can pass through NumPy"),
        (lambda x: ts.grad(lambda x: ts.sum(x * np.from_dlpack(x)))(x), ValueError, "can pass through DLPack"),
    ],
)
def test_misuse_is_refused(call, error, words):
    with pytest.raises(ts.Error, match=words) as caught:
        call(on_cpu(X))
    assert isinstance(caught.value, error)


def test_the_functions_own_error_passes_through():
    with pytest.raises(ZeroDivisionError):
        ts.grad(lambda x: 1 // 0)(on_cpu(X))
    assert ts.grad(cubes)(on_cpu(X)).tolist() == (3 * X**2).tolist()
