"""A tensor compiler for OpenCL, CUDA and the CPU.

`load` compiles an ONNX model, and `build`, `inspect`, `check` and `tune` do what the commands of those names do.
No driver is loaded until a device is first used, and every failure is an `Error`.
"""

from . import _process
from ._commands import *
from ._errors import *
from ._model import *
from ._native import __version__ as __version__

_process.prepare()
