"""Turns a device's name into a device."""

import os
import re
import warnings
from pathlib import Path

from cuelist.engine.devices.interface import Device
from cuelist.engine.errors import ArgumentError, DeviceError


def open_device(requested: str) -> Device:
    name, origin = _normalise(requested), ""
    if name == "auto":
        requested = os.environ.get("CUELIST_DEVICE", "")
        name, origin = _normalise(requested) or "auto", " in CUELIST_DEVICE"
    if name == "cpu":
        return _open_cpu()
    if name == "auto":
        return _first_gpu_or_cpu()
    if match := re.fullmatch(r"cuda(?::([0-9]{1,9}))?", name):
        return _open_gpu(int(match[1] or 0))
    raise ArgumentError(
        f"Unknown device {requested!r}{origin}. Use 'auto', 'cpu', 'cuda' or 'cuda:N'."
    )


def survey() -> dict[str, int]:
    """The devices that "auto" stands for, with the bytes of each: every GPU, or else the CPU."""
    first = open_device("auto")
    first.close()
    if first.label == "cpu" or re.search(r":\d", os.environ.get("CUELIST_DEVICE", "")):
        return {first.label: first.capacity}
    from cuelist.engine.devices.cuda.device_query import gpus

    return {gpu.label: gpu.memory_bytes for gpu in gpus() if not gpu.fault}


def gpu_is_present() -> bool:
    """Whether this process can see an NVIDIA card, whatever the state of its driver."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not hidden and (any(Path("/dev").glob("nvidia[0-9]*")) or _is_behind_wsl())


def _is_behind_wsl() -> bool:
    """There every GPU is /dev/dxg, and Windows lends the driver of an NVIDIA card."""
    return Path("/dev/dxg").exists() and any(Path("/usr/lib/wsl/lib").glob("libcuda.so*"))


def _normalise(name: object) -> str:
    return name.strip().lower() if isinstance(name, str) else repr(name)


def _open_cpu() -> Device:
    from cuelist.engine.devices.cpu.device import CpuDevice  # late, to keep our import quick

    return CpuDevice()


def _open_gpu(ordinal: int) -> Device:
    try:
        from cuelist.engine.devices.cuda.device import CudaDevice
    except ImportError as error:
        cause = f"The CUDA bindings cannot be imported ({error}). Install cuda-bindings."
        raise DeviceError(cause, "DEVICE_NOT_FOUND") from None
    return CudaDevice(ordinal)


def _first_gpu_or_cpu() -> Device:
    try:
        return _open_gpu(0)
    except DeviceError as error:
        if error.code != "DEVICE_NOT_FOUND" or gpu_is_present():
            message = f"The GPU cannot be used, so cuelist runs on the CPU. {error}"
            warnings.warn(message, RuntimeWarning, stacklevel=4)
        return _open_cpu()
