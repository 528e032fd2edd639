"""Kernels for phone GPUs: valid OpenCL C 1.2 within each one's limits, and right on the drivers that are here.

TENSMITH_TEST_PHONES=all runs every profile, precision and model, in place of a sample.
"""

import os
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from bench.binary import NoSuchDevice
from bench.peers import ort
from bench.workloads import WORKLOADS
from support import assert_outputs_agree, missing, run

# The published limits: items in a group, bytes of local memory, and whether there is f64.
PHONES = {
    "mali-t860": (256, 32768, True),
    "mali-g52": (384, 32768, False),
    "mali-g610": (1024, 32768, False),
    "adreno-650": (1024, 32768, False),
    "adreno-730": (1024, 32768, False),
    "powervr-ge8320": (512, 4096, False),
}
MAX_ARGUMENTS = 128
BYTES = {"char": 1, "short": 2, "int": 4, "float": 4, "long": 8, "double": 8}

ALL = [
    (phone, workload, precision)
    for phone in PHONES
    for workload in ("resize:8x", "mobilenet_v2:1", "minilm:free")
    for precision in ("f32", "f16")
]
SAMPLE = [
    ("powervr-ge8320", "resize:8x", "f32"),
    ("adreno-650", "mobilenet_v2:1", "f16"),
    ("mali-g610", "minilm:free", "f16"),
]
TO_RUN = ALL if os.environ.get("TENSMITH_TEST_PHONES") == "all" else SAMPLE


@pytest.fixture(scope="module")
def opencl(tensmith):
    try:
        return tensmith.device("opencl").id
    except NoSuchDevice as error:
        missing(str(error))


def options(workload, precision):
    pins = [word for name, size in WORKLOADS[workload].dims.items() for word in ("--dim", f"{name}={size}")]
    return ["--precision", precision, *pins]


def clang_errors(file, has_f64):
    names = ["clang", *(f"clang-{version}" for version in range(30, 12, -1))]
    clang = next(filter(None, map(shutil.which, names)), None)
    if clang is None:
        missing("clang was not found")
    extensions = f"-cl-ext=-all,+cl_khr_fp16{',+cl_khr_fp64' if has_f64 else ''}"
    command = [clang, "-x", "cl", "-cl-std=CL1.2", "--target=spir", "-Xclang", extensions, "-fsyntax-only", "-Werror"]
    done = subprocess.run([*command, file], capture_output=True, text=True, check=False)
    return f"status {done.returncode}\n{done.stderr}" if done.returncode else None


@pytest.mark.parametrize(("phone", "workload", "precision"), ALL)
def test_source_is_opencl_1_2_within_the_limits(tensmith, store, tmp_path, phone, workload, precision):
    model = WORKLOADS[workload].files(store).model
    tensmith.call("inspect", model, "--target", phone, "--kernels", tmp_path, *options(workload, precision))
    sources = [file.read_text() for file in sorted(tmp_path.glob("*.cl"))]
    assert sources
    most_items, most_local, has_f64 = PHONES[phone]
    for source in sources:
        items, arguments = re.search(
            r"reqd_work_group_size\((\d+), 1, 1\)\)\)\nkernel void \w+\((.*)\)", source
        ).groups()
        arrays = re.findall(r"^ +local u?(\w+) \w+\[(\d+)\]", source, re.MULTILINE)
        assert int(items) <= most_items
        assert len(arguments.split(",")) <= MAX_ARGUMENTS
        assert sum(BYTES[element] * int(count) for element, count in arrays) <= most_local
    program = tmp_path / "program.txt"
    program.write_text("".join(sources))
    assert clang_errors(program, has_f64) is None


def test_clang_refuses_what_opencl_1_2_lacks(tmp_path):
    file = tmp_path / "kernel.cl"
    file.write_text("kernel void k(global double *x) { x[0] = 1; }")
    assert clang_errors(file, has_f64=True) is None
    assert "cl_khr_fp64" in clang_errors(file, has_f64=False)
    file.write_text("kernel void k(global int *x) { x[0] = get_global_linear_id(); }")
    assert "get_global_linear_id" in clang_errors(file, has_f64=True)


def assert_runs_right(tensmith, device, store, folder, phone, workload, precision):
    files, artifact = WORKLOADS[workload].files(store), folder / "model.tsm"
    tensmith.call("build", files.model, "--target", phone, "-o", artifact, *options(workload, precision))
    inputs = {name: np.load(file) for name, file in files.inputs.items()}
    want = ort.evaluate(files.model, inputs)
    assert_outputs_agree(run(tensmith, artifact, inputs, want, "--device", device), want, precision)


@pytest.mark.parametrize(("phone", "workload", "precision"), TO_RUN)
def test_a_phones_kernels_are_right_on_another_driver(tensmith, opencl, store, tmp_path, phone, workload, precision):
    assert_runs_right(tensmith, opencl, store, tmp_path, phone, workload, precision)


@pytest.mark.parametrize(("phone", "workload", "precision"), [case for case in TO_RUN if case[2] == "f16"])
def test_half_arithmetic_is_right_on_intels_runtime(tensmith, store, tmp_path, phone, workload, precision):
    vendors = os.environ.get("TENSMITH_TEST_INTEL_VENDORS")
    if not vendors:
        missing("Intel's OpenCL runtime is not installed: scripts/test installs it")
    intel = replace(tensmith, environment={**tensmith.environment, "OCL_ICD_VENDORS": vendors})
    [device] = [device for device in intel.json("devices")["devices"] if device["id"].startswith("opencl")]
    assert device["target"]["features"]["half_arithmetic"]
    assert_runs_right(intel, device["id"], store, tmp_path, phone, workload, precision)
