"""The source for devices that are absent must still compile."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import nvrtc
from bench.workloads import WORKLOADS
from deployed import UPSCALE
from support import missing

# Resize has no matrix product, so f16 would give the same source.
MODELS = [
    ("resize:8x", "f32"),
    *((name, precision) for name in ("minilm:free", "resnet50:1", "mobilenet_v2:1") for precision in ("f32", "f16")),
]


@pytest.fixture(scope="module")
def cuda_compiler():
    path = nvrtc.find()
    if path is None:
        missing("NVRTC was not found: `pip install nvidia-cuda-nvrtc`, or set TENSMITH_NVRTC")
    return nvrtc.Nvrtc(path)


@pytest.fixture
def sources(tensmith, store, tmp_path):
    def write(workload, target, precision, extension):
        model = WORKLOADS[workload].files(store).model
        tensmith.call("inspect", model, "--target", target, "--precision", precision, "--kernels", tmp_path)
        files = sorted(tmp_path.glob(f"*.{extension}"))
        assert files, f"no .{extension} file was written"
        return files

    return write


def assert_all_compile(errors, files):
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        logs = [log for log in pool.map(errors, files) if log]
    assert not logs, "\n".join(logs)


@pytest.mark.parametrize("architecture", ["sm_75", "sm_80", "sm_90"])
@pytest.mark.parametrize(("workload", "precision"), MODELS)
def test_cuda_source_compiles(cuda_compiler, sources, workload, precision, architecture):
    files = sources(workload, architecture, precision, "cu")
    assert_all_compile(lambda file: cuda_compiler.errors(file, architecture), files)


def test_nvrtc_refuses_an_instruction_that_the_architecture_lacks(cuda_compiler, tmp_path):
    file = tmp_path / "async.cu"
    file.write_text('extern "C" __global__ void wait() { asm volatile("cp.async.wait_all;"); }')
    assert cuda_compiler.errors(file, "sm_90") is None
    assert "cp.async" in cuda_compiler.errors(file, "sm_75")


@pytest.mark.parametrize(("workload", "precision"), MODELS)
def test_neon_source_compiles(sources, workload, precision):
    compiler = shutil.which("aarch64-linux-gnu-gcc")
    if compiler is None:
        missing("aarch64-linux-gnu-gcc was not found: install gcc-aarch64-linux-gnu and libc6-dev-arm64-cross")

    def errors(file):
        command = [compiler, "-O1", "-Werror=implicit-function-declaration", "-c", file, "-o", file.with_suffix(".o")]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        return f"{file.name}: status {done.returncode}\n{done.stderr}" if done.returncode else None

    assert_all_compile(errors, sources(workload, "aarch64", precision, "c"))


def test_a_later_gpu_prefers_older_code_to_hoppers(cuda_compiler, tensmith, tmp_path):
    tensmith.call("build", UPSCALE, "--target", "sm_80", "sm_90", "-o", artifact := tmp_path / "both.tsm")
    chosen = [tensmith.json("inspect", artifact, "--target", gpu)["target"] for gpu in ("sm_90", "sm_100")]
    assert chosen == ["sm_90", "sm_80"]
