"""CLBlast's single-precision matrix product, untuned, on the first OpenCL GPU. It needs Debian's libclblast1."""

import ctypes
import statistics
import time
from ctypes import byref, c_float, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

import numpy as np

from bench.arrays import Array
from bench.peers import Timing
from bench.workloads import Files

DEVICE_TYPE_GPU, MEM_COPY_HOST_PTR = 4, 32
ROW_MAJOR, NOT_TRANSPOSED = 101, 111
# Products queued between two waits, so that the wait is a small part of each one's time.
BATCH = 20


def checked(function: Any, *arguments: Any) -> None:
    if status := function(*arguments):
        raise RuntimeError(f"{function.__name__} failed with status {status}")


def created(function: Any, *arguments: Any) -> c_void_p:
    function.restype, status = c_void_p, c_int()
    handle = function(*arguments, byref(status))
    if status.value:
        raise RuntimeError(f"{function.__name__} failed with status {status.value}")
    return c_void_p(handle)


def first_gpu() -> c_void_p:
    cl, platforms, count, device = ctypes.CDLL("libOpenCL.so.1"), (c_void_p * 16)(), c_uint(), c_void_p()
    checked(cl.clGetPlatformIDs, len(platforms), platforms, byref(count))
    for platform in platforms[: count.value]:
        if cl.clGetDeviceIDs(c_void_p(platform), c_uint64(DEVICE_TYPE_GPU), 1, byref(device), None) == 0:
            return device
    raise RuntimeError("there is no OpenCL GPU for the peer")


class ClBlast:
    name = "CLBlast"

    def __init__(self, files: Files) -> None:
        self.cl, self.blas = ctypes.CDLL("libOpenCL.so.1"), ctypes.CDLL("libclblast.so.1")
        device = first_gpu()
        self.context = created(self.cl.clCreateContext, None, 1, byref(device), None, None)
        self.queue = created(self.cl.clCreateCommandQueue, self.context, device, c_uint64(0))
        a, b = (np.load(files.inputs[name]) for name in "ab")
        self.sizes = (a.shape[0], b.shape[1], a.shape[1])
        self.output = np.zeros(self.sizes[:2], np.float32)
        self.buffers = [self.upload(array) for array in (a, b, self.output)]

    def upload(self, array: Array) -> c_void_p:
        flags, size, data = c_uint64(MEM_COPY_HOST_PTR), c_size_t(array.nbytes), c_void_p(array.ctypes.data)
        return created(self.cl.clCreateBuffer, self.context, flags, size, data)

    def batch(self) -> float:
        """Microseconds a product."""
        (m, n, k), (a, b, c), start = map(c_size_t, self.sizes), self.buffers, c_size_t(0)
        operands = (c_float(1), a, start, k, b, start, n, c_float(0), c, start, n, byref(self.queue), None)
        began = time.perf_counter()
        for _ in range(BATCH):
            checked(self.blas.CLBlastSgemm, ROW_MAJOR, NOT_TRANSPOSED, NOT_TRANSPOSED, m, n, k, *operands)
        checked(self.cl.clFinish, self.queue)
        return (time.perf_counter() - began) * 1e6 / BATCH

    def time(self, seconds: float) -> Timing:
        self.batch()
        deadline, times = time.perf_counter() + seconds, [self.batch()]
        while time.perf_counter() < deadline:
            times.append(self.batch())
        place = (c_size_t(0), c_size_t(self.output.nbytes), c_void_p(self.output.ctypes.data))
        checked(self.cl.clEnqueueReadBuffer, self.queue, self.buffers[2], 1, *place, 0, None, None)
        return Timing(statistics.median(times), self.output)
