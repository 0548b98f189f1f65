"""Where the bytes of a tensor, an array or a buffer lie. Neither torch nor numpy is imported."""

import ctypes
import math
import sys
from collections.abc import Iterable
from ctypes import POINTER, c_int, c_ssize_t, c_void_p
from typing import Any, NamedTuple


class Span(NamedTuple):
    """From the lowest byte of any element to the highest."""

    address: int
    size: int
    memory: str | None = None  # Where the object knows better than the kernel.


class View(ctypes.Structure):
    """Py_buffer"""

    _fields_ = (
        ("buf", c_void_p),
        ("obj", c_void_p),
        ("len", c_ssize_t),
        ("itemsize", c_ssize_t),
        ("readonly", c_int),
        ("ndim", c_int),
        ("format", c_void_p),
        ("shape", POINTER(c_ssize_t)),
        ("strides", POINTER(c_ssize_t)),
        ("suboffsets", c_void_p),
        ("internal", c_void_p),
    )


def _strided(address: int, item: int, shape: Iterable[int], strides: Iterable[int] | None) -> Span:
    sizes = list(shape)
    if not address or 0 in sizes:
        raise ValueError("it has no bytes in memory")
    if strides is None:
        return Span(address, item * math.prod(sizes))
    reaches = [(size - 1) * stride for size, stride in zip(sizes, strides, strict=True)]
    return Span(address + sum(reach for reach in reaches if reach < 0), item + sum(map(abs, reaches)))


def _of_torch(torch: Any, value: Any) -> Span:
    if value.device.type == "meta" or getattr(value, "layout", torch.strided) != torch.strided:
        raise ValueError("a meta or sparse tensor has no bytes of its own")
    if isinstance(value, torch.Tensor):
        item = value.element_size()
        span = _strided(value.data_ptr(), item, value.shape, [stride * item for stride in value.stride()])
    else:
        span = _strided(value.data_ptr(), 1, [value.nbytes()], None)
    if value.device.type != "cpu":
        return span._replace(memory="device")
    # Asking any sooner would start CUDA.
    return span._replace(memory="pinned") if torch.cuda.is_initialized() and value.is_pinned() else span


def _of_interface(interface: dict[str, Any], item: int | None) -> Span:
    size = item or int(interface["typestr"][2:].partition("[")[0])
    return _strided(interface["data"][0], size, interface["shape"], interface.get("strides"))


def _of_buffer(value: object) -> Span:
    with_strides = 0x18
    get = ctypes.PYFUNCTYPE(c_int, ctypes.py_object, POINTER(View), c_int)(("PyObject_GetBuffer", ctypes.pythonapi))
    release = ctypes.PYFUNCTYPE(None, POINTER(View))(("PyBuffer_Release", ctypes.pythonapi))
    view = View()
    try:
        get(ctypes.py_object(value), view, with_strides)
    except TypeError:
        raise TypeError(f"expected a tensor, an array, a buffer or an address, not {type(value).__name__}") from None
    try:
        strides = view.strides[: view.ndim] if view.strides else None
        return _strided(view.buf, view.itemsize, view.shape[: view.ndim], strides)
    finally:
        release(view)


def span_of(value: Any) -> Span:
    """An address has a size of zero."""
    if isinstance(value, int) and not isinstance(value, bool):
        if not 0 <= value < 2**64:
            raise ValueError(f"{value} is no address")
        return Span(value, 0)
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor | torch.UntypedStorage):
        return _of_torch(torch, value)
    if interface := getattr(value, "__cuda_array_interface__", None):
        return _of_interface(interface, None)._replace(memory="device")
    interface = getattr(value, "__array_interface__", None)
    if interface and isinstance(interface.get("data"), tuple):
        return _of_interface(interface, getattr(value, "itemsize", None))
    return _of_buffer(value)
