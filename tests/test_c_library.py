"""libtensmith, installed outside the checkout. TENSMITH_C_PREFIX names a copy that is installed already."""

import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

import cases
from bench.binary import Binary, Failed
from bench.models.inputs import noise
from bench.models.store import ROOT
from deployed import STRICT, UPSCALE, assert_runs, assert_upscales, build_c, build_example, call, install, linking
from expressions import merge
from support import missing, saved

MAX_SHARED_BYTES = 1_500_000
SANITIZE = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-g"]
LOOKUP = """
<ir_version: 8, opset_import: ["" : 17]>
lookup (float[n, 3] x, int64[k] ids) => (float[n, 3] y, float[k, 3] rows)
<float[3] twos = {2, 2, 2}> {
    y = Mul(x, twos)
    rows = Gather(x, ids)
}"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("c")


@pytest.fixture(scope="module")
def prefix(folder):
    if installed := os.environ.get("TENSMITH_C_PREFIX"):
        return Path(installed).resolve()
    # An installed copy can be moved.
    return install(folder / "installed").rename(folder / "moved")


@pytest.fixture(scope="module")
def program(folder):
    return lambda path, **environment: Binary(path, environment).with_cache(folder / "cache")


@pytest.fixture(scope="module")
def build(tensmith, tmp_path_factory):
    def artifact(model, *targets):
        path = tmp_path_factory.mktemp("artifact") / "model.tsm"
        tensmith.call("build", model, "--target", *targets, "-o", path)
        return path

    return artifact


@pytest.fixture(scope="module")
def example(prefix, tmp_path_factory):
    return build_example(prefix, tmp_path_factory.mktemp("example"), f"-DCMAKE_CXX_FLAGS={' '.join(STRICT)}")


@pytest.fixture(scope="module")
def api(prefix, folder):
    return build_c("api", prefix, folder, "-DTENSMITH_OWN_DLPACK")


@pytest.fixture(scope="module")
def sanitized_api(prefix, tmp_path_factory):
    return build_c("api", prefix, tmp_path_factory.mktemp("sanitized"), *SANITIZE)


@pytest.fixture(scope="module")
def runner(prefix, folder):
    return build_c("run", prefix, folder)


@pytest.fixture(scope="module")
def lookup(folder):
    return saved(onnx.parser.parse_model(LOOKUP), folder)


@pytest.mark.parametrize("name", ["upscale", "upscale-static"])
def test_the_example_runs_on_each_device(example, program, build, device, name, tmp_path):
    printed = assert_upscales(program(example / name), build(UPSCALE, device), device, tmp_path)
    assert f"device:    {device}" in printed


def test_the_example_needs_no_compiler_and_no_writable_folder(example, build, tmp_path):
    bare = Binary(example / "upscale", launcher=("env", "-i", "PATH=/absent", "TMPDIR=/absent", "HOME=/proc"))
    artifact = build(UPSCALE, "aarch64", "cpu", "mali-g52")
    assert "device:    cpu" in assert_upscales(bare, artifact, "cpu", tmp_path)
    assert "640x480 -> 2560x1920" in bare.call(artifact, "cpu")


def test_the_example_is_clean_under_the_sanitizers(prefix, program, build, tmp_path):
    built = build_example(prefix, tmp_path, f"-DCMAKE_CXX_FLAGS={' '.join(SANITIZE)}")
    assert_upscales(program(built / "upscale"), build(UPSCALE, "cpu"), "cpu", tmp_path)


def test_a_mismatch_reaches_cpp_whole(example, program, build):
    with pytest.raises(Failed, match="no code that runs on cpu") as failure:
        program(example / "upscale").call(build(UPSCALE, "mali-g52"), "cpu")
    assert failure.value.status == 1
    assert "built for mali-g52: it needs an OpenCL device\n  help: build it again with `" in failure.value.stderr


@pytest.mark.parametrize("case", ["ports", "strides", "shapes", "bad_inputs", "misuse", "memory", "threads"])
def test_the_interface(request, program, build, lookup, device, case):
    # Drivers keep memory until the process ends, which the sanitizer would call a leak.
    api = request.getfixturevalue("sanitized_api" if device == "cpu" else "api")
    program(api).call(case, build(lookup, device), device)


def test_a_forked_child_runs_on_the_cpu_and_is_refused_by_a_driver(api, program, build, lookup, device):
    program(api).call("forked", build(lookup, device), device)


@pytest.mark.parametrize(("language", "compiler"), [("c", "cc"), ("cpp", "c++")])
def test_the_manuals_programs_run(prefix, build, program, language, compiler, monkeypatch):
    artifact = build(UPSCALE, "cpu")
    monkeypatch.chdir(artifact.parent)
    artifact.rename("upscale.tsm")
    source = Path(f"manual.{language}")
    source.write_text((ROOT / "docs/c.md").read_text().split(f"```{language}\n")[1].split("```")[0])
    call(compiler, *STRICT, source, *linking(prefix), "-o", "manual")
    assert program(Path("manual").resolve()).call() == "8 rows\n"


def test_a_chain_of_cpp_options_can_be_kept(prefix, build, program, tmp_path):
    built = tmp_path / "options"
    call("c++", "-std=c++11", *STRICT, *SANITIZE, ROOT / "tests/c/options.cpp", *linking(prefix), "-o", built)
    # Options that were lost would leave it with this device.
    assert program(built, TENSMITH_DEVICE="opencl:99").call(build(UPSCALE, "cpu")) == "cpu cpu cpu\n"


@pytest.mark.parametrize("target", ["aarch64", "armv7-unknown-linux-gnueabihf"])
def test_the_installer_refuses_a_target_that_no_artifact_runs_on(target, tmp_path):
    with pytest.raises(Failed, match="such as aarch64-unknown-linux-gnu"):
        call(ROOT / "scripts/install-c", tmp_path / "prefix", target)
    assert not (tmp_path / "prefix").exists()


def test_every_flipped_byte_and_every_cut_is_refused(api, program, build, lookup):
    program(api).call("damage", build(lookup, "cpu", "opencl-1.2"), "cpu")


def test_a_hundred_thousand_runs_do_not_grow_memory(api, program, build, lookup, device):
    program(api).call("growth", build(lookup, device), device)


@pytest.mark.parametrize("group", [cases.elementwise, cases.other_dtypes])
def test_built_code_reaches_the_maths_of_any_c_library(runner, program, build, tmp_path, group):
    model, inputs = merge(group(), opset=17)
    model = saved(model, tmp_path)
    artifact = build(model, "cpu")
    assert_runs(replace(program(runner), launcher=("env", "PATH=/absent")), artifact, "cpu", model, inputs)


def test_code_for_another_make_runs_with_a_warning(runner, program, build, lookup):
    inputs = {"x": noise((4, 3)), "ids": np.array([3, 1])}
    printed = assert_runs(program(runner), build(lookup, "adreno-650"), "opencl", lookup, inputs)
    assert printed.startswith("adreno-650\nwarning: the artifact was built for adreno-650 (an Adreno GPU), but")


def test_the_shared_library_is_small_and_exports_just_the_header(prefix):
    library = prefix / "lib/libtensmith.so"
    assert library.stat().st_size <= MAX_SHARED_BYTES
    declared = set(re.findall(r"(tensmith_\w+)\((?!\))", (prefix / "include/tensmith.h").read_text()))
    exported = {line.split()[-1] for line in call("nm", "--dynamic", "--defined-only", library).splitlines()}
    assert exported == declared
    # Programs that are already linked need each of these for ever.
    assert exported >= set((ROOT / "tests/c/symbols-1.txt").read_text().split())


def test_the_headers_compile_as_old_c_and_beside_the_real_dlpack(prefix, tmp_path):
    if not Path("/usr/include/dlpack/dlpack.h").is_file():
        missing("dlpack.h was not found: install libdlpack-dev")
    layouts = []
    for first in ["#include <dlpack/dlpack.h>", "#define TENSMITH_OWN_DLPACK"]:
        fields = ["data", "device.device_id", "ndim", "dtype.lanes", "shape", "strides", "byte_offset"]
        values = ["sizeof(DLTensor)", "kDLCPU", "kDLCUDAHost", "kDLInt", "kDLUInt", "kDLFloat"]
        values += [f"offsetof(DLTensor, {field})" for field in fields]
        body = "".join(f'printf("%d ", (int){value});' for value in values)
        source = tmp_path / "layout.c"
        source.write_text(f"{first}\n#include <tensmith.h>\n#include <stdio.h>\nint main(void) {{ {body} }}\n")
        call("cc", "-std=c99", *STRICT, f"-I{prefix}/include", source, "-o", tmp_path / "layout")
        layouts.append(call(tmp_path / "layout"))
    assert layouts[0] == layouts[1]
