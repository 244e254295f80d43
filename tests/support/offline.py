"""Lowers programs for GPUs that this machine need not have."""

from math import prod

import cuelist as cl
from cuelist.engine.ir.launch import KernelCall, TensorMap
from cuelist.engine.ir.program import Program
from cuelist.engine.ir.target import Target
from cuelist.engine.passes.pipeline import make_schedule
from cuelist.engine.runtime.binding import encode, rebase, still_wanted

T4 = Target(75, 40, 64 * 1024)
A100 = Target(80, 108, 163 * 1024)
H100 = Target(90, 132, 227 * 1024)
RTX_5090 = Target(120, 170, 99 * 1024)
TARGETS = (T4, A100, H100, RTX_5090)
MAX_GRID, MAX_BLOCK, MAX_PARAMETER_BYTES = (2**31 - 1, 65535, 65535), (1024, 1024, 64), 32764


def schedule_on(engine, target, function):
    """The schedule of what `function` records on `engine`. Nothing runs."""
    with engine._runtime.record_apart("only lowered") as recording:
        results = function()  # noqa: F841 (held, so that it is not dead work)
    code, buffers, _ = encode(recording.entries)
    program, _ = rebase(Program(code, still_wanted(buffers)), ())
    return make_schedule(program, target)


def launches_on(engine, target, function):
    return schedule_on(engine, target, function).launches


def schedule_for(target, function, *operands):
    """The schedule of `function` on matrices of these (shape, dtype). Nothing is allocated."""
    with cl.Engine("cpu") as engine:
        engine._runtime.device.capacity = 2**50
        matrices = [cl.empty(shape, dtype) for shape, dtype in operands]
        return schedule_on(engine, target, lambda: function(*matrices))


def launches_for(target, function, *operands):
    return schedule_for(target, function, *operands).launches


def sources_for(target, function, *operands):
    launches = launches_for(target, function, *operands)
    return [launch.work.source for launch in launches if isinstance(launch.work, KernelCall)]


def assert_fits(call, target):
    """The limits that the driver holds a launch to."""
    assert all(1 <= n <= most for n, most in zip(call.grid, MAX_GRID, strict=True)), call.grid
    assert all(1 <= n <= most for n, most in zip(call.block, MAX_BLOCK, strict=True)), call.block
    assert prod(call.block) <= 1024 and 0 <= call.shared_bytes <= target.shared_bytes
    words = [word for parameter in call.parameters for word in parameter]
    assert sum(128 if isinstance(word, TensorMap) else 8 for word in words) <= MAX_PARAMETER_BYTES
