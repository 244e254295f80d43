"""The padding rules of element-wise operators, reductions, products and attention."""

from collections.abc import Sequence
from math import inf, nan
from typing import Any

import cuelist as cl
from cuelist._array.coercion import widened
from cuelist._torch.padding.axes import Axis, is_padded, is_padded_at_end, joined
from cuelist._torch.padding.calls import NeedsTrueSizes, PaddedCall, rule
from cuelist._torch.padding.masking import Padded, along, highest, lowest
from cuelist._torch.pointwise import MEAN, SUM, constant
from cuelist._torch.values import DeviceNumber
from cuelist.engine import dtypes

# PyTorch tags most element-wise operators, and those need no rule. These have no such tag.
rule("_to_copy copy lift_fresh_copy prims.convert_element_type gelu")(PaddedCall.run)


# These entries take their sizes from the result, and any other number through `constant`.
rule("""add sub mul eq ne lt le gt ge bitwise_and bitwise_or bitwise_xor empty.memory_format
    empty_strided new_empty_strided empty_permuted cuelist.dropout_mask""")(
    PaddedCall.run_with_numbers
)


@rule("clamp clamp_min clamp_max full full_like fill.Scalar scalar_tensor")
def _with_numbers_that_fit(call: PaddedCall) -> Any:
    return call.run_with_numbers(**call.checked_numbers("min", "max", "fill_value", "value", "s"))


@rule("div true_divide remainder fmod")
def _divide(call: PaddedCall) -> Any:
    """A zero in the padding of an integer divisor would be an error."""
    divisor = call.symbolic("other")
    if isinstance(divisor, Padded) and divisor.matrix.dtype not in dtypes.FLOATS:
        return call.run_with_numbers(other=call.masking.filled(divisor, 1))
    return call.run_with_numbers()


@rule("pow")
def _power(call: PaddedCall) -> Any:
    exponent = call.symbolic("exponent")
    if isinstance(exponent, DeviceNumber):
        if call.out.dtype not in dtypes.FLOATS:
            raise NeedsTrueSizes  # PyTorch refuses a negative one
        wide = dtypes.arithmetic_type(call.out.dtype)
        return cl.pow(call["self"].matrix.astype(wide), constant(call.out, exponent, wide))
    return call.run_with_numbers()


@rule("arange.start_step")
def _arange(call: PaddedCall) -> Any:
    exact = cl.float64 if call.out.dtype in dtypes.FLOATS else cl.int64
    start, step = (constant(call.out, call.symbolic(name), exact) for name in ("start", "step"))
    return call.masking.true_indices(call.axes[0]) * step + start


def _reduced_dims(call: PaddedCall) -> Sequence[int]:
    rank, dims = len(call["self"].axes), call["dim"]
    if dims is None or dims == [] or not rank:
        return range(rank)
    return [dim % rank for dim in ([dims] if isinstance(dims, int) else dims)]


def _reduced_axis(call: PaddedCall) -> Axis:
    return joined(call["self"].axes[dim] for dim in _reduced_dims(call))


def _with_identity(call: PaddedCall, identity: Any) -> Any:
    """Runs a reduction, with a value in the padding that does not change its result."""
    return call.run(self=call.masking.filled(call["self"], identity, _reduced_dims(call)))


def _with_indices(call: PaddedCall, identity: Any) -> Any:
    """The same for a result with indices. Of equal elements the first wins, which is a true one."""
    results, axis = _with_identity(call, identity), _reduced_axis(call)
    if is_padded_at_end(axis):
        return results
    true_indices = call.masking.true_indices(axis)
    if isinstance(call.out, list):
        return results[0], cl.take(true_indices, results[1], 0)
    return cl.take(true_indices, results, 0)


def _dtype(call: PaddedCall) -> Any:
    return call["self"].matrix.dtype


rule("sum cumsum any")(lambda call: _with_identity(call, 0))
rule("prod cumprod")(lambda call: _with_identity(call, 1))
rule("_softmax")(lambda call: _with_identity(call, -inf))
rule("amax max.default")(lambda call: _with_identity(call, lowest(_dtype(call))))
rule("amin min.default")(lambda call: _with_identity(call, highest(_dtype(call))))
rule("argmax max.dim")(lambda call: _with_indices(call, lowest(_dtype(call))))
rule("argmin min.dim")(lambda call: _with_indices(call, highest(_dtype(call))))


@rule("sort topk")
def _sort(call: PaddedCall) -> Any:
    """The padding sorts last. PyTorch takes NaN for the largest value."""
    x, dtype, masking = call["self"], _dtype(call), call.masking
    dim = call.dim(len(x.axes))
    axis, sorted_axis = x.axes[dim], call.axes_of_results[0][dim]
    last = nan if dtype in dtypes.FLOATS else highest(dtype)
    last = lowest(dtype) if call["descending"] or call["largest"] else last
    if is_padded_at_end(axis):
        operand = masking.filled(x, last, [dim])
    else:  # padding between true elements would win a tie with the later ones, so it is moved
        places = masking.true_indices((masking.padding.capacity(axis),))
        is_true = along(places < masking.count([axis]), dim, len(x.axes))
        filler = cl.full((), last, dtype, engine=masking.engine)
        operand = cl.where(is_true, masking.take(x, dim, places), filler)
    count = min(masking.padding.capacity(sorted_axis), operand.shape[dim])
    results = call.run(self=operand, **({} if call.symbolic("k") is None else {"k": count}))
    if is_padded_at_end(sorted_axis) and count == masking.padding.capacity(sorted_axis):
        return results
    places = cl.minimum(masking.true_indices(sorted_axis), count - 1)
    return [cl.take(result, places, dim) for result in results]


def _mean(call: PaddedCall, x: Padded, dims: Sequence[int], correction: Any = 0) -> cl.Matrix:
    total = call.masking.filled(x, 0, dims).sum(tuple(dims), keepdims=True)
    count = call.masking.count(x.axes[dim] for dim in dims).astype(total.dtype)
    return total / cl.maximum(count - correction, 0)


@rule("mean")
def _mean_of_true_elements(call: PaddedCall) -> Any:
    if not is_padded(_reduced_axis(call)):
        return call.run()
    x = call["self"]
    x = x.holding(widened(x.matrix.astype(call.out.dtype, copy=False)))
    return _mean(call, x, _reduced_dims(call))


@rule("var.correction var_mean.correction")
def _variance(call: PaddedCall) -> Any:
    if not is_padded(_reduced_axis(call)):
        return call.run()
    x, dims, correction = call["self"], _reduced_dims(call), call["correction"]
    mean = _mean(call, x.holding(widened(x.matrix)), dims)
    squares = x.holding(cl.square(widened(x.matrix) - mean))
    variance = _mean(call, squares, dims, 1 if correction is None else correction)
    return (variance, mean) if isinstance(call.out, list) else variance


@rule("binary_cross_entropy.default")
def _binary_cross_entropy(call: PaddedCall) -> Any:
    """Zeros pass the check of the range, and have no loss."""
    x, target, weight, masking = call["self"], call["target"], call["weight"], call.masking
    if x.axes != target.axes:
        raise NeedsTrueSizes
    masked = {"self": masking.filled(x, 0), "target": masking.filled(target, 0)}
    masked |= {"weight": masking.filled(weight, 0)} if weight else {}
    if call["reduction"] != MEAN:
        return call.run(**masked)
    wide = {name: widened(operand) for name, operand in masked.items()}
    return call.run(**wide, reduction=SUM) / masking.count(x.axes)


@rule("native_layer_norm")
def _layer_norm(call: PaddedCall) -> Any:
    if is_padded(joined(call["input"].axes[-len(call["normalized_shape"]) :])):
        raise NeedsTrueSizes
    return call.run()


@rule("rms_norm.default")
def _rms_norm(call: PaddedCall) -> Any:
    if is_padded(call["input"].axes[-1]):
        raise NeedsTrueSizes
    return call.run()


@rule("mm.default bmm.default addmm.default")
def _product(call: PaddedCall) -> Any:
    """Both operands are masked along the inner axis, since zero times NaN is not zero."""
    first, filled = "mat1" if call["mat1"] else "self", call.masking.filled
    return call.run(**{first: filled(call[first], 0, [-1])}, mat2=filled(call["mat2"], 0, [-2]))
