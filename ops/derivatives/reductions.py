"""The derivatives of reductions, scans, correlation, softmax and the norms."""

from collections.abc import Iterable, Sequence
from math import prod

from cuelist.engine import dtypes
from cuelist.engine.ir.operation import Step
from cuelist.ops.derivatives.elementwise import clear_masked
from cuelist.ops.derivatives.rule import (
    RESULT,
    Backward,
    Cotangent,
    Rule,
    needing,
    needing_the_other,
)
from cuelist.ops.derivatives.tensor import Tensor, call, where
from cuelist.ops.normalization.operation import Normalization
from cuelist.ops.reduce.correlation import correlate, correlate_by_reduction
from cuelist.ops.scan.operation import Scan
from cuelist.ops.scan.record import scan
from cuelist.ops.transforms.markers import is_tie

FEW_RESULTS = 4096  # of a correlation. Its kernel would leave most of a GPU idle


def _reduction_needs(step: Step, wanted: Sequence[bool]) -> Iterable[int]:
    if step.name == "dot":
        return needing_the_other(step, wanted)
    return {"max": (0, RESULT), "min": (0, RESULT), "prod": (0,)}.get(step.name, ())


def _reduction(backward: Backward) -> Sequence[Cotangent]:
    kind, values, shape = backward.operation.kind, backward.values, backward.step.reads[0].shape
    kept = backward.cotangent.shape
    axes, count = tuple(range(len(kept), len(shape))), prod(shape[len(kept) :])
    g = backward.cotangent.reshape(*kept, *[1] * len(axes)).widened()
    if kind in ("sum", "mean"):
        return [(g / count if kind == "mean" else g).broadcast(shape)]
    if kind in ("max", "min"):
        # Equal extremes share the cotangent.
        extremes = values[RESULT].reshape(*g.shape).broadcast(shape)
        ties = Tensor(is_tie(values[0].view, extremes.view))
        # A GPU divides zero on a slow path, and these cotangents are often mostly zero. So the
        # count of ties divides one instead.
        share = 1 / ties.astype(dtypes.real_type(g.dtype)).sum(axes)
        return [where(ties, g * share, 0)]
    factors: list[Tensor | None]
    if kind == "prod":
        factors = [_products_of_others(values[0].widened().reshape(*kept, count)).reshape(*shape)]
    else:
        factors = [values[1 - n].widened() if backward.wanted[n] else None for n in (0, 1)]
    cotangents = [None if x is None else g * x.conjugate() for x in factors]
    if backward.is_masked:
        return [None if x is None else clear_masked(g, x) for x in cotangents]
    return cotangents


def _scan(x: Tensor, axis: int, *, multiplies: bool = False) -> Tensor:
    return Tensor(scan(x.view, axis % len(x.shape), x.dtype, multiplies=multiplies))


def _products_before(x: Tensor, axis: int) -> Tensor:
    return _scan(x.padded(axis, 1, -1, value=1), axis, multiplies=True)


def _products_of_others(x: Tensor) -> Tensor:
    """Along the last axis. Dividing the whole product by each element would fail at zeros."""
    return _products_before(x, -1) * _products_before(x.flipped(-1), -1).flipped(-1)


def _running_total(backward: Backward) -> Sequence[Cotangent]:
    """The operand is [outer, length, inner]."""
    g = backward.cotangent.widened()
    if not backward.operation.multiplies:
        return [_scan(g.flipped(1), 1).flipped(1)]
    # The cotangent of x[i] is s[i] times the product before i, where s[i] = g[i] + x[i+1] s[i+1].
    # That recurrence is solved by doubling its reach. It never divides, so it is exact at zeros.
    x = backward.values[0].astype(g.dtype).conjugate()
    factors, reach = x.padded(1, -1, 1), 1
    while reach < x.shape[1]:
        g = g + factors * g.padded(1, -reach, reach)
        factors, reach = factors * factors.padded(1, -reach, reach), 2 * reach
    return [_products_before(x, 1) * g]


def _running_total_needs(step: Step, wanted: Sequence[bool]) -> Iterable[int]:
    assert isinstance(step.operation, Scan)
    return (0,) if step.operation.multiplies else ()


def _windows(signal: Tensor, taps: Tensor) -> Tensor:
    """Correlate the taps with each window that lies wholly inside the signal."""
    count = signal.shape[0] - taps.shape[0] + 1
    if count < min(FEW_RESULTS, taps.shape[0]):
        return Tensor(correlate_by_reduction(signal.view, taps.view))
    return Tensor(correlate(signal.view, taps.view, 0, count))


def _correlation(backward: Backward) -> Sequence[Cotangent]:
    """Both cotangents are correlations too, of operands that are padded to have whole windows."""
    g, start, values = backward.cotangent, backward.operation.start, backward.values
    length, taps = (layout.size for layout in backward.step.reads[:2])
    beyond = start + g.shape[0] + taps - 1 - length  # how far the last window passes the signal
    cotangents: list[Cotangent] = [None, None]
    if backward.wanted[0]:
        padded = g.padded(0, start + taps - 1, taps - 1 - beyond)
        cotangents[0] = _windows(padded, values[1].flipped(0))
    if backward.wanted[1]:
        cotangents[1] = _windows(values[0].padded(0, -start, beyond), g)
    return cotangents


def _normalization_needs(step: Step, wanted: Sequence[bool]) -> Iterable[int]:
    operation = step.operation
    assert isinstance(operation, Normalization)
    if operation.kind == "softmax":
        return (RESULT,)
    return (0, 1) if operation.has_weight and wanted[0] else (0,)


def _normalization(backward: Backward) -> Sequence[Cotangent]:
    operation, g = backward.operation, backward.cotangent.widened()
    axis, is_centred = operation.axis, operation.kind == "layer_norm"
    if operation.kind == "softmax":
        y = backward.values[RESULT].widened()
        cotangent = y * (g - (g * y).sum(axis))
        # A row that is all -inf gives NaN, which attention written by hand then masks.
        is_left_out = backward.is_masked and (g == 0).reduce("all", axis)
        return [where(is_left_out, 0, cotangent)]
    x = backward.values[0].widened()
    if is_centred:
        x = x - x.sliced(axis, 0, 1)  # as in the forward pass, so that a large mean costs nothing
        x = x - x.mean(axis)
    scale = call("rsqrt", (x * x).mean(axis) + backward.scalar(0, g.dtype))
    normed, rows = x * scale, tuple(range(axis))
    cotangents: list[Cotangent] = [None]
    if backward.wanted[0]:
        weighted = g * backward.values[1].widened() if operation.has_weight else g
        across = weighted - normed * (weighted * normed).mean(axis)
        cotangents[0] = scale * (across - weighted.mean(axis) if is_centred else across)
    terms = [g * normed] * operation.has_weight + [g] * operation.has_bias
    return [*cotangents, *[x.sum(rows).reshape(g.shape[axis]) for x in terms]]


def _log_softmax(backward: Backward) -> Sequence[Cotangent]:
    g, probabilities = backward.cotangent, call("exp", backward.values[RESULT])
    totals = g.sum(backward.operation.axis)
    shares = totals * probabilities
    return [g - (clear_masked(totals, shares) if backward.is_masked else shares)]


LOG_SOFTMAX = Rule(_log_softmax, needing(RESULT))
REDUCTION = Rule(_reduction, _reduction_needs, keeps_mask=True)
SCAN = Rule(_running_total, _running_total_needs)
CORRELATE = Rule(_correlation, needing_the_other, lambda step, number: number < 2)
NORMALIZATION = Rule(_normalization, _normalization_needs)
