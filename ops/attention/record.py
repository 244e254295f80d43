"""Checks the arguments of attention, and records it with one batch axis.

Leading axes are broadcast and merged, so q of (2, 3, 8, 100, 64) is recorded as (6, 8, 100, 64). A
length that the host knows becomes a slice of k and v. One on the device becomes an operand.
"""

from math import inf, prod
from numbers import Integral, Real
from typing import Any, NamedTuple

from cuelist.engine import dtypes
from cuelist.engine.errors import (
    ArgumentError,
    DTypeError,
    OutOfRangeError,
    ShapeError,
)
from cuelist.engine.ir.operation import Step, make_step
from cuelist.engine.layout import Layout, Shape, contiguous
from cuelist.engine.limits import MAX_HEAD_SIZE, MAX_PRODUCT_SIZE
from cuelist.engine.runtime.runtime import Runtime, View
from cuelist.ops.arrange import as_shape
from cuelist.ops.attention.dropout import Dropout
from cuelist.ops.attention.operation import Attention, AttentionWithLogSumExp, Options
from cuelist.ops.checks import check_broadcast, common_shape
from cuelist.ops.elementwise.record import Operand, convert, full
from cuelist.ops.promotion import scalar_word


class Shortcut(NamedTuple):
    """A stricter mask, which lets the kernels skip keys that the real mask only makes unlikely.

    Models often hide a key with a large negative number rather than -inf. `mask` has -inf there,
    and otherwise equals the real mask. Those keys are skipped only if `is_exact`, a 0-d bool on the
    device, says that their weights would be exactly zero.
    """

    mask: View
    is_exact: View


class CheckedCall(NamedTuple):
    """A call of attention whose arguments are checked, in the form that the operations take."""

    result: Layout
    options: Options
    operands: list[View]  # empty if there is no query or no key, so that all results are constant
    scale: bytes


def attention(
    q: View,
    k: View,
    v: View,
    *,
    causal: bool,
    length: Operand | None,
    scale: Any,
    mask: View | None,
    window: Any,
    precision: str,
    shortcut: Shortcut | None = None,
    dropout: Dropout | None = None,
) -> View:
    result, options, operands, scale_word = check_call(
        q, k, v, causal, length, scale, mask, window, precision, shortcut, dropout
    )
    if not operands:
        return full(q.runtime, result.shape, 0, result.dtype)
    step = make_step(Attention(*options), tuple([view.layout for view in operands]), (result,), 1)
    return q.runtime.compute(step, operands, scale_word)


def attention_with_log_sum_exp(
    q: View,
    k: View,
    v: View,
    *,
    causal: bool,
    length: Operand | None,
    scale: Any,
    mask: View | None,
    window: Any,
    precision: str,
    shortcut: Shortcut | None = None,
    dropout: Dropout | None = None,
    axis_order: Shape | None = None,
) -> tuple[View, View]:
    """Record attention, and return its result and the log-sum-exp of each query's scores.

    The log-sum-exp is [..., heads, queries], in float32 unless the operands are float64. It is -inf
    for a query that sees no key. The result is that of `attention`, but takes no epilogue. If it
    has four axes, `axis_order` may give their order in memory, as for `new_in_order`.
    """
    runtime = q.runtime
    result, options, operands, scale_word = check_call(
        q, k, v, causal, length, scale, mask, window, precision, shortcut, dropout
    )
    if not result.shape[-1]:
        raise ShapeError(f"The log-sum-exp needs values with a dim; got v {v.layout.shape}.")
    rows = contiguous(dtypes.arithmetic_type(result.dtype), result.shape[:-1])
    if not operands:
        zeros = full(runtime, result.shape, 0, result.dtype)
        return zeros, full(runtime, rows.shape, -inf, rows.dtype)
    results = new_in_order(runtime, result, axis_order), runtime.new_view(rows)
    reads = tuple([view.layout for view in operands])
    step = step_with_log_sum_exp(options, reads, results[0].layout if axis_order else None)
    runtime.record(step, (*operands, *results), scale_word)
    return results


def new_in_order(runtime: Runtime, like: Layout, axis_order: Shape | None) -> View:
    """Return a new dense view, whose axes lie in memory in this order, the outermost first.

    The last axis must stay last. With (0, 2, 1, 3), a token's heads are next to each other.
    """
    if axis_order is None:
        return runtime.new_view(like)
    view = runtime.new_view(contiguous(like.dtype, like.select_axes(axis_order).shape))
    return view.with_layout(view.layout.select_axes([axis_order.index(n) for n in range(4)]))


def step_with_log_sum_exp(
    options: Options, reads: tuple[Layout, ...], result: Layout | None = None
) -> Step:
    """Return the step that writes the result and the log-sum-exp, each to a buffer of its own."""
    q, _, v = reads[:3]
    result = result or contiguous(q.dtype, (*q.shape[:3], v.shape[3]))
    rows = contiguous(dtypes.arithmetic_type(q.dtype), q.shape[:3])
    return make_step(AttentionWithLogSumExp(*options), reads, (result, rows), 1)


def check_call(
    q: View,
    k: View,
    v: View,
    causal: bool,
    length: Operand | None,
    scale: Any,
    mask: View | None,
    window: Any,
    precision: str,
    shortcut: Shortcut | None = None,
    dropout: Dropout | None = None,
) -> CheckedCall:
    """Check the arguments of attention, and bring its operands to one batch axis."""
    runtime, dtype = q.runtime, q.layout.dtype
    batch = _check_operands(q, k, v)
    if scale is not None and not isinstance(scale, Real):
        raise ArgumentError(f"scale is a number; got {scale!r}.")
    window = None if window is None else _check_window(window, causal)
    if mask is not None:
        mask = _broadcast_mask(mask, (*batch, *q.layout.shape[-3:-1], k.layout.shape[-2]))
    on_device = []
    if isinstance(length, View):
        on_device.append(_broadcast_lengths(length, batch))
    elif length is not None:
        _check_length(length, k.layout.shape[-2])
        k, v = (_first_keys(view, length, -2) for view in (k, v))
        mask = None if mask is None else _first_keys(mask, length, -1)
    masks = [] if mask is None else [mask]
    if shortcut:
        assert mask is not None and length is None
        masks.append(_broadcast_mask(shortcut.mask, mask.layout.shape))

    result = contiguous(dtype, (*batch, *q.layout.shape[-3:-1], v.layout.shape[-1]))
    if window is not None and window >= k.layout.shape[-2]:
        window = None
    probability = dropout.probability if dropout else 0.0
    options = causal, window, precision, bool(on_device), bool(masks), bool(shortcut), probability
    scale_word = scalar_word(scale_factor(scale, q), dtypes.arithmetic_type(dtype))
    if result.size == 0 or k.layout.shape[-2] == 0:
        runtime.require_values(q, k, v, *on_device, *masks)
        return CheckedCall(result, options, [], scale_word)
    operands = [as_heads(view, batch) for view in (q, k, v)]
    operands += [as_shape(view, (prod(batch),)) for view in on_device]
    operands += [_with_four_axes(view, batch) for view in masks]
    operands += [shortcut.is_exact] if shortcut else []
    operands += [dropout.seed] if dropout and probability else []
    return CheckedCall(result, options, operands, scale_word)


def scale_factor(scale: Any, q: View) -> float:
    """Return the factor on the scores, which is 1 / sqrt(dim) unless `scale` gives another."""
    return float(q.layout.shape[-1] ** -0.5 if scale is None else scale)


def _check_operands(q: View, k: View, v: View) -> Shape:
    """Check the types and shapes, and return the broadcast shape of the axes before the heads."""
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


def _check_window(window: Any, causal: bool) -> int:
    if not isinstance(window, Integral) or isinstance(window, bool) or int(window) < 1:
        raise ArgumentError(f"window is a count of keys, at least 1; got {window!r}.")
    if not causal:
        raise ArgumentError(
            "window counts back from each query's own key, so it needs causal=True."
        )
    return int(window)


def _check_length(length: Any, capacity: int) -> None:
    if type(length) is not int:
        raise DTypeError(f"length is an integer; got {length!r}.")
    if not 0 <= length <= capacity:
        raise OutOfRangeError(f"length {length} is out of range for {capacity} keys.")


def _broadcast_lengths(length: View, batch: Shape) -> View:
    if length.layout.dtype not in dtypes.INTEGERS:
        raise DTypeError(f"length is an integer; got a matrix of {length.layout.dtype}.")
    return _broadcast(
        length, batch, "length has one count for each sequence, on the axes before heads"
    )


def _broadcast_mask(mask: View, scores: Shape) -> View:
    if mask.layout.dtype not in (dtypes.boolean, *dtypes.FLOATS):
        raise DTypeError(
            f"mask is bool, or floats to add to the scores; got {mask.layout.dtype}. "
            "For ones and zeros, pass `mask != 0`."
        )
    return _broadcast(mask, scores, "mask is [..., heads, queries, keys]")


def _broadcast(view: View, shape: Shape, rule: str) -> View:
    try:
        check_broadcast(view.layout.shape, shape)
    except ShapeError:
        raise ShapeError(f"{rule}; {view.layout.shape} does not broadcast to {shape}.") from None
    return view.with_layout(view.layout.broadcast(shape))


def _first_keys(view: View, length: Any, axis: int) -> View:
    return view.with_layout(view.layout.narrow(len(view.layout.shape) + axis, 0, length))


def as_heads(view: View, batch: Shape) -> View:
    """Return an operand as [batch, heads, tokens, dim], with a contiguous dim."""
    if view.layout.strides[-1] != 1 and view.layout.shape[-1] > 1:
        view = convert(view)
    return _with_four_axes(view, batch)


def _with_four_axes(view: View, batch: Shape) -> View:
    """Merge the leading axes into one. If that takes a copy, the last three stay broadcast."""
    own, layout = view.layout.shape[-3:], view.layout.broadcast(batch + view.layout.shape[-3:])
    for axis in range(len(batch), len(layout.shape)):
        if not layout.strides[axis]:
            layout = layout.narrow(axis, 0, 1)
    flat = as_shape(view.with_layout(layout), (prod(batch), *layout.shape[-3:]))
    return flat.with_layout(flat.layout.broadcast((prod(batch), *own)))
