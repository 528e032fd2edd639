"""Models of one operator, or of a few. Each has the one output `y`."""

from collections.abc import Sequence

import numpy as np
import onnx
from numpy.typing import DTypeLike

from bench.models.builder import Builder, Shape


def resize(source: Shape, target: Sequence[int]) -> onnx.ModelProto:
    """Bilinear, on channels-last bytes."""
    graph = Builder("resize")
    x, sizes = graph.input("x", np.uint8, source), np.array(target, np.int64)
    y = graph.node("Resize", x, "", "", sizes, output="y", mode="linear", coordinate_transformation_mode="asymmetric")
    return graph.model(y)


def matmul(m: int, k: int, n: int, dtype: DTypeLike) -> onnx.ModelProto:
    """Both operands are inputs, so that neither can be packed ahead of time."""
    graph = Builder("matmul")
    a, b = graph.input("a", dtype, [m, k]), graph.input("b", dtype, [k, n])
    return graph.model(graph.node("MatMul", a, b, output="y"))


def softmax(shape: Shape) -> onnx.ModelProto:
    graph = Builder("softmax")
    return graph.model(graph.node("Softmax", graph.input("x", np.float32, shape), output="y", axis=-1))


def layer_norm(shape: Sequence[int]) -> onnx.ModelProto:
    graph = Builder("layer_norm")
    scale, bias = np.random.default_rng(0).uniform(0.5, 1.5, (2, shape[-1])).astype(np.float32)
    x = graph.input("x", np.float32, shape)
    return graph.model(graph.node("LayerNormalization", x, scale, bias, output="y", axis=-1))


def column_sum(shape: Shape) -> onnx.ModelProto:
    graph = Builder("column_sum")
    x, axes = graph.input("x", np.float32, shape), np.array([0], np.int64)
    return graph.model(graph.node("ReduceSum", x, axes, output="y", keepdims=0))


def transpose(shape: Shape) -> onnx.ModelProto:
    graph = Builder("transpose")
    return graph.model(graph.node("Transpose", graph.input("x", np.float32, shape), output="y", perm=[1, 0]))


def attention(shape: Sequence[int], dtype: DTypeLike, *, is_causal: bool = False) -> onnx.ModelProto:
    """As an exporter writes it. The shape is batch, heads, length and depth."""
    graph = Builder("attention")
    q, k, v = (graph.input(name, dtype, shape) for name in "qkv")
    scores = graph.node("MatMul", q, graph.node("Transpose", k, perm=[0, 1, 3, 2]))
    scaled = graph.node("Mul", scores, np.array(shape[-1] ** -0.5, dtype))
    if is_causal:
        scaled = graph.node("Add", scaled, np.triu(np.full([shape[2]] * 2, -np.inf, dtype), 1))
    return graph.model(graph.node("MatMul", graph.node("Softmax", scaled, axis=-1), v, output="y"))
