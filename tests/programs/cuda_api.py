"""The CUDA driver through ctypes, so that one program runs on the fake and on a GPU.

CUDA_ROUTE says how functions are found: by `dlsym`, through the `resolver`, or as its `per_thread` forms.
"""

import ctypes
import os
import struct
from ctypes import byref, c_uint64

MIB = 1 << 20
# The versions at which the resolver gives these symbols, where that is not the newest.
VERSIONS = {"cuCtxCreate_v2": 3020, "cuMemcpyBatchAsync": 12080, "cuMemcpy3DBatchAsync": 12080}
PTX = b""".version 7.0
.target sm_75
.address_size 64
.visible .entry bump(
  .param .u64 target,
  .param .u32 count,
  .param .align 8 .b8 others[16]
) {
  .reg .u64 %address;
  .reg .u32 %word;
  ld.param.u64 %address, [target];
  ld.u32 %word, [%address];
  add.u32 %word, %word, 1;
  st.u32 [%address], %word;
  ret;
}
"""


class CudaError(Exception):
    pass


calls = []


def check(result, function, _arguments):
    calls.append(f"{function.symbol} {result}")
    if result:
        raise CudaError(result, function.symbol)


class Driver:
    """Its attributes are ctypes functions, so that the innermost frame of a call is its caller's."""

    def __getattr__(self, name):
        library, symbol = ctypes.CDLL("libcuda.so.1"), "cu" + name
        route = os.environ.get("CUDA_ROUTE", "dlsym")
        if route == "dlsym":
            function = library[symbol]
        else:
            address, flags = c_uint64(), c_uint64(2 if route == "per_thread" else 0)
            version = VERSIONS.get(symbol, 2000 if symbol == "cuCtxSynchronize" else self.version)
            library.cuGetProcAddress_v2(symbol.split("_")[0].encode(), byref(address), version, flags, None)
            function = library._FuncPtr(address.value)
        function.symbol, function.errcheck = symbol, check
        setattr(self, name, function)
        return function

    @property
    def version(self):
        version = ctypes.c_int()
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(byref(version))
        return version.value

    @property
    def is_fake(self):
        return hasattr(ctypes.CDLL("libcuda.so.1"), "fake_set_tracer")


cu = Driver()


def made(function, *arguments):
    """The handle or address that a function gives through its first parameter."""
    result = c_uint64()
    function(byref(result), *arguments)
    return result


def start(device=0):
    cu.Init(0)
    context = made(cu.DevicePrimaryCtxRetain, device)
    cu.CtxSetCurrent(context)
    return context


def words(*values):
    """A structure or an array of 64-bit fields."""
    return (c_uint64 * len(values))(*(getattr(value, "value", value) for value in values))


def packed(layout, *values):
    return ctypes.create_string_buffer(struct.pack(layout, *values), 128)


def at(address, offset):
    return c_uint64(address.value + offset)


def address_of(buffer):
    return c_uint64(ctypes.addressof((ctypes.c_char * len(buffer)).from_buffer(buffer)))


def noise(size):
    with open("/dev/urandom", "rb") as source:
        source.readinto(buffer := bytearray(size))
    return buffer


def filled(size):
    """Device memory with random bytes in it."""
    block, source = made(cu.MemAlloc_v2, size), noise(size)
    cu.MemcpyHtoD_v2(block, address_of(source), size)
    return block


def load_kernel():
    return made(cu.ModuleGetFunction, made(cu.ModuleLoadData, PTX), b"bump")


def bump(kernel, target, stream=None, count=1, other=0):
    """Adds one to the first word of the target. `other` travels inside a structure."""
    arguments = [target, ctypes.c_uint32(count), words(0, other)]
    cu.LaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, words(*map(ctypes.addressof, arguments)), None)


def finish_capture(stream):
    graph = c_uint64()
    cu.StreamEndCapture(stream, byref(graph))
    executable = made(cu.GraphInstantiateWithFlags, graph, 0)
    cu.GraphDestroy(graph)
    return executable
