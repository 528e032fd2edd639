"""Builds one CUDA source file with NVRTC as Tensmith did: build.py LIBRARY FILE [OPTION]..."""

import ctypes
import sys
from ctypes import byref, c_char_p, c_size_t, c_void_p
from pathlib import Path

library, file, *options = sys.argv[1:]
# NVRTC opens these by name, and finds one that is already open.
for builtins in Path(library).parent.glob("libnvrtc-builtins.so.*"):
    ctypes.CDLL(str(builtins.absolute()))
nvrtc = ctypes.CDLL(library)

program = c_void_p()
nvrtc.nvrtcCreateProgram(byref(program), Path(file).read_bytes(), file.encode(), 0, None, None)
words = (c_char_p * len(options))(*(option.encode() for option in options))
status = nvrtc.nvrtcCompileProgram(program, len(options), words)

size = c_size_t()
nvrtc.nvrtcGetProgramLogSize(program, byref(size))
log = ctypes.create_string_buffer(size.value + 1)
nvrtc.nvrtcGetProgramLog(program, log)
print(log.value.decode(errors="replace"))
sys.exit(f"nvrtcCompileProgram failed with {status}" if status else 0)
