"""Custom operators: the dialect, the rules, and what is said of mistakes."""

import pickle
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import nvrtc
import tensmith as ts
from support import missing

EXAMPLE = Path(__file__).parents[2] / "examples" / "custom_pool.py"
X = np.array([[0.5, -1.0, 2.0], [3.0, 0.25, -0.75]], "f4")
SCALE = "flat(y, item_number()) = flat(x, item_number()) * BY;"


def line_of(text):
    """The first line of this file that ends in that text."""
    return next(n for n, line in enumerate(Path(__file__).read_text().splitlines(), 1) if line.endswith(text))


def test_the_pooling_example_checks_itself(device, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [EXAMPLE.name, "--device", device])
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    assert capsys.readouterr().out.count("matches") == 7


def test_the_pooling_example_and_its_gradient_build_for_absent_devices(tmp_path):
    nvrtc.find() or missing("NVRTC is not installed")
    pool, targets = runpy.run_path(str(EXAMPLE))["pool"], ["sm_90", "mali-g52"]
    slope = ts.jit(ts.grad(lambda x: ts.sum(pool(x) ** 2)))
    assert slope.export(tmp_path / "pool.tsm", ts.zeros((1, 3, 8, 8), device="cpu"), targets=targets) == targets


def test_several_outputs_come_from_one_kernel_and_may_go_unused(device):
    body = """
        isize row = item(0);
        for (isize i = 0; i < extent(x, 1); i++) {
            total(row) += x(row, i) * weight();
            if (x(row, i) > x(row, best(row))) best(row) = i;
        }"""
    rows = ts.Custom(
        "rows",
        ["x", "weight"],
        ["total", "best"],
        body,
        shape=lambda x, _: [x.shape[:1]] * 2,
        dtype=[np.float16, "int64"],
    )
    total, best = rows(ts.asarray(X.T, device=device).T, 2.0)
    ts.evaluate(total, best)
    assert (total.dtype, total.numpy().tolist(), best.numpy().tolist()) == (np.float16, [3.0, 5.0], [2, 0])
    assert (rows(ts.asarray(-X, device=device), 1.0)[1] + 1).numpy().tolist() == [2, 3]


def test_another_length_compiles_nothing_and_another_parameter_does():
    scale = ts.Custom("scale", ["x"], ["y"], SCALE, parameters={"BY": 2})
    assert scale(ts.ones(5, device="cpu")).numpy().tolist() == [2] * 5
    before = ts.counts("cpu").compiles
    assert scale(ts.ones(9, device="cpu")).numpy().tolist() == [2] * 9
    assert ts.counts("cpu").compiles == before
    assert pickle.loads(pickle.dumps(scale))(ts.ones(9, device="cpu"), BY=-0.5).numpy().tolist() == [-0.5] * 9
    assert scale(ts.ones((0, 3), device="cpu")).numpy().shape == (0, 3)


def test_a_rule_that_calls_its_own_operator_gives_second_derivatives():
    body = "flat(y, item_number()) = sin(flat(x, item_number()) + TURNS * 1.5707964f);"
    wave = ts.Custom("wave", ["x"], ["y"], body, parameters={"TURNS": 0})
    wave.gradient(lambda x, y, dy, TURNS: dy * wave(x, TURNS=TURNS + 1))
    first = ts.grad(ts.jit(lambda x: ts.sum(wave(x * 2))))
    x = ts.asarray(X, device="cpu")
    np.testing.assert_allclose(first(x), 2 * np.cos(2 * X), atol=1e-5)
    np.testing.assert_allclose(ts.grad(lambda x: ts.sum(first(x)))(x), -4 * np.sin(2 * X), atol=1e-5)


def test_an_access_outside_names_the_argument_and_the_line(device):
    body = """
        const isize i = item(0);
        y(i, 0) = x(i, 0);
        y(i, 1) = x(i, at(0));  // reads
        y(i, at(1)) = 7;  // writes
        """
    copy = ts.Custom("copy", ["x", "at"], ["y"], body, grid=lambda x, _: x.shape[0])
    x = ts.asarray(X, device=device)
    # The first of these would lie inside as an offset, and the last as 32 bits.
    for at, said, mark in [
        ([3, 0], "read outside its input x", "// reads"),
        ([0, -1], "outside its output y", "// writes"),
        ([0, 1 << 32], "outside its output y", "// writes"),
    ]:
        with pytest.raises(ts.InputError, match=rf"test_custom.py:{line_of(mark)}: the operator copy .*{said}"):
            copy(x, np.array(at)).numpy()
    assert copy(x, np.array([2, 2])).numpy().tolist() == [[0.5, 2, 7], [3, -0.75, 7]]


def test_an_integer_division_by_zero_on_the_cpu_names_its_line():
    body = """
        typedef i64 wide;
        enum { WIDTH = 6 };
        int k = 0, row[WIDTH / PARTS] = {7, 8, 9};  // größe
        y(0) = 1e+1f * -row[k] / n(k++) + (wide)-row[1] % (wide)-n(k);  // whole
        y(1) = 100 / (50 / n(2));  // nested
        if (k) row[2] %= k > 0 ? n(3) : 1;  // assigned
        y(2) = row[2] + k;
        """
    divide = ts.Custom("divide", ["n"], ["y"], body, parameters={"PARTS": 2}, shape=3, dtype="f4", grid=1)

    def run(*divisors):
        return divide(ts.asarray(divisors, device="cpu")).tolist()

    for divisors, mark in [
        ((1, 0, 1, 1), "// whole"),
        ((1, 1, 0, 1), "// nested"),
        ((1, 1, 51, 1), "// nested"),
        ((1, 1, 1, 0), "// assigned"),
    ]:
        with pytest.raises(ts.InputError, match=f"test_custom.py:{line_of(mark)}: .* divided an integer by zero"):
            run(*divisors)
    assert run(4, 3, 7, 5) == [-19.5, 14, 5]
    assert run(0, 3, 7, 5) == [-np.inf, 14, 5]


def test_a_build_error_shows_the_users_line_and_the_next_call_works(device):
    body = """
        real value = x(0, 0);
        y(0, 0) = valeu / value;  // misspelt
        """
    x = ts.asarray(X, device=device)
    with pytest.raises(ts.CompileError) as caught:
        (ts.Custom("typo", ["x"], ["y"], body)(x + 1) * 2).numpy()
    line = line_of("// misspelt")
    assert f"line {line} of test_custom.py" in str(caught.value)
    assert f"{line} |         y(0, 0) = valeu / value;" in str(caught.value)
    assert "report it" not in str(caught.value)
    np.testing.assert_array_equal(x + 1, X + 1)


@pytest.mark.parametrize("body", ["x(0, 0) = 1;", "y(0) = 1;", "real row[extent(x, 1)];", "return 1;", "y(0, 0) = 1"])
def test_the_c_compiler_refuses_what_the_others_would(body, tmp_path):
    path = tmp_path / "mine.c"
    path.write_text("\n" + body)
    with pytest.raises(ts.CompileError, match=r"line [23] of mine\.c"):
        ts.Custom("mine", ["x"], ["y"], path)(ts.asarray(X, device="cpu")).numpy()


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("#include <stdio.h>", "no preprocessor"),
        ("y(get_global_id(0)) = 1;", "get_global_id is neither an argument nor a function"),
        ("if (1) {\n(\n}", r"mine:2: .* this \( is not closed"),
        ("} void other() {", "this } closes nothing"),
        ("/* open", "this comment has no end"),
        ('y(0) = "é";', "no use for '\"'"),
        ("y[0] = 1;", r"an element is written y\(i, j\)"),
        ("static int count;", "static cannot be used"),
        ("add_to(x(0), 1);", "add_to takes an element of an output"),
        ("y(0) = size(z);", "size takes an argument's name"),
        (" " * 300_000, "the limit is 262144"),
    ],
    ids=lambda text: text[:20],
)
def test_what_is_not_in_the_dialect_is_refused_at_once(body, said):
    with pytest.raises(ts.CompileError, match=said):
        ts.Custom("mine", ["x"], ["y"], body + " // not in this file")


def test_a_body_that_crashes_an_isolated_cpu_is_an_error(script):
    source = """
        import pytest
        import tensmith as ts

        device = ts.open_device("cpu", isolate=True)
        poke = ts.Custom("poke", ["at"], ["y"], "y(at(0)) = 7;", checked=False)
        with pytest.raises(ts.DeviceError, match="SIGSEGV.* poke"):
            poke(ts.asarray([1 << 44], device=device)).numpy()
        assert poke(ts.asarray([0], device=device)).numpy().tolist() == [7]
    """
    script(source)


def test_bad_names_and_calls_are_explained():
    for inputs, parameters in [(["y"], {}), (["max"], {}), (["a b"], {}), (["x"], {"x": 1}), (["x"], {"int": 1})]:
        with pytest.raises(ts.Error, match="cannot name an argument or parameter"):
            ts.Custom("mine", inputs, ["y"], "", parameters=parameters)
    x = ts.asarray(X, device="cpu")
    plain = ts.Custom("plain", ["x"], ["y"], SCALE, parameters={"BY": 2})
    for call, said in [
        (lambda: plain(x, x), r"takes the inputs \(x\), but was given 2"),
        (lambda: ts.Custom("lost", ["x"], ["y"], Path("absent.c")), "cannot read 'absent.c'"),
        (lambda: plain(x, By=1), "has no parameter By; it has BY"),
        (lambda: plain(ts.asarray(X, device="reference")), "the reference cannot run"),
        (lambda: ts.grad(lambda x: ts.sum(plain(x)))(x), "plain has no gradient"),
        (lambda: ts.Custom("two", ["x"], ["y", "z"], "", shape=[(1,)])(x), "its shape must be a list of 2"),
        (lambda: ts.Custom("less", ["x"], ["y"], "", grid=-1)(x), "negative"),
        (lambda: ts.Custom("add", ["x"], ["y"], "add_to(y(0, 0), 1);", dtype="u1")(x), "32 or 64 bits"),
    ]:
        with pytest.raises(ts.Error, match=said):
            call()


def test_a_gradient_rule_is_checked_and_its_own_errors_pass_through():
    scale = ts.Custom("scale", ["x"], ["y"], SCALE, parameters={"BY": 2})
    slope, x = ts.grad(lambda x: ts.sum(scale(x))), ts.asarray(X, device="cpu")
    for rule, kind, said in [
        (lambda x, y, dy, BY: dy[0], ts.UsageError, "gave shape 3 for input 0, which has shape 2x3"),
        (lambda x, y, dy, BY: (dy, dy), ts.UsageError, "gave 2 gradients for 1 inputs"),
        (lambda x, y, dy, BY: {}["mine"], KeyError, "mine"),
    ]:
        scale.gradient(rule)
        with pytest.raises(kind, match=said):
            slope(x)
    scale.gradient(lambda x, y, dy, BY: None)
    assert not slope(x).numpy().any()
    scale.gradient(lambda x, y, dy, BY: dy * BY)
    assert (slope(x).numpy() == 2).all()
