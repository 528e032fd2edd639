"""The text of a user's kernels."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from ._errors import ArgumentTypeError, FileError, UsageError

Source = str | os.PathLike[str]


def read(name: str, source: object) -> tuple[str, str]:
    """Its name and its text. A file has a name of its own."""
    if isinstance(source, str):
        if re.fullmatch(r"[^\n;{}#*]*\w\.(c|cl|cu|cuh|h)", source) and not source.startswith("//"):
            raise UsageError(f"the source {source!r} looks like a file's name", "give it as a pathlib.Path")
        return name, source
    if not isinstance(source, os.PathLike):
        raise ArgumentTypeError(f"a source is a {type(source).__name__}; expected its text, or a pathlib.Path")
    try:
        # Old kernels have Latin-1 in their comments.
        return Path(source).name, Path(source).read_text("utf-8", errors="replace")
    except OSError as error:
        raise FileError(f"cannot read {os.fspath(source)!r}: {error.strerror}") from None


def _with_headers(name: str, source: object) -> tuple[str, str]:
    """Headers that lie beside a file get their whole paths, as PoCL takes no `-I` that has a space in it."""
    name, text = read(name, source)
    if not isinstance(source, os.PathLike):
        return name, text
    folder = Path(source).absolute().parent

    def whole(found: re.Match[str]) -> str:
        return f'{found[1]}"{folder / found[2]}"' if (folder / found[2]).is_file() else found[0]

    return name, re.sub(r'(?m)^([ \t]*#[ \t]*include[ \t]*)"([^"\n]+)"', whole, text)


def files(sources: Source | Sequence[Source] | Mapping[str, Source]) -> list[tuple[str, str]]:
    """Those of a program, each under a name that no other has."""
    if isinstance(sources, Mapping):
        return [(name, _with_headers(name, source)[1]) for name, source in sources.items()]
    if not isinstance(sources, list | tuple):
        return [_with_headers("source", sources)]
    found = [_with_headers(f"source{number}", source) for number, source in enumerate(sources, 1)]
    names = [name for name, _ in found]
    return [(f"{i}/{name}" if names.count(name) > 1 else name, text) for i, (name, text) in enumerate(found, 1)]
