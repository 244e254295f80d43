"""Records element-wise operations."""

from collections.abc import Sequence
from math import inf
from typing import TypeAlias

import numpy as np

from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.layout import Layout, Shape, contiguous
from cuelist.engine.runtime.runtime import Runtime, View
from cuelist.ops.checks import check_writable
from cuelist.ops.elementwise.numpy_scalars import as_array
from cuelist.ops.elementwise.operation import Apply
from cuelist.ops.elementwise.steps import apply_step, convert_step, copy_step
from cuelist.ops.elementwise.table import FUNCTIONS, Takes
from cuelist.ops.promotion import Number, NumPyInteger, scalar_word

Operand: TypeAlias = View | Number | NumPyInteger

GIVES_BOOL = frozenset(name for name, function in FUNCTIONS.items() if function.gives_bool)


def apply(name: str, *operands: Operand, out: View | None = None) -> View:
    """Records a function of the table. At least one operand is a view."""
    if name in GIVES_BOOL and not _has_float_matrix(operands):
        if _mixes_signs(name, operands):
            return _compare_across_signs(name, operands, out)
        operands = _comparable(operands)
    views = []
    kinds: tuple[Layout | type, ...] = ()
    for operand in operands:
        if isinstance(operand, View):
            views.append(operand)
            kinds += (operand.layout,)
        else:
            kinds += (type(operand),)
    runtime, scalars = views[0].runtime, b""
    step = apply_step(name, kinds, out and out.layout, runtime.default_float)
    if step.scalar_count:
        operation = step.operation
        assert isinstance(operation, Apply)
        if operation.types[-1].itemsize == 2 and _needs_float32(operation, operands):
            return _apply_in_float32(name, operands, operation.result, out)
        for place, operand in enumerate(operands):
            if not isinstance(operand, View):
                scalars += scalar_word(operand, operation.types[place])
    if out is None:
        return runtime.compute(step, views, scalars)
    check_writable(out)
    for view in views:
        if _clashes(view, out):
            assign(out, apply(name, *operands))
            return out
    runtime.record(step, (*views, out), scalars)
    return out


def convert(view: View, dtype: DType | None = None) -> View:
    """A contiguous copy, in `dtype` if one is given. Only that of a scalar is a scalar."""
    copy = view.runtime.compute(convert_step(view.layout, dtype), (view,))
    return copy if view.base is None or view.layout.shape else as_array(copy)


def as_scalar(view: View) -> View:
    """A copy of a 0-d matrix, which `+=` rebinds."""
    return view.runtime.compute(convert_step(view.layout, None), (view,))


def as_type(view: View, dtype: DType) -> View:
    return view if view.layout.dtype == dtype else convert(view, dtype)


def assign(target: View, value: Operand) -> None:
    """Broadcasts and converts `value` into `target`, as if it were read in full first."""
    check_writable(target)
    if not isinstance(value, View):
        word = scalar_word(value, target.layout.dtype)
        target.runtime.record(copy_step(None, target.layout), (target,), word)
        return
    if value.coincides(target):  # as at the end of `x[i] += y`
        target.runtime.require_values(target)
        return
    step = copy_step(value.layout, target.layout)
    if value.overlaps(target):
        assign(target, convert(value))
    else:
        target.runtime.record(step, (value, target))


def full(runtime: Runtime, shape: Shape, value: Number | NumPyInteger, dtype: DType) -> View:
    step = copy_step(None, contiguous(dtype, shape))
    return runtime.compute(step, (), scalar_word(value, dtype))


def _clashes(source: View, target: View) -> bool:
    """Whether writing one element of `target` could change another element of `source`."""
    return source is not target and source.overlaps(target) and not source.coincides(target)


def escapes_half(number: Number | NumPyInteger) -> bool:
    """Whether float16 would overflow on this number, or lose bits to underflow."""
    if isinstance(number, np.integer):
        number = int(number)
    return 0 < abs(number) < 2**-14 or 65504 < abs(number) < inf


def _needs_float32(operation: Apply, operands: Sequence[Operand]) -> bool:
    if operation.scalar_types[-1] != dtypes.float16 or operation.function == "nextafter":
        return False
    return any(escapes_half(x) for x in operands if not isinstance(x, View))


def _apply_in_float32(
    name: str, operands: Sequence[Operand], result: DType, out: View | None
) -> View:
    wide = [
        convert(x, dtypes.float32)
        if isinstance(x, View) and x.layout.dtype == dtypes.float16
        else x
        for x in operands
    ]
    rounded = as_type(apply(name, *wide), result)
    if out is not None:
        assign(out, rounded)
    return out or rounded


def _has_float_matrix(operands: Sequence[Operand]) -> bool:
    for operand in operands:
        if isinstance(operand, View) and operand.layout.dtype in dtypes.INEXACT:
            return True
    return False


def _comparable(operands: tuple[Operand, ...]) -> tuple[Operand, ...]:
    """With a number in a type in which it compares exactly with a matrix of integers."""
    if len(operands) == 1:
        return operands
    x, y = operands
    if isinstance(x, View):
        return operands if isinstance(y, View) else (x, _widened_integer(y, x.layout.dtype))
    assert isinstance(y, View)
    return _widened_integer(x, y.layout.dtype), y


def _widened_integer(number: Number | NumPyInteger, partner: DType) -> Operand:
    """One that 64 bits of the partner's sign cannot hold compares as infinity does."""
    if isinstance(number, float | complex | bool):
        return number
    if 0 <= (number := int(number)) <= 127:  # every integer type holds these
        return number
    if partner == dtypes.uint64:
        return np.uint64(number) if 0 <= number < 2**64 else inf if number > 0 else -inf
    return np.int64(number) if -(2**63) <= number < 2**63 else inf if number > 0 else -inf


def _mixes_signs(name: str, operands: Sequence[Operand]) -> bool:
    types = [x.layout.dtype for x in operands if isinstance(x, View)]
    is_mixed = dtypes.uint64 in types and any(dtype.kind == "i" for dtype in types)
    return is_mixed and FUNCTIONS[name].takes is Takes.ANY


def _compare_across_signs(name: str, operands: Sequence[Operand], out: View | None) -> View:
    """Their common type is float64, which would round them."""
    views = [x for x in operands if isinstance(x, View)]
    (signed,) = [view for view in views if view.layout.dtype.kind == "i"]
    if_negative = bool(FUNCTIONS[name].numpy(*[-(view is signed) for view in views]))
    unsigned = apply(name, *[as_type(view, dtypes.uint64) for view in views])
    return apply("where", apply("less", signed, 0), if_negative, unsigned, out=out)
