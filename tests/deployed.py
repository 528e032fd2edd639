"""Installs libtensmith, and builds and runs programs against it, as a user would."""

import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from bench.arrays import check
from bench.binary import Binary
from bench.models.inputs import noise
from bench.models.store import ROOT
from bench.peers import ort
from support import missing

UPSCALE = ROOT / "examples/upscale.onnx"
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]


def call(*command, **environment):
    """What it prints. It must succeed."""
    if shutil.which(command[0]) is None:
        missing(f"{command[0]} was not found; scripts/test installs it")
    return Binary(Path(command[0]), {name: str(value) for name, value in environment.items()}).call(*command[1:])


def install(prefix, target=None):
    script = ROOT / "scripts/install-c"
    if shutil.which("cargo") is None:
        missing("cargo was not found, and the C library is built from source")
    if target is None:
        call(script, prefix)
    else:
        # All but the last word of CROSS_CARGO set its environment.
        steps = 'cd "$0"; source scripts/setup.sh; need_arm_rust; unset "CROSS_CARGO[-1]"; "${CROSS_CARGO[@]}" "$@"'
        call("bash", "-ec", steps, ROOT, script, prefix, target)
    return prefix


def linking(prefix):
    """The flags that link the shared library, by what pkg-config says."""
    found = call("pkg-config", "--cflags", "--libs", "tensmith", PKG_CONFIG_PATH=prefix / "lib/pkgconfig").split()
    return [*found, f"-Wl,-rpath,{prefix}/lib"]


def build_c(name, prefix, folder, *flags, compiler="cc"):
    """A program of tests/c."""
    program, source = folder / name, ROOT / f"tests/c/{name}.c"
    call(compiler, "-std=c11", *STRICT, *flags, source, "-o", program, *linking(prefix), "-pthread")
    return program


def build_example(prefix, folder, *definitions):
    """Builds a copy of examples/deploy with CMake. Returns the folder of its programs."""
    source, build = shutil.copytree(ROOT / "examples/deploy", folder / "source"), folder / "build"
    call("cmake", "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}", *definitions)
    call("cmake", "--build", build, "--parallel", os.cpu_count())
    return build


def assert_upscales(example, artifact, device, folder):
    """Returns what the example prints."""
    picture = noise((1, 37, 53, 3), np.uint8)
    Image.fromarray(picture[0]).save(folder / "in.ppm")
    printed = example.call(artifact, device, folder / "in.ppm", folder / "out.ppm")
    check(np.asarray(Image.open(folder / "out.ppm"))[None], ort.evaluate(UPSCALE, {"picture": picture})["upscaled"])
    assert "53x37 -> 212x148" in printed
    return printed


def assert_runs(runner, artifact, device, model, inputs):
    """Compares tests/c/run.c with onnxruntime. `inputs` are in the model's order. Returns what it prints."""
    want = ort.evaluate(model, inputs)
    with tempfile.TemporaryDirectory() as folder:
        for i, value in enumerate(inputs.values()):
            Path(folder, f"in{i}").write_bytes(np.array(value.shape, "i8").tobytes() + value.tobytes())
        printed = runner.call(artifact, device, folder)
        for i, value in enumerate(want.values()):
            data = Path(folder, f"out{i}").read_bytes()
            shape = np.frombuffer(data, "i8", value.ndim)
            check(np.frombuffer(data[shape.nbytes :], value.dtype).reshape(shape), value)
    return printed
