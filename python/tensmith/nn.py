"""The layers of neural networks, as functions. Pictures are `[sample, channel, spatial...]`, in any number of axes.

A stride, a dilation or a window's size is one number for every spatial axis, or one for each. Padding is the same,
where each may be a pair `(before, after)`; or it is "valid" for none, or "same" to keep the extent over the stride.
"""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from ._creation import as_array, asarray
from ._elementwise import unary
from ._errors import checked
from ._native import Array
from ._native import nn as _nn
from ._typing import Axes, Operand, Shape

__all__ = [
    "batch_norm",
    "conv",
    "conv_transpose",
    "gelu",
    "group_norm",
    "layer_norm",
    "log_softmax",
    "max_pool",
    "mean_pool",
    "pad",
    "relu",
    "resize",
    "rms_norm",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "sum_pool",
]

_Steps: TypeAlias = int | Sequence[int]
_Widths: TypeAlias = int | Sequence[int | tuple[int, int]]
_Padding: TypeAlias = _Widths | Literal["same", "valid"]

gelu = unary("gelu", "`x` times the normal distribution's mass below it.", __name__)
relu = unary("relu", "The greater of `x` and zero.", __name__)
sigmoid = unary("sigmoid", "`1 / (1 + exp(-x))`.", __name__)
silu = unary("silu", "`x * sigmoid(x)`.", __name__)
softplus = unary("softplus", "`log(1 + exp(x))`.", __name__)


def _beside(x: Array, *others: Operand | None) -> list[Array | None]:
    return [each if each is None or isinstance(each, Array) else asarray(each, device=x.device) for each in others]


@checked
def softmax(x: Operand, /, axis: Axes = -1) -> Array:
    """Exponentials that sum to one over these axes together."""
    return _nn.softmax(x, axis)


@checked
def log_softmax(x: Operand, /, axis: Axes = -1) -> Array:
    """The logarithm of `softmax`, which stays finite where that is zero."""
    return _nn.log_softmax(x, axis)


@checked
def layer_norm(
    x: Operand, /, scale: Operand | None = None, bias: Operand | None = None, *, axis: Axes = -1, eps: float = 1e-5
) -> Array:
    """Brings it to a mean of zero and a variance of one over these axes, then scales and shifts it."""
    x = as_array(x)
    return _nn.layer_norm(x, axis, *_beside(x, scale, bias), eps)


@checked
def rms_norm(x: Operand, /, scale: Operand | None = None, *, axis: Axes = -1, eps: float = 1e-5) -> Array:
    """Divides it by the root of its mean square over these axes, then scales it."""
    x = as_array(x)
    return _nn.rms_norm(x, axis, *_beside(x, scale), eps)


@checked
def group_norm(
    x: Operand, /, groups: int, scale: Operand | None = None, bias: Operand | None = None, *, eps: float = 1e-5
) -> Array:
    """Normalises each of `groups` runs of each sample's channels. `scale` and `bias` have one value a channel."""
    x = as_array(x)
    return _nn.group_norm(x, groups, *_beside(x, scale, bias), eps)


@checked
def batch_norm(
    x: Operand,
    /,
    mean: Operand,
    variance: Operand,
    scale: Operand | None = None,
    bias: Operand | None = None,
    *,
    eps: float = 1e-5,
) -> Array:
    """Normalises each channel by a given mean and variance. The vectors have one value a channel."""
    x = as_array(x)
    return _nn.batch_norm((x, mean, variance), *_beside(x, scale, bias), eps)


@checked
def conv(
    x: Operand,
    weights: Operand,
    /,
    bias: Operand | None = None,
    *,
    stride: _Steps = 1,
    padding: _Padding = 0,
    dilation: _Steps = 1,
    groups: int = 1,
) -> Array:
    """Cross-correlates it with weights of shape `[outputs, channels / groups, kernel...]`."""
    x = asarray(x, device=weights.device) if isinstance(weights, Array) and not isinstance(x, Array) else as_array(x)
    return _nn.conv((x, weights), *_beside(x, bias), (stride, padding, dilation), groups, False)


@checked
def conv_transpose(
    x: Operand,
    weights: Operand,
    /,
    bias: Operand | None = None,
    *,
    stride: _Steps = 1,
    padding: _Padding = 0,
    dilation: _Steps = 1,
    groups: int = 1,
) -> Array:
    """The transpose of `conv`, with weights of shape `[channels, outputs / groups, kernel...]`."""
    x = asarray(x, device=weights.device) if isinstance(weights, Array) and not isinstance(x, Array) else as_array(x)
    return _nn.conv((x, weights), *_beside(x, bias), (stride, padding, dilation), groups, True)


@checked
def max_pool(
    x: Operand, /, size: _Steps, *, stride: _Steps | None = None, padding: _Padding = 0, dilation: _Steps = 1
) -> Array:
    """The greatest element under each window. The default stride is its size."""
    return _nn.pool(x, "max", size, (stride, padding, dilation))


@checked
def sum_pool(
    x: Operand, /, size: _Steps, *, stride: _Steps | None = None, padding: _Padding = 0, dilation: _Steps = 1
) -> Array:
    """The sum under each window, in the dtype of `sum`. The default stride is its size."""
    return _nn.pool(x, "sum", size, (stride, padding, dilation))


@checked
def mean_pool(
    x: Operand,
    /,
    size: _Steps,
    *,
    stride: _Steps | None = None,
    padding: _Padding = 0,
    dilation: _Steps = 1,
    count_padding: bool = False,
) -> Array:
    """The mean under each window, of the elements inside the array or with the padding as zeros too."""
    return _nn.pool(x, "mean_with_padding" if count_padding else "mean", size, (stride, padding, dilation))


@checked
def resize(
    x: Operand,
    /,
    size: Shape,
    *,
    mode: Literal["nearest", "linear", "cubic"] = "linear",
    coordinates: Literal["half_pixel", "align_corners", "asymmetric"] = "half_pixel",
) -> Array:
    """Gives its last axes these extents, as ONNX's Resize does. Integers are blended as floats, and truncated."""
    return _nn.resize(x, size, mode, coordinates)


@checked
def pad(
    x: Operand,
    /,
    widths: _Widths,
    *,
    mode: Literal["constant", "edge", "reflect", "wrap"] = "constant",
    value: float = 0,
) -> Array:
    """Adds elements around every axis: a number or a pair `(before, after)` for each, or one number for all."""
    return _nn.pad(x, widths, mode, value)
