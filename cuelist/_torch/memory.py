"""Gets memory for a segment's results and temporaries, at little cost to the host."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import torch
from torch._C._dynamo import guards

from cuelist.engine.devices.interface import Device
from cuelist.engine.layout import Shape

SHARED_SCRATCH_BYTES, MAX_STREAMS_WITH_SCRATCH = 4 << 20, 16

Allocator: TypeAlias = Callable[[Shape, Shape, Any], Any]  # from a shape, strides and a type

_shared_scratch: dict[tuple[Device, int], int | None] = {}


def allocator_on(device: str) -> Allocator:
    """Inductor's allocator takes half the time of the public one, but only on the current GPU."""
    place = _parsed(device)
    if place.index is None:
        return guards._empty_strided_cpu  # type: ignore[attr-defined, no-any-return, unused-ignore]
    if place.index == torch._C._cuda_getDevice():
        return guards._empty_strided_cuda  # type: ignore[attr-defined, no-any-return, unused-ignore]
    return lambda shape, steps, dtype: torch.empty_strided(shape, steps, dtype=dtype, device=place)


_parsed = cache(torch.device)


def shared_scratch(device: Device, stream: int, nbytes: int) -> int | None:
    """Returns the address of a block that all segments on this stream use in turn, if one will do.

    PyTorch would give a small block another address at almost every call. Every kernel would then
    need new arguments, and no graph could replay. The caller holds the runtime's lock.
    """
    if nbytes > SHARED_SCRATCH_BYTES:
        return None
    key = device, stream
    if key not in _shared_scratch and len(_shared_scratch) < MAX_STREAMS_WITH_SCRATCH:
        _shared_scratch[key] = device.allocate(SHARED_SCRATCH_BYTES)
    return _shared_scratch.get(key)
