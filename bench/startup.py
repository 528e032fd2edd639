"""What a whole process costs: the time to a first result, and peak memory."""

import statistics
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from bench.binary import Argument, Binary, Device, named
from bench.measure import Settings
from bench.models.store import ROOT
from bench.workloads import WORKLOADS, Files

PROBE = (sys.executable, "-S", "-I", Path(__file__).with_name("probe.py"))
REPEATS = 3

# Drivers keep caches of their own, and a cold start must find those empty too.
CACHES = ("TENSMITH_CACHE", "POCL_CACHE_DIR", "CUDA_CACHE_PATH")


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mib: float


@dataclass(frozen=True)
class Startup:
    workload: str
    device: Device
    cold: Cost
    cached: Cost
    artifact: Cost
    # A Python process that runs the model once with onnxruntime, and one that only imports it.
    peer: Cost
    peer_import: Cost


def cost(program: Binary, *arguments: Argument, repeats: int = REPEATS) -> Cost:
    """Medians over several processes."""
    runs = [replace(program, launcher=PROBE).call(*arguments).split() for _ in range(repeats)]
    seconds, peak_bytes = (statistics.median(map(float, column)) for column in zip(*runs, strict=True))
    return Cost(seconds, peak_bytes / 2**20)


def our_costs(files: Files, device: Device, settings: Settings) -> tuple[Cost, Cost, Cost]:
    with tempfile.TemporaryDirectory() as folder:
        caches = {name: tempfile.mkdtemp(dir=folder) for name in CACHES}
        binary = replace(settings.binary, environment={**settings.binary.environment, **caches})
        options: list[Argument] = ["--device", device.id, "--precision", settings.precision]
        options += ["--threads", settings.threads]
        run = [*named("--input", files.inputs), "--output-dir", folder, *options]
        cold, cached = cost(binary, "run", files.model, *run, repeats=1), cost(binary, "run", files.model, *run)
        artifact = Path(folder, "model.tsm")
        binary.call("build", files.model, "-o", artifact, *options)
        return cold, cached, cost(binary, "run", artifact, *run)


def measure(workload: str, device: Device, settings: Settings) -> Startup:
    files = WORKLOADS[workload].files(settings.store)
    cold, cached, artifact = our_costs(files, device, settings)
    python = Binary(Path(sys.executable), {"PYTHONPATH": str(ROOT)})
    inputs = [f"{name}={file}" for name, file in files.inputs.items()]
    peer = cost(python, "-m", "bench.peers.ort", files.model, settings.threads, *inputs)
    return Startup(workload, device, cold, cached, artifact, peer, cost(python, "-c", "import bench.peers.ort"))
