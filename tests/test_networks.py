import pytest

from bench.models.inputs import pictures, sentences
from support import assert_agrees

# Launches in one run at f32, with the batch and the sentence length free. A rise means that a fusion was lost.
# On a CPU, a convolution by Winograd's method is three launches.
KERNEL_COUNTS = {
    "minilm": {"x86-64-v4": 56, "sm_90": 44},
    "resnet50": {"x86-64-v4": 78, "sm_90": 56},
    "mobilenet_v2": {"x86-64-v4": 54, "sm_90": 54},
    "resnet18": {"x86-64-v4": 43, "sm_90": 23},
}

CLASSIFIERS = ["resnet50", "mobilenet_v2", "resnet18"]


def test_minilm_runs_at_any_shape_with_no_new_compile(tensmith, device, precision, store, tmp_path):
    tensmith, model = tensmith.with_cache(tmp_path), store.network("minilm")

    def cached():
        return {path for path in tmp_path.rglob("*") if path.is_file()}

    assert_agrees(tensmith, device, model, sentences([128]), precision)
    after_first = cached()
    assert after_first, "the first run left nothing in the cache"
    for lengths in ([37, 20, 5], [1]):
        assert_agrees(tensmith, device, model, sentences(lengths), precision)
        assert cached() == after_first


@pytest.mark.parametrize("network", CLASSIFIERS)
def test_a_classifier_agrees_with_onnxruntime(tensmith, device, precision, store, network):
    model = store.network(network)
    assert_agrees(tensmith, device, model, {"pixels": pictures(1)}, precision, options=["--dim", "batch=1"])


@pytest.mark.parametrize("network", CLASSIFIERS)
def test_a_classifier_takes_a_free_batch(tensmith, device, store, network):
    assert_agrees(tensmith, device, store.network(network), {"pixels": pictures(3)})


@pytest.mark.parametrize("network", KERNEL_COUNTS)
def test_fusion_keeps_the_kernel_count(tensmith, store, network):
    model, pinned = store.network(network), KERNEL_COUNTS[network]
    counts = {target: len(tensmith.json("inspect", model, "--target", target)["kernels"]) for target in pinned}
    assert counts == pinned
