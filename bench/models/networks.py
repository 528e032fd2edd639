"""Image classifiers in the form that torch's exporter writes: `pixels` (batch x 3 x 224 x 224) in, `logits` out."""

import math
from collections.abc import Mapping

import numpy as np
import onnx

from bench.arrays import Array
from bench.models.builder import Builder

CLASSES = 1000

# Expansion, channels, blocks, and the stride of the first block.
MOBILENET_STAGES = [
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
]


class Classifier(Builder):
    """The layers that the networks share."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.pixels = self.input("pixels", np.float32, ["batch", 3, 224, 224])

    def conv(self, x: str, weight: Array, *bias: Array, stride: int = 1, groups: int = 1) -> str:
        size = weight.shape[-1]
        window = {"kernel_shape": [size] * 2, "pads": [size // 2] * 4, "strides": [stride] * 2, "dilations": [1, 1]}
        return self.node("Conv", x, weight, *bias, output=None, group=groups, **window)

    def relu(self, x: str) -> str:
        return self.node("Relu", x)

    def relu6(self, x: str) -> str:
        low, high = (self.node("Constant", value=onnx.numpy_helper.from_array(np.array(v, "f4"))) for v in (0, 6))
        return self.node("Clip", x, low, high)

    def max_pool(self, x: str) -> str:
        return self.node("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2], dilations=[1, 1], ceil_mode=0)

    def classify(self, x: str, weight: Array, bias: Array) -> onnx.ModelProto:
        features = self.node("Flatten", self.node("GlobalAveragePool", x), axis=1)
        return self.model(self.node("Gemm", features, weight, bias, output="logits", alpha=1.0, beta=1.0, transB=1))


class SeededClassifier(Classifier):
    """Random weights, with each BatchNorm folded into its convolution's bias."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.random = np.random.default_rng(0)

    def weights(self, shape: tuple[int, ...], gain: float) -> tuple[Array, Array]:
        """A filter and a bias that multiply the mean square of an activation by about `gain`."""
        weight = self.random.standard_normal(shape, np.float32) * np.float32(math.sqrt(gain / math.prod(shape[1:])))
        return weight, self.random.standard_normal(shape[0], np.float32) * np.float32(0.02)

    def layer(self, x: str, channels: tuple[int, int], size: int, gain: float, stride: int = 1, groups: int = 1) -> str:
        """A gain of 2 makes up for a ReLU."""
        weight, bias = self.weights((channels[1], channels[0] // groups, size, size), gain)
        return self.conv(x, weight, bias, stride=stride, groups=groups)


def resnet50() -> onnx.ModelProto:
    net = SeededClassifier("resnet50")
    x, channels = net.max_pool(net.relu(net.layer(net.pixels, (3, 64), 7, gain=2, stride=2))), 64
    for width, blocks in [(64, 3), (128, 4), (256, 6), (512, 3)]:
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            y = net.relu(net.layer(x, (channels, width), 1, gain=2))
            y = net.relu(net.layer(y, (width, width), 3, gain=2, stride=stride))
            # Sixteen branches add up, so each must be small for the sum to stay far inside f16's range.
            y = net.layer(y, (width, 4 * width), 1, gain=0.25)
            if block == 0:
                x = net.layer(x, (channels, 4 * width), 1, gain=1, stride=stride)
            x, channels = net.relu(net.node("Add", y, x)), 4 * width
    return net.classify(x, *net.weights((CLASSES, channels), gain=1))


def mobilenet_v2() -> onnx.ModelProto:
    net = SeededClassifier("mobilenet_v2")
    x, channels = net.relu6(net.layer(net.pixels, (3, 32), 3, gain=2, stride=2)), 32
    for expansion, width, blocks, first_stride in MOBILENET_STAGES:
        for block in range(blocks):
            hidden, residual = channels * expansion, block > 0
            y = x if expansion == 1 else net.relu6(net.layer(x, (channels, hidden), 1, gain=2))
            stride = 1 if residual else first_stride
            y = net.relu6(net.layer(y, (hidden, hidden), 3, gain=2, stride=stride, groups=hidden))
            y = net.layer(y, (hidden, width), 1, gain=0.25 if residual else 1)
            x, channels = net.node("Add", x, y) if residual else y, width
    x = net.relu6(net.layer(x, (channels, 1280), 1, gain=2))
    return net.classify(x, *net.weights((CLASSES, 1280), gain=1))


def resnet18(weights: Mapping[str, Array]) -> onnx.ModelProto:
    """From weights under timm's names. BatchNormalization is left for the compiler to fold."""
    net = Classifier("resnet18")

    def layer(x: str, conv: str, norm: str, stride: int = 1) -> str:
        statistics = (weights[f"{norm}.{part}"] for part in ("weight", "bias", "running_mean", "running_var"))
        x = net.conv(x, weights[f"{conv}.weight"], stride=stride)
        return net.node("BatchNormalization", x, *statistics, epsilon=1e-5, momentum=0.9)

    x = net.max_pool(net.relu(layer(net.pixels, "conv1", "bn1", stride=2)))
    for block in (f"layer{stage}.{number}" for stage in range(1, 5) for number in range(2)):
        shrinks = f"{block}.downsample.0.weight" in weights
        y = net.relu(layer(x, f"{block}.conv1", f"{block}.bn1", stride=2 if shrinks else 1))
        y = layer(y, f"{block}.conv2", f"{block}.bn2")
        if shrinks:
            x = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", stride=2)
        x = net.relu(net.node("Add", y, x))
    return net.classify(x, weights["fc.weight"], weights["fc.bias"])
