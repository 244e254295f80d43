"""Attention's backward pass, composed from products and element-wise operations.

`backward` has the formulas. This form works for every type, size and device, and can also give the
gradient of an added mask. It writes nothing in place, so it can be differentiated in its turn. It
stores scores, but only those of one chunk of the queries at a time.
"""

from collections.abc import Callable
from functools import reduce as fold
from math import inf, nan, prod
from typing import Any, NamedTuple

from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.errors import DTypeError, ShapeError
from cuelist.engine.layout import Shape
from cuelist.engine.runtime.runtime import View
from cuelist.ops.arrange import as_shape, concat, swap_last_axes
from cuelist.ops.attention.dropout import Dropout, is_kept, kept_factor
from cuelist.ops.attention.operation import Attention
from cuelist.ops.attention.record import CheckedCall, check_call, scale_factor
from cuelist.ops.creation.record import arange
from cuelist.ops.elementwise.record import Operand, apply, as_type, full
from cuelist.ops.gemm.record import matmul
from cuelist.ops.reduce.record import reduce

CHUNK_SCORES = 1 << 26  # a chunk has as many queries as give this many scores


class Gradients(NamedTuple):
    """The gradients of attention's operands. That of the mask is there only if it was asked for."""

    q: View
    k: View
    v: View
    mask: View | None = None


def composed_backward(
    q: View,
    k: View,
    v: View,
    gradient: View,
    *,
    causal: bool,
    length: Operand | None,
    scale: Any,
    mask: View | None,
    window: Any,
    precision: str,
    dropout: Dropout | None = None,
    wants_mask: bool = False,
) -> Gradients:
    """Record the gradients of q, k, v and, if it `wants_mask`, of a mask of floats.

    `gradient` is that of attention's result. Each of the others has the shape and type of its
    operand. A length on the device is not checked here, since the forward pass has done that.
    """
    call = check_call(q, k, v, causal, length, scale, mask, window, precision, dropout=dropout)
    check_like("gradient", gradient, call.result.shape, call.result.dtype)
    operands = [q, k, v]
    if wants_mask:
        if mask is None or mask.layout.dtype not in dtypes.FLOATS:
            raise DTypeError("Only a mask of floats has a gradient.")
        operands.append(mask)
    if not call.operands:
        return Gradients(*[full(q.runtime, x.layout.shape, 0, x.layout.dtype) for x in operands])

    batch, queries = call.result.shape[:-3], q.layout.shape[-2]
    whole = _Backward(call, gradient, scale_factor(scale, q))
    step = max(1, CHUNK_SCORES // (prod(call.result.shape[:-2]) * whole.k.layout.shape[2]))
    of_q, of_mask, totals = [], [], None
    for start in range(0, queries, step):
        part, of_scores = whole.chunk(start, min(step, queries - start))
        of_q.append(part.q)
        if wants_mask:
            assert mask is not None
            of_mask.append(_as_mask_rows(of_scores, mask, batch, k.layout.shape[-2]))
        totals = (_add(totals[0], part.k), _add(totals[1], part.v)) if totals else (part.k, part.v)
    assert totals is not None
    found = (_joined(of_q), *totals)
    results = [as_gradient_of(x, of_x, batch) for x, of_x in zip((q, k, v), found, strict=True)]
    if of_mask:
        shape, dtype = operands[3].layout.shape, operands[3].layout.dtype
        has_rows = len(shape) > 1 and shape[-2] > 1
        results.append(as_type(_joined(of_mask) if has_rows else fold(_add, of_mask), dtype))
    return Gradients(*results)


def check_like(name: str, view: View, shape: Shape, dtype: DType) -> None:
    """Check that an operand of the backward pass matches what the forward pass gives."""
    if view.layout.shape != shape:
        raise ShapeError(f"Attention's {name} has the shape {shape}; got {view.layout.shape}.")
    if view.layout.dtype != dtype:
        raise DTypeError(f"Attention's {name} has the type {dtype}; got {view.layout.dtype}.")


def as_gradient_of(operand: View, found: View, batch: Shape) -> View:
    """Give a gradient of [batch, heads, tokens, dim] the shape and type of its operand.

    It is summed over the axes of `batch` along which the operand was broadcast. Keys past a length
    that the host knows get zeros.
    """
    shape, own = operand.layout.shape, found.layout.shape[1:]
    summed = _summed_to(as_shape(found, batch + own), shape[:-3] + own)
    return _padded(as_type(summed, operand.layout.dtype), -2, shape[-2])


class _Backward:
    """The operands of one backward pass, with four axes and in the type that it computes in."""

    def __init__(self, call: CheckedCall, gradient: View, scale: float) -> None:
        self.options, self.scale = Attention(*call.options), scale
        wide, (q, k, v, *others) = dtypes.arithmetic_type(call.result.dtype), call.operands
        self.precision = self.options.precision if call.result.dtype == wide else "fast"
        self.q, self.k, self.v = (as_type(view, wide) for view in (q, k, v))
        self.gradient = as_type(as_shape(gradient, (*q.layout.shape[:3], v.layout.shape[3])), wide)
        self.finite_k = _finite(self.k)
        self.seed = others.pop() if self.options.dropout else None
        self.mask = others.pop() if self.options.has_mask else None
        self.length: Operand = k.layout.shape[2]
        if self.options.has_length:
            self.length = as_shape(as_type(others[0], dtypes.int64), (q.layout.shape[0], 1, 1, 1))

    def chunk(self, start: int, count: int) -> tuple[Gradients, View]:
        """Return what these queries add to the gradients, and the gradient of their scores."""
        q, gradient = (_narrow(view, 2, start, count) for view in (self.q, self.gradient))
        scores = self._masked(apply("multiply", self._pairs(q, self.k), self.scale), start)
        is_hidden = apply("equal", scores, -inf)

        def where_seen(view: View) -> View:
            return apply("where", is_hidden, 0.0, view)

        maxima = reduce("max", scores, -1, True)
        sees_none = apply("equal", maxima, -inf)
        weights = apply("exp", apply("subtract", scores, apply("where", sees_none, 0.0, maxima)))
        totals = apply("where", sees_none, 1.0, reduce("sum", weights, -1, True))
        weights = where_seen(apply("divide", weights, totals))
        after_dropout = self._dropout(start, count)
        of_weights = where_seen(after_dropout(self._pairs(gradient, self.v)))
        deltas = reduce("sum", apply("multiply", weights, of_weights), -1, True)
        of_scores = where_seen(apply("multiply", weights, apply("subtract", of_weights, deltas)))

        # A product would spread NaN to hidden pairs too, so only finite operands are multiplied.
        # Wherever a pair is seen, NaN in q or k has already reached its score. NaN or Inf in a
        # query's gradient is passed on by its weights.
        is_sound = reduce("all", apply("isfinite", gradient), -1, True)
        weights = where_seen(apply("where", is_sound, after_dropout(weights), nan))
        of_q = matmul(self._grouped(of_scores), self.finite_k, self.precision)
        gradients = Gradients(
            as_shape(apply("multiply", of_q, self.scale), q.layout.shape),
            apply("multiply", self._over_queries(of_scores, _finite(q)), self.scale),
            self._over_queries(weights, _finite(gradient)),
        )
        return gradients, of_scores

    def _dropout(self, start: int, count: int) -> Callable[[View], View]:
        """Return a function that applies dropout to the weights of these queries."""
        if self.seed is None:
            return lambda view: view
        (batch, heads), keys = self.q.layout.shape[:2], self.k.layout.shape[2]
        bounds = (0, batch), (0, heads), (start, start + count), (0, keys)
        coordinates = [
            as_shape(arange(self.q.runtime, a, b, 1, dtypes.int64), (b - a,) + (1,) * (3 - axis))
            for axis, (a, b) in enumerate(bounds)
        ]
        kept = is_kept(apply, self.options.dropout, self.seed, *coordinates)
        factor = kept_factor(self.options.dropout)
        return lambda view: apply("where", kept, apply("multiply", view, factor), 0.0)

    def _grouped(self, view: View) -> View:
        """Join the queries of all the heads that share their keys."""
        (batch, heads, count, dim), key_heads = view.layout.shape, self.k.layout.shape[1]
        return as_shape(view, (batch, key_heads, heads // key_heads * count, dim))

    def _pairs(self, of_queries: View, of_keys: View) -> View:
        """Return the dot product of every query's row with every key's."""
        products = matmul(self._grouped(of_queries), swap_last_axes(of_keys), self.precision)
        return as_shape(products, (*of_queries.layout.shape[:3], of_keys.layout.shape[2]))

    def _over_queries(self, weights: View, rows: View) -> View:
        """Return, for each key, the weighted sum of the queries' rows."""
        return matmul(swap_last_axes(self._grouped(weights)), self._grouped(rows), self.precision)

    def _masked(self, scores: View, start: int) -> View:
        """Apply the mask to the scores of the queries from `start` on. Hidden keys get -inf."""
        runtime, (_, _, count, keys) = scores.runtime, scores.layout.shape
        conditions = []
        if self.mask is not None:
            mask = _narrow(self.mask, 2, start, count)
            if mask.layout.dtype != dtypes.boolean:
                mask = as_type(mask, scores.layout.dtype)
                scores, mask = _add(scores, mask), apply("not_equal", mask, -inf)
            conditions.append(mask)
        if self.options.causal or self.options.has_length:
            numbers, ends = arange(runtime, 0, keys, 1, dtypes.int64), self.length
            if self.options.causal:
                first = start + 1 - self.q.layout.shape[2]
                offsets = arange(runtime, first, first + count, 1, dtypes.int64)
                ends = apply("add", as_shape(offsets, (count, 1)), ends)
            conditions.append(apply("less", numbers, ends))
            if self.options.window:
                firsts = apply("subtract", ends, self.options.window)
                conditions.append(apply("greater_equal", numbers, firsts))
        for is_seen in conditions:
            scores = apply("where", is_seen, scores, -inf)
        return scores


def _as_mask_rows(of_scores: View, mask: View, batch: Shape, keys: int) -> View:
    """Sum the gradient of a chunk of scores over the axes along which the mask is broadcast."""
    shape = list(mask.layout.shape)
    if len(shape) > 1 and shape[-2] > 1:
        shape[-2] = of_scores.layout.shape[2]
    unflattened = as_shape(of_scores, batch + of_scores.layout.shape[1:])
    return _summed_to(_padded(unflattened, -1, keys), tuple(shape))


def _summed_to(view: View, shape: Shape) -> View:
    """Undo a broadcast from `shape`, by summing."""
    own = view.layout.shape
    aligned = (1,) * (len(own) - len(shape)) + shape
    axes = tuple([axis for axis, extent in enumerate(own) if extent != aligned[axis]])
    return as_shape(reduce("sum", view, axes, True) if axes else view, shape)


def _padded(view: View, axis: int, extent: int) -> View:
    """Append zeros along an axis, up to `extent`."""
    shape = list(view.layout.shape)
    if shape[axis] == extent:
        return view
    shape[axis] = extent - shape[axis]
    return concat([view, full(view.runtime, tuple(shape), 0, view.layout.dtype)], axis)


def _joined(chunks: list[View]) -> View:
    return concat(chunks, -2) if len(chunks) > 1 else chunks[0]


def _narrow(view: View, axis: int, start: int, count: int) -> View:
    return view.with_layout(view.layout.narrow(axis, start, count))


def _finite(view: View) -> View:
    return apply("where", apply("isfinite", view), view, 0.0)


def _add(a: View, b: View) -> View:
    return apply("add", a, b)
