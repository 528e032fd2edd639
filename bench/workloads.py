"""What is timed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from bench.arrays import Array, Precision, check, check_direction, resize_slack
from bench.models import inputs, operators
from bench.models.store import Store

RESIZES = {
    "8x": ((1, 520, 252, 3), (1, 4160, 2016, 3)),
    "odd": ((1, 520, 252, 3), (1, 3001, 1777, 3)),
    "shrink": ((1, 4160, 2016, 3), (1, 1111, 555, 3)),
}
# M, K and N.
MATMULS = [(4096, 4096, 4096), (1024, 1024, 1024), (128, 768, 3072), (1, 4096, 4096), (1000, 333, 777)]
ROWS = (16384, 4096)
ATTENTION = (8, 12, 1024, 64)


@dataclass(frozen=True)
class Files:
    model: Path
    inputs: Mapping[str, Path]


@dataclass(frozen=True)
class Workload:
    # A family, such as "matmul", and after a colon the variant.
    name: str
    # Makes its files, or finds them made.
    files: Callable[[Store], Files]
    # Free dimensions to pin, for us and for the peer.
    dims: Mapping[str, int] = field(default_factory=dict)
    # How far an integer output may be from onnxruntime's.
    slack: int = 0
    # Whether it has matrix products, without which `--precision f16` changes nothing.
    contracts: bool = True
    # The workload in f32 whose inputs are the same, if this one's tensors are f16.
    half_of: "Workload | None" = None
    # Whether it rounds its activations to bytes, so that only its output's direction can be checked.
    is_quantised: bool = False

    @property
    def family(self) -> str:
        return self.name.partition(":")[0]

    def precision(self, asked: Precision) -> Precision:
        """What its arithmetic really runs in."""
        return asked if self.contracts else "f32"

    def check(self, got: Array, want: Array, precision: Precision) -> float:
        return check_direction(got, want) if self.is_quantised else check(got, want, precision, slack=self.slack)


def on_noise(
    name: str, build: Callable[[], onnx.ModelProto], dtype: str, **shapes: Sequence[int]
) -> Callable[[Store], Files]:
    """A generated model on random inputs. Workloads with an input alike share its file."""

    def files(store: Store) -> Files:
        tensors = {}
        for seed, (port, shape) in enumerate(shapes.items()):
            label = f"noise-{dtype}-{'x'.join(map(str, shape))}-{seed}"
            tensors[port] = store.tensor(label, partial(inputs.noise, shape, dtype, seed))
        return Files(store.model(name.replace(":", "-"), build), tensors)

    return files


def in_both_dtypes(name: str, build: Callable[[str], onnx.ModelProto], **shapes: Sequence[int]) -> Iterator[Workload]:
    single = Workload(name, on_noise(name, partial(build, "float32"), "float32", **shapes))
    yield single
    name = f"{name}:half"
    yield Workload(name, on_noise(name, partial(build, "float16"), "float16", **shapes), half_of=single)


def matmuls(m: int, k: int, n: int) -> Iterator[Workload]:
    return in_both_dtypes(f"matmul:{m}x{k}x{n}", partial(operators.matmul, m, k, n), a=(m, k), b=(k, n))


def attentions(family: str, shape: Sequence[int]) -> Iterator[Workload]:
    build = partial(operators.attention, shape, is_causal=family == "causal")
    return in_both_dtypes(f"{family}:{'x'.join(map(str, shape))}", build, q=shape, k=shape, v=shape)


def of_any_size(name: str) -> list[Workload]:
    """Those that a name such as `matmul:5x6x7` or `causal:1x8x512x64` stands for, if it is one."""
    family, _, rest = name.removesuffix(":half").partition(":")
    sizes = [int(size) if size.isdecimal() else 0 for size in rest.split("x")]
    match family, sizes:
        case _ if not all(sizes):
            return []
        case "matmul", [m, k, n]:
            return list(matmuls(m, k, n))
        case "attention" | "causal", [_, _, _, _]:
            return list(attentions(family, sizes))
    return []


def minilm_files(network: str, store: Store) -> Files:
    model, sentence = store.network(network), inputs.sentences([128])
    return Files(model, {port: store.tensor(port, partial(np.copy, value)) for port, value in sentence.items()})


def classifier_files(network: str, batch: int, store: Store) -> Files:
    pixels = store.tensor(f"pictures-{batch}", partial(inputs.pictures, batch))
    return Files(store.network(network), {"pixels": pixels})


def given_files(network: str, make: Callable[[], Mapping[str, Array]], label: str, store: Store) -> Files:
    tensors = {port: store.tensor(f"{label}-{port}", partial(np.copy, value)) for port, value in make().items()}
    return Files(store.network(network), tensors)


# Models as their authors or torch exported them, with every dimension left free.
UNMODIFIED: dict[str, Callable[[], Mapping[str, Array]]] = {
    "silero_vad": lambda: {
        "input": inputs.voice(1, 4096, 16000)[:, -576:],
        "state": np.zeros((2, 1, 128), np.float32),
        "sr": np.array(16000),
    },
    "rapidocr:640x640": lambda: {"x": inputs.page(1, 640, 640)},
    "piper": lambda: inputs.phonemes(101),
    "whisper_encoder": lambda: {"input_features": inputs.noise((1, 80, 3000))},
    "distilgpt2:prompt": lambda: inputs.decoder_step(np.arange(1000, 1064)[None], inputs.decoder_past(1, 0)),
    "distilgpt2:token": lambda: inputs.decoder_step(np.array([[1000]]), inputs.decoder_past(1, 128)),
}


def all_workloads() -> Iterator[Workload]:
    for variant, (source, target) in RESIZES.items():
        name = f"resize:{variant}"
        files = on_noise(name, partial(operators.resize, source, target), "uint8", x=source)
        yield Workload(name, files, slack=resize_slack(source, target), contracts=False)
    for sizes in MATMULS:
        yield from matmuls(*sizes)
    for build in (operators.softmax, operators.layer_norm, operators.column_sum, operators.transpose):
        name = f"rows:{build.__name__}"
        yield Workload(name, on_noise(name, partial(build, ROWS), "float32", x=ROWS), contracts=False)
    yield from attentions("attention", ATTENTION)
    yield Workload("minilm:free", partial(minilm_files, "minilm"))
    yield Workload("minilm:pinned", partial(minilm_files, "minilm"), {"batch_size": 1, "sequence_length": 128})
    yield Workload("minilm:quantized", partial(minilm_files, "minilm_quantized"), is_quantised=True)
    for network in ("resnet50", "mobilenet_v2"):
        for batch in (1, 32):
            yield Workload(f"{network}:{batch}", partial(classifier_files, network, batch), {"batch": batch})
    for name, make in UNMODIFIED.items():
        yield Workload(name, partial(given_files, name.partition(":")[0], make, name.replace(":", "-")))


WORKLOADS = {workload.name: workload for workload in all_workloads()}
