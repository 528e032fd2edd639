"""Each way to install Tensmith, as docs/install.md gives it, upscales a picture from an empty folder.

Those that start from a Git URL each compile the workspace again, so here they do it unoptimised. With
.ci/run's settings they reuse the dependencies that `cargo test` built. Their own results go to a folder apart.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile

import numpy as np
import pytest
from PIL import Image

from bench.arrays import check
from bench.binary import TIMEOUT_SECONDS
from bench.models.store import ROOT
from bench.peers import ort
from deployed import UPSCALE
from manual import pages
from support import missing

PICTURE = ROOT / "examples/picture.png"
JOB = ["run", UPSCALE, "--input", PICTURE, "--output", "upscaled.png"]
BUILDS = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "install"
UNOPTIMISED = {
    "CARGO_TARGET_DIR": BUILDS,
    "CARGO_BUILD_BUILD_DIR": BUILDS.parent,
    "CARGO_INCREMENTAL": 0,
    "CARGO_PROFILE_DEV_OPT_LEVEL": 0,
    "CARGO_PROFILE_DEV_DEBUG": "false",
}
MANUAL = {block.language: block.text for block in pages.blocks("", (ROOT / "docs/install.md").read_text())}
FROM_PYTHON = """
import sys, numpy as np, tensmith as ts
np.save("upscaled.npy", ts.load(sys.argv[1], device="cpu").run({"picture": np.load("picture.npy")})["upscaled"])
print(ts.sum(ts.arange(100_000.0, dtype=ts.float64, device="cpu")).item())
"""


def call(folder, *command, **settings):
    """It must succeed, and sees nothing of the environment that the tests run in."""
    if shutil.which(command[0]) is None:
        missing(f"{command[0]} was not found")
    unset = ("TENSMITH_", "PYTHONPATH", "VIRTUAL_ENV", "CC")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(unset)}
    environment |= {name: str(value) for name, value in {"TENSMITH_CACHE": folder / "cache", **settings}.items()}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def pixels(path):
    return np.asarray(Image.open(path))[None]


def assert_upscaled(got):
    check(got, ort.evaluate(UPSCALE, {"picture": pixels(PICTURE)})["upscaled"])


def assert_the_command_upscales(command, folder, *flags, **settings):
    """Returns its stderr, less the line of progress that a slow machine gets."""
    (folder / "upscaled.png").unlink(missing_ok=True)
    done = call(folder, command, *JOB, *flags, **settings)
    assert_upscaled(pixels(folder / "upscaled.png"))
    return done.stderr.replace("compiling upscale.onnx ...\n", "")


def assert_python_upscales(programs, folder, **settings):
    np.save(folder / "picture.npy", pixels(PICTURE))
    done = call(folder, programs / "python", "-c", FROM_PYTHON, UPSCALE, **settings)
    assert_upscaled(np.load(folder / "upscaled.npy"))
    assert float(done.stdout) == sum(range(100_000))
    return done.stderr


def new_environment(folder, requirement, **settings):
    """Returns its folder of programs."""
    call(folder, sys.executable, "-m", "venv", "environment")
    call(folder, folder / "environment/bin/pip", "install", "--quiet", requirement, **settings)
    return folder / "environment/bin"


@pytest.fixture(scope="module")
def repository():
    """The working tree as one commit. The same files make the same commit, so a second run builds little."""
    folder = BUILDS / "repository"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    who = {"NAME": "Tensmith", "EMAIL": "tests@example.invalid", "DATE": "2000-01-01T00:00:00Z"}
    settings = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in who.items()}
    settings["GIT_CONFIG_GLOBAL"] = os.devnull
    call(folder, "git", "init", "--quiet", **settings)
    sources = ["crates", "python", "Cargo.*", "LICENSE-*", "README.md", "pyproject.toml"]
    call(ROOT, "git", f"--git-dir={folder}/.git", "--work-tree=.", "add", *sources, TENSMITH_CACHE="", **settings)
    call(folder, "git", "commit", "--quiet", "--message=The working tree", **settings)
    call(folder, "git", "reset", "--quiet", "--hard", **settings)
    return folder


@pytest.fixture(scope="module")
def wheel_programs(tmp_path_factory):
    """The wheel is optimised, since it shares the release build."""
    folder, tools = tmp_path_factory.mktemp("wheel"), os.path.dirname(sys.executable)
    build = ["wheel", "--quiet", "--no-deps", "--no-build-isolation", "--wheel-dir", "dist", ROOT]
    call(folder, sys.executable, "-m", "pip", *build, PATH=tools + os.pathsep + os.environ["PATH"])
    (wheel,) = (folder / "dist").glob("tensmith-*.whl")
    return new_environment(folder, f"{wheel}[cuda]")


def test_cargo_installs_the_commands_from_git(repository, tmp_path):
    install = ["cargo", "install", "--locked", "--git", repository.as_uri()]
    call(tmp_path, *install, "--debug", "--root", tmp_path, **UNOPTIMISED)

    assert assert_the_command_upscales(tmp_path / "bin/tensmith", tmp_path) == ""
    assert call(tmp_path, tmp_path / "bin/tensmith-agent", "--version").stdout.startswith("tensmith-agent ")


def test_a_program_depends_on_the_crate_from_git(repository, tmp_path):
    dependency = MANUAL["toml"].replace("URL", repository.as_uri())
    (tmp_path / "Cargo.toml").write_text(f'[package]\nname = "upscale"\nedition = "2024"\n\n{dependency}')
    # The same versions as the other builds, so that it shares their work.
    shutil.copy(ROOT / "Cargo.lock", tmp_path)
    (tmp_path / "src").mkdir()
    (tmp_path / "src/main.rs").write_text(MANUAL["rust"])
    shutil.copy(UPSCALE, tmp_path)
    shutil.copy(PICTURE, tmp_path)

    call(tmp_path, "cargo", "run", **UNOPTIMISED)

    assert_upscaled(pixels(tmp_path / "upscaled.png"))


def test_pip_installs_from_git(repository, tmp_path):
    settings = UNOPTIMISED | {"MATURIN_PEP517_ARGS": "--profile dev"}
    programs = new_environment(tmp_path, f"git+{repository.as_uri()}", **settings)

    assert assert_the_command_upscales(programs / "tensmith", tmp_path) == ""
    assert assert_python_upscales(programs, tmp_path) == ""


def test_the_wheel_upscales(wheel_programs, tmp_path):
    assert assert_the_command_upscales(wheel_programs / "tensmith", tmp_path) == ""
    assert assert_python_upscales(wheel_programs, tmp_path) == ""


def test_with_no_c_compiler_the_wheel_is_right_and_says_how_to_be_fast(wheel_programs, tmp_path):
    (advice,) = assert_the_command_upscales(wheel_programs / "tensmith", tmp_path, "--device=cpu", PATH="").splitlines()
    assert "install gcc or clang" in advice
    assert "install gcc or clang" in assert_python_upscales(wheel_programs, tmp_path, PATH="")


def test_the_extra_brings_nvrtc_and_it_is_found(wheel_programs, tmp_path):
    # Through a link from elsewhere, as pipx does it, nothing but the package's own place leads to the environment.
    command = tmp_path / "tensmith"
    command.symlink_to(wheel_programs / "tensmith")
    call(tmp_path, command, "build", UPSCALE, "--target", "sm_80", "-o", "upscale.tsm", PATH="")
    assert b"\x7fELF" in (tmp_path / "upscale.tsm").read_bytes()

    findings = json.loads(call(tmp_path, command, "doctor", "--json").stdout)["findings"]
    (nvrtc,) = (finding for finding in findings if "NVRTC" in finding["subject"])
    assert str(wheel_programs.parent) in nvrtc["detail"]


def test_the_published_crates_package_and_hold_all_that_they_need(repository, tmp_path):
    packages = json.loads(call(repository, "cargo", "metadata", "--no-deps", "--format-version=1").stdout)["packages"]
    versions = {package["name"]: package["version"] for package in packages if package["publish"] is None}
    assert {"tensmith", "tensmith-cli"} <= versions.keys()
    # Cargo's own check builds each crate twice. Checking them all at once, unpacked, finds a missing file or
    # dependency too. It links nothing, which the routes from Git do.
    call(repository, "cargo", "package", "--no-verify", *(f"--package={name}" for name in versions), **UNOPTIMISED)
    for name, version in versions.items():
        with tarfile.open(BUILDS / f"package/{name}-{version}.crate") as crate:
            assert f"{name}-{version}/LICENSE-MIT" in crate.getnames()
            # With the archive's fixed dates, cargo would take an earlier run's build for fresh.
            crate.extractall(tmp_path, [member.replace(mtime=None) for member in crate], filter="data")
    patches = "".join(f'{name}.path = "{name}-{version}"\n' for name, version in versions.items())
    (tmp_path / "Cargo.toml").write_text(
        f'[workspace]\nresolver = "3"\nmembers = ["tensmith*"]\n[patch.crates-io]\n{patches}'
    )
    shutil.copy(ROOT / "Cargo.lock", tmp_path)

    call(tmp_path, "cargo", "check", **UNOPTIMISED)
