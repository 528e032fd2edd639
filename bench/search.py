"""Times every schedule of two kernels, on which docs/tuning.md compares the search with random search."""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx

from bench.binary import RELEASE_BUILD
from bench.models.builder import Builder


def weights(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)


def projection() -> onnx.ModelProto:
    """One of MiniLM's, on a sentence of 64 tokens."""
    graph = Builder("projection")
    return graph.model(graph.node("MatMul", graph.input("x", np.float32, [64, 384]), weights(384, 384), output="y"))


def convolution() -> onnx.ModelProto:
    """One of ResNet-18's. Its stride rules Winograd out."""
    graph = Builder("convolution")
    x = graph.input("x", np.float32, [1, 64, 56, 56])
    return graph.model(graph.node("Conv", x, weights(128, 64, 3, 3), output="y", strides=[2, 2], pads=[1, 1, 1, 1]))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other flags, such as --device, go to `tensmith tune`."
    )
    parser.add_argument("records", type=Path, help="the file to add the timings to")
    parser.add_argument("--binary", type=Path, default=RELEASE_BUILD)
    arguments, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        for model in (projection(), convolution()):
            path = Path(folder, f"{model.graph.name}.onnx")
            onnx.save(model, path)
            tune = [arguments.binary, "tune", path, "--records", arguments.records, "--budget", "1h", *flags]
            subprocess.run(tune, check=True)


if __name__ == "__main__":
    main()
