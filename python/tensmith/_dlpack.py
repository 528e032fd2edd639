"""The two sides of the DLPack protocol."""

from typing import Any

from . import _native
from ._errors import ArgumentTypeError, SharingError
from ._native import Array
from ._typing import Device

CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13
VERSION = (1, 1)
LEGACY_STREAM = 1


class NoProtocolError(ArgumentTypeError, AttributeError):
    """The array API asks for an AttributeError where an object lacks DLPack's methods."""


def receive(x: Any, device: Device | None) -> tuple[Array, bool]:
    """The array, and whether it shares the tensor's memory. One on CUDA is left there, whatever the device."""
    if not hasattr(x, "__dlpack__") or not hasattr(x, "__dlpack_device__"):
        raise NoProtocolError(f"expected an array that has __dlpack__, but got {type(x).__name__}")
    kind, number = x.__dlpack_device__()
    if kind in (CPU, CUDA_HOST):
        return _native.from_capsule(_capsule(x), device or "cpu")
    own = f"cuda:{number}" if kind in (CUDA, CUDA_MANAGED) else None
    stream = _native.dlpack_place(own)[1] if own else None
    if stream is not None:
        return _native.from_capsule(_capsule(x, stream=stream), own)
    return _native.from_capsule(_capsule(x, dl_device=(CPU, 0)), device or own or "cpu")[0], False


def _capsule(x: Any, **keywords: object) -> object:
    """A refusal is a SharingError. Any other failure of the producer, such as a lack of memory, is left as it is."""
    try:
        try:
            return x.__dlpack__(**keywords, max_version=VERSION)
        except TypeError:
            return x.__dlpack__(**keywords)
    # A producer that is too old to know a keyword raises TypeError.
    except (BufferError, TypeError) as error:
        raise SharingError(f"{type(x).__name__} would not share its memory: {error}") from error


def offer(
    x: Array, stream: int | None, max_version: tuple[int, int] | None, to: tuple[Any, int] | None, copy: bool | None
) -> Any:
    own, own_stream, is_reachable = _native.dlpack_place(x.device)
    place = own if to is None else (int(getattr(to[0], "value", to[0])), to[1])
    if place not in (own, (CPU, 0)):
        raise SharingError(f"an array on {x.device} cannot go to DLPack's device {place[1]} of kind {place[0]}")
    if copy is False and (place != own or not is_reachable):
        raise SharingError(f"an array on {x.device} must be copied to the host, so it cannot go with copy=False")
    if place[0] == CPU:
        if stream not in (None, -1):
            raise SharingError(f"the host has no stream {stream!r}; expected None")
        stream = None
    elif stream is None:
        stream = LEGACY_STREAM
    elif stream == -1:
        # A stream need not wait for itself.
        stream = own_stream
    elif not isinstance(stream, int) or stream <= 0:
        raise SharingError(f"the stream is {stream!r}; expected None, -1, 1, 2 or a CUDA stream's address")
    return _native.to_capsule(x, place[0] == CPU, bool(copy), stream, max_version is not None and max_version[0] >= 1)
