"""Arrays to and from NumPy and torch, and which of them share memory."""

import ctypes
import gc
import os
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensmith as ts
from deployed import UPSCALE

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


class Managed(ctypes.Structure):
    """DLPack's DLManagedTensorVersioned, with its DLTensor written out."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint8 * 4),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


def managed(capsule):
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return Managed.from_address(signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned"))


class Producer:
    """Another library's array on the CPU, whose __dlpack__ is `export`."""

    def __init__(self, export):
        self.__dlpack__ = export

    def __dlpack_device__(self):
        return 1, 0


def giving(capsule):
    return Producer(lambda **_: capsule)


@pytest.mark.quick
def test_a_capsule_has_the_version_flags_and_layout_that_were_asked_for():
    a = ts.asarray(np.arange(6, dtype="i2").reshape(2, 3), device="cpu")
    for max_version in None, (0, 8):
        assert '"dltensor"' in repr(a.__dlpack__(max_version=max_version))
    capsules = [a.__dlpack__(max_version=(2, 0), dl_device=(1, 0), copy=copy) for copy in (None, False, True)]
    shared, kept, copied = map(managed, capsules)
    assert (shared.version[0], shared.device[:], shared.dtype[:]) == (1, [1, 0], [0, 16, 1, 0])
    assert (shared.ndim, shared.shape[:2], shared.strides[:2]) == (2, [2, 3], [3, 1])
    assert (shared.flags, kept.flags, copied.flags) == (1, 1, 2)
    assert shared.data == kept.data != copied.data
    for keywords in {"dl_device": (2, 0)}, {"stream": 1}:
        with pytest.raises(BufferError):
            a.__dlpack__(**keywords)


@pytest.mark.quick
def test_an_empty_array_has_no_address():
    empty = ts.zeros((3, 0), device="cpu")
    capsule = empty.__dlpack__(max_version=(1, 0))
    assert managed(capsule).data is None
    assert ts.from_dlpack(giving(capsule)).shape == np.from_dlpack(empty).shape == (3, 0)


@pytest.mark.quick
def test_an_offset_counts_and_the_stride_of_a_single_row_does_not():
    capsule = np.arange(8, dtype="i4").reshape(1, 8).__dlpack__(max_version=(1, 0))
    tensor = managed(capsule)
    tensor.byte_offset, tensor.shape[1], tensor.strides[0], tensor.strides[1] = 28, 4, -(2**63), -2
    assert ts.from_dlpack(giving(capsule)).tolist() == [[7, 5, 3, 1]]
    with pytest.raises(ts.SharingError, match="has not been used"):
        ts.from_dlpack(giving(capsule))


@pytest.mark.quick
def test_a_tensor_of_a_later_major_version_is_refused_and_freed():
    values = np.ones(4)
    alive, capsule = weakref.ref(values), values.__dlpack__(max_version=(1, 0))
    managed(capsule).version[0] = 2
    with pytest.raises(BufferError, match="version"):
        ts.from_dlpack(giving(capsule))
    del values, capsule
    gc.collect()
    assert alive() is None


@pytest.mark.quick
def test_a_copy_that_the_producer_made_is_not_taken_for_shared_memory():
    values = np.arange(4.0)
    copier = Producer(lambda **keywords: values.__dlpack__(**keywords, copy=True))
    assert ts.from_dlpack(copier).tolist() == [0, 1, 2, 3]
    with pytest.raises(ts.SharingError, match="copy=False"):
        ts.from_dlpack(copier, copy=False)


@pytest.mark.quick
def test_a_producer_from_before_versions_is_shared_and_a_copy_is_not():
    values = np.arange(4.0)
    old = Producer(lambda stream=None: values.__dlpack__())
    shared, copied = ts.from_dlpack(old, copy=False), ts.from_dlpack(old, copy=True)
    values[0] = 9
    assert (shared.tolist(), copied.tolist()) == ([9, 1, 2, 3], [0, 1, 2, 3])


@pytest.mark.quick
def test_any_byte_but_zero_is_true():
    flags = ts.from_dlpack(np.array([0, 1, 2, 255], "u1").view(bool))
    assert ts.astype(flags, ts.int32).tolist() == [0, 1, 1, 1]
    assert (~flags).tolist() == [True, False, False, False]


@pytest.mark.quick
def test_failures_have_the_types_that_the_array_api_names():
    def fail(**_):
        raise MemoryError("no room")

    with pytest.raises(MemoryError, match="no room"):
        ts.from_dlpack(Producer(fail))
    for unfit in np.zeros(2, ">f4"), np.zeros(2, "c8"):
        with pytest.raises(BufferError):
            ts.from_dlpack(unfit)
    with pytest.raises(AttributeError, match="has __dlpack__, but got list") as raised:
        ts.from_dlpack([1.0])
    assert isinstance(raised.value, ts.ArgumentTypeError)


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


@on_cuda
def test_new_sizes_run_while_another_thread_synchronises_the_device(torch):
    model, done = ts.load(UPSCALE, device=GPUS[0]), threading.Event()

    def synchronise():
        while not done.is_set():
            torch.cuda.synchronize(GPUS[0])

    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(synchronise)
        try:
            for width in range(1, 200):
                assert (model.run({"picture": np.full((1, 2, width, 3), 7, "u1")})["upscaled"] == 7).all()
        finally:
            done.set()
        other.result()
