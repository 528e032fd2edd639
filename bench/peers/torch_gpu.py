"""torch on an NVIDIA GPU, replayed as a CUDA graph so that Python's overhead is not in its times."""

import statistics
import time
from collections.abc import Callable

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from bench.arrays import Precision
from bench.peers import Timing, torch_models
from bench.workloads import Files, Workload

WARM_UPS = 3
# Replays queued at once: at least enough for a median, and few enough that the driver's queue never fills.
MIN_BATCH, MAX_BATCH = 3, 100
# GPU clock cycles that the host is given to queue one replay and its two events: about 50 µs.
CYCLES_TO_QUEUE = 100_000
OUTLASTS_QUEUEING_US = 100
# That of `tensmith bench`.
WARM_UP_SECONDS = 0.1


def available() -> bool:
    return bool(torch.cuda.is_available())


class InPrecision(nn.Module):
    """Runs a module in `dtype`, with inputs and an output of the model's own dtypes, as `--precision` does."""

    def __init__(self, module: nn.Module, dtype: torch.dtype, output_dtype: torch.dtype) -> None:
        super().__init__()
        self.module = module.to(dtype)
        self.inner_dtype, self.output_dtype = dtype, output_dtype

    def forward(self, *inputs: Tensor) -> Tensor:
        cast = [x.to(self.inner_dtype) if x.is_floating_point() else x for x in inputs]
        return self.module(*cast).to(self.output_dtype)


class Replayed:
    """Times a module's call on its inputs."""

    # The graph holds only addresses, so the inputs and the weights must live as long as it does.
    module: Callable[..., Tensor]
    inputs: list[Tensor]
    # Whether the output should be the model's.
    comparable = False

    def capture(self) -> None:
        # Libraries pick algorithms and allocate workspaces on their first calls, which a capture does not allow.
        torch.cuda.synchronize()
        stream = torch.cuda.Stream()
        with torch.cuda.stream(stream):
            for _ in range(WARM_UPS):
                self.module(*self.inputs)
        torch.cuda.synchronize()
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph, stream=stream):
            self.output = self.module(*self.inputs)

    def replay(self, count: int, *, waits: bool = True) -> list[float]:
        """Microseconds of each replay. The GPU may first wait, so that it never catches up with the host."""
        events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(count)]
        torch.cuda._sleep(CYCLES_TO_QUEUE * count * waits)
        for start, end in events:
            start.record()
            self.graph.replay()
            end.record()
        torch.cuda.synchronize()
        return [start.elapsed_time(end) * 1e3 for start, end in events]

    def time(self, seconds: float) -> Timing:
        estimate_us = max(min(self.replay(WARM_UPS)), 1)
        count = max(int(seconds * 1e6 / estimate_us), MIN_BATCH)
        if estimate_us > OUTLASTS_QUEUEING_US:
            # As on our side, it runs with no rest, warm-up included. Heavy work then meets the card's power limit.
            times = self.replay(int(count * min(WARM_UP_SECONDS / seconds, 1)) + count, waits=False)[-count:]
        else:
            deadline = time.perf_counter() + seconds
            times = self.replay(min(count, MAX_BATCH))
            while time.perf_counter() < deadline:
                times += self.replay(min(count, MAX_BATCH))
        return Timing(statistics.median(times), self.output.cpu().numpy() if self.comparable else None)


class Copy(Replayed):
    """Reads half of so many bytes, and writes the other half."""

    def __init__(self, moved_bytes: int) -> None:
        self.name = f"a copy of the bytes moved on {torch.cuda.get_device_name()}"
        self.inputs = [torch.ones(moved_bytes // 8, device="cuda") for _ in range(2)]
        self.module = Tensor.copy_
        self.capture()


class Torch(Replayed):
    def __init__(self, workload: Workload, files: Files, precision: Precision, *, compiled: bool) -> None:
        torch.backends.cuda.matmul.allow_tf32 = False
        torch.backends.cudnn.allow_tf32 = False
        self.name = f"torch {torch.__version__} {'compiled' if compiled else 'eager'} on {torch.cuda.get_device_name()}"
        # Its resize samples other coordinates, so there is nothing to compare.
        self.comparable = workload.family != "resize"

        graph = onnx.load(files.model).graph
        self.inputs = [torch.from_numpy(np.load(files.inputs[port.name])).cuda() for port in graph.input]
        dtype = torch.float16 if workload.precision(precision) == "f16" else torch.float32
        output_dtype = torch.float32 if workload.family == "minilm" else self.inputs[0].dtype
        self.module = InPrecision(torch_models.build(workload, graph), dtype, output_dtype).cuda().eval()
        if compiled:
            from torch._inductor import config

            # Lets it treat the weights as constants, as Tensmith does.
            config.freezing = True
            torch.compiler.reset()
            self.module = torch.compile(self.module, dynamic=False)
        with torch.no_grad():
            self.capture()
