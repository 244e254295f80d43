"""Checks and records a launch of a user's own kernel."""

import operator
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from cuelist.engine.errors import ArgumentError, DTypeError
from cuelist.engine.ir.launch import (
    Dim3,
)
from cuelist.engine.ir.operation import make_step
from cuelist.engine.runtime.runtime import Runtime, View
from cuelist.ops.checks import check_writable, integers
from cuelist.ops.custom.operation import Definition, UserLaunch
from cuelist.ops.custom.signature import Parameter
from cuelist.ops.elementwise.record import Operand
from cuelist.ops.promotion import scalar_word

MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_BLOCK = (1024, 1024, 64)


def launch(
    runtime: Runtime,
    kernel: Definition,
    grid: Any,
    block: Any,
    arguments: Sequence[Operand],
    shared_bytes: int,
) -> None:
    name = kernel.source.name
    if len(arguments) != len(kernel.parameters):
        raise ArgumentError(
            f"{name}({', '.join(parameter.text for parameter in kernel.parameters)}) takes "
            f"{len(kernel.parameters)} arguments; got {len(arguments)}."
        )
    reads, writes, scalars = [], [], []
    for parameter, argument in zip(kernel.parameters, arguments, strict=True):
        where = f"'{parameter.text}' of {name}"
        if not parameter.is_pointer:
            scalars.append(_scalar(parameter, argument, where))
            continue
        reads.append(view := _pointer(parameter, argument, where))
        if not parameter.is_const:
            check_writable(view)
            writes.append(view)
    operation = UserLaunch(
        kernel, _dim3(grid, "grid", MAX_GRID), _dim3(block, "block", MAX_BLOCK), shared_bytes
    )
    _check_device(runtime, operation)
    layouts = [tuple([view.layout for view in views]) for views in (reads, writes)]
    step = make_step(operation, layouts[0], layouts[1], len(scalars))
    runtime.record(step, (*reads, *writes), b"".join(scalars))


def _dim3(requested: Any, what: str, limits: Dim3) -> Dim3:
    sizes = integers(requested, f"The {what}")
    if not 1 <= len(sizes) <= 3 or not all(
        1 <= n <= m for n, m in zip(sizes, limits, strict=False)
    ):
        raise ArgumentError(f"A {what} has 1 to 3 sizes, from 1 up to {limits}; got {sizes}.")
    x, y, z = (*sizes, 1, 1)[:3]
    return x, y, z


def _pointer(parameter: Parameter, argument: Operand, where: str) -> View:
    if not isinstance(argument, View):
        raise DTypeError(f"{where} takes a matrix; got the number {argument!r}.")
    layout = argument.layout
    if not parameter.takes(layout.dtype):
        advice = " Declare it as float2* or double2*." if layout.dtype.kind == "c" else ""
        raise DTypeError(
            f"{where} takes {parameter.type_name}; got a matrix of {layout.dtype}.{advice}"
        )
    if (layout.size and not layout.is_contiguous) or layout.offset % parameter.alignment:
        raise ArgumentError(
            f"{where} is a bare pointer, so its matrix must be contiguous and aligned; got a view "
            f"of shape {layout.shape} with strides {layout.strides}. Pass a .copy()."
        )
    return argument


def _scalar(parameter: Parameter, argument: Operand, where: str) -> bytes:
    if isinstance(argument, View):
        raise DTypeError(f"{where} takes a number; got a matrix. Declare it as a pointer.")
    if isinstance(argument, complex):
        raise DTypeError(
            f"{where} takes a real number; got {argument!r}. Pass each part by itself."
        )
    if isinstance(argument, float) and "float" not in parameter.type_name:
        raise DTypeError(f"{where} takes {parameter.type_name}; got the float {argument!r}.")
    return scalar_word(argument, np.dtype(parameter.type_name))


def _check_device(runtime: Runtime, call: UserLaunch) -> None:
    runtime.require_usable()
    name = call.kernel.source.name
    most_threads, most_bytes = runtime.device.kernel_limits(call.kernel.source)
    if prod(call.block) > most_threads:
        raise ArgumentError(
            f"A block of {name} has at most {most_threads} threads; "
            f"{call.block} has {prod(call.block)}."
        )
    shared_bytes = call.shared_bytes
    if (
        not hasattr(shared_bytes, "__index__")
        or not 0 <= operator.index(shared_bytes) <= most_bytes
    ):
        raise ArgumentError(f"shared_bytes is from 0 to {most_bytes}; got {shared_bytes!r}.")
    if not runtime.device.runs_cuda_source and call.kernel.reference is None:
        raise ArgumentError(f"The CPU cannot run {name}. Give cl.Kernel a reference= function.")
