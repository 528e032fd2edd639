"""How the time and the memory to import, fuse and generate grow with a graph: `python -m bench.scaling [BINARY]`."""

import argparse
import resource
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from bench import startup
from bench.binary import RELEASE_BUILD, Binary
from bench.models.builder import Builder
from bench.models.inputs import noise
from bench.models.store import Store
from bench.report import table

# As many as the piper voice has.
NODES = 6423
FACTOR = 10
WIDTH = 16


def block(g: Builder, x: str, seed: int) -> str:
    """What exporters write: shape arithmetic, a convolution, a norm in pieces, attention, and a lookup."""
    length = g.node("Gather", g.node("Shape", x), np.array([2]))
    weights = noise((WIDTH, WIDTH, 3), seed=seed) / WIDTH
    y = g.node("Transpose", g.node("Relu", g.node("Conv", x, weights, pads=[1, 1])), perm=[0, 2, 1])
    centred = g.node("Sub", y, g.node("ReduceMean", y, axes=[-1]))
    variance = g.node("ReduceMean", g.node("Pow", centred, np.array(2, "f4")), axes=[-1])
    y = g.node("Div", centred, g.node("Sqrt", g.node("Add", variance, np.array(1e-5, "f4"))))
    heads = g.node("Reshape", y, g.node("Concat", np.array([0]), length, np.array([2, WIDTH // 2]), axis=0))
    queries, keys = (g.node("Transpose", heads, perm=order) for order in ([0, 2, 1, 3], [0, 2, 3, 1]))
    y = g.node("MatMul", g.node("Softmax", g.node("MatMul", queries, keys)), queries)
    y = g.node("Reshape", g.node("Transpose", y, perm=[0, 1, 3, 2]), g.node("Shape", x))
    order = np.random.default_rng(seed).permutation(WIDTH)
    return g.node("Add", x, g.node("Gather", y, order, axis=1))


def made_up(nodes: int) -> onnx.ModelProto:
    g = Builder("made_up")
    x = g.input("x", np.float32, ["batch", WIDTH, "length"])
    while len(g.graph.node) < nodes:
        x = block(g, x, len(g.graph.node))
    return g.model(x)


def rows(binary: Binary, store: Store) -> Iterator[list[str]]:
    first = None
    for nodes in (NODES, NODES * FACTOR):
        model = store.model(f"made-up-{nodes}", partial(made_up, nodes), [Path(__file__)])
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        peak = startup.cost(binary, "inspect", model, "--target", "x86-64-v3", "--json", repeats=1).peak_mib
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        first = first or (seconds, peak)
        yield [
            f"{nodes:,} nodes",
            f"{seconds:.2f}",
            f"{seconds / first[0]:.1f}",
            f"{peak:.0f}",
            f"{peak / first[1]:.1f}",
        ]


def markdown(binary: Binary, store: Store) -> str:
    return table(["Workload", "CPU seconds", "Ratio", "Peak MiB", "Ratio"], rows(binary, store))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m bench.scaling", description=__doc__)
    parser.add_argument("binary", nargs="?", type=Path, default=RELEASE_BUILD)
    print(markdown(Binary(parser.parse_args().binary.resolve()), Store.from_environment()))
