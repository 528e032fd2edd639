"""Models as onnxruntime's own quantiser and optimisers write them."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from onnxruntime.transformers import optimizer

from bench.arrays import check, check_direction
from bench.models.builder import Builder
from bench.models.inputs import noise, sentences
from bench.peers import ort
from contrib import operators_of, optimised
from support import assert_agrees, run, saved


def small_network():
    graph, seeds = Builder("small"), iter(range(100))

    def weights(*shape):
        return noise(shape, seed=next(seeds)) / np.float32(np.sqrt(np.prod(shape[1:])))

    def conv(x, channels, outputs, side, group=1):
        sizes = {"pads": [side // 2] * 4, "group": group}
        return graph.node(
            "Conv", x, weights(outputs, channels // group, side, side), weights(outputs, 16)[:, 0], **sizes
        )

    x = graph.node("Relu", conv(graph.input("x", "f4", ["batch", 3, 12, 12]), 3, 24, 3))
    y = conv(conv(conv(x, 24, 24, 3), 24, 24, 3, group=24), 24, 24, 1)
    x = graph.node("MaxPool", graph.node("Add", x, y), kernel_shape=[2, 2], strides=[2, 2])
    x = graph.node("Flatten", graph.node("GlobalAveragePool", x))
    x = graph.node("Gemm", x, weights(40, 24), weights(40, 16)[:, 0], transB=1)
    return graph.model(graph.node("MatMul", x, weights(40, 20), output="y"))


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self.rest = ({"x": noise((2, 3, 12, 12), seed=seed)} for seed in range(4))

    def get_next(self):
        return next(self.rest, None)


def static(form, activations):
    # Without VNNI, onnxruntime saturates on signed weights of more than seven bits.
    options = {"quant_format": form, "activation_type": activations, "per_channel": True, "reduce_range": True}
    return lambda source, path: quantization.quantize_static(source, path, Samples(), **options)


def dynamic(source, path):
    quantization.quantize_dynamic(source, path, weight_type=quantization.QuantType.QUInt8)


FORMS = {
    "DequantizeLinear": static(quantization.QuantFormat.QDQ, quantization.QuantType.QInt8),
    "QLinearConv": static(quantization.QuantFormat.QOperator, quantization.QuantType.QUInt8),
    "ConvInteger": dynamic,
}


@pytest.fixture(scope="module", params=FORMS)
def quantised(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("quantised")
    FORMS[request.param](saved(small_network(), folder), folder / "quantised.onnx")
    assert request.param in operators_of(folder / "quantised.onnx")
    return folder / "quantised.onnx"


def test_a_quantised_network_agrees_with_onnxruntime(tensmith, device, quantised):
    inputs = {"x": noise((3, 3, 12, 12), seed=9)}
    want = ort.evaluate(quantised, inputs)["y"]
    got = run(tensmith, quantised, inputs, ["y"], "--device", device)["y"]
    # A value near the middle of two levels may round to either, and the output has 256 of them.
    assert np.abs(got - want).max() <= 2.01 * np.ptp(want) / 255


def test_each_full_product_of_a_quantised_network_multiplies_bytes(tensmith, quantised, tmp_path):
    tensmith.call("inspect", quantised, "--target", "x86-64-v4-vnni", "--kernels", tmp_path)
    # Three convolutions, the depthwise one aside, and two matrix products.
    assert sum("vpdpbusd" in source.read_text() for source in tmp_path.glob("*.c")) == 5


def test_the_quantised_minilm_runs_at_two_sizes_with_one_compile(tensmith, device, store, tmp_path):
    tensmith, model, cached = tensmith.with_cache(tmp_path), store.network("minilm_quantized"), []
    for lengths in ([128], [37, 20, 5]):
        inputs = sentences(lengths)
        ((name, want),) = ort.evaluate(model, inputs).items()
        check_direction(run(tensmith, model, inputs, [name], "--device", device)[name], want)
        cached.append({path for path in tmp_path.rglob("*") if path.is_file()})
    assert cached[0]
    assert cached[0] == cached[1]


@pytest.fixture(scope="module")
def fused_minilm(store, tmp_path_factory):
    path = tmp_path_factory.mktemp("fused") / "fused.onnx"
    # Any other level imports torch.
    fused = optimizer.optimize_model(str(store.network("minilm")), num_heads=12, hidden_size=384, opt_level=0)
    fused.save_model_to_file(str(path))
    assert {"Attention", "BiasGelu", "SkipLayerNormalization"} <= operators_of(path)
    return path


def test_minilm_runs_after_the_transformer_optimiser(tensmith, fused_minilm):
    assert_agrees(tensmith, "cpu", fused_minilm, sentences([19, 7]))


def test_the_quantised_minilm_runs_after_the_graph_optimiser(tensmith, store, tmp_path):
    # On a few tokens, one that rounds the other way takes onnxruntime's own two forms below the least cosine.
    model, inputs = optimised(store.network("minilm_quantized"), tmp_path / "optimised.onnx"), sentences([128])
    assert {"DynamicQuantizeMatMul", "MatMulIntegerToFloat"} <= operators_of(model)
    ((name, want),) = ort.evaluate(model, inputs).items()
    check_direction(run(tensmith, model, inputs, [name], "--device", "cpu")[name], want)


def test_minilm_runs_with_weights_of_four_bits(tensmith, store, tmp_path):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantiser, path = MatMulNBitsQuantizer(onnx.load(store.network("minilm")), block_size=32), tmp_path / "four.onnx"
    quantiser.process()
    quantiser.model.save_model_to_file(str(path))
    assert "MatMulNBits" in operators_of(path)
    inputs = sentences([19, 7])
    ((name, want),) = ort.evaluate(path, inputs).items()
    check(run(tensmith, path, inputs, [name], "--device", "cpu")[name], want)
