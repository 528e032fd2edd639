"""A short way to write ONNX graphs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from bench.arrays import Array

# A string names a free dimension.
Shape = Sequence[int | str]


class Builder:
    """Collects nodes in order. A value is its name; an array given in place of one becomes an initializer."""

    def __init__(self, name: str, opset: int = 17) -> None:
        self.graph = onnx.GraphProto(name=name)
        self.opset = opset

    def input(self, name: str, dtype: DTypeLike, shape: Shape) -> str:
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.graph.input.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def constant(self, value: Array) -> str:
        name = f"constant_{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(value, name))
        return name

    def node(self, operator: str, *inputs: str | Array, output: str | None = None, **attributes: Any) -> str:
        name = f"{operator}_{len(self.graph.node)}"
        output = output or f"{name}_output"
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        self.graph.node.append(helper.make_node(operator, names, [output], name=name, **attributes))
        return output

    def model(self, *outputs: str) -> onnx.ModelProto:
        """Ends the graph. The outputs' types are inferred, and like an exporter it keeps no others."""
        self.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in outputs)
        opsets = [helper.make_opsetid("", self.opset)]
        model = helper.make_model(self.graph, opset_imports=opsets, ir_version=helper.find_min_ir_version_for(opsets))
        model = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
        del model.graph.value_info[:]
        return model
