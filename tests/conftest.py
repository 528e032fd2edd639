"""These tests drive the built command.

TENSMITH_BIN           the command; target/release/tensmith by default
TENSMITH_TEST_DEVICES  the devices to run on; cpu,opencl by default
TENSMITH_MODELS        a folder that holds the published models, for a machine with no network
TENSMITH_NVRTC         the path of libnvrtc; by default, that of the Python package
"""

import os
from pathlib import Path

import pytest

from bench.binary import RELEASE_BUILD, Binary, NoSuchDevice
from bench.models.store import NotSupplied, Store
from support import missing

DEVICES = os.environ.get("TENSMITH_TEST_DEVICES", "cpu,opencl").split(",")


@pytest.fixture(scope="session")
def tensmith(tmp_path_factory):
    """The command, with a cache that starts empty."""
    path = Path(os.environ.get("TENSMITH_BIN", RELEASE_BUILD)).resolve()
    if not path.is_file():
        pytest.fail(f"{path} does not exist: run `cargo build --release`, or set TENSMITH_BIN", pytrace=False)
    return Binary(path).with_cache(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", params=DEVICES)
def device(request, tensmith):
    try:
        return tensmith.device(request.param).id
    except NoSuchDevice as error:
        missing(str(error))


@pytest.fixture(params=["f32", "f16"])
def precision(request):
    return request.param


class Tolerant(Store):
    """A model that a folder of them lacks is a missing tool."""

    def published(self, name):
        try:
            return super().published(name)
        except NotSupplied as error:
            missing(str(error))


@pytest.fixture(scope="session")
def store():
    return Tolerant(Store.from_environment().supplied)
