"""Small models on awkward sizes: 1, primes, and one past a tile. Each function gives one group, by name."""

from onnx import TensorProto

from expressions import Free, floats, given, ints, op, scalar, weights

INT64_MAX = 2**63 - 1


def elementwise():
    x, positive = given(7, 33), given(7, 33, span=(0.1, 9))
    wide = given(257, span=(-30, 30))
    return {
        **{name: getattr(op, name)(x) for name in ("Neg", "Abs", "Floor", "Ceil", "Round", "Exp", "Sin", "Cos")},
        **{name: getattr(op, name)(x) for name in ("Relu", "LeakyRelu", "HardSigmoid", "HardSwish")},
        **{name: getattr(op, name)(wide) for name in ("Tanh", "Erf", "Sigmoid")},
        **{name: getattr(op, name)(positive) for name in ("Sqrt", "Log", "Reciprocal")},
        **{name: getattr(op, name)(x, positive) for name in ("Add", "Sub", "Mul", "Div", "Min", "Max")},
        "pow": op.Pow(positive, x),
        "square_of_negatives": op.Pow(x, scalar(2)),
        "clip": op.Clip(x, scalar(-0.5), scalar(1)),
        "clip_above_only": op.Clip(x, "", scalar(1)),
        "scalars": op.Add(given(), given()),
        "one_element": op.Mul(given(1), given(1, 1)),
        "broadcast_both_ways": op.Sub(given(5, 1, 17), given(3, 1)),
        "broadcast_free": op.Mul(given(Free(3), Free(37), 5), given(Free(37), 1)),
        "sum_of_three": op.Sum(x, positive, given(33)),
        "where": op.Where(op.Less(x, scalar(0)), positive, given(7, 1)),
        "empty": op.Relu(given(0, 3)),
    }


def other_dtypes():
    whole, divisor = given(67, dtype="i4", span=(-1000, 1000)), given(67, dtype="i4", span=(1, 9))
    byte, truth = given(5, 13, dtype="u1", span=(0, 256)), given(67, dtype="?", span=(0, 2))
    return {
        "divide_truncates": op.Div(whole, op.Neg(divisor)),
        "modulo_follows_the_divisor": op.Mod(whole, op.Neg(divisor)),
        "past_32_bits": op.Mul(given(19, dtype="i8", span=(-(2**40), 2**40)), scalar(1001, "i8")),
        "byte_to_float": op.Div(op.Cast(byte, to=TensorProto.FLOAT), scalar(255)),
        "float_to_byte": op.Cast(given(5, 13, span=(0, 255)), to=TensorProto.UINT8),
        "float_to_int": op.Cast(given(67, span=(-99, 99)), to=TensorProto.INT32),
        "int_to_bool": op.Cast(op.Sub(divisor, scalar(3, "i4")), to=TensorProto.BOOL),
        "float_to_half": op.Cast(given(67), to=TensorProto.FLOAT16),
        "half_arithmetic": op.Add(given(3, 35, dtype="f2"), given(35, dtype="f2")),
        "compare": op.GreaterOrEqual(whole, divisor),
        "logic": op.Or(op.And(truth, op.Greater(whole, divisor)), op.Not(op.Equal(divisor, scalar(4, "i4")))),
        "count_of_true": op.ReduceSum(op.Cast(truth, to=TensorProto.INT32)),
    }


def views():
    x, free = given(3, 5, 7, 11), given(Free(3), Free(37), 12)
    batch_and_length = op.Slice(op.Shape(free), ints(0), ints(2))
    length = op.Gather(op.Shape(free), scalar(1, "i8"))
    return {
        "transpose": op.Transpose(given(65, 131)),
        "permute": op.Transpose(x, perm=[2, 0, 3, 1]),
        "reshape_of_transpose": op.Reshape(op.Transpose(x, perm=[0, 3, 1, 2]), ints(0, 35, -1)),
        "flatten": op.Flatten(x, axis=2),
        "squeeze": op.Squeeze(op.Unsqueeze(x, ints(0, -1)), ints(0)),
        "input_as_output": op.Identity(x),
        "slice_with_steps": op.Slice(x, ints(1, -9), ints(INT64_MAX, -1), ints(1, 3), ints(2, 3)),
        "slice_backwards": op.Slice(x, ints(-1), ints(-100), ints(2), ints(-2)),
        "expand": op.Expand(given(5, 1), ints(3, 1, 17)),
        "pad": op.Pad(x, ints(0, 0, 1, 2, 0, 1, 0, 3), scalar(1.5)),
        "concat_inner": op.Concat(given(5, 1), given(5, 17), op.Relu(given(5, 3)), axis=1),
        "concat_free": op.Concat(free, op.Neg(free), axis=1),
        "gather_rows": op.Gather(weights(29, 33), given(3, 5, dtype="i8", span=(-29, 29))),
        "gather_inner": op.Gather(x, given(4, dtype="i4", span=(0, 11)), axis=3),
        "split_heads": op.Transpose(
            op.Reshape(free, op.Concat(batch_and_length, ints(4, 3), axis=0)), perm=[0, 2, 1, 3]
        ),
        "shape_as_output": op.Shape(free),
        "range_of_a_free_length": op.Range(scalar(0, "i8"), length, scalar(1, "i8")),
    }


def reductions():
    x, rows = given(5, 37, 67), given(Free(3), 13, 385)
    centred = op.Sub(rows, op.ReduceMean(rows, axes=[-1]))
    deviation = op.Sqrt(op.Add(op.ReduceMean(op.Pow(centred, scalar(2)), axes=[-1]), scalar(1e-5)))
    return {
        "sum_inner": op.ReduceSum(x, ints(2)),
        "sum_outer": op.ReduceSum(x, ints(0), keepdims=0),
        "sum_apart": op.ReduceSum(x, ints(0, 2)),
        "sum_all": op.ReduceSum(given(100_003, span=(0, 1))),
        "sum_of_one": op.ReduceSum(given(17, 1), ints(1)),
        "sum_of_tall_columns": op.ReduceSum(given(4099, 3), ints(0)),
        "mean_over_free": op.ReduceMean(given(Free(3), Free(37), 19), axes=[1]),
        "max_of_negatives": op.ReduceMax(given(7, 33, span=(-9, -1)), axes=[1]),
        "min_of_positives": op.ReduceMin(given(33, 7, span=(1, 9)), axes=[0]),
        "product": op.ReduceProd(given(5, 17, span=(0.5, 1.5)), axes=[1]),
        "softmax": op.Softmax(x),
        "softmax_middle": op.Softmax(x, axis=1),
        "softmax_of_one": op.Softmax(given(5, 1)),
        "softmax_long": op.Softmax(given(2, 20_011)),
        "softmax_free": op.Softmax(given(Free(3), Free(37), Free(37))),
        "softmax_past_exp_range": op.Softmax(given(3, 131, span=(500, 520))),
        "log_softmax": op.LogSoftmax(x),
        "layer_norm": op.LayerNormalization(rows, weights(385), weights(385)),
        "layer_norm_two_axes": op.LayerNormalization(x, weights(37, 67), axis=1),
        "layer_norm_far_from_zero": op.LayerNormalization(given(3, 257, span=(299, 301)), weights(257)),
        "layer_norm_spelled_out": op.Add(op.Mul(op.Div(centred, deviation), weights(385)), weights(385)),
    }


def pools():
    x, window = given(2, 5, 13, 17), {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}
    return {
        "max_ignores_padding": op.MaxPool(given(2, 5, 13, 17, span=(-9, -1)), **window),
        "max_ceil_mode": op.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1),
        "max_dilated": op.MaxPool(x, kernel_shape=[2, 3], dilations=[3, 2]),
        "max_one_axis": op.MaxPool(given(1, 3, 67), kernel_shape=[5], strides=[3]),
        "average": op.AveragePool(x, **window),
        "average_counts_padding": op.AveragePool(x, count_include_pad=1, **window),
        "global_average": op.GlobalAveragePool(given(Free(3), 33, 7, 7)),
        "global_max": op.GlobalMaxPool(x),
    }


def resizes():
    x = given(1, 3, 13, 17)
    modes = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
    return {
        **{
            mode: op.Resize(x, "", "", ints(1, 3, 31, 7), mode="linear", coordinate_transformation_mode=mode)
            for mode in modes
        },
        "scale_not_whole": op.Resize(x, "", floats(1, 1, 1.5, 2.25), mode="linear"),
        "nearest": op.Resize(x, "", floats(1, 1, 2, 4)),
        "nearest_as_torch_exports": op.Resize(
            x, "", floats(1, 1, 2, 2), coordinate_transformation_mode="asymmetric", nearest_mode="floor"
        ),
        "free_size": op.Resize(given(1, 3, Free(13), Free(17)), "", floats(1, 1, 2, 2), mode="linear"),
    }


def matmuls():
    sizes = [(1, 1, 1), (1, 257, 131), (131, 257, 1), (7, 1, 17), (13, 31, 67), (129, 33, 129), (65, 1031, 17)]
    q, k, v = (given(Free(3), 2, Free(37), 24) for _ in range(3))
    scores = op.Div(op.MatMul(q, op.Transpose(k, perm=[0, 1, 3, 2])), scalar(5))
    return {
        **{f"inputs_{m}x{k}x{n}": op.MatMul(given(m, k), given(k, n)) for m, k, n in sizes},
        **{f"weights_{m}x{k}x{n}": op.MatMul(given(m, k), weights(k, n)) for m, k, n in sizes[1::2]},
        "weights_first": op.MatMul(weights(19, 23), given(23, 35)),
        "vector_first": op.MatMul(given(67), given(3, 67, 5)),
        "vector_second": op.MatMul(given(3, 5, 67), given(67)),
        "batches_broadcast": op.MatMul(given(2, 1, 9, 17), given(3, 17, 33)),
        "all_free": op.MatMul(given(Free(37), Free(19)), given(Free(19), Free(67))),
        "half_tensors": op.MatMul(given(33, 72, dtype="f2"), given(72, 40, dtype="f2")),
        "gemm_transposed": op.Gemm(given(19, 7), given(35, 19), given(7, 1), transA=1, transB=1, alpha=0.5, beta=2.0),
        "fused_on_both_sides": op.Tanh(op.Add(op.MatMul(op.Relu(given(Free(37), 9)), weights(9, 65)), weights(65))),
        "attention": op.MatMul(op.Softmax(op.Add(scores, given(Free(3), 1, 1, Free(37)))), v),
    }


def convolutions():
    x, same = given(2, 6, 13, 17), {"pads": [1, 1, 1, 1]}
    statistics = weights(6), weights(6), weights(6), weights(6, span=(0.5, 2))
    branch = op.Relu(op.BatchNormalization(op.Conv(x, weights(6, 6, 3, 3), **same), *statistics))
    return {
        "pointwise": op.Conv(x, weights(33, 6, 1, 1), weights(33)),
        "pointwise_strided": op.Conv(x, weights(17, 6, 1, 1), strides=[2, 2]),
        "stem": op.Conv(given(1, 3, 29, 31), weights(65, 3, 7, 7), strides=[2, 2], pads=[3, 3, 3, 3]),
        "one_pixel": op.Conv(given(1, 67, 1, 1), weights(5, 67, 3, 3), **same),
        "one_channel": op.Conv(given(1, 1, 9, 11), weights(1, 1, 3, 3)),
        "lopsided": op.Conv(x, weights(7, 6, 2, 5), strides=[1, 3], pads=[0, 3, 2, 1]),
        "dilated": op.Conv(x, weights(7, 6, 3, 3), dilations=[2, 3], **same),
        "same_lower": op.Conv(x, weights(7, 6, 4, 2), strides=[2, 2], auto_pad="SAME_LOWER"),
        "grouped": op.Conv(x, weights(15, 2, 3, 3), group=3, **same),
        "depthwise": op.Conv(given(1, 35, 9, 11), weights(35, 1, 3, 3), weights(35), group=35, strides=[2, 2], **same),
        "depthwise_doubling": op.Conv(x, weights(12, 1, 3, 3), group=6),
        "one_axis": op.Conv(given(2, 5, 67), weights(9, 5, 5), pads=[2, 2]),
        "three_axes": op.Conv(given(1, 3, 5, 7, 9), weights(5, 3, 3, 3, 3), pads=[1] * 6),
        "filter_as_input": op.Conv(x, given(5, 6, 3, 3)),
        "free_size": op.Conv(given(Free(3), 4, Free(13), Free(17)), weights(19, 4, 3, 3), strides=[2, 2], **same),
        # The padding is of the producer's result, so it must be zero rather than the producer's value at zero.
        "padded_producer": op.Conv(op.Sigmoid(x), weights(5, 6, 3, 3), **same),
        "residual_block": op.Relu(op.Add(op.Conv(branch, weights(6, 6, 3, 3), **same), x)),
    }
