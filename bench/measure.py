"""Times one workload, for Tensmith and for its peer in turn, and checks the output."""

import importlib.util
import statistics
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from bench.arrays import Array, Mismatch, Precision, check
from bench.binary import Argument, Binary, Device, named
from bench.models.store import DATA, NotSupplied, Store
from bench.peers import Peer, host, ort
from bench.peers.clblast import ClBlast
from bench.peers.tiny import Tinygrad
from bench.workloads import Files, Workload

# A GPU's times are short and steady, and each round costs a process that has to start its driver.
CPU_ROUNDS, CPU_SECONDS = 3, 0.5
GPU_ROUNDS, GPU_SECONDS = 2, 0.1

PeerName = Literal["auto", "onnxruntime", "torch", "copy", "opencv", "clblast", "tinygrad"]


@dataclass(frozen=True)
class Settings:
    binary: Binary
    store: Store
    precision: Precision
    threads: int
    rounds: int | None
    seconds: float | None
    peer: PeerName
    torch_compile: bool
    # How long to tune each workload first, such as "60s".
    tune: str | None = None


@dataclass
class Result:
    workload: str
    device: Device
    status: Literal["ok", "wrong", "failed", "skipped"] = "ok"
    note: str = ""
    peer: str | None = None
    # Each time is the median of the rounds' medians.
    median_us: float | None = None
    peer_median_us: float | None = None
    kernels: int | None = None
    # Of the first round, so it may have come from the cache.
    compile_ms: float | None = None
    error: float | None = None

    @property
    def ratio(self) -> float | None:
        return self.median_us / self.peer_median_us if self.median_us and self.peer_median_us else None


def torch_has_gpu() -> bool:
    if importlib.util.find_spec("torch") is None:
        return False
    from bench.peers import torch_gpu

    return torch_gpu.available()


class Trial:
    """Holds what the devices share: the files, the expected output, and torch's captured graph."""

    def __init__(self, workload: Workload, settings: Settings) -> None:
        self.workload, self.settings = workload, settings
        self.precision = workload.precision(settings.precision)

    @cached_property
    def files(self) -> Files:
        return self.workload.files(self.settings.store)

    @cached_property
    def expected(self) -> Array:
        """From onnxruntime. Tensors of f16 go through the f32 model, and only its result is rounded."""
        workload, store = self.workload, self.settings.store

        def evaluate() -> Array:
            inputs = {name: np.load(file) for name, file in self.files.inputs.items()}
            if workload.half_of is None:
                return next(iter(ort.evaluate(self.files.model, inputs).values()))
            widened = {name: value.astype(np.float32) for name, value in inputs.items()}
            return ort.evaluate(workload.half_of.files(store).model, widened)["y"].astype(np.float16)

        sources = [self.files.model, *self.files.inputs.values()]
        file = store.tensor(f"expected-{workload.name.replace(':', '-')}", evaluate, sources)
        return np.asarray(np.load(file, mmap_mode="r"))

    @cached_property
    def torch(self) -> Peer:
        # Imported late: torch takes seconds to load, and only a machine with a GPU needs it.
        from bench.peers.torch_gpu import Torch

        return Torch(self.workload, self.files, self.precision, compiled=self.settings.torch_compile)

    @cached_property
    def named_peer(self) -> Peer:
        if self.settings.peer == "clblast":
            return ClBlast(self.files)
        if self.settings.peer == "tinygrad":
            return Tinygrad(self.files)
        from bench.peers.torch_gpu import Copy

        return Copy(self.moved_bytes)

    @property
    def moved_bytes(self) -> int:
        return self.expected.nbytes + sum(int(np.load(file, "r").nbytes) for file in self.files.inputs.values())

    def peer(self, device: Device) -> Peer:
        choice = self.settings.peer
        if choice == "opencv":
            if self.workload.family != "resize":
                raise NotSupplied("OpenCV is a peer for resize alone")
            return host.OpenCv(self.files.inputs["x"], self.expected.shape, self.settings.threads)
        if choice == "copy" and not device.is_gpu:
            return host.Copy(self.moved_bytes, self.settings.threads)
        if choice in ("copy", "clblast", "tinygrad"):
            return self.named_peer
        if choice == "torch" or (choice == "auto" and device.is_gpu and torch_has_gpu()):
            return self.torch
        return ort.OnnxRuntime(self.files.model, self.files.inputs, self.workload.dims, self.settings.threads)

    def on(self, device: Device) -> Result:
        result = Result(self.workload.name, device)
        try:
            self.alternate(device, result)
        except NotSupplied as error:
            result.status, result.note = "skipped", str(error)
        # Peers raise types of their own, and no failure may stop the workloads that follow.
        except Exception as error:
            result.status = "failed"
            result.note = f"{result.note} {str(error) or repr(error)}".strip()
        return result

    def alternate(self, device: Device, result: Result) -> None:
        """Takes turns, so that a drift in the machine's speed falls on both sides."""
        rounds = self.settings.rounds or (GPU_ROUNDS if device.is_gpu else CPU_ROUNDS)
        seconds = self.settings.seconds or (GPU_SECONDS if device.is_gpu else CPU_SECONDS)
        ours: list[float] = []
        theirs: list[float] = []
        if self.settings.tune:
            self.records(device).parent.mkdir(parents=True, exist_ok=True)
            self.records(device).unlink(missing_ok=True)
            self.settings.binary.call("tune", *self.arguments(device), "--budget", self.settings.tune)
        for number in range(rounds):
            ours.append(self.time_ours(device, seconds, result, first=number == 0))
            result.median_us = statistics.median(ours)
            peer = self.peer(device)
            timing = peer.time(seconds)
            theirs.append(timing.median_us)
            result.peer, result.peer_median_us = peer.name, statistics.median(theirs)
            if number == 0 and timing.output is not None:
                try:
                    check(timing.output, self.expected, self.precision)
                except Mismatch as mismatch:
                    result.note = f"{result.note} The peer's own output is off: {mismatch}.".strip()

    def records(self, device: Device) -> Path:
        return DATA / "records" / f"{self.workload.name}-{device.id}-{self.precision}.jsonl".replace(":", "-")

    def arguments(self, device: Device) -> list[Argument]:
        return [
            self.files.model,
            *named("--input", self.files.inputs),
            *named("--dim", self.workload.dims),
            *("--device", device.id, "--precision", self.precision, "--threads", self.settings.threads),
            *(("--records", self.records(device)) if self.settings.tune else ("--no-records",)),
        ]

    def time_ours(self, device: Device, seconds: float, result: Result, *, first: bool) -> float:
        """The median of one `tensmith bench`. The first also has its output checked."""
        with tempfile.TemporaryDirectory() as folder:
            # Of several outputs, the first is checked.
            output = Path(folder, "output.npz")
            report = self.settings.binary.json(
                "bench",
                *self.arguments(device),
                *("--duration", f"{max(round(seconds * 1000), 1)}ms"),
                *(("--output", output) if first else ()),
            )
            if first:
                result.kernels, result.compile_ms = report["kernels"], report["compile_ms"]
                try:
                    actual = next(iter(np.load(output).values()))
                    result.error = self.workload.check(actual, self.expected, self.precision)
                except Mismatch as mismatch:
                    result.status, result.note = "wrong", f"{mismatch}."
        return float(report["median_us"])
