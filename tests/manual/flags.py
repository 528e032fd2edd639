"""Checks, without running a command, that its subcommand and its flags exist."""

import re
import sys
import tomllib
from functools import cache
from pathlib import Path

from bench.models.store import ROOT
from deployed import call

FLAG = re.compile(r"(?<![\w-])(?:--[a-z][\w-]*|-[a-z])(?![\w-])")
# What may stand before a command's name: a prompt, a loop's `do`, a unit's key, and variables.
LEAD = re.compile(r"\s*(?:\w*\$ +|do +|ExecStart=|\w+=\S* +)*")


@cache
def offered(*command):
    # Not those that its prose or its examples mention.
    defined = re.findall(r"(?m)^ {2,6}(-\S+(?:, -\S+)?)", call(*command, "--help", PYTHONPATH=ROOT))
    return set(FLAG.findall(" ".join(defined)))


def known_flags(words, tensmith):
    """None for a program that is not ours."""
    match [Path(words[0]).name, *words[1:]]:
        case ["tensmith", subcommand, *_] if subcommand.isalpha():
            return offered(tensmith, subcommand)
        case ["tensmith-agent", *_]:
            return offered(tensmith, "serve") | {"--version"}
        case ["run", *_] if words[0] == "bench/run":
            return offered(sys.executable, "-m", "bench")
        case ["python", "-m", "bench.search", *_]:
            # It hands the flags that it does not know to `tune`.
            return offered(sys.executable, "-m", "bench.search") | offered(tensmith, "tune") | {"-m"}
        case ["python", "-m", module, *_] if module.startswith("bench."):
            return offered(sys.executable, "-m", module) | {"-m"}
        case ["python", script, *_] if script.startswith("tests/"):
            return offered(sys.executable, ROOT / script)
    return None


def check_cargo(command):
    manifests = ROOT.glob("crates/*/Cargo.toml")
    crates = {tomllib.loads(path.read_text())["package"]["name"]: path.parent for path in manifests}
    for package in re.findall(r" (?:-p|--package) (\S+)", command):
        assert package in crates, f"`{command}`: there is no package {package}"
        for example in re.findall(r" --example (\S+)", command):
            assert (crates[package] / f"examples/{example}.rs").is_file(), f"{package} has no example {example}"


def check(text, tensmith):
    for part in re.split(r"\n|&&|;| \| (?=\w)", re.sub(r"(?m)\\\n|(^| )#.*", " ", text)):
        command = part[LEAD.match(part).end() :]
        if not (words := command.split()):
            continue
        if words[0] == "cargo":
            check_cargo(command)
        elif re.fullmatch(r"(scripts|\.ci)/[\w.-]+", words[0]):
            assert (ROOT / words[0]).is_file(), f"there is no {words[0]}"
        elif (known := known_flags(words, tensmith)) is not None:
            unknown = set(FLAG.findall(command)) - known
            assert not unknown, f"`{command}` has no {', '.join(sorted(unknown))}"
