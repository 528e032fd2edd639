"""Models of onnxruntime's own operators, whose outputs have no types until onnxruntime has run them."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.peers import ort


class Given:
    """Marks an array as an input of the model. Any other becomes an initializer."""

    def __init__(self, value):
        self.value = value


class Nodes:
    """Unconnected nodes in one model, since some drivers take a second over every model."""

    def __init__(self):
        self.graph, self.inputs, self.random = onnx.GraphProto(name="nodes"), {}, np.random.default_rng(0)

    def floats(self, *shape, scale=1.0):
        return np.asarray(self.random.standard_normal(shape) * scale, np.float32)

    def data(self, *shape):
        return Given(self.floats(*shape))

    def scales(self, *shape, about=0.02):
        return np.asarray(self.random.uniform(about / 2, about * 2, shape), np.float32)

    def levels(self, *shape, dtype="u1", span=None):
        low, high = span or (np.iinfo(dtype).min, np.iinfo(dtype).max + 1)
        return np.asarray(self.random.integers(low, high, shape), dtype)

    def add(self, operator, *arguments, outputs=(0,), domain="com.microsoft", **attributes):
        """`None` leaves an input out, and `outputs` are the positions of those to compare."""
        name, names = f"{operator}_{len(self.graph.node)}", []
        for i, argument in enumerate(arguments):
            names.append("" if argument is None else f"{name}_in{i}")
            if isinstance(argument, Given):
                value = self.inputs[names[-1]] = argument.value
                element = helper.np_dtype_to_tensor_dtype(value.dtype)
                self.graph.input.append(helper.make_tensor_value_info(names[-1], element, value.shape))
            elif argument is not None:
                self.graph.initializer.append(numpy_helper.from_array(argument, names[-1]))
        results = [f"{name}_out{i}" if i in outputs else "" for i in range(max(outputs) + 1)]
        self.graph.node.append(helper.make_node(operator, names, results, name, domain=domain, **attributes))
        self.graph.output.extend(helper.make_empty_tensor_value_info(result) for result in results if result)

    def save(self, folder):
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        onnx.save(helper.make_model(self.graph, opset_imports=opsets, ir_version=10), folder / "nodes.onnx")
        return folder / "nodes.onnx"


def optimised(model, path):
    """The model as onnxruntime's optimiser leaves it, short of the layouts that belong to one processor."""
    options = ort.onnxruntime.SessionOptions()
    options.graph_optimization_level = ort.onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    ort.onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return path


def operators_of(model):
    return {node.op_type for node in onnx.load(model).graph.node}
