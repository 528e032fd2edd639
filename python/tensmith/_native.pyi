"""The native half, from crates/python. Nothing here is public unless the package exports it."""

import os
from collections.abc import Sequence
from typing import Any, TypeAlias, final

_Path: TypeAlias = str | os.PathLike[str]
_Named: TypeAlias = list[tuple[str, Host]]

__version__: str

# error.rs

class Panic(BaseException): ...

# host.rs

@final
class Host:
    def __new__(cls, bytes: Any, dtype: str, shape: Sequence[int]) -> Host: ...
    @property
    def dtype(self) -> str: ...
    @property
    def shape(self) -> list[int]: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...

# model.rs

@final
class Model:
    def __new__(cls, origin: str | bytes, options: Options) -> Model: ...
    @property
    def description(self) -> str: ...
    def run(self, inputs: _Named) -> _Named: ...
    def bench(self, inputs: _Named, runs: int | None, duration: float, profile: bool) -> tuple[str, _Named]: ...

# options.rs

@final
class Options:
    def __new__(
        cls,
        *,
        device: str | None = None,
        precision: str | None = None,
        dims: dict[str, int] | None = None,
        threads: int | None = None,
        records: _Path | None = None,
        timeout: float | None = None,
        isolate: bool | None = None,
        secret_file: _Path | None = None,
    ) -> Options: ...

# process.rs

def start_workers_with(program: _Path, args: Sequence[str]) -> None: ...
def set_main_thread(ident: int) -> None: ...
def serve() -> int: ...

# source.rs

def build(origin: str | bytes, options: Options, targets: Sequence[str], path: _Path) -> list[str]: ...
def inspect(origin: str | bytes, options: Options, target: str | None, kernels: _Path | None) -> str: ...
def check(
    origin: str | bytes, options: Options, inputs: _Named, target: str | None, tolerance: float | None
) -> str: ...
def tune(origin: str | bytes, options: Options, inputs: _Named, budget: float, sizes: dict[str, int]) -> str: ...
def devices(options: Options) -> str: ...
