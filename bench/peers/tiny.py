"""tinygrad's ONNX runner under its JIT, on the first OpenCL GPU. `JITBEAM=2` turns its search on."""

import ctypes
import os
from importlib.metadata import version
from pathlib import Path

import numpy as np

from bench.peers import Timing, median_us
from bench.peers.clblast import first_gpu
from bench.workloads import Files

# The first call runs as it is, and the second is captured.
WARM_UPS = 3


class Tinygrad:
    def __init__(self, files: Files) -> None:
        # It reads these when it is imported. Its own search may find another loader than the system's, with no GPU.
        gpu, mapped = first_gpu(), Path("/proc/self/maps").read_text().split()
        os.environ.update(DEV="CL", OPENCL_PATH=next(word for word in mapped if "/libOpenCL.so" in word))
        from tinygrad import Device, Tensor, TinyJit
        from tinygrad.nn.onnx import OnnxRunner
        from tinygrad.runtime.autogen import opencl
        from tinygrad.runtime.ops_cl import CLDevice

        # By itself it looks at the first platform only.
        CLDevice.device_ids = [ctypes.cast(gpu, opencl.cl_device_id)]
        self.device, runner = Device["CL"], OnnxRunner(files.model)
        beam = os.environ.get("JITBEAM", os.environ.get("BEAM", "0"))
        self.name = f"tinygrad {version('tinygrad')} (BEAM={beam}) on {self.device.device_name}"
        self.inputs = {name: Tensor(np.load(file)).realize() for name, file in files.inputs.items()}
        self.run = TinyJit(lambda **inputs: next(iter(runner(inputs).values())).realize())

    def time(self, seconds: float) -> Timing:
        for _ in range(WARM_UPS):
            output = self.run(**self.inputs).numpy()

        def run() -> None:
            self.run(**self.inputs)
            self.device.synchronize()

        return Timing(median_us(run, seconds), output)
