"""Turns what users pass into the engine's views and plain numbers."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from cuelist import _dlpack
from cuelist.engine import dtypes
from cuelist.engine.dtypes import Array, DType
from cuelist.engine.engine import Engine, current_engine
from cuelist.engine.errors import ArgumentError, DTypeError, ShapeError
from cuelist.engine.runtime import Runtime
from cuelist.engine.storage import View
from cuelist.engine.transfer import download
from cuelist.ops.checks import check_rank
from cuelist.ops.create import from_host
from cuelist.ops.elementwise import Operand, convert, full
from cuelist.ops.promotion import DEFAULT_TYPES, Number, NumberOverflow


class Wrapper:
    """The base of Matrix, so that this module need not import it."""

    __slots__ = ("__weakref__", "_view")

    def __init__(self, view: View) -> None:
        self._view = view


def runtime_of(engine: Engine | None) -> Runtime:
    if engine is None:
        return current_engine()._runtime
    if not isinstance(engine, Engine):
        raise ArgumentError(f"engine is a cl.Engine; got {engine!r}.")
    return engine._runtime


def runtime_among(values: Sequence[Any]) -> Runtime:
    for value in values:
        if isinstance(value, Wrapper):
            return value._view.runtime
    return runtime_of(None)


def as_number(value: Any) -> Number | None:
    """NumPy's scalars count as Python numbers, so `x / np.sqrt(2)` keeps the type of x."""
    if type(value) in DEFAULT_TYPES:
        return value  # type: ignore[no-any-return]
    if isinstance(value, np.bool_):
        return bool(value)
    if isinstance(value, Integral):
        return int(value)
    return float(value) if isinstance(value, Real | dtypes.bfloat16.type) else None


def as_operand(value: Any, runtime: Runtime, dtype: DType | None = None) -> Operand:
    if isinstance(value, Wrapper):
        return value._view
    number = as_number(value)
    return snapshot(value, runtime, dtype) if number is None else number


def as_operands(*values: Any) -> list[Operand]:
    """At least one of the results is a view."""
    runtime = runtime_among(values)
    operands = [as_operand(value, runtime) for value in values]
    if not any(isinstance(operand, View) for operand in operands):
        operands[0] = snapshot(values[0], runtime)
    return operands


def as_views(*values: Any) -> list[View]:
    runtime = runtime_among(values)
    return [x._view if isinstance(x, Wrapper) else snapshot(x, runtime) for x in values]


def as_view(value: Any) -> View:
    return value._view if isinstance(value, Wrapper) else snapshot(value, runtime_of(None))


def as_destination(value: Any, name: str) -> View:
    if not isinstance(value, Wrapper):
        raise DTypeError(
            f"{name} is written in place, so it must be a cl.Matrix; got {type(value)}."
        )
    return value._view


def to_host(view: View) -> Array:
    view.runtime.require_outside_capture("read a matrix on the host")
    return download(view if view.layout.is_contiguous else convert(view))


def snapshot(value: Any, runtime: Runtime, dtype: DType | None = None) -> View:
    """A new matrix with the values that `value` has now."""
    if isinstance(value, Wrapper):
        if value._view.runtime is runtime:
            return convert(value._view, dtype)
        value = to_host(value._view)
    elif type(value) in DEFAULT_TYPES:
        return full(runtime, (), value, dtype or DEFAULT_TYPES[type(value)])
    elif hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
        value = _dlpack.host_array(value)
    return from_host(runtime, _host_values(value, dtype))


def _host_values(value: Any, dtype: DType | None) -> Array:
    if isinstance(value, np.ndarray) and np.any(getattr(value, "mask", False)):
        raise ArgumentError("A matrix has no mask. Fill the masked entries first, with .filled().")
    try:
        values = np.asarray(value)
    except ValueError as error:
        raise ShapeError(
            f"The rows of a matrix must have one length. NumPy says: {error}"
        ) from None
    check_rank(values.shape)
    if values.dtype.kind in "OSUMm":
        what = f"{type(value).__name__} of {values.dtype.name}"
        raise DTypeError(f"A matrix holds numbers that fit its type; got a {what}: {value!r:.60}.")
    if values.dtype.kind == "c":
        raise dtypes.unsupported(values.dtype.name)
    is_plain = _holds_python_numbers(value)
    if dtype is None:
        is_plain_float = is_plain and values.dtype == dtypes.float64
        dtype = dtypes.float32 if is_plain_float else dtypes.resolve(values.dtype)
    with np.errstate(all="ignore"):
        converted = values.astype(dtype, order="C", copy=False)
    if (
        is_plain
        and dtype in dtypes.INTEGERS
        and not np.array_equal(converted, np.trunc(values + 0))
    ):
        raise NumberOverflow(f"Not all of {value!r:.60} fits in {dtype.name}.")
    return converted


def _holds_python_numbers(value: Any) -> bool:
    while isinstance(value, list | tuple | range):
        value = value[0] if value else 0.0
    return type(value) in DEFAULT_TYPES
