"""Stands in for nvmath's bindings of cuFFT. It checks the documented rules, and computes in NumPy.

It knows only what the real library is told: the plan's numbers, and bare addresses. So a wrong
stride, distance or embedding gives wrong values here as it would on a GPU.
"""

import ctypes
import sys
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec, module_from_spec
from itertools import count
from math import prod
from types import SimpleNamespace

import numpy as np
import pytest

TYPES = {0x2A: "fF", 0x2C: "Ff", 0x29: "FF", 0x6A: "dD", 0x6C: "Dd", 0x69: "DD"}
ALLOC_FAILED, EXEC_FAILED = 2, 6

plans = {}  # those that exist, by handle
_handles = count(1)
# Tests with a stand-in driver replace this, since their addresses are not memory.
queue = lambda stream, job, handle: job()  # noqa: E731


class cuFFTError(Exception):  # noqa: N801
    def __init__(self, status):
        super().__init__(f"status {status}")
        self.status = status


@dataclass
class Plan:
    allocates: bool = True
    stream: int = 0
    work_area: int = 0
    work_bytes: int = 0
    lengths: tuple = ()
    sides: tuple = ()  # the type, shape and strides of the operand, and of the result


def as_nvmath():
    """The entry for `sys.modules` that puts this module in the place of the bindings."""
    return {"nvmath.bindings": SimpleNamespace(cufft=sys.modules[__name__])}


@cache
def plan_class():
    """A copy of our `CufftPlan` that calls this module, even where nvmath is installed."""
    spec = find_spec("cuelist.engine.devices.cuda.cufft")
    module = module_from_spec(spec)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, *as_nvmath().popitem())
        spec.loader.exec_module(module)
    return module.CufftPlan


def create():
    plans[handle := next(_handles)] = Plan()
    return handle


def destroy(handle):
    del plans[handle]


def set_auto_allocation(handle, allocates):
    plans[handle].allocates = bool(allocates)


def set_stream(handle, stream):
    plans[handle].stream = stream


def set_work_area(handle, address):
    assert address and address % 256 == 0
    plans[handle].work_area = address


def make_plan_many64(
    handle, rank, n, inembed, istride, idist, onembed, ostride, odist, kind, batch
):
    plan, (source, result) = plans[handle], map(np.dtype, TYPES[kind])
    assert not plan.allocates and not plan.lengths
    assert 1 <= rank == len(n) <= 3 and min(n) > 1 and batch > 0
    assert bool(inembed) == bool(onembed), "one null pointer makes both layouts basic"
    half = [*n[:-1], n[-1] // 2 + 1]
    plan.lengths = tuple(n)
    plan.sides = (
        _side(source, half if result.kind == "f" else n, inembed, istride, idist, batch),
        _side(result, half if source.kind == "f" else n, onembed, ostride, odist, batch),
    )
    # The real library needs none for many plans, so tests must see both cases.
    plan.work_bytes = 16 * batch * prod(n) * (n[-1] % 4 > 0)
    return plan.work_bytes


def _side(dtype, shape, embed, stride, distance, batch):
    if not embed:
        embed, stride, distance = shape, 1, prod(shape)
    assert stride > 0 and distance > 0
    assert all(room >= size for room, size in zip(embed, shape, strict=True))
    strides = [distance, *[stride * prod(embed[axis + 1 :]) for axis in range(len(shape))]]
    return dtype, (batch, *shape), [step * dtype.itemsize for step in strides]


def xt_exec(handle, source, result, direction):
    plan = Plan(**vars(plans[handle]))  # later changes must not reach work that is queued
    alignment = max(dtype.itemsize for dtype, *_ in plan.sides)
    assert source % alignment == result % alignment == 0 and direction in (-1, 1)
    assert source != result or plan.sides[0] == plan.sides[1], "in place, the layouts must agree"
    assert plan.stream and (plan.work_area or not plan.work_bytes)
    queue(plan.stream, lambda: _transform(plan, source, result, direction), handle)


def _transform(plan, source_address, result_address, direction):
    source, result = map(_array_at, (source_address, result_address), plan.sides)
    assert source_address == result_address or not np.shares_memory(source, result)
    ctypes.memset(plan.work_area, 0xFF, plan.work_bytes)
    axes, values = range(1, source.ndim), source.astype(complex)
    if result.dtype.kind == "f":
        _check_hermitian(values, plan.lengths)
        source[...] = np.nan
        result[...] = np.fft.irfftn(values, plan.lengths, axes, "forward")
    elif source.dtype.kind == "f":
        result[...] = np.fft.rfftn(values.real, axes=axes)
    elif direction == 1:
        result[...] = np.fft.ifftn(values, axes=axes, norm="forward")
    else:
        result[...] = np.fft.fftn(values, axes=axes)


def _check_hermitian(spectra, lengths):
    edges = spectra[..., [0, -1] if lengths[-1] % 2 == 0 else [0]]
    opposites = edges
    for axis in range(1, spectra.ndim - 1):
        opposites = np.roll(np.flip(opposites, axis), 1, axis)
    assert np.array_equal(edges, opposites.conj(), equal_nan=True), "the result is undefined"


def _array_at(address, side):
    dtype, shape, strides = side
    nbytes = sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
    memory = (ctypes.c_char * (nbytes + dtype.itemsize)).from_address(address)
    return np.ndarray(shape, dtype, memory, 0, strides)
