"""Every exception that the package raises."""

import functools
import sys
import warnings
from collections.abc import Callable
from types import FrameType
from typing import ParamSpec, TypeVar

from . import _native

__all__ = [
    "ArgumentTypeError",
    "CompileError",
    "DeviceError",
    "Error",
    "FileError",
    "IndexingError",
    "InputError",
    "InternalError",
    "LimitError",
    "ModelError",
    "RangeError",
    "RemoteError",
    "SharingError",
    "UsageError",
]

P = ParamSpec("P")
R = TypeVar("R")


class Error(Exception):
    """Any failure. `cause` says what failed, and `help`, if it is not None, what can be done about it."""

    def __init__(self, cause: str, help: str | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.help = help

    def __str__(self) -> str:
        return self.cause if self.help is None else f"{self.cause}\n  help: {self.help}"


class UsageError(Error, ValueError):
    """An argument has a value that makes no sense, such as an unknown kind of device."""


class ArgumentTypeError(Error, TypeError):
    """An argument is of the wrong type, or an array of the wrong dtype."""


class InputError(Error, ValueError):
    """Tensors do not fit a model or each other, or hold bad data."""


class IndexingError(Error, IndexError, ValueError):
    """An index or an axis is out of range."""


class RangeError(Error, OverflowError, ValueError):
    """A number does not fit the type that must hold it."""


class SharingError(Error, BufferError, ValueError):
    """Memory cannot be shared as was asked."""


class FileError(Error):
    """A file cannot be read or written."""


class ModelError(Error):
    """A model is missing or damaged, or uses something that is not supported."""


class CompileError(Error):
    """Kernels could not be generated or built."""


class DeviceError(Error):
    """A device is absent, its driver failed, or its worker crashed or timed out. The next call starts afresh."""


class LimitError(Error):
    """Something is too large, or memory ran out."""


class RemoteError(Error):
    """An agent or a tracker is out of reach or turned this client away, or a lease ran out."""


class InternalError(Error):
    """A bug in Tensmith."""


for _name in __all__:
    globals()[_name].__module__ = "tensmith"

_COUNTERPARTS: dict[type[BaseException], type[Error]] = {
    TypeError: ArgumentTypeError,
    OverflowError: RangeError,
    IndexError: IndexingError,
    BufferError: SharingError,
    ValueError: UsageError,
    MemoryError: LimitError,
    OSError: FileError,
    _native.Panic: InternalError,
}
_FOREIGN = tuple(_COUNTERPARTS)


def checked(function: Callable[P, R]) -> Callable[P, R]:
    """Makes an `Error` of what Python, NumPy or the native module raises for a bad argument of a public function.

    What a user's own code raises on the way, as in a function that is being traced, is left as it is.
    """

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return function(*args, **kwargs)
        except _FOREIGN as error:
            if isinstance(error, Error) or not _arose_here(error):
                raise
            kind = next(ours for theirs, ours in _COUNTERPARTS.items() if isinstance(error, theirs))
            cause = " ".join([str(error), *(f"({note})" for note in getattr(error, "__notes__", ()))])
            name = function.__qualname__
            raise kind(cause if cause.startswith(name) else f"{name}: {cause}") from None

    return wrapper


def _is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("tensmith.")


def _arose_here(error: BaseException) -> bool:
    step = error.__traceback__
    while step is not None and _is_ours(step.tb_frame):
        step = step.tb_next
    return step is None or isinstance(error, _native.Panic)


def warn(texts: list[str]) -> None:
    """Gives the library's warnings, at the line of the user's that led to them."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame is not None and _is_ours(frame):
        level, frame = level + 1, frame.f_back
    for text in texts:
        warnings.warn(text, RuntimeWarning, stacklevel=level)
