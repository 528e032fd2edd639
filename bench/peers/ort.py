"""onnxruntime on the CPU: a peer, and the source of expected outputs.

`python -m bench.peers.ort MODEL THREADS NAME=FILE...` runs a model once. It imports no more than a user's program
would, so that its time and memory are onnxruntime's own.
"""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime

from bench.arrays import Array
from bench.peers import Timing, median_us


def open_session(
    model: Path, threads: int = 0, dims: Mapping[str, int] | None = None, *, optimise: bool = True
) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    for name, size in (dims or {}).items():
        options.add_free_dimension_override_by_name(name, size)
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def evaluate(model: Path, inputs: Mapping[str, Array]) -> dict[str, Array]:
    """The outputs of the graph as it is written, with none of onnxruntime's rewrites."""
    session = open_session(model, optimise=False)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True))


@dataclass(frozen=True)
class OnnxRuntime:
    model: Path
    inputs: Mapping[str, Path]
    dims: Mapping[str, int]
    threads: int

    @property
    def name(self) -> str:
        return f"onnxruntime {onnxruntime.__version__} in f32 on {self.threads} threads"

    def time(self, seconds: float) -> Timing:
        # An idle session's threads spin. Dropping it on return joins them, so each round opens its own.
        session = open_session(self.model, self.threads, self.dims)
        inputs = {name: np.load(file) for name, file in self.inputs.items()}
        # As on our side, no timed run allocates an output or reads an input that is not aligned.
        binding = session.io_binding()
        values = [aligned(array) for array in [*inputs.values(), *session.run(None, inputs)]]
        for name, value in zip(inputs, values, strict=False):
            binding.bind_ortvalue_input(name, value)
        for output, value in zip(session.get_outputs(), values[len(inputs) :], strict=True):
            binding.bind_ortvalue_output(output.name, value)
        return Timing(median_us(lambda: session.run_with_iobinding(binding), seconds))


def aligned(array: Array) -> onnxruntime.OrtValue:
    """A copy in memory from onnxruntime's own allocator."""
    value = onnxruntime.OrtValue.ortvalue_from_shape_and_type(array.shape, array.dtype.type)
    value.update_inplace(array)
    return value


if __name__ == "__main__":
    model_file, thread_count, *pairs = sys.argv[1:]
    feeds = {name: np.load(file) for name, file in (pair.split("=", 1) for pair in pairs)}
    open_session(Path(model_file), int(thread_count)).run(None, feeds)
