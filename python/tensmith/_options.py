"""The model and the options that `load` and the commands take."""

import os
from collections.abc import Mapping
from typing import Any, Literal, Protocol, TypeAlias, TypedDict

from . import _native
from ._errors import ArgumentTypeError

Path: TypeAlias = str | os.PathLike[str]


class Message(Protocol):
    """An `onnx.ModelProto`."""

    def SerializeToString(self) -> bytes: ...


ModelLike: TypeAlias = Path | bytes | bytearray | memoryview | Message


class Settings(TypedDict, total=False):
    """Described at `load`."""

    precision: Literal["f32", "f16"] | None
    dims: Mapping[str, int] | None
    threads: int | None
    records: Path | None
    timeout: float | None
    isolate: bool | None
    secret_file: Path | None


class Options(Settings, total=False):
    device: object


def origin(model: ModelLike) -> str | bytes:
    """A path, or the model's own bytes."""
    if isinstance(model, str | os.PathLike):
        return os.fsdecode(model)
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if hasattr(model, "SerializeToString"):
        return model.SerializeToString()
    raise ArgumentTypeError(f"expected a model's path, its bytes or an onnx.ModelProto, but got {type(model).__name__}")


def plain(options: Options) -> dict[str, Any]:
    """As values that pickle, and that mean the same from another folder."""
    if unknown := options.keys() - Options.__annotations__.keys():
        raise ArgumentTypeError(f"there is no option {min(unknown)!r}; expected {', '.join(Options.__annotations__)}")
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    for name, convert in [("device", str), ("dims", dict), ("records", _absolute), ("secret_file", _absolute)]:
        if name in given:
            given[name] = convert(given[name])  # type: ignore[operator]
    return given


def native(options: Options) -> _native.Options:
    return _native.Options(**plain(options))


def _absolute(path: Path) -> str:
    return os.path.join(os.getcwd(), os.fspath(path))
