"""Show the devices, the driver, NVRTC and the kernel cache, or why no GPU can be used."""

import argparse
from collections.abc import Iterator

import cuelist as cl
from cuelist._tools.cli import provenance
from cuelist.engine import disk_cache


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """There are none."""


def run(arguments: argparse.Namespace) -> int:
    for label, value in _facts():
        print(f"{label:<14}{value}")
    return 0


def _facts() -> Iterator[tuple[str, object]]:
    yield "cuelist", cl.__version__
    with cl.Engine("cpu") as engine:
        yield engine.device, engine.device_name
    try:
        yield from _cuda_facts()
    except ImportError as error:
        yield "cuda", f"unusable: the bindings cannot be imported ({error}). Install cuda-bindings."
    yield "kernel cache", disk_cache.folder()


def _cuda_facts() -> Iterator[tuple[str, object]]:
    from cuelist.engine.devices.cuda import device_query

    try:
        for gpu in device_query.gpus():
            size = f"{gpu.sm_count} SMs, {gpu.memory_bytes / 2**30:.1f} GiB"
            yield gpu.label, f"{gpu.name}, compute capability {gpu.capability}, {size}"
            if gpu.fault:
                yield "", f"unusable: {gpu.fault}"
    except cl.DeviceError as error:
        yield "cuda", f"unusable: {error}"
    for label, version in zip(("driver", "NVRTC"), provenance.cuda_versions(), strict=True):
        yield label, version or "not found"
