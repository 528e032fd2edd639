"""Runs the Python blocks of the manual. Those of one page make one program."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [
    "arrays.md",
    "python.md",
    "compute.md",
    "custom.md",
    "kernels.md",
    "gradients.md",
    "migrating.md",
    "../README.md",
]
RUNNER = """
    import os, sys
    os.chdir(sys.argv[1])
    exec(compile(sys.argv[2], sys.argv[3], "exec"))
"""


@pytest.fixture
def run(script, tmp_path):
    """Runs a page in a folder of its own, where it finds the examples."""

    def run(page, device):
        path = ROOT / "docs" / page
        parts = re.split(r"(?ms)(?<=^```python\n)(.*?)(?=^```$)", path.read_text())
        assert len(parts) > 1, f"{page} has no code"
        # Prose becomes blank lines, so that an error gives the page's own line.
        code = "".join(part if at % 2 else "\n" * part.count("\n") for at, part in enumerate(parts))
        (tmp_path / "examples").symlink_to(ROOT / "examples")
        script(RUNNER, tmp_path, code, path, TENSMITH_DEVICE=device)

    return run


def test_the_tutorial_runs(run, device):
    run("tutorial.md", device)


@pytest.mark.parametrize("page", PAGES)
def test_a_page_runs(run, opencl, page):
    run(page, "cpu")
