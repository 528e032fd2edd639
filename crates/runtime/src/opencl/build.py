"""Builds one OpenCL source file as Tensmith did: build.py LIBRARY DEVICE_NUMBER FILE [OPTION]..."""

import ctypes
import sys
from ctypes import byref, c_char_p, c_size_t, c_uint, c_uint64, c_void_p
from pathlib import Path

DEVICE_TYPE_ALL = c_uint64(0xFFFFFFFF)
PROGRAM_BUILD_LOG = 0x1183
ROOM = 64

library, number, file, *options = sys.argv[1:]
cl = ctypes.CDLL(library)
cl.clCreateContext.restype = cl.clCreateProgramWithSource.restype = c_void_p

platforms, count = (c_void_p * ROOM)(), c_uint()
cl.clGetPlatformIDs(ROOM, platforms, byref(count))
devices = []
for platform in platforms[: count.value]:
    found = (c_void_p * ROOM)()
    if cl.clGetDeviceIDs(c_void_p(platform), DEVICE_TYPE_ALL, ROOM, found, byref(count)) == 0:
        devices += found[: count.value]
if int(number) >= len(devices):
    sys.exit(f"there is no device opencl:{number}; change its number in reproduce.sh")

device = c_void_p(devices[int(number)])
context = c_void_p(cl.clCreateContext(None, 1, byref(device), None, None, None))
source = c_char_p(Path(file).read_bytes())
program = c_void_p(cl.clCreateProgramWithSource(context, 1, byref(source), None, None))
status = cl.clBuildProgram(program, 1, byref(device), " ".join(options).encode(), None, None)

size = c_size_t()
cl.clGetProgramBuildInfo(program, device, PROGRAM_BUILD_LOG, c_size_t(0), None, byref(size))
log = ctypes.create_string_buffer(size.value + 1)
cl.clGetProgramBuildInfo(program, device, PROGRAM_BUILD_LOG, size, log, None)
print(log.value.decode(errors="replace"))
sys.exit(f"clBuildProgram failed with {status}" if status else 0)
