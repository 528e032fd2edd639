"""The examples of tensor expressions and of gradients, run as a user runs them."""

import re
import subprocess
import sys

import numpy as np
import pytest

import tensmith as ts
from bench.models import operators
from bench.models.inputs import noise
from bench.models.store import ROOT
from bench.workloads import RESIZES
from examples.resize_compute import built_in, resize


def printed(example, *arguments):
    command = [sys.executable, ROOT / "examples" / example, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_resize_example_finds_the_same_bytes(device):
    output = printed("resize_compute.py", "--device", device, "--seconds", "0.05")
    assert f"all {4160 * 2016 * 3} bytes are the same" in output
    assert re.search(r"compute [\d.]+ us, built-in [\d.]+ us", output)


@pytest.mark.parametrize(("source", "target"), RESIZES.values(), ids=RESIZES)
def test_the_resize_example_gives_the_bytes_of_the_onnx_operator(device, source, target):
    x = noise(source, np.uint8)
    want = ts.load(operators.resize(source, target), device=device).run({"x": x})["y"]
    assert np.array_equal(resize(ts.asarray(x, device=device), *target[1:3]), want)


@pytest.mark.parametrize("target", ["sm_90", "mali-g52", "x86-64-v3"])
@pytest.mark.parametrize(("source", "size"), RESIZES.values(), ids=RESIZES)
def test_the_resize_example_gets_the_kernels_of_the_built_in(target, source, size):
    """That is what makes it as fast, and unlike a time it is the same on a busy machine."""

    def kernels(function):
        found = ts.jit(lambda x: function(x, *size[1:3]), device="cpu").inspect(np.zeros(source, "u1"), target=target)
        return [(kernel["template"], kernel["schedule"]) for kernel in found["kernels"]]

    assert kernels(resize) == kernels(built_in)


def test_the_digits_example_learns(device):
    accuracy = re.search(r"accuracy ([\d.]+)% on 449 held-out", printed("digits.py", "--device", device))
    assert float(accuracy[1]) >= 95
