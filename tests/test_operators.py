import pytest

import cases
from expressions import given, merge, op
from support import assert_agrees, saved

GROUPS = [cases.elementwise, cases.other_dtypes, cases.views, cases.reductions, cases.pools, cases.resizes]
CONTRACTIONS = [cases.matmuls, cases.convolutions]


@pytest.mark.quick
@pytest.mark.parametrize("group", GROUPS)
def test_small_models_agree_with_onnxruntime(tensmith, device, tmp_path, group):
    model, inputs = merge(group(), opset=17)
    assert_agrees(tensmith, device, saved(model, tmp_path), inputs)


@pytest.mark.parametrize("group", CONTRACTIONS)
def test_contractions_agree_with_onnxruntime_in_each_precision(tensmith, device, precision, tmp_path, group):
    model, inputs = merge(group(), opset=17)
    assert_agrees(tensmith, device, saved(model, tmp_path), inputs, precision)


def test_operators_keep_their_meaning_in_opset_11(tensmith, device, tmp_path):
    x = given(3, 5, 7)
    old = {
        "softmax_flattens": op.Softmax(x),
        "sum_takes_an_attribute": op.ReduceSum(x, axes=[1]),
        "unsqueeze_takes_an_attribute": op.Unsqueeze(x, axes=[1]),
    }
    model, inputs = merge(old, opset=11)
    assert_agrees(tensmith, device, saved(model, tmp_path), inputs)
