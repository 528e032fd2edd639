"""These tests drive the Python package: an installed one, or with PYTHONPATH=python that of scripts/develop."""

import os
import signal
import subprocess
import sys
import textwrap

import pytest

import tensmith as ts
from support import missing

DEVICES = os.environ.get("TENSMITH_TEST_DEVICES", "cpu,opencl").split(",")

# A shell starts a background job with Ctrl-C ignored, and the scripts that test it would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="package", autouse=True)
def _cache(tmp_path_factory):
    """It starts empty, unless TENSMITH_CACHE names one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TENSMITH_CACHE", os.environ.get("TENSMITH_CACHE") or str(tmp_path_factory.mktemp("cache")))
        yield


def present(name):
    if not any(name in (found.id, found.id.partition(":")[0]) for found in ts.devices()):
        missing(f"there is no {name} device; `tensmith doctor` says why")
    return name


@pytest.fixture(scope="session", params=DEVICES)
def device(request):
    """A device's name."""
    return present(request.param)


@pytest.fixture(scope="session", params=[name for name in DEVICES if name.startswith(("opencl", "cuda"))])
def kernel_device(request):
    """One that builds a `Program`."""
    return present(request.param)


@pytest.fixture(scope="session")
def opencl():
    return present("opencl")


@pytest.fixture
def script(tmp_path):
    """Runs Python source in a process of its own, which must succeed, and gives what it prints."""

    def run(source, *arguments, **environment):
        path = tmp_path / "script.py"
        path.write_text(textwrap.dedent(source))
        command = [sys.executable, path, *map(str, arguments)]
        done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
