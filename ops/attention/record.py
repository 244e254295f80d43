"""Checks and records attention."""

from math import prod
from numbers import Real
from typing import Any

from cuelist.engine import dtypes
from cuelist.engine.errors import (
    ArgumentError,
    DTypeError,
    OutOfRangeError,
    ShapeError,
)
from cuelist.engine.ir.operation import make_step
from cuelist.engine.layout import Shape, contiguous
from cuelist.engine.limits import MAX_HEAD_SIZE, MAX_PRODUCT_SIZE
from cuelist.engine.runtime.runtime import View
from cuelist.ops.arrange import as_shape
from cuelist.ops.attention.cuda import check_tiles_fit
from cuelist.ops.attention.operation import Attention
from cuelist.ops.checks import common_shape
from cuelist.ops.elementwise.record import Operand, as_type, convert, full
from cuelist.ops.promotion import scalar_word


def attention(q: View, k: View, v: View, causal: bool, length: Operand | None, scale: Any) -> View:
    runtime, dtype = q.runtime, q.layout.dtype
    batch = _check_operands(q, k, v)
    if scale is not None and not isinstance(scale, Real):
        raise ArgumentError(f"scale is a number; got {scale!r}.")
    on_device = []
    if isinstance(length, View):
        if length.layout.shape:
            raise ShapeError(f"length is a number or 0-d; got the shape {length.layout.shape}.")
        if length.layout.dtype not in dtypes.INTEGERS:
            raise DTypeError(f"length is an integer; got a matrix of {length.layout.dtype}.")
        on_device = [as_type(length, dtypes.int64)]
    elif length is not None:
        k, v = (_first_keys(view, length) for view in (k, v))

    result = contiguous(dtype, (*batch, *q.layout.shape[-3:-1], v.layout.shape[-1]))
    if result.size == 0 or k.layout.shape[-2] == 0:
        runtime.require_values(q, k, v, *on_device)
        return full(runtime, result.shape, 0, dtype)
    if q.layout.shape[-2] > 1:
        check_tiles_fit(q.layout, v.layout, runtime.device.target)
    operands = [*(_with_four_axes(view, batch) for view in (q, k, v)), *on_device]
    factor = q.layout.shape[-1] ** -0.5 if scale is None else float(scale)
    step = make_step(Attention(causal), tuple([view.layout for view in operands]), (result,), 1)
    return runtime.compute(step, operands, scalar_word(factor, dtypes.arithmetic_type(dtype)))


def _check_operands(q: View, k: View, v: View) -> Shape:
    """Returns the shape of the leading axes."""
    types = [view.layout.dtype for view in (q, k, v)]
    if len(set(types)) > 1 or types[0] not in dtypes.FLOATS:
        raise DTypeError(f"attention takes one float type; got {', '.join(map(str, types))}.")
    queries, keys, values = shapes = [view.layout.shape for view in (q, k, v)]
    got = f"got q {queries}, k {keys} and v {values}"
    if min(map(len, shapes)) < 3 or queries[-1] == 0:
        raise ShapeError(f"attention needs [..., heads, tokens, dim]; {got}.")
    if queries[-1] != keys[-1] or keys[-3:-1] != values[-3:-1]:
        raise ShapeError(f"k needs the dim of q, and the heads and tokens of v; {got}.")
    if keys[-3] == 0 or queries[-3] % keys[-3]:
        raise ShapeError(f"The heads of q must be a multiple of those of k; {got}.")
    if (
        max(keys[-1], values[-1]) > MAX_HEAD_SIZE
        or max(queries[-2], keys[-2]) > MAX_PRODUCT_SIZE // 2
    ):
        limits = f"a dim of at most {MAX_HEAD_SIZE}, and {MAX_PRODUCT_SIZE // 2} tokens"
        raise ArgumentError(f"attention takes {limits}; {got}.")
    return common_shape(*[shape[:-3] for shape in shapes])


def _first_keys(view: View, length: Any) -> View:
    axis = len(view.layout.shape) - 2
    if type(length) is not int:
        raise DTypeError(f"length is an integer; got {length!r}.")
    if not 0 <= length <= view.layout.shape[axis]:
        raise OutOfRangeError(
            f"length {length} is out of range for {view.layout.shape[axis]} keys."
        )
    return view.with_layout(view.layout.narrow(axis, 0, length))


def _with_four_axes(view: View, batch: Shape) -> View:
    """As [batch, heads, tokens, dim], with a contiguous dim."""
    own = view.layout.shape[-3:]
    if view.layout.strides[-1] != 1 and own[-1] > 1:
        view = convert(view)
    return as_shape(view.with_layout(view.layout.broadcast(batch + own)), (prod(batch), *own))
