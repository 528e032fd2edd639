"""What a release offered is still offered. tests/promises.txt and tests/promises-rust.txt list it, and only ever grow.

With TENSMITH_TEST_REWRITE=1, what is new is added to them.
"""

import dataclasses
import importlib
import inspect
import os
import re
import subprocess
from pathlib import Path

import pytest

from bench.models.store import ROOT
from deployed import UPSCALE
from manual.flags import offered
from support import tuned_briefly

MODULES = ["tensmith", "tensmith.nn", "tensmith.random", "tensmith.onnx_backend"]


def commands(tensmith):
    for command in re.findall(r"(?m)^  ([a-z]+)  ", tensmith.call("--help")):
        if command != "help":
            yield f"tensmith {command}", offered(tensmith.path, command)


def json_fields(tensmith, folder):
    def paths(value, path):
        if isinstance(value, dict) and not path.endswith((".dims", ".target", ".schedule")):
            yield from (
                found for key, item in value.items() for found in [f"{path}.{key}", *paths(item, f"{path}.{key}")]
            )
        elif isinstance(value, list):
            yield from (found for item in value for found in paths(item, path))

    flags = {
        "bench": [UPSCALE, "--device=cpu", "--runs=1"],
        "inspect": [UPSCALE, "--device=cpu", "--html", folder / "page.html"],
        "devices": [],
        "doctor": [],
    }
    # So that some device is absent.
    tensmith = dataclasses.replace(tensmith, environment={**tensmith.environment, "CUDA_VISIBLE_DEVICES": ""})
    for command, words in flags.items():
        yield f"tensmith {command} --json", set(paths(tensmith.json(command, *words), ""))
    tune = ["tune", UPSCALE, "--device=cpu", "--records", folder / "records.jsonl"]
    yield (
        "tensmith tune --json",
        set(paths(tuned_briefly(lambda budget: tensmith.json(*tune, f"--budget={budget}s")), "")),
    )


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


def rust_names():
    """Each page of the crate's documentation, with the anchors of its members and of the traits that it has."""
    # As .ci/run has it, so that nothing is built twice there.
    command = ["cargo", "doc", "--quiet", "--workspace", "--no-deps", "--all-features", "--locked"]
    subprocess.run(command, cwd=ROOT, env=os.environ | {"RUSTDOCFLAGS": "-D warnings"}, check=True)
    folder = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "doc/tensmith"
    for page in re.findall(r'<li><a href="([\w/]+\.\w+)\.html"', (folder / "all.html").read_text()):
        text = (folder / f"{page}.html").read_text().partition('id="blanket-implementations"')[0]
        written, _, automatic = text.partition('id="synthetic-implementations"')
        own = written.partition('id="trait-implementations"')[0]
        members = re.findall(r'id="(?:method|tymethod|structfield|variant|associatedconstant)\.([\w.]+)"', own)
        traits = re.findall(r'id="impl-([A-Za-z]+)[^"]*-for-', written) + re.findall(
            r'id="impl-(Send|Sync)-', automatic
        )
        yield page, {*members, *(f":{name}" for name in traits if name != "StructuralPartialEq")}


def assert_kept(now, file):
    file = Path(__file__).with_name(file)
    lines = (line.partition("(") for line in file.read_text().splitlines())
    promised = {name: set(rest.removesuffix(")").split()) for name, _, rest in lines}

    assert {name: parts for name, parts in promised.items() if name not in now or not parts <= now[name]} == {}
    if os.environ.get("TENSMITH_TEST_REWRITE"):
        file.write_text("".join(f"{name}({' '.join(sorted(parts))})\n" for name, parts in sorted(now.items())))
    else:
        assert now == promised, "something new is public: make it private, or promise it with TENSMITH_TEST_REWRITE=1"


@pytest.mark.quick
def test_no_command_flag_name_or_parameter_has_gone(tensmith, tmp_path):
    assert_kept(dict([*commands(tensmith), *json_fields(tensmith, tmp_path), *python_names()]), "promises.txt")


def test_no_rust_item_member_or_trait_has_gone():
    assert_kept(dict(rust_names()), "promises-rust.txt")
