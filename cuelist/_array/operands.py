"""Turns what users pass into the engine's views and plain numbers."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from numbers import Complex, Integral, Real
from typing import Any

import numpy as np

from cuelist._array import dlpack
from cuelist.engine import dtypes
from cuelist.engine.dtypes import Array, DType
from cuelist.engine.engine import Engine, current_engine, engine_of
from cuelist.engine.errors import ArgumentError, DTypeError, ShapeError, host_allocation
from cuelist.engine.limits import MAX_RANK
from cuelist.engine.runtime.runtime import Runtime, View
from cuelist.engine.runtime.transfer import download, submit_for
from cuelist.ops.checks import check_rank
from cuelist.ops.creation.record import from_host
from cuelist.ops.elementwise.numpy_scalars import as_array
from cuelist.ops.elementwise.record import Operand, assign, convert, full
from cuelist.ops.indexing.selection import basic_selection
from cuelist.ops.promotion import (
    DEFAULT_TYPES,
    Number,
    NumberOverflow,
    NumPyInteger,
    check_convertible,
    default_type,
)

# The commonest types of numbers, and the Python type of each. The checks for the rest are slow.
NUMBER_TYPES: dict[type, type[Number]] = {
    bool: bool, int: int, float: float, complex: complex,
    np.int32: int, np.int64: int, np.float32: float, np.float64: float,
}  # fmt: skip


class Wrapper:
    """The base of Matrix, so that this module need not import it."""

    __slots__ = ("__weakref__", "_view")

    def __init__(self, view: View) -> None:
        if type(view) is not View:
            raise DTypeError("Make a matrix with cl.asarray(values), cl.zeros(shape) or the like.")
        self._view = view


def engine_for(engine: Engine | None, device: Any) -> Engine | None:
    """Merges the arguments `engine` and `device` into one engine, or None if neither is given.

    `device` is the array API's name. It is an engine, or the name of the current engine's device.
    """
    if device is None:
        return engine
    if isinstance(device, str):
        engine = engine_of(runtime_of(engine))
        if device in (engine.device, engine.device.partition(":")[0]):
            return engine
    elif isinstance(device, Engine) and engine in (None, device):
        return device
    raise ArgumentError(f"device is an engine, such as x.device or cl.Engine(...); got {device!r}.")


def runtime_of(engine: Engine | None, device: Any = None) -> Runtime:
    engine = engine if device is None else engine_for(engine, device)
    if engine is None:
        return current_engine()._runtime
    if not isinstance(engine, Engine):
        raise ArgumentError(f"engine is a cl.Engine; got {engine!r}.")
    return engine._runtime


def runtime_among(values: Sequence[Any]) -> Runtime:
    """Returns the runtime of the first matrix among the values, or else of the current engine."""
    for value in values:
        if isinstance(value, Wrapper):
            return value._view.runtime
    return runtime_of(None)


def as_number(value: Any) -> Number | None:
    """Returns any number as a Python number, and None for anything else."""
    if python_type := NUMBER_TYPES.get(type(value)):
        return python_type(value)
    if isinstance(value, np.bool_):
        return bool(value)
    if isinstance(value, np.timedelta64):  # NumPy counts it as an integer
        return None
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real | dtypes.bfloat16.type):
        return float(value)
    return complex(value) if isinstance(value, Complex) else None


def as_typed_number(value: Any) -> Number | NumPyInteger | None:
    """Like `as_number`, but a NumPy integer keeps its type, which then takes part in promotion.

    A NumPy float does not keep its type, so that `x / np.sqrt(2)` has the type of `x`.
    """
    is_integer = isinstance(value, np.integer) and not isinstance(value, np.timedelta64)
    return value if is_integer else as_number(value)


def is_numeric(value: Any) -> bool:
    """Whether `value` is meant as numbers, even if of a type that no matrix holds."""
    is_array = hasattr(value, "__array__") or hasattr(value, "__dlpack__")
    return is_array or isinstance(value, Complex | list | tuple | range)


def as_operand(value: Any, *partners: Any, is_compared: bool = False) -> Operand:
    """Converts `value` to a view or a number.

    The other operands, `partners`, decide the engine that an array or a list is copied to, and how
    many digits Python's floats keep.
    """
    if isinstance(value, Wrapper):
        return value._view
    number = value if type(value) in DEFAULT_TYPES else as_typed_number(value)
    return _snapshot_beside(value, partners, is_compared) if number is None else number


def as_operands(*values: Any, is_compared: bool = False, out: Any = None) -> list[Operand]:
    """Converts each value to a view or a number, so that at least one of them is a view.

    `out` takes part in choosing their engine and their digits, as the operands themselves do.
    """
    operands: list[Operand] = []
    has_view = False
    for value in values:
        if isinstance(value, Wrapper):
            operands.append(value._view)
            has_view = True
        elif type(value) in DEFAULT_TYPES:
            operands.append(value)
        else:
            operands.append(operand := as_operand(value, *values, out, is_compared=is_compared))
            has_view |= isinstance(operand, View)
    if not has_view:
        first = next((n for n, value in enumerate(values) if isinstance(value, np.generic)), 0)
        operands[first] = _snapshot_beside(values[first], (*values, out), is_compared)
    return operands


def as_views(*values: Any) -> list[View]:
    return [x._view if isinstance(x, Wrapper) else _snapshot_beside(x, values) for x in values]


def as_view(value: Any) -> View:
    return value._view if isinstance(value, Wrapper) else snapshot(value, runtime_of(None))


def as_assigned(value: Any, target: View) -> Operand:
    """Converts the right side of `target[...] = value` to a view or a number."""
    if isinstance(value, Wrapper):
        return value._view
    number = as_number(value)
    return snapshot(value, target.runtime, target.layout.dtype) if number is None else number


def as_destination(value: Any, name: str) -> View:
    if not isinstance(value, Wrapper):
        raise DTypeError(
            f"{name} is written in place, so it must be a cl.Matrix; got {type(value)}."
        )
    return value._view


def to_host(view: View, *, reports: bool = True, only_looks: bool = False) -> Array:
    """Submits, waits, and returns a copy of the values as a NumPy array. See `download`."""
    view.runtime.require_outside_capture("read a matrix on the host")
    view = view if view.layout.is_contiguous else convert(view)
    return download(view, reports=reports, only_looks=only_looks)


def snapshot(value: Any, runtime: Runtime, dtype: DType | None = None) -> View:
    """Copies the values that `value` has now into a new view. A 0-d result is never a scalar."""
    return as_array(_copied(value, runtime, dtype))


def _copied(value: Any, runtime: Runtime, dtype: DType | None) -> View:
    if isinstance(value, Wrapper):
        if value._view.runtime is runtime:
            return convert(value._view, dtype)
        value = to_host(value._view)
    elif type(value) in DEFAULT_TYPES:
        return full(runtime, (), value, dtype or default_type(type(value), runtime.default_float))
    elif not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__"):
        return _snapshot_of_tensor(value, runtime, dtype)
    elif runtime.scopes and isinstance(value, list | tuple):
        return _gathered(value, runtime, dtype)
    return from_host(runtime, _host_values(value, dtype, runtime))


def _gathered(nested: Sequence[Any], runtime: Runtime, dtype: DType | None) -> View:
    """Copies a nested list on the device, as a gradient or a capture needs if it holds matrices."""
    found: list[tuple[tuple[int, ...], View]] = []
    result = from_host(runtime, _host_values(_blanked(nested, (), found, runtime), dtype, runtime))
    for index, view in found:
        place = basic_selection(result.layout, index)
        assert place is not None
        assign(result.with_layout(place), view)
    return result


def _blanked(
    item: Any, index: tuple[int, ...], found: list[tuple[tuple[int, ...], View]], runtime: Runtime
) -> Any:
    """Replaces each of the engine's matrices by zeros on the host, and adds it to `found`."""
    if isinstance(item, list | tuple) and len(index) < MAX_RANK:
        return [_blanked(part, (*index, n), found, runtime) for n, part in enumerate(item)]
    if not isinstance(item, Wrapper) or item._view.runtime is not runtime:
        return item
    found.append((index, item._view))
    return np.zeros(item._view.layout.shape, item._view.layout.dtype)


def _snapshot_of_tensor(tensor: Any, runtime: Runtime, dtype: DType | None) -> View:
    if shared := dlpack.share_on_gpu(tensor, runtime):
        result = convert(shared, dtype)
        submit_for(result, "copy a tensor")
        runtime.timeline.wait(
            runtime.timeline.new_event()
        )  # its owner may change it once we return
        return result
    values = dlpack.host_array(tensor)
    if dtype is None and values.dtype.newbyteorder("=") not in dtypes.ALL:
        raise dlpack.lacking(values.dtype.name, tensor)
    return from_host(runtime, _host_values(values, dtype, runtime))


def _snapshot_beside(value: Any, partners: Sequence[Any], is_compared: bool = False) -> View:
    """Copies `value` to the engine of the other operands, `partners`.

    Python's floats usually become the default float. They stay float64 if a partner is float64 or
    complex128, or in a comparison where no partner is a float.
    """
    types = [partner._view.layout.dtype for partner in partners if isinstance(partner, Wrapper)]
    types += [partner.dtype for partner in partners if isinstance(partner, np.ndarray)]
    is_double = dtypes.float64 in types or dtypes.complex128 in types
    keeps_digits = is_double or (is_compared and set(types).isdisjoint(dtypes.INEXACT))
    if keeps_digits and _holds_python_numbers(value):
        value = _as_ndarray(value)
    return snapshot(value, runtime_among(partners))


def _as_ndarray(value: Any) -> Array:
    try:
        with host_allocation():
            return np.asarray(value)
    except ValueError as error:
        raise ShapeError(
            f"The rows of a matrix must have one length. NumPy says: {error}"
        ) from None


def _host_values(value: Any, dtype: DType | None, runtime: Runtime) -> Array:
    """Converts `value` to a contiguous NumPy array of a supported type, or raises why not."""
    if _is_ready_to_upload(value, dtype, runtime):
        return value  # type: ignore[no-any-return]
    dlpack.check_unmasked(value)
    values = _as_ndarray(value)
    check_rank(values.shape)
    if dtype == dtypes.uint64 and values.dtype.kind == "f" and _holds_python_numbers(value):
        # NumPy makes floats of a list that has ints both below and above 2**63, and loses digits.
        with suppress(OverflowError, ValueError):
            values = np.asarray(value, dtype)
    wants_floats = dtype is not None and dtype in dtypes.INEXACT
    if values.dtype.kind == "O" and wants_floats and all(isinstance(v, Real) for v in values.flat):
        values = values.astype(dtypes.float64)  # NumPy holds ints beyond 64 bits as objects
    if values.dtype.kind in "OSUMm" or values.dtype.names:
        what = f"{type(value).__name__} of {values.dtype.name}"
        raise DTypeError(f"A matrix holds numbers that fit its type; got a {what}: {value!r:.60}.")
    is_plain = _holds_python_numbers(value)
    if dtype is None:
        dtype = dtypes.resolve(values.dtype)
        if is_plain and dtype in (dtypes.float64, dtypes.complex128):
            dtype = default_type(complex if dtype.kind == "c" else float, runtime.default_float)
    check_convertible(values.dtype, dtype)
    if values.size * dtype.itemsize > runtime.device.capacity:  # a broadcast view may be vast
        raise runtime.pool.too_large(values.size * dtype.itemsize)
    with np.errstate(all="ignore"), host_allocation():
        converted = values.astype(dtype, order="C", copy=False)
    if (
        is_plain
        and dtype in dtypes.INTEGERS
        and not np.array_equal(converted, np.trunc(values + 0))
    ):
        raise NumberOverflow(f"Not all of {value!r:.60} fits in {dtype.name}.")
    return converted


def _is_ready_to_upload(value: Any, dtype: DType | None, runtime: Runtime) -> bool:
    """Whether it is a plain array that needs no conversion, and that no check would refuse."""
    return (
        type(value) is np.ndarray
        and value.dtype in dtypes.TYPES
        and (dtype is None or dtype == value.dtype)
        and value.flags.c_contiguous
        and value.ndim <= MAX_RANK
        and value.nbytes <= runtime.device.capacity
    )


def _holds_python_numbers(value: Any) -> bool:
    while isinstance(value, list | tuple | range):
        value = value[0] if value else 0.0
    return type(value) in DEFAULT_TYPES
