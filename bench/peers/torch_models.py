"""Each workload as a torch user would write it, with the weights of its ONNX file.

Fused library calls stand in for what an exporter takes apart, such as attention and layer norm.
"""

from collections.abc import Callable, Mapping

import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn
from torch.nn import functional

from bench.workloads import RESIZES, Workload

MINILM_LAYERS, MINILM_HEADS, MINILM_EPSILON = 6, 12, 1e-12


def initializers(graph: onnx.GraphProto) -> dict[str, Tensor]:
    return {tensor.name: torch.from_numpy(numpy_helper.to_array(tensor).copy()) for tensor in graph.initializer}


def holding(layer: nn.Module, weight: Tensor, bias: Tensor | None = None) -> nn.Module:
    layer.weight = nn.Parameter(weight.contiguous(), requires_grad=False)
    if bias is not None:
        layer.bias = nn.Parameter(bias, requires_grad=False)
    return layer


def linear(weight: Tensor, bias: Tensor) -> nn.Module:
    return holding(nn.Linear(weight.shape[1], weight.shape[0], device="meta"), weight, bias)


def layer_norm(weight: Tensor, bias: Tensor, epsilon: float) -> nn.Module:
    return holding(nn.LayerNorm(weight.shape[0], eps=epsilon), weight, bias)


class Function(nn.Module):
    def __init__(self, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.function(*inputs)


class Classifier(nn.Module):
    """A generated network, node for node. This gives the layers of torchvision's, with BatchNorm folded."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        super().__init__()
        weights = initializers(graph)
        nodes = [node for node in graph.node if node.op_type != "Constant"]
        # Value 0 is the input, and value `i + 1` is the result of layer `i`.
        numbers = {name: i for i, name in enumerate([graph.input[0].name, *(node.output[0] for node in nodes)])}
        self.layers = nn.ModuleList([classifier_layer(node, weights) for node in nodes])
        self.reads = [[numbers[name] for name in node.input if name in numbers] for node in nodes]
        last_reader = {value: layer for layer, reads in enumerate(self.reads) for value in reads}
        self.frees = [[value for value in reads if last_reader[value] == i] for i, reads in enumerate(self.reads)]

    def forward(self, pixels: Tensor) -> Tensor:
        values = [pixels.contiguous(memory_format=torch.channels_last)]
        for i, layer in enumerate(self.layers):
            values.append(layer(*[values[value] for value in self.reads[i]]))
            # Freed memory is reused, and so is likelier to be in cache.
            for value in self.frees[i]:
                values[value] = None
        return values[-1]


def classifier_layer(node: onnx.NodeProto, weights: Mapping[str, Tensor]) -> nn.Module:
    attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    match node.op_type:
        case "Conv" | "MaxPool":
            size, stride, padding = (attributes[name][0] for name in ("kernel_shape", "strides", "pads"))
            if node.op_type == "MaxPool":
                return nn.MaxPool2d(size, stride, padding)
            weight, bias, groups = weights[node.input[1]], weights[node.input[2]], attributes["group"]
            channels = weight.shape[1] * groups, weight.shape[0]
            return holding(nn.Conv2d(*channels, size, stride, padding, groups=groups, device="meta"), weight, bias)
        # In place, as in torchvision: nothing else reads an activation's input in these networks.
        case "Relu":
            return nn.ReLU(inplace=True)
        case "Clip":
            return nn.ReLU6(inplace=True)
        case "Add":
            return Function(torch.add)
        case "GlobalAveragePool":
            return nn.AdaptiveAvgPool2d(1)
        case "Flatten":
            return nn.Flatten()
        case "Gemm":
            return linear(weights[node.input[1]], weights[node.input[2]])
    raise ValueError(f"no torch layer for {node.op_type}")


class EncoderLayer(nn.Module):
    def __init__(self, weights: Mapping[str, Tensor], prefix: str) -> None:
        super().__init__()

        def pair(name: str) -> tuple[Tensor, Tensor]:
            return weights[f"{prefix}.{name}.weight"], weights[f"{prefix}.{name}.bias"]

        self.projections = nn.ModuleList([linear(*pair(f"attention.self.{n}")) for n in ("query", "key", "value")])
        self.mix = linear(*pair("attention.output.dense"))
        self.mix_norm = layer_norm(*pair("attention.output.LayerNorm"), MINILM_EPSILON)
        self.widen = linear(*pair("intermediate.dense"))
        self.narrow = linear(*pair("output.dense"))
        self.narrow_norm = layer_norm(*pair("output.LayerNorm"), MINILM_EPSILON)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        batch, length, width = x.shape
        q, k, v = [layer(x).reshape(batch, length, MINILM_HEADS, -1).transpose(1, 2) for layer in self.projections]
        attended = functional.scaled_dot_product_attention(q, k, v, attn_mask=mask)
        x = self.mix_norm(self.mix(attended.transpose(1, 2).reshape(batch, length, width)) + x)
        return self.narrow_norm(self.narrow(functional.gelu(self.widen(x))) + x)


class MiniLm(nn.Module):
    """The calls that transformers' BertModel makes, less its checks on the host, which a CUDA graph cannot hold."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        super().__init__()
        weights = initializers(graph)
        # The exporter transposed each matrix and dropped its name. The bias that is added next has kept it.
        matrices = {node.output[0]: node.input[1] for node in graph.node if node.op_type == "MatMul"}
        for bias, product in (node.input for node in graph.node if node.op_type == "Add"):
            if bias in weights and product in matrices:
                weights[bias.removesuffix("bias") + "weight"] = weights[matrices[product]].T
        self.words, self.positions, self.types = (
            nn.Embedding.from_pretrained(weights[f"embeddings.{name}_embeddings.weight"])
            for name in ("word", "position", "token_type")
        )
        norm = "embeddings.LayerNorm"
        self.norm = layer_norm(weights[f"{norm}.weight"], weights[f"{norm}.bias"], MINILM_EPSILON)
        self.layers = nn.ModuleList([EncoderLayer(weights, f"encoder.layer.{i}") for i in range(MINILM_LAYERS)])

    def forward(self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor) -> Tensor:
        x = self.norm(self.words(input_ids) + self.types(token_type_ids) + self.positions.weight[: input_ids.shape[1]])
        mask = (1 - attention_mask[:, None, None, :].to(x.dtype)) * torch.finfo(x.dtype).min
        for layer in self.layers:
            x = layer(x, mask)
        return x


def resize(size: tuple[int, int], x: Tensor) -> Tensor:
    """torch has no asymmetric mode, and on a GPU none for bytes. This does as much work, on half-pixel coordinates."""
    floats = functional.interpolate(x.permute(0, 3, 1, 2).float(), size=size, mode="bilinear", align_corners=False)
    return floats.to(torch.uint8).permute(0, 2, 3, 1)


def build(workload: Workload, graph: onnx.GraphProto) -> nn.Module:
    """A module on the host, in f32, that takes the graph's inputs in order."""
    match workload.name.split(":"):
        case ["resize", variant]:
            _, height, width, _ = RESIZES[variant][1]
            return Function(lambda x: resize((height, width), x))
        case ["matmul", *_]:
            return Function(torch.matmul)
        case ["rows", "softmax"]:
            return Function(lambda x: torch.softmax(x, -1))
        case ["rows", "layer_norm"]:
            weight, bias = initializers(graph).values()
            return layer_norm(weight, bias, 1e-5)
        case ["rows", "column_sum"]:
            return Function(lambda x: x.sum(0))
        case ["rows", "transpose"]:
            return Function(lambda x: x.T.contiguous())
        case ["attention", *_]:
            return Function(functional.scaled_dot_product_attention)
        case ["causal", *_]:
            return Function(lambda *operands: functional.scaled_dot_product_attention(*operands, is_causal=True))
        case ["minilm", "free" | "pinned"]:
            return MiniLm(graph)
        case ["resnet50" | "mobilenet_v2", _]:
            return Classifier(graph).to(memory_format=torch.channels_last)
    raise ValueError(f"torch has no counterpart of {workload.name}")
