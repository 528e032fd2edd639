"""Runs models through the command, and compares them with onnxruntime."""

import os
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest

from bench.arrays import Mismatch, check
from bench.binary import named
from bench.peers import ort


def missing(reason):
    """Ends a test that lacks a driver or a tool. In CI, where all should be there, that is a failure."""
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def tuned_briefly(tune):
    """Calls `tune` with a budget in seconds. On a busy machine that may run out, and a longer one is given."""
    for seconds in (2, 8):
        try:
            return tune(seconds)
        except Exception as error:
            if "the budget ran out" not in str(error):
                raise
    return tune(60)


def saved(model, folder):
    path = folder / f"{model.graph.name}.onnx"
    onnx.save(model, path)
    return path


def run(tensmith, model, inputs, outputs, *options):
    """The named outputs of `tensmith run`."""
    with tempfile.TemporaryDirectory() as folder:
        sources = {name: Path(folder, f"in{i}.npy") for i, name in enumerate(inputs)}
        results = {name: Path(folder, f"out{i}.npy") for i, name in enumerate(outputs)}
        for name, value in inputs.items():
            np.save(sources[name], value)
        tensmith.call("run", model, *named("--input", sources), *named("--output", results), *options)
        return {name: np.load(file) for name, file in results.items()}


def assert_agrees(tensmith, device, model, inputs, precision="f32", slack=0, options=()):
    """Names every output that differs from onnxruntime's."""
    want = ort.evaluate(model, inputs)
    got = run(tensmith, model, inputs, want, "--device", device, "--precision", precision, *options)
    assert_outputs_agree(got, want, precision, slack)


def assert_outputs_agree(got, want, precision="f32", slack=0):
    faults = []
    for name in want:
        try:
            check(got[name], want[name], precision, slack=slack)
        except Mismatch as mismatch:
            faults.append(f"{name}: {mismatch}")
    assert not faults, "\n".join(faults)
