"""A tensor compiler for OpenCL, CUDA and the CPU.

`load` compiles an ONNX model, and `build`, `inspect`, `check` and `tune` do what the commands of those names do.
The package is also a namespace of the array API standard, whose arrays are lazy and whose operations fuse.
No driver is loaded until a device is first used, and every failure is an `Error`.
"""

from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi

from . import _process
from . import nn as nn
from . import random as random
from ._array import *
from ._commands import *
from ._compute import *
from ._creation import *
from ._custom import *
from ._devices import *
from ._dtypes import *
from ._elementwise import *
from ._errors import *
from ._grad import *
from ._jit import *
from ._kernels import *
from ._manipulation import *
from ._model import *
from ._native import __version__ as __version__
from ._program import *
from ._searching import *
from ._statistics import *

__array_api_version__ = "2025.12"
newaxis = None

__all__ = [name for name in dir() if not name.startswith("_")]

_process.prepare()
