"""The padding rules of gathers and scatters.

Three things can go wrong. The padding of the indices may be out of range. An index may point past
the true end of a padded axis, which must fail. And the padding of a scatter must not change a true
element, so it adds zero, or else repeats the last true write.
"""

from collections.abc import Iterable
from typing import Any

import cuelist as cl
from cuelist._torch.checks import checked_indices
from cuelist._torch.padding.axes import Axis, extent_of, is_padded, is_padded_at_end
from cuelist._torch.padding.calls import NeedsTrueSizes, PaddedCall, rule
from cuelist._torch.padding.masking import Padded
from cuelist._torch.values import Unsupported
from cuelist.engine import dtypes


def _into(
    call: PaddedCall, indices: cl.Matrix, axis: Axis, *, counts_from_end: bool = False
) -> cl.Matrix:
    """Checks indices against the true extent of `axis`, and moves them past its padding."""
    if not is_padded(axis) or not indices.size:
        return indices
    extent = call.masking.number(extent_of(axis))
    indices = indices.astype(cl.int64, copy=False)
    indices = checked_indices(indices, extent, counts_from_end=counts_from_end)
    return call.masking.padded_indices(axis, indices)


def _for_reading(call: PaddedCall, indices: Padded, axis: Axis, **options: bool) -> cl.Matrix:
    return _into(call, call.masking.filled(indices, 0), axis, **options)


def _for_writing(
    call: PaddedCall, indices: Padded, axis: Axis, is_adding: bool, **options: bool
) -> cl.Matrix:
    if is_adding:
        return _for_reading(call, indices, axis, **options)
    repeated = call.masking.with_edge_repeated(indices, range(len(indices.axes)))
    return _into(call, repeated, axis, **options)


def _written(call: PaddedCall, values: Padded, dims: Iterable[int], is_adding: bool) -> cl.Matrix:
    """Returns the values of a scatter whose indices run along `dims`."""
    if not is_adding:
        return call.masking.with_edge_repeated(values, dims)
    nothing = -0.0 if values.matrix.dtype in dtypes.FLOATS else 0  # adding 0.0 would change -0.0
    return call.masking.filled(values, nothing, dims)


@rule("embedding")
def _embedding(call: PaddedCall) -> Any:
    indices = _for_reading(call, call["indices"], call["weight"].axes[0])
    return call.run_with_numbers(indices=indices)


@rule("index_select")
def _index_select(call: PaddedCall) -> Any:
    axes = call["self"].axes
    return call.run(index=_for_reading(call, call["index"], axes[call.dim(len(axes))]))


def _paired_dim(call: PaddedCall, *, overwrites: bool = False) -> int:
    """Returns `dim` for an operator that pairs off all other axes of `self` and `index`.

    Where `index` is the shorter one, its padding pairs with true elements, which must not change.
    """
    x, indices = call["self"], call["index"]
    dim = call.dim(len(x.axes))
    if len(indices.axes) != len(x.axes):
        raise NeedsTrueSizes
    for number, (own, axis) in enumerate(zip(indices.axes, x.axes, strict=True)):
        if number == dim or own == axis:
            continue
        is_within = indices.matrix.shape[number] <= x.matrix.shape[number]
        are_lined_up = is_within and is_padded_at_end(own) and is_padded_at_end(axis)
        if not are_lined_up or (overwrites and is_padded(own)):
            raise NeedsTrueSizes
    return dim


@rule("gather")
def _gather(call: PaddedCall) -> Any:
    axis = call["self"].axes[_paired_dim(call)]
    return call.run(index=_for_reading(call, call["index"], axis))


@rule("scatter.src scatter.value scatter_add")
def _scatter(call: PaddedCall) -> Any:
    indices, source, is_adding = call["index"], call["src"], "add" in str(call.node.target)
    dim = _paired_dim(call, overwrites=not is_adding)
    if source and source.axes != indices.axes and any(map(is_padded, source.axes + indices.axes)):
        raise NeedsTrueSizes
    # Along the other axes padding is written to padding, so any index in range will do there.
    others = [number for number in range(len(indices.axes)) if is_adding or number != dim]
    indices = indices.holding(call.masking.filled(indices, 0, others))
    repeated = call.masking.with_edge_repeated(indices, [] if is_adding else [dim])
    unpaired = [n for n, axis in enumerate(call["self"].axes) if axis != indices.axes[n]]
    dims = {dim, *unpaired} if is_adding else {dim}
    written = {"src": _written(call, source, dims, is_adding)} if source else {}
    return call.run(index=_into(call, repeated, call["self"].axes[dim]), **written)


@rule("index_copy.default index_add.default")
def _index_copy(call: PaddedCall) -> Any:
    x, source, is_adding = call["self"], call["source"], "add" in str(call.node.target)
    dim = call.dim(min(len(x.axes), len(source.axes)))
    if call["alpha"] not in (None, 1):  # an infinite one would turn the padding's zeros into NaN
        raise NeedsTrueSizes
    indices = _for_writing(call, call["index"], x.axes[dim], is_adding)
    return call.run(index=indices, source=_written(call, source, [dim], is_adding))


@rule("index_fill.int_Scalar index_fill.int_Tensor")
def _index_fill(call: PaddedCall) -> Any:
    axis = call["self"].axes[call.dim(len(call["self"].axes))]
    indices = _for_writing(call, call["index"], axis, False, counts_from_end=True)
    return call.run_with_numbers(index=indices, **call.checked_numbers("value"))


def _indices(call: PaddedCall) -> dict[int, Padded]:
    """Returns the index of each axis that has one."""
    return {dim: index for dim, index in enumerate(call["indices"]) if index}


def _has_mask(call: PaddedCall) -> bool:
    return any(index.matrix.dtype in (cl.bool, cl.uint8) for index in _indices(call).values())


@rule("index.Tensor _unsafe_index.Tensor")
def _index(call: PaddedCall) -> Any:
    if _has_mask(call):
        raise Unsupported("a size or a number depends on data")
    axes, indices = call["self"].axes, list(call["indices"])
    for dim, index in _indices(call).items():
        indices[dim] = _for_reading(call, index, axes[dim], counts_from_end=True)
    return call.run(indices=indices)


def _put_where(call: PaddedCall) -> Any:
    """`x[mask] = number` is element-wise, so the mask's padding selects only padding."""
    x, values = call["self"], call["values"]
    (dim, mask), *others = _indices(call).items()
    if others or any(values.axes) or mask.axes != x.axes[dim : dim + len(mask.axes)]:
        raise NeedsTrueSizes
    return call.run()


@rule("index_put.default _unsafe_index_put")
def _index_put(call: PaddedCall) -> Any:
    x, values, is_adding = call["self"], call["values"], call["accumulate"]
    given, indices = _indices(call), list(call["indices"])
    if _has_mask(call):
        return _put_where(call)
    for dim, index in given.items():
        indices[dim] = _for_writing(call, index, x.axes[dim], is_adding, counts_from_end=True)
    # The indices broadcast to some axes of the selection. As in NumPy, those take the place of the
    # indexed axes if these are neighbours, and otherwise come first.
    rank = max(len(index.axes) for index in given.values())
    lined_up = [((),) * (rank - len(index.axes)) + index.axes for index in given.values()]
    indexing = [max(axes, key=len) for axes in zip(*lined_up, strict=True)]
    first = min(given) if max(given) - min(given) < len(given) else 0
    others = [axis for dim, axis in enumerate(x.axes) if dim not in given]
    selection = (*others[:first], *indexing, *others[first:])
    if len(values.axes) > len(selection):
        raise NeedsTrueSizes
    # A value that is broadcast along the indices would be added for their padding too.
    if is_adding:
        shape = call.masking.padding.shape(selection)
        values = Padded(cl.broadcast_to(values.matrix, shape), selection)
    missing = len(selection) - len(values.axes)
    dims = [dim - missing for dim in range(first, first + rank) if dim >= missing]
    return call.run(indices=indices, values=_written(call, values, dims, is_adding))
