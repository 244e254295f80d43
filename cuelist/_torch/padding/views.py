"""The padding rules of views, and of the operators that join, pad and flip along an axis.

PyTorch's strides do not hold for padded matrices, so each view is made from its arguments. Where
strides cannot describe it, as for `x[:, -1]` along a padded axis, it is a gather. That is sound
because nothing writes through a view in these graphs.
"""

from typing import Any

import sympy

import cuelist as cl
from cuelist._torch.padding.axes import extent_of, is_padded, joined
from cuelist._torch.padding.calls import NeedsTrueSizes, PaddedCall, rule
from cuelist._torch.padding.masking import Padded
from cuelist._torch.values import DeviceNumber, Expression


@rule("alias.default detach.default lift_fresh.default")
def _alias(call: PaddedCall) -> Any:
    return call["self"].matrix


@rule("view.default _unsafe_view.default squeeze unsqueeze")
def _reshape(call: PaddedCall) -> Any:
    x, axes, masking = call["self"], call.axes, call.masking
    if joined(x.axes) == joined(axes) or not x.matrix.size:
        return x.matrix.reshape(call.out.shape)
    # The padding has to move. The axes that are the same at either end take no part in that.
    old, new, leading, trailing = list(x.axes), list(axes), [], []
    while old and new and old[0] == new[0]:
        leading.append(old.pop(0))
        new.pop(0)
    while old and new and old[-1] == new[-1]:
        trailing.append(old.pop())
        new.pop()
    merged = joined(leading), joined(old), joined(trailing)
    flat = Padded(x.matrix.reshape(masking.padding.shape(merged)), merged)
    return masking.take(flat, 1, masking.true_indices(joined(new))).reshape(call.out.shape)


@rule("expand")
def _expand(call: PaddedCall) -> Any:
    x = call["self"]
    if any(own not in ((), axis) for own, axis in zip(x.axes[::-1], call.axes[::-1], strict=False)):
        raise NeedsTrueSizes
    return cl.broadcast_to(x.matrix, call.out.shape)


@rule("permute")
def _permute(call: PaddedCall) -> Any:
    return cl.permute_dims(call["self"].matrix, call["dims"])


@rule("transpose.int t")
def _transpose(call: PaddedCall) -> Any:
    x, dims = call["self"].matrix, (call["dim0"], call["dim1"])
    return x if x.ndim < 2 else x.T if None in dims else cl.swapaxes(x, *dims)


def _start(index: Expression | None, x: Padded, dim: int) -> Expression:
    """Returns an index counted from the first element, and clamped as a slice's start is."""
    if index is None or (type(index) is int and index >= 0):
        return index or 0
    from_the_end = sympy.Max(extent_of(x.axes[dim]) + index, 0)
    start = sympy.Piecewise((from_the_end, sympy.Lt(index, 0)), (index, True))
    return start if start.free_symbols else int(start)


@rule("slice.Tensor")
def _slice(call: PaddedCall) -> Any:
    x = call["self"]
    dim = call.dim(len(x.axes))
    start = _start(call.expression("start"), x, dim)
    return call.masking.sliced(x, dim, start, call["step"], call.axes[dim])


@rule("select.int")
def _select(call: PaddedCall) -> Any:
    x = call["self"]
    dim = call.dim(len(x.axes))
    start = _start(call.expression("index"), x, dim)
    return cl.squeeze(call.masking.sliced(x, dim, start, 1, ()), dim)


@rule("split.Tensor split_with_sizes")
def _split(call: PaddedCall) -> Any:
    x, parts, start = call["self"], [], 0
    dim = call.dim(len(x.axes))
    for axes in call.axes_of_results:
        parts.append(call.masking.sliced(x, dim, start, 1, axes[dim]))
        start += extent_of(axes[dim])
    return parts


@rule("unbind.int")
def _unbind(call: PaddedCall) -> Any:
    x = call["self"]
    if is_padded(x.axes[dim := call.dim(len(x.axes))]):
        raise NeedsTrueSizes
    return list(cl.unstack(x.matrix, axis=dim))


@rule("cat")
def _concatenate(call: PaddedCall) -> Any:
    dim, masking = call.dim(len(call.axes)), call.masking
    *parts, last = [part for part in call["tensors"] if part.matrix.size]
    if not any(is_padded(part.axes[dim]) for part in (*parts, last)):
        return call.run()
    axis = call.axes[dim]
    start = sum(extent_of(part.axes[dim]) for part in parts)
    # The last part can cover the whole axis, since the others are then written over it.
    result = masking.sliced(last, dim, -start, 1, axis).astype(call.out.dtype, copy=False)
    start = 0
    for part in parts:
        result = masking.placed(Padded(result, call.axes), dim, start, 1, part)
        start += extent_of(part.axes[dim])
    return result


@rule("constant_pad_nd")
def _pad(call: PaddedCall) -> Any:
    x, value = call["self"], call["value"]
    amounts = [n.expression if isinstance(n, DeviceNumber) else n for n in call.symbolic("pad")]
    pairs = dict(
        zip(reversed(range(len(x.axes))), zip(*[iter(amounts)] * 2, strict=True), strict=False)
    )
    starts = {dim: pair[0] for dim, pair in pairs.items() if pair != (0, 0)}
    are_fixed = all(type(amount) is int for amount in amounts)
    if are_fixed and not any(is_padded(x.axes[dim]) for dim in starts):
        return call.run()
    for dim, start in starts.items():
        axes = (*x.axes[:dim], call.axes[dim], *x.axes[dim + 1 :])
        filler = cl.full((), value, x.matrix.dtype, engine=call.out.engine)
        border = Padded(cl.broadcast_to(filler, call.masking.padding.shape(axes)), axes)
        x = border.holding(call.masking.placed(border, dim, start, 1, x))
    return x.matrix


@rule("slice_scatter")
def _slice_scatter(call: PaddedCall) -> Any:
    x, part = call["self"], call["src"]
    dim = call.dim(len(x.axes))
    start, step = _start(call.expression("start"), x, dim), call["step"]
    if (start, step, part.axes[dim]) == (0, 1, x.axes[dim]):
        return part.matrix
    if type(start) is int and not is_padded(x.axes[dim] + part.axes[dim]):
        return call.run()
    return call.masking.placed(x, dim, start, step, part)


@rule("select_scatter")
def _select_scatter(call: PaddedCall) -> Any:
    x, part = call["self"], call["src"]
    dim = call.dim(len(x.axes))
    start = _start(call.expression("index"), x, dim)
    if type(start) is int and not is_padded(x.axes[dim]):
        return call.run()
    row = Padded(cl.expand_dims(part.matrix, dim), (*part.axes[:dim], (), *part.axes[dim:]))
    return call.masking.placed(x, dim, start, 1, row)


@rule("flip")
def _flip(call: PaddedCall) -> Any:
    x, masking = call["self"], call.masking
    for dim in call["dims"] if x.axes else ():
        if is_padded(axis := x.axes[dim]):
            backwards = masking.number(extent_of(axis) - 1) - masking.true_indices(axis)
            x = x.holding(masking.take(x, dim % len(x.axes), backwards))
        else:
            x = x.holding(cl.flip(x.matrix, dim))
    return x.matrix


@rule("repeat")
def _repeat(call: PaddedCall) -> Any:
    x, masking = call["self"], call.masking
    axes = [()] * (len(call.axes) - len(x.axes)) + list(x.axes)
    result = x.matrix.reshape(masking.padding.shape(axes))
    for dim, axis in enumerate(call.axes):
        if axes[dim] not in ((), axis):
            indices = masking.true_indices(axis) % masking.count([axes[dim]])
            result = masking.take(Padded(result, tuple(axes)), dim, indices)
            axes[dim] = axis
    return cl.broadcast_to(result, call.out.shape)
