"""Between NumPy's arrays and the native module's host tensors."""

import functools
import importlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._errors import ArgumentTypeError


@functools.cache
def numpy_dtype(name: str) -> np.dtype[Any]:
    try:
        return np.dtype(name)
    except TypeError:
        pass
    try:
        narrow: np.dtype[Any] = np.dtype(getattr(importlib.import_module("ml_dtypes"), name))
    except ImportError:
        raise ArgumentTypeError(f"NumPy has no {name}", "pip install ml_dtypes") from None
    return narrow


@functools.cache
def dtype_name(dtype: np.dtype[Any]) -> str:
    """NumPy works the name out afresh each time, which takes longer than a small run."""
    return dtype.name


def to_host(value: ArrayLike) -> _native.Host:
    """A copy."""
    array = np.asarray(value, order="C")
    if array.dtype.kind in "OSUMm":
        raise ArgumentTypeError(f"expected numbers, but got {type(value).__name__} with the dtype {array.dtype}")
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    return _native.Host(array.reshape(-1).view(np.uint8), dtype_name(array.dtype), array.shape)


def from_host(host: _native.Host) -> NDArray[Any]:
    """A view."""
    # Before Python 3.12, no type says that an object has the buffer protocol.
    buffer: Any = host
    return np.ndarray(host.shape, numpy_dtype(host.dtype), buffer)


def named_hosts(tensors: Mapping[str, ArrayLike] | None) -> list[tuple[str, _native.Host]]:
    if tensors is None:
        return []
    if not isinstance(tensors, Mapping):
        raise ArgumentTypeError(f"expected a dict of inputs by name, but got {type(tensors).__name__}")
    hosts = []
    for name, value in tensors.items():
        try:
            hosts.append((name, to_host(value)))
        except ArgumentTypeError as error:
            raise ArgumentTypeError(f"input {name!r}: {error.cause}", error.help) from None
    return hosts


def named_arrays(hosts: list[tuple[str, _native.Host]]) -> dict[str, NDArray[Any]]:
    return {name: from_host(host) for name, host in hosts}
