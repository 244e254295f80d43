"""The engine's own one-thread kernels: they steer loops and fetch reports of bad indices."""

import ctypes
from typing import Any

from cuelist.engine.ir.launch import KernelSource


def _source(name: str) -> KernelSource:
    return KernelSource(name, f'#include "control/{name}.cu"\n')


SET_CONDITION = _source("set_condition")
COUNT_DOWN = _source("count_down")
COLLECT_FAILURE = _source("collect_failure")


def parameter_table(*values: int) -> Any:
    """An array that starts with the address of each 8-byte parameter, and then holds them."""
    count = len(values)
    table = (ctypes.c_uint64 * (2 * count))()
    first_value = ctypes.addressof(table) + 8 * count
    table[:] = [*range(first_value, first_value + 8 * count, 8), *values]
    return table
