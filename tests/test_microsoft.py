"""The com.microsoft operators beside onnxruntime, which defines them."""

import ml_dtypes
import numpy as np
import pytest

from bench.peers import ort
from contrib import Given, Nodes, optimised
from support import assert_agrees, assert_outputs_agree, run


def counts(*values):
    return Given(np.array(values, np.int32))


def fused(n):
    n.add("Gelu", n.data(3, 20))
    n.add("BiasGelu", n.data(3, 20), n.floats(20))
    n.add("FastGelu", n.data(3, 20), n.floats(20))
    n.add("QuickGelu", n.data(3, 20))
    n.add("FusedMatMul", n.data(2, 7, 5), n.floats(3, 7), transA=1, transB=1, alpha=0.5)
    n.add("FusedMatMul", n.data(4, 2, 5), n.data(5, 2, 3), transBatchA=1, transBatchB=1)
    n.add("FusedGemm", n.data(4, 5), n.floats(5, 6), n.floats(6), activation="LeakyRelu", activation_alpha=0.3)
    clip = {"activation": "Clip", "activation_params": [-1.0, 2.0], "pads": [1] * 4}
    n.add("FusedConv", n.data(1, 3, 6, 6), n.floats(4, 3, 3, 3), n.floats(4), n.data(1, 4, 6, 6), **clip)
    n.add("SkipLayerNormalization", n.data(2, 3, 20), n.data(2, 3, 20), *n.floats(3, 20), outputs=(0, 3))
    n.add("SkipSimplifiedLayerNormalization", n.data(2, 3, 20), n.data(3, 20), *n.floats(2, 20), outputs=(0, 3))
    n.add("SimplifiedLayerNormalization", n.data(2, 3, 20), n.floats(20), domain="")
    ids, segments = (Given(n.levels(2, 4, dtype="i4", span=(0, top))) for top in (9, 2))
    tables, mask = (n.floats(rows, 8) for rows in (9, 6, 2)), counts([1, 1, 1, 0], [1, 1, 0, 0])
    n.add("EmbedLayerNormalization", ids, segments, *tables, *n.floats(2, 8), mask, outputs=(0, 1, 2))


def attention(n):
    x, weights = n.data(2, 3, 8), (n.floats(8, 24, scale=0.4), n.floats(24))
    n.add("Attention", x, *weights, counts(3, 2), num_heads=2)
    n.add("Attention", x, *weights, counts(3, 2, 1, 0), None, n.data(2, 2, 3, 3), num_heads=2, scale=0.3)
    mask, past = counts([1, 1, 1, 1, 1], [0, 1, 1, 1, 1]), n.data(2, 2, 2, 2, 4)
    n.add("Attention", x, *weights, mask, past, num_heads=2, unidirectional=1, outputs=(0, 1))
    n.add("Attention", x, n.floats(8, 28, scale=0.4), n.floats(28), num_heads=2, qkv_hidden_sizes=[8, 8, 12])
    n.add("MultiHeadAttention", x, n.data(2, 5, 8), n.data(2, 5, 12), n.floats(28), mask, num_heads=2)
    n.add("MultiHeadAttention", x, n.data(2, 2, 5, 4), n.data(2, 2, 5, 4), num_heads=2)
    keys, pasts = (n.data(2, 3, 8), n.data(2, 3, 8)), (n.data(2, 2, 2, 4), n.data(2, 2, 2, 4))
    bias = n.data(1, 2, 3, 5)
    n.add("MultiHeadAttention", x, *keys, None, None, bias, *pasts, num_heads=2, unidirectional=1, outputs=(0, 1, 2))


def language_models(n):
    angles = n.floats(12, 8)
    tables, heads = (np.cos(angles), np.sin(angles)), {"num_heads": 4, "kv_num_heads": 2}
    n.add("RotaryEmbedding", n.data(2, 3, 32), Given(np.array([4])), *tables)
    positions, halves = Given(np.array([[3, 0, 7], [1, 2, 3]])), [table[:, :4].copy() for table in tables]
    partial = {"interleaved": 1, "rotary_embedding_dim": 8, "num_heads": 2}
    n.add("RotaryEmbedding", n.data(2, 2, 3, 16), positions, *halves, **partial)

    def grouped(sequence, past, ends, *rest, packed=False, outputs=(0, 1, 2), **attributes):
        batch, total = len(ends), np.array(max(ends), np.int32)
        parts = [n.data(batch, sequence, width) for width in ((128,) if packed else (64, 32, 32))] + [None] * 2 * packed
        cache = [n.data(batch, 2, past, 16) if past else None for _ in range(2)]
        lengths = counts(*(end - 1 for end in ends))
        n.add("GroupQueryAttention", *parts, *cache, lengths, total, *rest, outputs=outputs, **heads, **attributes)

    grouped(5, 0, [5, 5], *tables, do_rotary=1, local_window_size=2)
    grouped(1, 4, [5, 3], *tables, packed=True, do_rotary=1, rotary_interleaved=1)
    grouped(3, 4, [7], None, None, None, None, n.floats(4), softcap=2.0, scale=0.4)
    # A cache with room to spare, and a bias that is shorter.
    grouped(1, 9, [4, 6], None, None, None, n.data(2, 1, 1, 6), smooth_softmax=1)
    grouped(5, 0, [5, 5], causal=0)


def quantised(n):
    def tensor(*shape, dtype="u1"):
        return Given(n.levels(*shape, dtype=dtype)), n.scales(), n.levels(dtype=dtype)

    def result(scale, dtype="u1"):
        return np.array(scale, np.float32), np.array(100, dtype)

    # Without VNNI, onnxruntime saturates on signed weights of more than seven bits.
    weights, by_column = n.levels(40, 24, dtype="i1", span=(-63, 64)), n.scales(24)
    n.add("QLinearAdd", *tensor(3, 20), *tensor(20), *result(0.05))
    n.add("QLinearMul", *tensor(3, 20, dtype="i1"), *tensor(3, 1, dtype="i1"), *result(0.1, "i1"))
    n.add("QLinearSigmoid", *tensor(3, 20), *result(0.01))
    n.add("QLinearLeakyRelu", *tensor(3, 20), *result(0.03), alpha=0.2)
    n.add("QLinearSoftmax", *tensor(3, 20), np.array(1 / 256, "f4"), np.array(0, "u1"), axis=-1, opset=13)
    n.add("QLinearAveragePool", *tensor(1, 6, 6, 5), *result(0.02), kernel_shape=[2, 3], channels_last=1)
    n.add("QLinearGlobalAveragePool", *tensor(2, 5, 4, 4), *result(0.02))
    n.add("NhwcMaxPool", tensor(1, 6, 6, 5)[0], kernel_shape=[3, 2], strides=[2, 2], pads=[1] * 4)
    n.add("QLinearConcat", *result(0.03), *tensor(2, 3), *tensor(2, 5), axis=1)
    n.add("QLinearWhere", Given(n.floats(3, 4) > 0), *tensor(3, 4), *tensor(3, 4), *result(0.03))
    gemm = (*tensor(5, 40), weights.T.copy(), by_column, np.zeros(24, "i1"), n.levels(24, dtype="i4", span=(-999, 999)))
    n.add("QGemm", *gemm, *result(0.4), transB=1)
    n.add("QGemm", *gemm, transB=1, alpha=0.5)
    n.add("DynamicQuantizeMatMul", n.data(2, 5, 40), n.levels(40, 24), by_column, n.levels(24), n.floats(24))
    x, scale, zero = tensor(2, 5, 40)
    n.add("MatMulIntegerToFloat", x, weights, scale, by_column, zero, None, n.floats(24))
    n.add("QAttention", x, weights, n.floats(24), scale / 4, by_column / 4, counts(5, 3), zero, num_heads=2)
    layers = [n.levels(2, depth, 32, dtype="i1", span=(-63, 64)) for depth in (20, 8)]
    units = [n.scales(2, 32, about=0.005), np.zeros((2, 32), "i1"), n.scales(2, about=0.005), np.zeros(2, "i1")]
    options = {"direction": "bidirectional", "hidden_size": 8, "outputs": (0, 2)}
    n.add("DynamicQuantizeLSTM", n.data(3, 1, 20), *layers, n.floats(2, 64), *[None] * 4, *units, **options)


def few_bits(n):
    def product(rows, k, columns, bits, block, zeros):
        blocks = -(-k // block)
        zeros = {"packed": n.levels(columns, -(-blocks * bits // 8)), "floats": n.floats(columns, blocks)}.get(zeros)
        weights, scales = n.levels(columns, blocks, block * bits // 8), n.scales(columns, blocks)
        sizes = {"K": k, "N": columns, "bits": bits, "block_size": block}
        n.add("MatMulNBits", n.data(rows, k), weights, scales, zeros, None, n.floats(columns), **sizes)

    product(5, 288, 256, 4, 32, "packed")
    product(1, 1024, 80, 4, 128, None)
    product(3, 40, 7, 4, 16, "floats")
    product(3, 64, 9, 8, 32, "packed")
    product(3, 64, 9, 2, 16, None)
    for kind, k in enumerate((64, 22)):
        sizes = {"K": k, "N": 16, "block_size": 32, "quant_type": kind}
        n.add("MatMulBnb4", n.data(3, k), n.levels(k * 8), n.scales(k // 2), **sizes)
    rows = Given(np.array([[4, 0], [2, 4]]))
    n.add("GatherBlockQuantized", n.levels(5, 24), rows, n.scales(5, 3), block_size=16)
    n.add("GatherBlockQuantized", n.levels(5, 24), rows, n.scales(5, 3), n.levels(5, 2), block_size=16)
    nibbles = n.levels(5, 32, dtype="i1", span=(-8, 8)).astype(ml_dtypes.int4)
    n.add("GatherBlockQuantized", nibbles, rows, n.scales(5, 2), block_size=16)


@pytest.fixture(params=[fused, attention, language_models, quantised, few_bits])
def nodes(request):
    request.param(made := Nodes())
    return made


def test_the_defaults_that_onnxruntime_saves_are_understood(tensmith, tmp_path, nodes):
    tensmith.call("inspect", optimised(nodes.save(tmp_path), tmp_path / "saved.onnx"), "--target", "x86-64-v3")


def test_each_operator_agrees_with_onnxruntime(tensmith, device, tmp_path, nodes):
    # A value that lies near the middle of two levels may round to either.
    assert_agrees(tensmith, device, nodes.save(tmp_path), nodes.inputs, slack=1)


def test_grouped_attention_normalises_its_heads_before_it_turns_them(tensmith, tmp_path):
    """onnxruntime has this only for GPUs, so it is given heads that are normalised already."""
    ours, theirs = Nodes(), Nodes()
    (queries, keys, values), weights, angles = ours.floats(3, 1, 4, 2, 16), ours.floats(2, 16), ours.floats(4, 8)

    def add(n, parts, *more):
        parts, lengths = [Given(part.reshape(1, 4, 32)) for part in (*parts, values)], (counts(3), np.array(4, "i4"))
        options = {"num_heads": 2, "kv_num_heads": 2, "do_rotary": 1, "qk_norm_epsilon": 0.5, "outputs": (0, 1, 2)}
        n.add("GroupQueryAttention", *parts, None, None, *lengths, np.cos(angles), np.sin(angles), *more, **options)
        return n.save(tmp_path)

    both = np.stack([queries, keys])
    normalised = both / np.sqrt(np.mean(both**2, axis=-1, keepdims=True) + 0.5) * weights[:, None, None, None]
    want = ort.evaluate(add(theirs, normalised), theirs.inputs)
    assert_outputs_agree(
        run(tensmith, add(ours, both, *[None] * 5, *weights), ours.inputs, want, "--device", "cpu"), want
    )
