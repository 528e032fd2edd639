"""Real models on an agent, directly and through a tracker. `crates/cli/tests/fleet` has the faults and the queue."""

import json
import os
import secrets
import shutil
import subprocess
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from bench.binary import Failed
from bench.models.inputs import noise, pictures, sentences
from bench.models.store import ROOT
from deployed import UPSCALE, call
from support import assert_agrees, missing

MAX_AGENT_BYTES = 3_000_000


@contextmanager
def serving(client, command, cache, **environment):
    """Gives the address of a server that shares the client's secret, on a free port of loopback."""
    environment = {**os.environ, **client.environment, "TENSMITH_CACHE": str(cache), **environment}
    with subprocess.Popen([*command, "--listen", "127.0.0.1:0"], env=environment, stdout=subprocess.PIPE) as server:
        try:
            line = server.stdout.readline().decode()
            assert " listening on " in line, "the server did not start"
            yield line.split()[-1]
        finally:
            server.kill()


@pytest.fixture(scope="module")
def client(tensmith):
    return replace(tensmith, environment={**tensmith.environment, "TENSMITH_SECRET": secrets.token_hex(32)})


@pytest.fixture(scope="module")
def places(client, tmp_path_factory):
    """The start of a device's URL on one agent: directly, and through its tracker."""
    cache = tmp_path_factory.mktemp("agent")
    with (
        serving(client, [client.path, "tracker"], cache) as tracker,
        serving(
            client, [client.path.with_name("tensmith-agent"), "--tracker", tracker, "--key", "desk"], cache
        ) as agent,
    ):
        yield [f"remote://{agent}", f"tracker://{tracker}/desk"]


def workload(name, store):
    """A model, its inputs, and its options."""
    if name == "resize":
        return UPSCALE, {"picture": noise((1, 37, 53, 3), np.uint8)}, []
    if name == "minilm":
        return store.network(name), sentences([20]), []
    return store.network(name), {"pixels": pictures(1)}, ["--dim", "batch=1"]


def assert_runs_and_is_timed(client, places, device, model, inputs, options):
    for place in places:
        assert_agrees(client, f"{place}/{device}", model, inputs, options=options)
        report = client.json("bench", model, "--device", f"{place}/{device}", "--runs", 3, *options)
        assert report["device"].startswith(f"{place}/{device}")
        assert (report["runs"], report["kernels_built"]) == (3, 0)
        assert 0 < report["min_us"] <= report["median_us"]


@pytest.mark.quick
def test_resize_runs_and_is_timed_through_an_agent_and_a_tracker(client, places, device, store):
    assert_runs_and_is_timed(client, places, device, *workload("resize", store))


@pytest.mark.parametrize("name", ["minilm", "mobilenet_v2"])
def test_a_network_runs_and_is_timed_through_an_agent_and_a_tracker(client, places, store, name):
    assert_runs_and_is_timed(client, places, "cpu", *workload(name, store))


@pytest.fixture(scope="module")
def arm_agent():
    """Built as docs/remote.md says."""
    steps = 'cd "$0"; source scripts/setup.sh; need_arm_rust; "${CROSS_CARGO[@]}" "$@"'
    build = "build --locked --profile small -p tensmith-cli --no-default-features --bin tensmith-agent"
    build += " --target aarch64-unknown-linux-gnu"
    lines = call("bash", "-ec", steps, ROOT, *build.split(), "--message-format", "json-render-diagnostics")
    (path,) = filter(None, (json.loads(line).get("executable") for line in lines.splitlines()))
    return path


def test_an_arm_agent_with_no_compiler_runs_what_this_machine_builds(client, arm_agent, store, tmp_path):
    # scripts/qemu-arm needs PATH, on which this agent must find no compiler.
    emulated = tmp_path / "emulated"
    emulated.write_text('#!/bin/sh\nexec "$QEMU" -cpu cortex-a53 -L /usr/aarch64-linux-gnu "$AGENT" "$@"\n')
    emulated.chmod(0o755)
    qemu = shutil.which("qemu-aarch64") or missing("qemu-aarch64 was not found; scripts/test installs it")
    environment = {"QEMU": qemu, "AGENT": arm_agent, "TENSMITH_WORKER": str(emulated), "PATH": str(tmp_path)}
    with serving(client, [emulated], tmp_path / "cache", **environment, CC="", TENSMITH_CC="") as address:
        device = f"remote://{address}/cpu"
        (listed,) = client.json("devices", "--agent", address)["devices"]
        assert "neon" in str(listed["target"]).lower()
        for name in ["resize", "mobilenet_v2"]:
            model, inputs, options = workload(name, store)
            assert_agrees(client, device, model, inputs, options=options)

        model, artifact = UPSCALE, tmp_path / "x86.tsm"
        assert client.json("bench", model, "--device", device, "--runs", 3)["median_us"] > 0
        client.call("build", model, "--target", "x86-64-v3", "-o", artifact)
        with pytest.raises(Failed, match="x86-64 processor"):
            client.call("bench", artifact, "--device", device)


def test_the_agent_for_a_board_is_small(arm_agent):
    assert Path(arm_agent).stat().st_size <= MAX_AGENT_BYTES
