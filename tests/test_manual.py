"""Every fenced block of the manual is run, or says why not. tests/manual/pages.py lists the markers for that."""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from bench.binary import NoSuchDevice
from bench.models.store import ROOT
from deployed import call, install
from manual import flags, pages
from manual.shell import MINILM_URL, Shell
from support import missing

TUTORIAL = "docs/tutorial.md"
TEXTS = {page: (ROOT / page).read_text() for page in pages.PAGES}
BLOCKS = [block for page, text in TEXTS.items() for block in pages.blocks(page, text)]
# The reader's own settings would change what a page does.
UNSET = ("TENSMITH_CACHE", "TENSMITH_DEVICE", "TENSMITH_SECRET", "XDG_CONFIG_HOME")


def to_run(*languages):
    found = {}
    for block in BLOCKS:
        if block.language in languages and block.marker is None:
            found.setdefault(block.page, []).append(block)
    return found


SHELL, PYTHON = to_run("sh", "c", "cpp"), to_run("python")


@pytest.fixture(scope="module")
def environment(tensmith, tmp_path_factory):
    """With a cache of its own, since other tests must not meet the records that pages tune."""
    kept = {name: value for name, value in os.environ.items() if name not in UNSET}
    if "PYTHONPATH" in kept:
        kept["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, kept["PYTHONPATH"].split(os.pathsep)))
    return kept | {"XDG_CACHE_HOME": str(tmp_path_factory.mktemp("cache")), "PIP_NO_INDEX": "1"}


@pytest.fixture(scope="module")
def c_prefix(tmp_path_factory):
    """Cargo builds the library once for this and for test_c_library.py."""
    installed = os.environ.get("TENSMITH_C_PREFIX")
    return Path(installed).resolve() if installed else install(tmp_path_factory.mktemp("c"))


@pytest.fixture
def checkout(tmp_path):
    """Stands for the repository's root."""
    shutil.copytree(ROOT / "examples", tmp_path / "checkout/examples")
    return tmp_path / "checkout"


@pytest.fixture
def shell(tensmith, checkout, environment, tmp_path):
    release = checkout / "target/release"
    release.mkdir(parents=True)
    (release / "tensmith").symlink_to(tensmith.path)
    (release / "tensmith-agent").symlink_to(tensmith.path.with_name("tensmith-agent"))
    path = os.pathsep.join([str(release), os.path.dirname(sys.executable), environment["PATH"]])
    with Shell(checkout, tmp_path / "homes", environment | {"PATH": path}) as shell:
        yield shell


def need_opencl_for(blocks, tensmith):
    if any("opencl" in block.text for block in blocks):
        try:
            tensmith.device("opencl")
        except NoSuchDevice as error:
            missing(str(error))


def run_python(blocks, folder, environment):
    """They make one program. Prose becomes blank lines, so that an error gives the page's own line."""
    code = ""
    for block in blocks:
        code += "\n" * (block.line - code.count("\n")) + block.text
    runner = "import sys; exec(compile(sys.argv[1], sys.argv[2], 'exec'))"
    command = [sys.executable, "-c", runner, code, ROOT / blocks[0].page]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("block", BLOCKS, ids=str)
def test_a_block_is_well_formed_and_accounted_for(block, tensmith):
    pages.check(block)
    if block.language in ("sh", "console", "ini", "text", ""):
        flags.check(block.text, tensmith.path)


@pytest.mark.parametrize("page", TEXTS)
def test_commands_in_prose_have_their_flags(page, tensmith):
    flags.check("\n".join(pages.spans(TEXTS[page])), tensmith.path)


@pytest.mark.parametrize("page", SHELL)
def test_the_commands_of_a_page_run(page, shell, tensmith, store, request):
    need_opencl_for(SHELL[page], tensmith)
    text = "".join(block.text for block in SHELL[page])
    if MINILM_URL in text:
        shell.environment["MINILM"] = store.network("minilm")
    elif "minilm.onnx" in text:
        # The README has downloaded it.
        (shell.folder / "minilm.onnx").symlink_to(store.network("minilm"))
    if "scripts/install-c" in text or "#include" in text:
        shell.environment["C_PREFIX"] = request.getfixturevalue("c_prefix")
    shell.run(SHELL[page])


def test_each_command_has_examples_that_run(shell, tensmith):
    text = "cp examples/{upscale.onnx,picture.png} .; mkdir -p ~/.local/share/bash-completion/completions"
    text += " ~/.config/fish/completions\n"
    for command in re.findall(r"(?m)^  (?!help)([a-z]+)  ", tensmith.call("--help")):
        examples = tensmith.call(command, "--help").partition("\nExamples:\n")[2]
        assert examples.lstrip().startswith(f"tensmith {command}"), command
        text += textwrap.dedent(examples)
    blocks = pages.blocks("--help", f"```sh\n{text}```")
    need_opencl_for(blocks, tensmith)
    shell.run(blocks)


def test_bash_completes_commands_and_flags(tensmith):
    def offered(*words):
        script = (
            'eval "$0"; COMP_WORDS=(tensmith "$@") COMP_CWORD=$#; _tensmith tensmith "${@: -1}" "${COMP_WORDS[-2]}"'
        )
        completions = tensmith.call("completions", "bash")
        return call("bash", "-c", script + '; echo "${COMPREPLY[@]}"', completions, *words).split()

    assert offered("t") == ["tune", "tracker"]
    assert offered("w") == []
    assert offered("run", "--device", "c") == ["cpu", "cuda"]
    assert offered("inspect", "--ht") == ["--html"]


def test_every_link_leads_somewhere():
    def anchors(path):
        titles = re.findall(r"(?m)^#+ (.*)", pages.FENCED.sub("", path.read_text()))
        return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}

    for page, text in TEXTS.items():
        for link in re.findall(r"\]\((?!https:)([^)\s]+)\)", re.sub("`[^`]*`", "", pages.FENCED.sub("", text))):
            file, _, anchor = link.partition("#")
            path = (ROOT / page).parent / file if file else ROOT / page
            assert path.exists(), f"{page}: {link}"
            assert not anchor or anchor in anchors(path), f"{page}: {link}"


@pytest.mark.parametrize("page", [page for page in PYTHON if page != TUTORIAL])
def test_the_python_of_a_page_runs(page, checkout, environment, tensmith):
    need_opencl_for(PYTHON[page], tensmith)
    run_python(PYTHON[page], checkout, environment | {"TENSMITH_DEVICE": "cpu"})


def test_the_tutorial_runs_on_each_device(checkout, environment, device):
    run_python(PYTHON[TUTORIAL], checkout, environment | {"TENSMITH_DEVICE": device})


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("```rust\nmain()\n```", "needs a marker"),
        ("- A list\n\n  ~~~\n  output\n  ~~~", "needs a marker"),
        ("```sh\ntrue", "not closed"),
        ("<!-- skip -->\n```sh\ntrue\n```", "is no marker"),
        ("<!-- sample -->\n```sh\ntrue\n```", "is no sample"),
        ("<!-- quoted from README.md -->\n```rust\nabsent()\n```", "README.md lacks this"),
        ("<!-- needs luck -->\n```sh\ntrue\n```", "CI lacks only"),
        ("<!-- trouble: hang -->\n```console\n$ true\n```", "no test provokes"),
        ("<!-- run by tests/test_manual.py::test_absent -->\n```sh\ntrue\n```", "has no test_absent"),
        ("<!-- needs a phone -->\n```sh\nif true\n```", "syntax error"),
        ("<!-- needs a phone -->\n```sh\nboard$ cd && X=1 ./tensmith-agent \\\n  --absent\n```", "has no --absent"),
        ("<!-- sample -->\n```\ntensmith bench MODEL [--runs N | --absent]\n```", "has no --absent"),
        ("```sh\nfalse && true\ntrue\n```", "page.md:2: false && true"),
        ("```sh\ncurl -L -o model.onnx http://elsewhere/model.onnx\n```", "names another host"),
        ("```sh\ncargo --version\n```", "may not use `cargo --version`"),
    ],
)
def test_a_faulty_page_is_caught(text, complaint, shell, tensmith):
    def examine():
        for block in pages.blocks("page.md", text):
            pages.check(block)
            flags.check(block.text, tensmith.path)
            if block.marker is None:
                shell.run([block])

    with pytest.raises(AssertionError, match=complaint):
        examine()
