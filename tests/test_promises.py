"""What a release offered is still offered. tests/promises.txt lists it, and only ever grows.

With TENSMITH_TEST_REWRITE=1, what is new is added there.
"""

import dataclasses
import importlib
import inspect
import os
import re
from pathlib import Path

import pytest

from deployed import UPSCALE
from manual.flags import offered

PROMISES = Path(__file__).with_name("promises.txt")
MODULES = ["tensmith", "tensmith.nn", "tensmith.random", "tensmith.onnx_backend"]


def commands(tensmith):
    for command in re.findall(r"(?m)^  ([a-z]+)  ", tensmith.call("--help")):
        if command != "help":
            yield f"tensmith {command}", offered(tensmith.path, command)


def json_fields(tensmith, folder):
    def paths(value, path):
        if isinstance(value, dict) and not path.endswith((".dims", ".target")):
            yield from (
                found for key, item in value.items() for found in [f"{path}.{key}", *paths(item, f"{path}.{key}")]
            )
        elif isinstance(value, list):
            yield from (found for item in value for found in paths(item, path))

    flags = {
        "bench": [UPSCALE, "--device=cpu", "--runs=1"],
        "inspect": [UPSCALE, "--device=cpu", "--html", folder / "page.html"],
    }
    for command, words in flags.items():
        yield f"tensmith {command} --json", set(paths(tensmith.json(command, *words), ""))


def parameters(value):
    """A parameter that can be given by position is named with it."""
    try:
        found = [it for it in inspect.signature(value).parameters.values() if it.name != "self"]
    except (TypeError, ValueError):
        return set()
    spell = {"POSITIONAL_ONLY": "{at}", "POSITIONAL_OR_KEYWORD": "{at}:{name}", "KEYWORD_ONLY": "{name}"}
    return {spell.get(it.kind.name, "*").format(at=at, name=it.name) for at, it in enumerate(found)}


def python_names():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            if dataclasses.is_dataclass(value):
                yield path, {f".{field.name}" for field in dataclasses.fields(value) if field.name[0] != "_"}
                continue
            yield path, parameters(value)
            if inspect.isclass(value) and value.__module__.startswith("tensmith"):
                yield from ((f"{path}.{key}", parameters(getattr(value, key))) for key in vars(value) if key[0] != "_")


@pytest.mark.quick
def test_no_command_flag_name_or_parameter_has_gone(tensmith, tmp_path):
    now = dict([*commands(tensmith), *json_fields(tensmith, tmp_path), *python_names()])
    lines = (line.partition("(") for line in PROMISES.read_text().splitlines())
    promised = {name: set(rest.removesuffix(")").split()) for name, _, rest in lines}

    assert {name: parts for name, parts in promised.items() if name not in now or not parts <= now[name]} == {}
    if os.environ.get("TENSMITH_TEST_REWRITE"):
        PROMISES.write_text("".join(f"{name}({' '.join(sorted(parts))})\n" for name, parts in sorted(now.items())))
    else:
        assert now == promised, "something new is public: make it private, or promise it with TENSMITH_TEST_REWRITE=1"
