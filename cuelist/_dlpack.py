"""DLPack, both ways.

NumPy makes the capsules that we export, so their destructors are native code. It never reads the
memory, so we hand it any address as unsigned integers, then correct the device and the type.
"""

import ctypes
from typing import Any, NamedTuple

import numpy as np

from cuelist.engine import dtypes
from cuelist.engine.dtypes import Array, DType
from cuelist.engine.errors import ArgumentError, DTypeError
from cuelist.engine.host_memory import array_at
from cuelist.engine.layout import Layout, contiguous, row_major_strides
from cuelist.engine.runtime import Runtime
from cuelist.engine.storage import View
from cuelist.engine.transfer import submit_for
from cuelist.ops.checks import check_rank

CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13
HOST = (CPU, 0)
VERSION = (1, 0)
READ_ONLY_FLAG = 1
TYPE_CODES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Offer(NamedTuple):
    """Another library's tensor. The layout's offset is its address.

    The capsule stays marked as unused while we hold it, so the producer's own destructor releases
    the tensor, once, when we let go.
    """

    capsule: object
    layout: Layout
    writable: bool


def export(view: View, stream: int | None, max_version: tuple[int, int] | None) -> object:
    runtime = view.runtime
    address = submit_for(view, "export a matrix")
    with runtime.lock:
        is_ordered = runtime.device.hand_over(stream)
    if not is_ordered:
        runtime.timeline.wait(runtime.timeline.end(), report_all=True)
    array = array_at(address, view.layout, runtime.sharing.lend(view), writable=view.writable)
    return export_array(array, runtime.device.dlpack_device, max_version)


def export_array(
    array: Array, device: tuple[int, int], max_version: tuple[int, int] | None
) -> object:
    capsule = array.view(f"u{array.itemsize}").__dlpack__(max_version=max_version)
    tensor, _ = _open(capsule)
    tensor.device_type, tensor.device_id = device
    family = array.dtype.name.rstrip("0123456789")
    tensor.code = next(code for code, name in TYPE_CODES.items() if name == family)
    return capsule


def share(source: Any, runtime: Runtime) -> View:
    if not hasattr(source, "__dlpack__"):
        raise DTypeError(f"from_dlpack needs __dlpack__, which {type(source)} lacks. Use asarray.")
    runtime.require_usable()
    device = runtime.device
    if _place(source) != device.dlpack_device:
        kind, number = _place(source)
        where = {CPU: "cpu", CUDA: f"cuda:{number}"}.get(kind, f"DLPack device {kind}")
        raise ArgumentError(
            f"Memory on {where} cannot be shared with an engine on {device.label}. "
            "cl.asarray copies it."
        )
    capsule, layout, writable = _request(source, stream=device.dlpack_stream)
    if layout.size == 0:
        return runtime.new_view(contiguous(layout.dtype, layout.shape))
    if layout.offset % layout.dtype.itemsize:
        raise ArgumentError("This memory is not aligned to its type. cl.asarray copies it.")
    return runtime.sharing.adopt(layout, capsule, writable=writable and not _repeats_itself(layout))


def is_on_device(source: Any, runtime: Runtime) -> bool:
    return hasattr(source, "__dlpack_device__") and _place(source) == runtime.device.dlpack_device


def host_array(source: Any) -> Array:
    """The values of another library's tensor, wherever it lives."""
    if getattr(source, "requires_grad", False):
        source = source.detach()
    if _place(source) == HOST:
        offer = _request(source)
    elif hasattr(source, "cpu"):
        offer = _request(source.cpu())
    else:
        return np.asarray(source.get() if hasattr(source, "get") else source)
    if offer.layout.size == 0:
        return np.empty(offer.layout.shape, offer.layout.dtype)
    return array_at(offer.layout.offset, offer.layout, offer.capsule, writable=False)


def _place(source: Any) -> tuple[int, int]:
    kind, number = map(int, source.__dlpack_device__())
    if kind in (CPU, CUDA_HOST):
        return HOST
    return CUDA if kind == CUDA_MANAGED else kind, number


def _request(source: Any, stream: int | None = None) -> Offer:
    if getattr(source, "is_neg", bool)():
        raise ArgumentError("DLPack drops the sign of a lazily negated tensor. Use .resolve_neg().")
    try:
        try:
            capsule = source.__dlpack__(stream=stream, max_version=VERSION)
        except TypeError:  # a producer from before DLPack 1.0
            capsule = source.__dlpack__(stream=stream)
    except BufferError as error:
        raise RefusedExport(f"The {type(source).__name__} cannot be shared: {error}") from None
    tensor, writable = _open(capsule)
    shape = check_rank(tuple(tensor.shape[: tensor.ndim]))
    strides = tuple(tensor.strides[: tensor.ndim]) if tensor.strides else row_major_strides(shape)
    address = (tensor.data or 0) + tensor.byte_offset
    return Offer(capsule, Layout(_dtype_of(tensor), shape, strides, address), writable)


class RefusedExport(ArgumentError, BufferError):
    """The DLPack protocol asks for a BufferError."""


def _open(capsule: object) -> tuple[_Tensor, bool]:
    name = _capsule_name(capsule)
    address = _capsule_pointer(capsule, name)
    if name == b"dltensor":
        return _Tensor.from_address(address), True
    managed = _VersionedTensor.from_address(address)
    if name != b"dltensor_versioned" or managed.major != VERSION[0]:
        raise RefusedExport(f"cuelist reads unused capsules of DLPack 1.x; got {name!r}.")
    return managed.tensor, not managed.flags & READ_ONLY_FLAG


def _dtype_of(tensor: _Tensor) -> DType:
    family = TYPE_CODES.get(tensor.code, "float")
    name = "bool" if family == "bool" else f"{family}{tensor.bits}"
    if tensor.lanes != 1 or name not in [dtype.name for dtype in dtypes.ALL]:
        raise dtypes.unsupported(name if tensor.lanes == 1 else f"{name}x{tensor.lanes}")
    return dtypes.resolve(name)


def _repeats_itself(layout: Layout) -> bool:
    """Whether two elements may be one in memory, so that parallel writes would race."""
    reach = 0
    squeezed = layout.squeeze()
    for stride, extent in sorted(zip(map(abs, squeezed.strides), squeezed.shape, strict=True)):
        if stride <= reach:
            return True
        reach += stride * (extent - 1)
    return False
