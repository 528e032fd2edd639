import numpy as np
import onnx
import pytest

from bench.binary import Failed
from bench.models.builder import Builder
from bench.models.inputs import noise
from support import assert_agrees, run, saved

pytestmark = pytest.mark.quick

INPUTS = {"x": noise((5, 19))}


def save_two_layers(folder, **layout):
    """A model whose weights all lie outside its file."""
    graph = Builder("two_layers")
    x = graph.node("Gemm", graph.input("x", np.float32, (5, 19)), noise((19, 33), seed=1), noise((33,), seed=2))
    model = graph.model(graph.node("MatMul", graph.node("Relu", x), noise((33, 7), seed=3), output="y"))
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, size_threshold=0, **layout)
    return folder / "model.onnx"


@pytest.mark.parametrize(
    "layout", [{"location": "weights.bin"}, {"all_tensors_to_one_file": False}], ids=["one_file", "a_file_each"]
)
def test_external_data_is_read_from_beside_the_model(tensmith, device, tmp_path, layout):
    assert_agrees(tensmith, device, save_two_layers(tmp_path, **layout), INPUTS)


@pytest.mark.parametrize(
    "damage", [lambda file: file.unlink(), lambda file: file.write_bytes(bytes(100))], ids=["missing", "cut"]
)
def test_damaged_external_data_is_named(tensmith, tmp_path, damage):
    model = save_two_layers(tmp_path, location="weights.bin")
    damage(tmp_path / "weights.bin")
    with pytest.raises(Failed, match=r"weights\.bin") as failure:
        run(tensmith, model, INPUTS, ["y"], "--device", "cpu")
    assert failure.value.status == 1


def test_one_error_names_every_unsupported_node(tensmith, tmp_path):
    graph = Builder("unsupported")
    x = graph.node("Relu", graph.input("x", np.float32, (4, 4)))
    # The second lies behind the first, where an importer that stopped at a failure would not see it.
    chained = graph.node("Neg", graph.node("Neg", x))
    model = graph.model(chained, graph.node("Neg", x))
    operators = ["Frobnicate", "Bamboozle", "Discombobulate"]
    model.opset_import.add(domain="com.example", version=1)
    for node, operator in zip(model.graph.node[1:], operators, strict=True):
        node.op_type, node.domain = operator, "com.example"

    with pytest.raises(Failed) as failure:
        tensmith.call("inspect", saved(model, tmp_path), "--target", "x86-64-v4")

    assert failure.value.status == 1
    assert [operator for operator in operators if operator not in failure.value.stderr] == []
