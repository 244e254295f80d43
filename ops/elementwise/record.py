"""Records element-wise operations."""

from collections.abc import Sequence
from functools import lru_cache
from math import inf
from typing import TypeAlias

import numpy as np

from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.errors import ArgumentError, DTypeError
from cuelist.engine.ir.operation import Step, make_step
from cuelist.engine.layout import Layout, Shape, contiguous
from cuelist.engine.runtime.runtime import Runtime, View
from cuelist.ops.checks import check_broadcast, check_writable, common_shape
from cuelist.ops.elementwise.operation import Apply
from cuelist.ops.elementwise.table import FUNCTIONS, QUICK_POWERS, Takes
from cuelist.ops.promotion import Number, as_float, check_storable, result_type, scalar_word

Operand: TypeAlias = View | Number


def apply(name: str, *operands: Operand, out: View | None = None) -> View:
    """Records a function of the table. At least one operand is a view."""
    if name == "pow" and not isinstance(operands[1], View):
        name, operands = _simplify_power(operands[0], operands[1])
    elif FUNCTIONS[name].gives_bool:
        if _mixes_signs(name, operands):
            return _compare_across_signs(name, operands, out)
        operands = _comparable(operands)
    views = [operand for operand in operands if isinstance(operand, View)]
    kinds = tuple([x.layout if isinstance(x, View) else _number_kind(name, x) for x in operands])
    step = apply_step(name, kinds, out and out.layout, views[0].runtime.default_float)
    scalars = b""
    if step.scalar_count:
        assert isinstance(step.operation, Apply)
        numbers = [operand for operand in operands if not isinstance(operand, View)]
        types = step.operation.scalar_types
        if types[-1] == dtypes.float16 and name != "nextafter" and any(map(escapes_half, numbers)):
            return _apply_in_float32(name, operands, step.operation.result, out)
        scalars = b"".join(map(scalar_word, numbers, types))
    if out is None:
        return views[0].runtime.compute(step, views, scalars)
    check_writable(out)
    if any(_clashes(view, out) for view in views):
        assign(out, apply(name, *operands))
    else:
        views[0].runtime.record(step, (*views, out), scalars)
    return out


def convert(view: View, dtype: DType | None = None) -> View:
    """A contiguous copy, in `dtype` if one is given."""
    result = contiguous(dtype or view.layout.dtype, view.layout.shape)
    return view.runtime.compute(copy_step(view.layout, result), (view,))


def as_type(view: View, dtype: DType) -> View:
    return view if view.layout.dtype == dtype else convert(view, dtype)


def assign(target: View, value: Operand) -> None:
    """Broadcasts and converts `value` into `target`, as if it were read in full first."""
    check_writable(target)
    if not isinstance(value, View):
        word = scalar_word(value, target.layout.dtype)
        target.runtime.record(copy_step(None, target.layout), (target,), word)
        return
    step = copy_step(value.layout, target.layout)
    if _clashes(value, target):
        assign(target, convert(value))
    elif not value.coincides(target):
        target.runtime.record(step, (value, target))
    else:
        target.runtime.require_values(target)


def full(runtime: Runtime, shape: Shape, value: Number, dtype: DType) -> View:
    step = copy_step(None, contiguous(dtype, shape))
    return runtime.compute(step, (), scalar_word(value, dtype))


def fit(layout: Layout, shape: Shape) -> Layout:
    """Broadcasts as an assignment does, which also drops leading axes of size 1."""
    extra = max(len(layout.shape) - len(shape), 0)
    if all(extent == 1 for extent in layout.shape[:extra]):
        layout = layout.select_axes(range(extra, len(layout.shape)))
    check_broadcast(layout.shape, shape)
    return layout.broadcast(shape)


def _clashes(source: View, target: View) -> bool:
    """Whether writing one element of `target` could change another element of `source`."""
    return source.overlaps(target) and not source.coincides(target)


def escapes_half(number: Number) -> bool:
    """Whether float16 would overflow on this number, or lose bits to underflow."""
    return 0 < abs(number) < 2**-14 or 65504 < abs(number) < inf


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


def _number_kind(name: str, number: Number) -> type:
    if type(number) is int and FUNCTIONS[name].gives_bool and not 0 <= number <= 127:
        # A comparison is exact even if the number does not fit the matrix's type.
        return np.int64
    return type(number)


def _comparable(operands: tuple[Operand, ...]) -> tuple[Operand, ...]:
    """To a matrix of integers, a number beyond 64 bits of its sign compares as infinity does."""
    types = [x.layout.dtype for x in operands if isinstance(x, View)]
    if types[0] in dtypes.FLOATS or len(types) == len(operands):
        return operands
    low, high = (0, 2**64) if types[0] == dtypes.uint64 else (-(2**63), 2**63)
    return tuple(
        [
            (inf if x > 0 else -inf) if type(x) is int and not low <= x < high else x
            for x in operands
        ]
    )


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


def _simplify_power(base: Operand, exponent: Number) -> tuple[str, tuple[Operand, ...]]:
    assert isinstance(base, View)
    if base.layout.dtype in dtypes.FLOATS:
        if exponent in QUICK_POWERS:
            return QUICK_POWERS[exponent], (base,)
    elif isinstance(exponent, int) and exponent < 0:
        raise ArgumentError(
            f"Integers have no negative powers; got {exponent}. Convert to a float."
        )
    return "pow", (base, exponent)


@lru_cache(maxsize=4096)
def copy_step(source: Layout | None, target: Layout) -> Step:
    operation = Apply.copy_to(target.dtype, source is None)
    if source is None:
        return make_step(operation, (), (target,), 1)
    return make_step(operation, (fit(source, target.shape),), (target,))


@lru_cache(maxsize=4096)
def apply_step(
    name: str,
    kinds: tuple[Layout | type, ...],
    out: Layout | None,
    default_float: DType = dtypes.float32,
) -> Step:
    layouts = [kind for kind in kinds if isinstance(kind, Layout)]
    shape = common_shape(*[layout.shape for layout in layouts])
    values = kinds[1:] if name == "where" else kinds
    dtype = _operand_type(name, values, default_float)
    result = dtypes.boolean if FUNCTIONS[name].gives_bool else dtype
    if out:
        check_broadcast(shape, out.shape)
        check_storable(result, out.dtype)
    out = out or contiguous(result, shape)
    types = (dtypes.boolean,) * (len(kinds) - len(values)) + (dtype,) * len(values)
    is_scalar = tuple([not isinstance(kind, Layout) for kind in kinds])
    reads = tuple([layout.broadcast(out.shape) for layout in layouts])
    return make_step(Apply(name, types, is_scalar, result), reads, (out,), sum(is_scalar))


def _operand_type(name: str, kinds: Sequence[Layout | type], default_float: DType) -> DType:
    matrices = [kind.dtype for kind in kinds if isinstance(kind, Layout)]
    matrices += [
        dtypes.int64 for kind in kinds if kind is np.int64 and dtypes.uint64 not in matrices
    ]
    dtype = result_type(
        matrices, [kind for kind in (bool, int, float) if kind in kinds], default_float
    )
    takes, is_bool = FUNCTIONS[name].takes, dtype == dtypes.boolean
    if (takes is Takes.NUMBERS and is_bool) or (takes is Takes.INTEGERS and dtype in dtypes.FLOATS):
        raise DTypeError(f"{name} does not take {dtype.name}. Convert it with .astype().")
    if takes is Takes.AS_FLOAT:
        return as_float(dtype, default_float)
    if takes is Takes.AS_BOOL:
        return dtypes.boolean
    if FUNCTIONS[name].gives_bool and dtype in dtypes.FLOATS and _would_round(kinds):
        return dtypes.float64
    is_counted = takes is Takes.AS_NUMBER or name.endswith("shift")
    return dtypes.int32 if is_bool and is_counted else dtype


def _would_round(kinds: Sequence[Layout | type]) -> bool:
    """Whether a comparison in a narrow float could round integers, or a number towards them."""
    exact = {k.dtype for k in kinds if isinstance(k, Layout) and k.dtype not in dtypes.FLOATS}
    return bool(exact if float in kinds else [dtype for dtype in exact if dtype.itemsize > 1])
