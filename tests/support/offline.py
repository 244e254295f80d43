"""Lowers programs for GPUs that this machine need not have."""

import cuelist as cl
from cuelist.engine.ir.launch import KernelCall
from cuelist.engine.ir.program import Program, encode, still_wanted
from cuelist.engine.ir.target import Target
from cuelist.engine.passes.pipeline import make_schedule

T4 = Target(75, 40, 64 * 1024)
A100 = Target(80, 108, 163 * 1024)
H100 = Target(90, 132, 227 * 1024)
RTX_5090 = Target(120, 170, 99 * 1024)
TARGETS = (T4, A100, H100, RTX_5090)


def launches_on(engine, target, function):
    """The launches of what `function` records on `engine`. Nothing runs."""
    with engine._runtime.record_apart("only lowered") as recording:
        results = function()  # noqa: F841 (held, so that it is not dead work)
    code, buffers, _ = encode(recording.entries)
    return make_schedule(Program(code, still_wanted(buffers)), target).launches


def launches_for(target, function, *operands):
    """The launches of `function` on matrices of these (shape, dtype). Nothing is allocated."""
    with cl.Engine("cpu") as engine:
        matrices = [cl.empty(shape, dtype) for shape, dtype in operands]
        return launches_on(engine, target, lambda: function(*matrices))


def sources_for(target, function, *operands):
    launches = launches_for(target, function, *operands)
    return [launch.work.source for launch in launches if isinstance(launch.work, KernelCall)]
