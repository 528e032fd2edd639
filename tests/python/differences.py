"""Checks gradients against central differences, in float64."""

import numpy as np

import tensmith as ts

STEP = 1e-6
TOLERANCE = 1e-6


def normal(shape, dtype="f8", seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def weighed(results):
    """One number that depends on each element differently, and on none linearly."""
    results = results if isinstance(results, tuple | list) else [results]
    floats = [y for y in results if ts.isdtype(y.dtype, "real floating")]
    return sum(ts.sum(ts.sin(y) * normal(y.shape, y.dtype, 10 + number)) for number, y in enumerate(floats))


def assert_matches_differences(function, *arguments):
    """The first and second derivatives by each argument, along a random direction."""
    everything = tuple(range(len(arguments)))

    def first(*given):
        return weighed(function(*given))

    def second(*given):
        return weighed([slope / 8 for slope in ts.grad(first, everything)(*given)])

    def call(function, given):
        return function(*(ts.asarray(x, device="reference") for x in given))

    for scalar in (first, second):
        for position, slope in enumerate(call(ts.grad(scalar, everything), arguments)):
            direction = normal(arguments[position].shape, seed=100 + position)
            head, x, tail = arguments[:position], arguments[position], arguments[position + 1 :]
            after, before = (float(call(scalar, (*head, x + step * direction, *tail))) for step in (STEP, -STEP))
            got, want = np.sum(slope.numpy() * direction), (after - before) / (2 * STEP)
            assert slope.shape == x.shape
            assert abs(got - want) <= TOLERANCE * max(1, abs(want)), f"{scalar.__name__} derivative by {position}"
