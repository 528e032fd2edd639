"""Artifacts that were built here, on libtensmith built for ARM, under qemu."""

import pytest

import cases
from bench.binary import Binary
from bench.models.inputs import pictures
from bench.models.store import ROOT
from deployed import UPSCALE, assert_runs, assert_upscales, build_c, build_example, call, install
from expressions import merge
from support import missing, saved

GCC = "aarch64-linux-gnu-gcc"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return install(tmp_path_factory.mktemp("aarch64"), "aarch64-unknown-linux-gnu")


@pytest.fixture(scope="module")
def runner(prefix):
    return build_c("run", prefix, prefix, compiler=GCC)


def emulated(program, folder):
    caches = {"TENSMITH_CACHE": str(folder), "POCL_CACHE_DIR": str(folder)}
    return Binary(program, caches, launcher=(ROOT / "scripts/qemu-arm",))


def test_mobilenet_runs_with_neon(tensmith, store, runner, tmp_path):
    model, artifact = store.network("mobilenet_v2"), tmp_path / "model.tsm"
    tensmith.call("build", model, "--dim", "batch=1", "--target", "llvm -mtriple=aarch64-linux-gnu", "-o", artifact)
    assert assert_runs(emulated(runner, tmp_path), artifact, "cpu", model, {"pixels": pictures(1)}) == "aarch64\n"


@pytest.mark.parametrize("group", [cases.elementwise, cases.other_dtypes])
def test_built_code_reaches_the_maths_of_the_boards_c_library(tensmith, runner, tmp_path, group):
    model, inputs = merge(group(), opset=17)
    model, artifact = saved(model, tmp_path), tmp_path / "model.tsm"
    tensmith.call("build", model, "--target", "aarch64", "-o", artifact)
    assert_runs(emulated(runner, tmp_path), artifact, "cpu", model, inputs)


def test_the_example_runs_one_artifact_on_the_processor_and_on_arm64_pocl(tensmith, prefix, tmp_path):
    if not (ROOT / ".data/arm64/complete").exists():
        missing("arm64 PoCL is not unpacked; scripts/test does that")
    cross = [
        "-DCMAKE_SYSTEM_NAME=Linux",
        "-DCMAKE_SYSTEM_PROCESSOR=aarch64",
        "-DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++",
    ]
    example = emulated(build_example(prefix, tmp_path, *cross) / "upscale-static", tmp_path)
    artifact, size = tmp_path / "upscale.tsm", ["--dim", "height=37", "--dim", "width=53"]
    tensmith.call("build", UPSCALE, *size, "--target", "x86-64", "aarch64", "opencl -device=mali", "-o", artifact)
    assert "target:    aarch64" in assert_upscales(example, artifact, "auto", tmp_path)
    assert "target:    mali-t860" in assert_upscales(example, artifact, "opencl", tmp_path)


def test_the_static_library_builds_for_android(tmp_path):
    library = install(tmp_path, "aarch64-linux-android") / "lib/libtensmith.a"
    symbols = call("aarch64-linux-gnu-readelf", "--wide", "--file-header", "--symbols", library)
    assert "AArch64" in symbols
    assert set((ROOT / "tests/c/symbols-1.txt").read_text().split()) <= set(symbols.split())
    assert b"libGLES_mali.so" in library.read_bytes()
