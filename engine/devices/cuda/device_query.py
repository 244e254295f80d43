"""What this machine has, for `cuelist info` and for benchmark records."""

from typing import NamedTuple

from cuda.bindings import driver as cu

from cuelist.engine.devices.cuda import compiler, driver
from cuelist.engine.errors import DeviceError


class Gpu(NamedTuple):
    label: str
    name: str
    capability: str
    sm_count: int
    memory_bytes: int
    fault: str = ""


def driver_version() -> str | None:
    """The newest CUDA that the driver supports."""
    try:
        return driver.format_version(cu.cuDriverGetVersion()[1])
    except RuntimeError:
        return None


def nvrtc_version() -> str | None:
    try:
        return ".".join(map(str, compiler.version()))
    except DeviceError:
        return None


def gpus() -> list[Gpu]:
    found = []
    for ordinal in range(driver.start()):
        name, target, memory_bytes = driver.describe_gpu(ordinal)
        capability = ".".join(map(str, divmod(target.capability, 10)))
        fault = compiler.why_unsupported(target.capability)
        found.append(Gpu(f"cuda:{ordinal}", name, capability, target.sm_count, memory_bytes, fault))
    return found
