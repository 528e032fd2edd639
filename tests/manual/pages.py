"""Finds a page's fenced blocks, and judges the marker on each.

A block is run, or parsed if it is data, unless the line before it holds one of these:

<!-- run by PATH::NAME -->  That test or shell function runs it, or its like. A script or a doctest is only a PATH
<!-- needs WHAT -->         CI lacks a phone, an NVIDIA GPU, systemd, or the minutes that a measurement takes
<!-- quoted from PATH -->   It is an excerpt, and that file still holds it
<!-- sample -->             It is a synopsis, a diagram or output, and so is neither shell nor Python
<!-- trouble: NAME -->      It is in docs/troubleshooting.md, whose own test provokes it
"""

import ast
import configparser
import json
import re
import subprocess
import textwrap
import tomllib
from dataclasses import dataclass
from xml.etree import ElementTree

from bench.models.store import ROOT

PAGES = sorted(str(path.relative_to(ROOT)) for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
RUNNABLE = ("sh", "python", "c", "cpp")
LACKING = ("a phone", "an NVIDIA GPU", "systemd", "minutes")
# A command for a machine other than the reader's own is written `board$ COMMAND`.
PROMPT = re.compile(r"(?m)^([a-z]+\d*)\$ +")
FENCED = re.compile(r"(?m)^ *(?P<fence>```+|~~~+)(?P<language>.*)\n(?P<text>(?:.*\n)*?) *(?P=fence)$")


@dataclass(frozen=True)
class Block:
    page: str
    # Of the opening fence, counting from 1.
    line: int
    language: str
    text: str
    marker: str | None

    def __str__(self):
        return f"{self.page}:{self.line}"


def blocks(page, text):
    assert not re.search("```|~~~", FENCED.sub("", text)), f"{page} has a fence that is not closed, or is in a quote"
    found = []
    for match in FENCED.finditer(text):
        before = text[: match.start()].splitlines()
        marker = re.fullmatch(r" *<!-- *(.*?) *-->", before[-1]) if before else None
        body = textwrap.dedent(match["text"])
        found.append(Block(page, len(before) + 1, match["language"].strip(), body, marker and marker[1]))
    return found


def spans(text):
    """The code that is quoted within prose."""
    return [" ".join(span.split()) for span in re.findall("`([^`]+)`", FENCED.sub("", text))]


def shell_complaint(text):
    return subprocess.run(["bash", "-n"], input=text, capture_output=True, text=True, check=False).stderr


def parse_shell(text):
    complaint = shell_complaint(PROMPT.sub("", text))
    assert not complaint, complaint


PARSERS = {
    "sh": parse_shell,
    "python": ast.parse,
    "json": json.loads,
    "toml": tomllib.loads,
    "xml": lambda text: ElementTree.fromstring(f'<root xmlns:android="android">{text}</root>'),
    "ini": lambda text: configparser.RawConfigParser().read_string(text),
}


def check(block):
    """Raises unless the block is well formed, and is either run or excused."""
    if block.language in PARSERS:
        PARSERS[block.language](block.text)
    match (block.marker or "").split(" ", 1):
        case [""]:
            assert block.language in (*RUNNABLE, *PARSERS), "nothing runs this language, so it needs a marker"
        case ["run", rest] if rest.startswith("by "):
            path, _, name = rest.removeprefix("by ").partition("::")
            assert (ROOT / path).is_file(), f"there is no {path}"
            source = (ROOT / path).read_text()
            if name:
                assert re.search(rf"(?m)^(def | *fn )?{re.escape(name)}\(", source), f"{path} has no {name}"
            else:
                assert source.startswith("#!") or "//! ```" in source, f"name the test in {path}"
        case ["quoted", rest] if rest.startswith("from "):
            path = rest.removeprefix("from ")
            assert " ".join(block.text.split()) in " ".join((ROOT / path).read_text().split()), f"{path} lacks this"
        case ["needs", what]:
            assert what in LACKING, f"CI lacks only {', '.join(LACKING)}"
        case ["sample"]:
            assert block.language not in ("sh", "python"), "a reader will run this, so it is no sample"
        case ["trouble:", _]:
            assert (block.page, block.language) == ("docs/troubleshooting.md", "console"), "no test provokes this"
        case _:
            raise AssertionError(f"{block.marker!r} is no marker; tests/manual/pages.py lists them")
