"""Every function of the namespace against finite differences. A new one without a case fails the last test."""

import numpy as np
import pytest

import tensmith as ts
from differences import assert_matches_differences, normal, weighed
from tensmith import _creation, _elementwise, _manipulation, _searching, _statistics, nn

A, B, ROW, CUBE = normal((3, 4)), normal((3, 4), seed=1), normal((4,)), normal((2, 3, 4))
PICTURES, CHANNELS = normal((2, 4, 5, 6)), normal((4,), seed=1)
POSITIVE, FRACTION = np.abs(A) + 0.5, np.tanh(A) * 0.9
PICKS = np.array([[3, 0, 3], [1, -1, 2], [0, 0, 0]])


def case(*arguments, **options):
    """Its float arrays are differentiated, and all else is passed as it is."""
    return arguments, options


def each(names, *cases):
    return dict.fromkeys(names.split(), cases)


WINDOWS = [case(PICTURES, 2), case(PICTURES, (3, 2), stride=(2, 1), padding=1, dilation=(1, 2))]

CASES = {
    **each("abs asinh atan ceil conj cos cosh erf exp expm1 floor imag negative positive real round", case(A)),
    **each("sign sin sinh square tanh trunc gelu relu sigmoid silu softplus", case(A)),
    **each("log log10 log1p log2 reciprocal rsqrt sqrt", case(POSITIVE)),
    **each("acos asin atanh tan", case(FRACTION)),
    **each("acosh", case(POSITIVE + 1)),
    **each("add atan2 copysign hypot logaddexp maximum minimum multiply subtract", case(A, ROW)),
    **each("divide floor_divide remainder", case(3 * B, POSITIVE), case(3 * B, -POSITIVE)),
    **each("nextafter", case(A, B)),
    **each("pow", case(POSITIVE, ROW), case(A, 3), case(2.0, A)),
    **each("where", case(A > 0, B, ROW)),
    **each("clip", case(A, -0.5, 0.5), case(A, ROW - 1, ROW + 1)),
    # Moving elements.
    **each("asarray matrix_transpose flip unstack", case(CUBE)),
    **each("tril triu", case(CUBE, k=1)),
    **each("astype", case(A, ts.float64)),
    **each("full", case((2, 3), np.array(0.5))),
    **each("full_like", case(A, np.array(0.5))),
    **each("meshgrid", case(ROW, A[:, 0])),
    **each("broadcast_arrays", case(A[:, :1], ROW)),
    **each("broadcast_to", case(A[:, :1], (2, 3, 4))),
    **each("concat stack", case([A, B, A], axis=1)),
    **each("expand_dims", case(A, 1)),
    **each("squeeze", case(A[:, :1], 1)),
    **each("moveaxis", case(CUBE, 0, -1)),
    **each("permute_dims", case(CUBE, (2, 0, 1))),
    **each("reshape", case(CUBE, (4, 6))),
    **each("repeat", case(A, 2, axis=1), case(A, np.array([2, 0, 3]), axis=0)),
    **each("roll", case(A, 5), case(A, (1, -1), axis=(0, 1))),
    **each("tile", case(A, (2, 1, 3))),
    **each("take", case(A, PICKS[1], axis=1), case(A, PICKS[0])),
    **each("take_along_axis", case(A, PICKS, axis=1)),
    # Ordering, reducing and multiplying.
    **each("sort", case(A, axis=0), case(A, descending=True)),
    **each("top_k", case(A, 2)),
    **each("unique_all unique_counts unique_inverse unique_values", case(A)),
    **each("sum prod min max mean logsumexp", case(CUBE), case(CUBE, axis=(0, 2), keepdims=True)),
    **each("var std", case(CUBE, axis=1, correction=1)),
    **each("vector_norm", *(case(A, axis=1, ord=order) for order in (1, 2, 3, np.inf, -np.inf))),
    **each("cumulative_sum cumulative_prod", case(A, axis=0), case(A, axis=1, include_initial=True)),
    **each("diff", case(A, n=2, prepend=B)),
    **each("matmul", case(CUBE, A.T), case(ROW, A.T), case(CUBE, ROW)),
    **each("tensordot", case(CUBE, A), case(CUBE, A, axes=([1], [0]))),
    **each("vecdot", case(CUBE, ROW)),
    # Networks.
    **each("softmax log_softmax", case(CUBE), case(CUBE, (0, 1))),
    **each("layer_norm", case(CUBE, ROW, CHANNELS)),
    **each("rms_norm", case(CUBE, ROW)),
    **each("group_norm", case(PICTURES, 2, ROW, CHANNELS)),
    **each("batch_norm", case(PICTURES, ROW, POSITIVE[0], A[0], CHANNELS)),
    **each(
        "conv conv_transpose",
        case(PICTURES / 4, normal((4, 4, 3, 3)), CHANNELS, padding=1),
        case(PICTURES / 4, normal((4, 2, 2, 3)), stride=(2, 3), padding=((1, 0), 2), dilation=(2, 1), groups=2),
    ),
    **each("max_pool sum_pool", *WINDOWS),
    **each("mean_pool", *WINDOWS, case(PICTURES, 3, padding=1, count_padding=True)),
    **each("resize", *(case(CUBE, (7, 3), mode=mode) for mode in ("nearest", "linear", "cubic"))),
    **each("pad", *(case(A, (1, (2, 3)), mode=mode) for mode in ("constant", "edge", "reflect", "wrap"))),
}

# They give no floats, or none that depend on an array's values.
WITHOUT = """
    bitwise_and bitwise_invert bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor equal greater greater_equal
    isfinite isinf isnan less less_equal logical_and logical_not logical_or logical_xor not_equal signbit
    all any count_nonzero argmax argmin argsort isin nonzero searchsorted broadcast_shapes
    arange empty empty_like eye from_dlpack linspace ones ones_like zeros zeros_like
"""


def bound(name, arguments, options):
    """The case as a function of its float arrays, and those arrays."""
    function, floats = getattr(nn if name in nn.__all__ else ts, name), []

    def replaced(value, replace):
        if isinstance(value, list):
            return [replaced(part, replace) for part in value]
        return replace(value) if isinstance(value, np.ndarray) and value.dtype.kind == "f" else value

    def call(*given):
        rest = iter(given)
        values = replaced([*arguments, *options.values()], lambda _: next(rest))
        return function(*values[: len(arguments)], **dict(zip(options, values[len(arguments) :], strict=True)))

    replaced([*arguments, *options.values()], floats.append)
    return call, floats


@pytest.mark.parametrize("name", CASES)
def test_a_function_matches_finite_differences(name):
    for arguments, options in CASES[name]:
        function, floats = bound(name, arguments, options)
        assert_matches_differences(function, *floats)


# These are smooth at zeros and at ties, though what they are made of may have corners there.
SMOOTH = """
    asin asinh atan atanh cos cosh erf exp expm1 sin sinh square tan tanh gelu sigmoid silu softplus logaddexp multiply
    sum prod mean var logsumexp cumulative_prod softmax log_softmax layer_norm rms_norm group_norm
"""


@pytest.mark.parametrize("name", SMOOTH.split())
def test_a_smooth_function_matches_them_at_zeros_and_ties(name):
    for arguments, options in CASES[name]:
        function, floats = bound(name, arguments, options)
        assert_matches_differences(function, *map(with_zeros, floats))


def test_lengths_and_powers_match_them_at_zeros():
    assert_matches_differences(lambda x: [ts.vector_norm(x), ts.std(x), ts.hypot(x, 1.0), x**2, x**4], with_zeros(A))


def with_zeros(x):
    return np.where(np.arange(x.size).reshape(x.shape) % 2, x, 0)


INDICES = [np.s_[1], np.s_[::-2, None, 1:], np.s_[..., [3, 0, 2]], np.s_[[0, 1], :, [2, 2]], CUBE > 0]


@pytest.mark.parametrize("index", INDICES, ids=["integer", "slices", "positions", "pairs", "mask"])
def test_indexing_and_assignment_match_finite_differences(index):
    def assigned(x, values):
        x[index] = values
        x[index] *= values
        return x

    assert_matches_differences(lambda x: x[index], CUBE)
    assert_matches_differences(assigned, CUBE, normal(CUBE[index].shape, seed=1))


def test_kernels_give_the_gradients_of_the_reference(device):
    """One case for each way in which a gradient is lowered, in one program."""
    names = "conv conv_transpose max_pool mean_pool resize pad take sort cumulative_prod prod layer_norm tile pow"
    functions, floats = zip(*(bound(name, *CASES[name][-1]) for name in names.split()), strict=True)
    floats = [[x.astype("f4") for x in each] for each in floats]
    slope = ts.grad(lambda floats: sum(weighed(f(*own)) for f, own in zip(functions, floats, strict=True)))
    found, wanted = (ts.jit(slope, device=where)(floats) for where in (device, "reference"))
    for name, got, want in zip(names.split(), found, wanted, strict=True):
        for one, other in zip(got, want, strict=True):
            np.testing.assert_allclose(one, other, rtol=1e-4, atol=1e-4, err_msg=name)


def test_every_function_has_a_case():
    modules = (_creation, _elementwise, _manipulation, _searching, _statistics, nn)
    assert sorted([*CASES, *WITHOUT.split()]) == sorted(name for module in modules for name in module.__all__)
