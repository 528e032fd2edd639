"""Tensmith as an `onnx.backend`, for ONNX's own test runner and for code that is written against that interface.

    import tensmith.onnx_backend as backend
    (y,) = backend.prepare(model).run([x])

TENSMITH_DEVICE stands in for ONNX's "CPU", and for no device at all. Any of Tensmith's device names may be given too.
"""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend.base import Backend, BackendRep, namedtupledict

from ._commands import devices
from ._errors import InputError, ModelError
from ._model import Model, load

__all__ = ["Prepared", "TensmithBackend", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]


class Prepared(BackendRep):
    """A compiled model. A sequence is a list of arrays, and an empty optional is None."""

    def __init__(self, model: Model, graph: onnx.GraphProto) -> None:
        self.model = model
        weights = {tensor.name for tensor in graph.initializer}
        self._inputs = [value.name for value in graph.input if value.name not in weights]
        self._sequences = {value.name for value in graph.input if _is_sequence(value.type)}
        # An optional sequence that has no tensors cannot be told from an empty optional, and comes out as the latter.
        self._outputs = [(value.name, value.type.HasField("sequence_type")) for value in graph.output]
        self._result = namedtupledict("Outputs", [name for name, _ in self._outputs])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a list in the model's order, a dict by name, or one array. The result has both orders of access."""
        tensors: dict[str, Any] = {}
        for name, value in self._named(inputs).items():
            if value is not None and name in self._sequences:
                tensors |= {f"{name}[{i}]": item for i, item in enumerate(value)}
            elif value is not None:
                tensors[name] = value
        outputs = self.model.run(tensors)

        def collect(name: str, is_sequence: bool) -> Any:
            items: list[Any] = []
            while (item := outputs.get(f"{name}[{len(items)}]")) is not None:
                items.append(item)
            return outputs.get(name, items if items or is_sequence else None)

        return self._result(*(collect(*output) for output in self._outputs))

    def _named(self, inputs: Any) -> Mapping[str, Any]:
        if isinstance(inputs, Mapping):
            return inputs
        values = list(inputs) if isinstance(inputs, Sequence) else [inputs]
        if len(values) != len(self._inputs):
            raise InputError(f"{len(values)} inputs were given, but the model takes {self._inputs}")
        return dict(zip(self._inputs, values, strict=True))


class TensmithBackend(Backend):
    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "", **kwargs: Any) -> Prepared:
        """Further keywords are those of `tensmith.load`."""
        # ONNX's runner hands its tolerances to the back end too.
        options = {key: value for key, value in kwargs.items() if key not in ("rtol", "atol")}
        return Prepared(load(model, _device(device), **options), model.graph)

    @classmethod
    def run_model(cls, model: onnx.ModelProto, inputs: Any, device: str = "", **kwargs: Any) -> tuple[Any, ...]:
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "", outputs_info: object = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        """Runs one node on arrays, in the newest opset or in `opset_version`."""
        names = [name for name in node.input if name]
        if not isinstance(inputs, Mapping) and len(inputs) != len(names):
            raise InputError(f"{len(inputs)} inputs were given, but the node takes {names}")
        named = inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=True))
        arrays = {name: np.asarray(value) for name, value in named.items()}
        declared = [
            onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in arrays.items()
        ]
        results = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        opset = onnx.helper.make_opsetid("", kwargs.pop("opset_version", onnx.defs.onnx_opset_version()))
        model = onnx.helper.make_model(onnx.helper.make_graph([node], "node", declared, results), opset_imports=[opset])
        return cls.run_model(model, arrays, device, **kwargs)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        name = _device(device)
        # ONNX's runner tries each test on "CPU" and on "CUDA". With a device chosen, once is enough.
        if device.startswith("CUDA") and not os.environ.get("TENSMITH_DEVICE", "cuda").startswith("cuda"):
            return False
        if device in ("", "CPU") or name == "auto" or "://" in name:
            return True
        return any(name in (found.id, found.id.partition(":")[0]) for found in devices())

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "", **kwargs: Any) -> bool:
        """Whether the model can be imported. Nothing is compiled."""
        try:
            load(model, "reference")
        except ModelError:
            return False
        return True


def _device(name: str) -> str:
    if name in ("", "CPU"):
        return os.environ.get("TENSMITH_DEVICE") or name.lower() or "auto"
    return name.lower() if name.startswith("CUDA") else name


def _is_sequence(kind: onnx.TypeProto) -> bool:
    return any(each.HasField("sequence_type") for each in (kind, kind.optional_type.elem_type))


is_compatible = TensmithBackend.is_compatible
prepare = TensmithBackend.prepare
run_model = TensmithBackend.run_model
run_node = TensmithBackend.run_node
supports_device = TensmithBackend.supports_device
