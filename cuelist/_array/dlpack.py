"""Exports matrices to other libraries, and imports their tensors, through DLPack.

NumPy makes the capsules that we export, so that their destructors are native code. NumPy never
reads the memory, so we can hand it even a GPU address, as an array of a type that it knows. We
then correct the device and the type in the capsule that it returns.
"""

import ctypes
import re
from typing import Any, NamedTuple

import numpy as np

from cuelist.engine import dtypes
from cuelist.engine.devices import foreign_capture
from cuelist.engine.devices.host_memory import array_at
from cuelist.engine.dtypes import Array, DType
from cuelist.engine.errors import ArgumentError, DTypeError, StateError
from cuelist.engine.layout import Layout, contiguous, row_major_strides
from cuelist.engine.runtime.runtime import Runtime, View
from cuelist.engine.runtime.transfer import submit_for
from cuelist.ops.checks import check_rank, check_view_size

CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13
HOST = (CPU, 0)
VERSION = (1, 0)
READ_ONLY_FLAG, COPIED_FLAG = 1, 2
TYPE_CODES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
FLOAT8_FORMATS = (
    "e3m4",
    "e4m3",
    "e4m3b11fnuz",
    "e4m3fn",
    "e4m3fnuz",
    "e5m2",
    "e5m2fnuz",
    "e8m0fnu",
)
FLOAT8_CODES = {code: f"float8_{name}" for code, name in enumerate(FLOAT8_FORMATS, 7)}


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


def check_strides(view: View, consumer: str) -> None:
    """Refuses to export negative strides to PyTorch, which would abort the process.

    `consumer` is the name of the module that asks for the export.
    """
    if consumer.startswith("torch.") and min(view.layout.strides, default=0) < 0:
        raise RefusedExport("PyTorch cannot share a reversed view. Export x.copy() instead.")


def export(
    view: View, stream: int | None, max_version: tuple[int, int] | None, *, is_copy: bool
) -> object:
    """Submits pending work and returns a capsule, with the consumer's `stream` ordered after it."""
    runtime = view.runtime
    address = submit_for(view, "export a matrix")
    with runtime.lock:
        is_ordered = runtime.device.hand_over(stream)
    if not is_ordered:
        runtime.timeline.wait(runtime.timeline.new_event(), report_all=True)
    array = array_at(address, view.layout, runtime.export_memory(view), writable=view.writable)
    return export_array(array, runtime.device.dlpack_device, max_version, is_copy=is_copy)


def export_array(
    array: Array, device: tuple[int, int], max_version: tuple[int, int] | None, *, is_copy: bool
) -> object:
    if not array.flags.writeable and (max_version is None or max_version[0] < VERSION[0]):
        raise RefusedExport(
            "This matrix is read-only, and the consumer's DLPack is too old to be told so. "
            "Export a .copy() of it."
        )
    plain = array if array.dtype.kind == "c" else array.view(f"u{array.itemsize}")
    capsule = plain.__dlpack__(max_version=max_version)
    tensor, managed = _open(capsule)
    tensor.device_type, tensor.device_id = device
    if array.size == 0:
        tensor.data = None
    if managed and is_copy:
        managed.flags |= COPIED_FLAG
    family = array.dtype.name.rstrip("0123456789")
    tensor.code = next(code for code, name in TYPE_CODES.items() if name == family)
    return capsule


def check_unmasked(value: Any) -> None:
    if isinstance(value, np.ndarray) and np.any(getattr(value, "mask", False)):
        raise ArgumentError("A matrix has no mask. Fill the masked entries first, with .filled().")


def check_tensor(source: Any) -> None:
    if not hasattr(source, "__dlpack__"):
        raise NotATensor(f"from_dlpack needs __dlpack__, which {type(source)} lacks. Use asarray.")


def share(source: Any, runtime: Runtime) -> View:
    """Returns a view of the memory of a tensor that is on the engine's device."""
    check_tensor(source)
    check_unmasked(source)
    runtime.require_usable()
    device = runtime.device
    if place_of(source) != device.dlpack_device:
        kind, number = place_of(source)
        where = {CPU: "cpu", CUDA: f"cuda:{number}"}.get(kind, f"DLPack device {kind}")
        raise ArgumentError(
            f"Memory on {where} cannot be shared with an engine on {device.label}. "
            "cl.asarray copies it."
        )
    if device.dlpack_stream is not None and foreign_capture.is_under_way():
        # The producer would make our stream wait for its own, and so pull it into the capture.
        raise StateError(
            "Cannot import a tensor while its library captures a CUDA graph. "
            "Import it before the capture."
        )
    with device.current():
        capsule, layout, writable = request(source, stream=device.dlpack_stream)
    if layout.dtype not in dtypes.ALL:
        raise lacking(layout.dtype.name, source)
    if layout.size == 0:
        return runtime.new_view(contiguous(layout.dtype, layout.shape))
    if layout.offset % layout.dtype.itemsize:
        raise ArgumentError("This memory is not aligned to its type. cl.asarray copies it.")
    # JAX's arrays never change, but the DLPack that it speaks has no flag to say so.
    writable = writable and _library(source) not in ("jax", "jaxlib") and not layout.repeats_itself
    return runtime.import_memory(layout, capsule, writable=writable)


def share_on_gpu(source: Any, runtime: Runtime) -> View | None:
    """Shares a tensor that is on the engine's GPU, or returns None if that is not possible.

    The caller then copies by way of the host, which can cast the type, or explain what is wrong.
    """
    if runtime.device.dlpack_device == HOST or runtime.recording:
        return None
    try:
        return share(_plain(source), runtime)
    except (ArgumentError, BufferError, DTypeError):
        return None


def host_array(source: Any) -> Array:
    """The values of another library's tensor, wherever it lives."""
    if _is_pytorch(source):
        source = _plain(source).cpu()  # its __array__ lacks bfloat16
    elif _library(source) == "cupy":
        return np.asarray(source.get())
    elif hasattr(source, "__array__"):
        return np.asarray(source)
    offer = request(source) if place_of(source) == HOST else request(source, dl_device=HOST)
    if offer.layout.size == 0:
        return np.empty(offer.layout.shape, offer.layout.dtype)
    return array_at(offer.layout.offset, offer.layout, offer.capsule, writable=False)


def lacking(name: str, source: Any) -> DTypeError:
    """Makes the error for an unsupported type, with the cast spelt as in the tensor's library."""
    message = str(dtypes.unsupported(name))
    if _is_pytorch(source):
        message = re.sub(r"astype\('(\w+)'\)", r"to(torch.\1)", message)
    return DTypeError(message)


def _library(source: Any) -> str:
    return type(source).__module__.partition(".")[0]


def _is_pytorch(source: Any) -> bool:
    return hasattr(source, "resolve_neg")


def _plain(source: Any) -> Any:
    """Removes from a PyTorch tensor what DLPack cannot carry: gradients and lazy sign changes."""
    return source.detach().resolve_conj().resolve_neg() if _is_pytorch(source) else source


def place_of(source: Any) -> tuple[int, int]:
    """Returns a tensor's DLPack device. Pinned memory counts as the CPU's, managed as the GPU's."""
    kind, number = map(int, source.__dlpack_device__())
    if kind in (CPU, CUDA_HOST):
        return HOST
    return CUDA if kind == CUDA_MANAGED else kind, number


def request(source: Any, **options: Any) -> Offer:
    """Asks a tensor for its capsule, and reads the layout from that."""
    if _is_pytorch(source) and source.is_neg():
        raise ArgumentError("DLPack drops the sign of a lazily negated tensor. Use .resolve_neg().")
    if _is_pytorch(source) and source.is_conj():
        raise ArgumentError("DLPack cannot carry a lazily conjugated tensor. Use .resolve_conj().")
    try:
        try:
            capsule = source.__dlpack__(max_version=VERSION, **options)
        except TypeError:  # a producer from before DLPack 1.0
            capsule = source.__dlpack__(**options)
    except BufferError as error:
        raise RefusedExport(f"The {type(source).__name__} cannot be shared: {error}") from None
    tensor, managed = _open(capsule)
    writable = not (managed and managed.flags & READ_ONLY_FLAG)
    shape = check_view_size(check_rank(tuple(tensor.shape[: tensor.ndim])))
    strides = tuple(tensor.strides[: tensor.ndim]) if tensor.strides else row_major_strides(shape)
    address = (tensor.data or 0) + tensor.byte_offset
    return Offer(capsule, Layout(_dtype_of(tensor, source), shape, strides, address), writable)


class NotATensor(DTypeError, AttributeError):
    """An object has no `__dlpack__`. NumPy and the array API standard raise an AttributeError."""


class RefusedExport(ArgumentError, BufferError):
    """Memory cannot be shared. The DLPack protocol asks for a BufferError."""


def _open(capsule: object) -> tuple[_Tensor, _VersionedTensor | None]:
    name = _capsule_name(capsule)
    address = _capsule_pointer(capsule, name)
    if name == b"dltensor":
        return _Tensor.from_address(address), None
    managed = _VersionedTensor.from_address(address)
    if name != b"dltensor_versioned" or managed.major != VERSION[0]:
        raise RefusedExport(f"cuelist reads unused capsules of DLPack 1.x; got {name!r}.")
    return managed.tensor, managed


def _dtype_of(tensor: _Tensor, source: Any) -> DType:
    """Returns the tensor's type. It may be one that we lack, since `asarray` can still cast it."""
    family = TYPE_CODES.get(tensor.code, f"DLPack code {tensor.code} of width ")
    name = FLOAT8_CODES.get(tensor.code, f"{family}{tensor.bits}").replace("bool8", "bool")
    if tensor.lanes != 1 or name not in np.sctypeDict:
        raise lacking(name if tensor.lanes == 1 else f"{name}x{tensor.lanes}", source)
    return np.dtype(name)
