"""Reverse-mode gradients of functions on arrays."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec

from . import _native
from ._creation import adopt, asarray
from ._errors import ArgumentTypeError, UsageError, checked
from ._native import Array
from ._tree import Structure, flatten, unflatten
from ._typing import Device

__all__ = ["grad", "stop_gradient", "value_and_grad"]

P = ParamSpec("P")


@checked
def grad(function: Callable[P, Any], /, argnums: int | Sequence[int] = 0, *, has_aux: bool = False) -> Callable[P, Any]:
    """The function that gives the gradient of `function`, whose result must be one float with no axes.

    `argnums` is the position of the argument to differentiate by, or several positions for a tuple of gradients. Such
    an argument is a float array or a number, or tuples, lists, dicts and dataclasses of them, and its gradient is
    alike. Other arguments and captured arrays are constants.

    With `has_aux`, `function` gives a pair `(value, aux)`, and the result is `(gradient, aux)`.

    `function` runs at every call, and may branch on its arrays. Put `jit` around the result to trace it only once. The
    result can be differentiated again.
    """
    return _derived(function, argnums, has_aux, with_value=False)


@checked
def value_and_grad(
    function: Callable[P, Any], /, argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[P, tuple[Any, Any]]:
    """As `grad`, but it gives `(value, gradient)`, or with `has_aux`, `((value, aux), gradient)`."""
    return _derived(function, argnums, has_aux, with_value=True)


@checked
def stop_gradient(tree: Any, /) -> Any:
    """The same array, or containers of arrays, which every gradient takes to be constant."""
    leaves, structure = flatten(tree)
    return unflatten(structure, [_native.gradients.stop(leaf) if type(leaf) is Array else leaf for leaf in leaves])


def _derived(function: Any, argnums: int | Sequence[int], has_aux: bool, with_value: bool) -> Callable[..., Any]:
    if not callable(function):
        raise ArgumentTypeError(f"a gradient is taken of a function, not of {type(function).__name__}")
    is_one = not isinstance(argnums, Sequence)
    wanted = [operator.index(position) for position in (argnums if isinstance(argnums, Sequence) else [argnums])]

    @checked
    @functools.wraps(function, updated=())
    def derived(*args: Any, **kwargs: Any) -> Any:
        positions = _positions(wanted, len(args))

        def run(varied: Sequence[Any]) -> tuple[Array, Any]:
            given = dict(zip(positions, varied, strict=True))
            result = function(*(given.get(position, own) for position, own in enumerate(args)), **kwargs)
            value, aux = _split(result, has_aux)
            return value, result if with_value else aux

        device = next((leaf.device for leaf in flatten((args, kwargs))[0] if type(leaf) is Array), None)
        gradients, rest = _differentiate(run, tuple(args[position] for position in positions), device)
        found = gradients[0] if is_one else gradients
        return (rest, found) if with_value else (found, rest) if has_aux else found

    return derived


def _positions(wanted: list[int], count: int) -> list[int]:
    for position in wanted:
        if not -count <= position < count:
            raise UsageError(f"argnums names argument {position}, but the call has {count} by position")
    positions = [position % count for position in wanted]
    if len(set(positions)) < len(positions):
        raise UsageError(f"argnums names one argument twice: {tuple(wanted)}")
    return positions


def _split(result: Any, has_aux: bool) -> tuple[Array, Any]:
    is_pair = isinstance(result, tuple | list) and len(result) == 2
    if has_aux and not is_pair:
        raise ArgumentTypeError(f"with has_aux the function must give a pair, not {type(result).__name__}")
    value, aux = result if has_aux else (result, None)
    if type(value) is not Array:
        advice = "pass has_aux=True" if is_pair and not has_aux else "compute it with tensmith's functions alone"
        raise ArgumentTypeError(f"only an array has a gradient, but the function gives {type(value).__name__}", advice)
    return value, aux


def _differentiate(function: Callable[[Any], tuple[Array, Any]], varied: Any, device: Device | None) -> tuple[Any, Any]:
    """`function` takes a tree, and gives a value and another tree. This gives the gradient, and that other tree."""
    leaves, structure = flatten(varied)
    leaves = [_variable(leaf, device) for leaf in leaves]
    rest: tuple[list[Any], Structure] = [], None

    def run(parameters: Sequence[Array]) -> tuple[Array, list[Array]]:
        nonlocal rest
        value, others = function(_replaced(leaves, structure, parameters))
        rest = flatten(others)
        return value, _arrays(rest[0])

    gradients, others = _native.differentiate(_arrays(leaves), run)
    return _replaced(leaves, structure, gradients), _replaced(*rest, others)


def _variable(leaf: Any, device: Device | None) -> Array | None:
    if leaf is None or type(leaf) is Array:
        return leaf
    array = asarray(leaf, device=device) if isinstance(leaf, int | float) else adopt(leaf, device)
    if array is None:
        cause = f"only floats have gradients, but an argument holds a {type(leaf).__name__}"
        raise ArgumentTypeError(cause, "pass it as another argument, which argnums leaves out")
    return array


def _arrays(leaves: list[Any]) -> list[Array]:
    return [leaf for leaf in leaves if type(leaf) is Array]


def _replaced(leaves: list[Any], structure: Structure, arrays: Sequence[Array]) -> Any:
    rest = iter(arrays)
    return unflatten(structure, [next(rest) if type(leaf) is Array else leaf for leaf in leaves])
