"""Arrays to and from NumPy and torch, and which of them share memory."""

import gc
import os
import weakref

import numpy as np
import pytest

import tensmith as ts

GPUS = [name for name in os.environ.get("TENSMITH_TEST_DEVICES", "").split(",") if name.startswith("cuda")]
on_cuda = pytest.mark.skipif(not GPUS, reason="it needs torch, and cuda in TENSMITH_TEST_DEVICES")


@pytest.mark.quick
@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "u8", "f2", "f4", "f8"])
def test_every_dtype_goes_in_and_out_unchanged(device, dtype):
    values = np.arange(6).reshape(2, 3).astype(dtype)
    for a in ts.asarray(values, device=device), ts.from_dlpack(values, device=device):
        for back in a.numpy(), np.asarray(a), np.from_dlpack(a, device="cpu"):
            np.testing.assert_array_equal(back, values, strict=True)


@pytest.mark.quick
def test_the_cpu_shares_memory_both_ways():
    values = np.arange(1000, dtype="f4")
    for a in ts.from_dlpack(values), ts.asarray(values, device="cpu", copy=False):
        assert np.shares_memory(a.numpy(), values)
    result = a * 2
    views = np.from_dlpack(result), np.asarray(result)
    assert np.shares_memory(*views)
    assert not any(view.flags.writeable for view in views)
    assert not np.shares_memory(np.array(result), views[0])


@pytest.mark.quick
def test_a_later_write_changes_no_earlier_result_and_assignment_no_lender():
    values = np.ones(4, "f4")
    shared, copied = ts.from_dlpack(values), ts.asarray(values, device="cpu")
    results = shared + 1, copied + 1
    values[0] = 9
    assert [result.tolist() for result in results] == [[2] * 4] * 2
    assert shared.tolist() == [9, 1, 1, 1]
    shared[1] = 5
    assert (shared.tolist(), values.tolist()) == ([9, 5, 1, 1], [9, 1, 1, 1])


@pytest.mark.quick
def test_shared_memory_lives_as_long_as_its_last_user():
    values = np.arange(100.0)
    alive, view = weakref.ref(values), np.from_dlpack(ts.from_dlpack(values))
    del values
    gc.collect()
    assert alive() is not None
    assert view[99] == 99
    del view
    ts.zeros(1, device="cpu")
    assert alive() is None


@pytest.mark.quick
def test_what_cannot_be_shared_is_copied_or_refused(opencl):
    values = np.arange(24, dtype="f4").reshape(4, 6)
    for view in values.T, values[::-1, 1::2], np.broadcast_to(values[0], (3, 6)):
        assert np.array_equal(ts.from_dlpack(view).numpy(), view)
        with pytest.raises(ts.SharingError, match="copy=False"):
            ts.from_dlpack(view, copy=False)
    with pytest.raises(ts.SharingError, match="copy=False"):
        np.asarray(ts.asarray(values, device=opencl), copy=False)


@pytest.fixture
def torch():
    import torch

    return torch


@on_cuda
def test_torchs_cuda_tensors_are_shared_both_ways(torch):
    tensor = torch.arange(1 << 20, dtype=torch.float32, device=GPUS[0])
    a = ts.from_dlpack(tensor, copy=False)
    assert a.device == str(tensor.device)
    assert torch.from_dlpack(a).data_ptr() == tensor.data_ptr()
    result = a * 2 + 1
    first, second = torch.from_dlpack(result), torch.from_dlpack(result)
    assert first.data_ptr() == second.data_ptr()
    del result, second
    ts.evaluate(a - 7)
    assert torch.equal(first, tensor * 2 + 1)


@on_cuda
def test_torchs_strided_unaligned_and_half_tensors_keep_their_values(torch):
    tensor = torch.arange(24, dtype=torch.float32, device=GPUS[0]).reshape(4, 6)
    for view in tensor.T, tensor[1:], tensor[:, 1::2], tensor[:0], tensor[1, 2], tensor.half(), tensor > 5:
        assert torch.equal(torch.from_dlpack(ts.from_dlpack(view)), view)
    assert np.array_equal(ts.asarray(tensor, device="cpu").numpy(), tensor.cpu().numpy())


@on_cuda
@pytest.mark.parametrize("side_stream", [False, True])
def test_each_side_waits_for_the_work_that_the_other_has_queued(torch, side_stream):
    with torch.cuda.stream(torch.cuda.Stream() if side_stream else None):
        for value in range(1, 6):
            ones = torch.ones(4096, 4096, device=GPUS[0])
            a = ts.from_dlpack(ones @ (ones * value), copy=True)
            product = torch.from_dlpack(a @ (a / 4096))
            assert [product.min().item(), product.max().item()] == [4096 * 4096 * value**2] * 2
