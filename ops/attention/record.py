"""Attention as one operation, which never stores the scores."""

from math import prod
from numbers import Real
from typing import Any

import numpy as np
from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.errors import (
    ArgumentError,
    DTypeError,
    OutOfRangeError,
    ShapeError,
    bad_device_index,
)
from cuelist.engine.ir.formula import Group
from cuelist.engine.ir.launch import Frame, HostCall
from cuelist.engine.ir.operation import Command, Operation, make_step
from cuelist.engine.layout import Shape, contiguous
from cuelist.engine.limits import MAX_HEAD_SIZE, MAX_PRODUCT_SIZE
from cuelist.engine.passes.lowering import Lowering
from cuelist.engine.runtime.storage import View
from cuelist.ops.arrange import as_shape
from cuelist.ops.checks import common_shape
from cuelist.ops.elementwise.record import Operand, as_type, convert, full
from cuelist.ops.promotion import scalar_word

HOST_SCORES = 1 << 22  # the CPU takes as many queries at a time as give this many scores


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
    if not runtime.device.target.is_cpu and q.layout.shape[-2] > 1:
        from cuelist.ops.attention.cuda import check_tiles_fit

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


@frozen
class Attention(Operation):
    """Reads q, k and v, and perhaps how many keys count. A query with none gives zeros."""

    causal: bool

    def lower(self, group: Group, lowering: Lowering) -> None:
        command = group.lead
        q, k, v = (region.layout for region in command.reads[:3])
        flops = 2 * prod(q.shape[:3]) * k.shape[2] * (k.shape[3] + v.shape[3])
        if lowering.target.is_cpu:
            work = HostCall(lambda frame: self._evaluate(command, frame))
            lowering.emit(group, "attention", work, flops=flops)
        else:
            from cuelist.ops.attention.cuda import emit_attention  # late, as only a GPU needs it

            emit_attention(group, lowering, self.causal, flops)

    def _evaluate(self, command: Command, frame: Frame) -> None:
        q, k, v, *length = (frame.array(region) for region in command.reads)
        (batch, heads, queries, _), (_, key_heads, capacity, _) = q.shape, k.shape
        count = int(length[0]) if length else capacity
        if not 0 <= count <= capacity:
            frame.fail(bad_device_index(count, capacity))
            count = 0
        wide = dtypes.arithmetic_type(q.dtype)
        k, v = (x[:, :, None, :count].astype(wide, copy=False) for x in (k, v))
        q = q.astype(wide, copy=False).reshape(batch, key_heads, heads // key_heads, queries, -1)
        result = frame.array(command.writes[0]).reshape(*q.shape[:-1], -1)
        first_with_keys = queries if count == 0 else max(queries - count, 0) * self.causal
        result[..., :first_with_keys, :] = 0
        step = max(1, HOST_SCORES // (batch * heads * max(count, 1)))
        for start in range(first_with_keys, queries, step):
            scores = (
                q[..., start : start + step, :] @ k.mT * frame.scalar(command.first_scalar, wide)
            )
            if self.causal:
                last_keys = np.arange(start, start + scores.shape[-2]) + count - queries
                scores[..., np.arange(count) > last_keys[:, None]] = -np.inf
            weights = np.exp(scores - scores.max(-1, keepdims=True))
            result[..., start : start + step, :] = weights @ v / weights.sum(-1, keepdims=True)
