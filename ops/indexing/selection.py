"""What an index between brackets selects."""

import operator
from typing import Any, NamedTuple

import numpy as np

from cuelist.engine import dtypes
from cuelist.engine.dtypes import Array
from cuelist.engine.errors import ArgumentError, DTypeError, OutOfRangeError
from cuelist.engine.layout import Layout, Shape, new_layout
from cuelist.engine.limits import MAX_RANK
from cuelist.engine.runtime.runtime import View
from cuelist.ops.checks import check_rank
from cuelist.ops.creation.record import from_host
from cuelist.ops.elementwise.record import apply, convert
from cuelist.ops.indexing.masks import nonzero


class Selection(NamedTuple):
    """A view, and the device indices that pick along its axes from `axis` on, one each."""

    view: View
    indices: list[View]
    axis: int


def basic_selection(layout: Layout, index: tuple[Any, ...]) -> Layout | None:
    """What `select` gives for integers, slices, None and `...`, in one quick pass.

    It gives None for any other index, and for a wrong one, so that `select` raises every error.
    """
    dtype, old_shape, old_strides, offset = layout
    shape: Shape = ()
    strides: Shape = ()
    axis, rank, has_ellipsis = 0, len(old_shape), False
    for item in index:
        if item is None:
            shape += (1,)
            strides += (0,)
            continue
        if item is ... and not has_ellipsis:
            end = axis + rank + 1 - len([other for other in index if other is not None])
            if end < axis:
                return None
            shape += old_shape[axis:end]
            strides += old_strides[axis:end]
            axis, has_ellipsis = end, True
            continue
        if axis == rank:
            return None
        extent, stride, kind = old_shape[axis], old_strides[axis], type(item)
        if kind is slice and (item.step is None or (type(item.step) is int and item.step)):
            try:
                start, stop, step = item.indices(extent)
            except TypeError:
                return None
            count = -((start - stop) // step)
            if count > 0:
                offset += start * stride * dtype.itemsize
            shape += (count if count > 0 else 0,)
            strides += (stride * step if count > 1 else stride,)
        elif (kind is int or kind is np.int64) and -extent <= item < extent:
            offset += int(item) % extent * stride * dtype.itemsize
        else:
            return None
        axis += 1
    if axis < rank:
        shape += old_shape[axis:]
        strides += old_strides[axis:]
    return new_layout((dtype, shape, strides, offset)) if len(shape) <= MAX_RANK else None


def select(view: View, index: tuple[Any, ...]) -> Selection:
    layout, axis = view.layout, 0
    if len(index) == 1 and type(index[0]) is View and layout.shape and not is_mask(index[0]):
        return Selection(view, [device_indices(view, index[0], layout.shape[0])], 0)
    indices: dict[int, View] = {}
    picks = []
    for place, item in _expand_ellipsis(tuple(map(as_item, index)), layout):
        if item is None:
            layout = layout.insert_axis(axis)
        elif isinstance(item, slice):
            layout = _slice(layout, axis, item)
        elif not isinstance(item, View | np.ndarray):
            layout = _pick(layout, axis, item)
            picks.append(place)
            continue
        elif is_mask(item):
            check_mask(item, layout.shape[axis:])
            if not rank_of(item):  # it adds an axis, and keeps that or not
                layout = layout.insert_axis(axis)
            indices |= enumerate(_true_places(view, item), axis)
            picks.append(place)
            axis += max(rank_of(item) - 1, 0)
        else:
            indices[axis] = device_indices(view, item, layout.shape[axis])
            picks.append(place)
        axis += 1
    check_rank(layout.shape)
    first = min(indices, default=0)
    if indices and picks[-1] - picks[0] >= len(picks):
        # As in NumPy, picks with a slice between them put the indices' axes first.
        others = [other for other in range(len(layout.shape)) if other not in indices]
        layout, first = layout.select_axes([*indices, *others]), 0
    return Selection(view.with_layout(layout), list(indices.values()), first)


def as_item(item: Any) -> Any:
    """With every list of indices or mask on the host as an array."""
    if item is None or type(item) in (int, slice, View):
        return item
    if isinstance(item, list | tuple | range | bool) or getattr(item, "dtype", None) == np.bool_:
        return _as_array(item)
    return _as_array(item) if getattr(item, "ndim", 0) > 0 else item


def is_mask(item: Any) -> bool:
    if isinstance(item, View):
        return item.layout.dtype == dtypes.boolean
    return isinstance(item, np.ndarray) and item.dtype == dtypes.boolean


def rank_of(mask: View | Array) -> int:
    return len(mask.layout.shape) if isinstance(mask, View) else mask.ndim


def check_mask(mask: View | Array, axes: Shape) -> None:
    shape = mask.layout.shape if isinstance(mask, View) else mask.shape
    if len(shape) > len(axes) or any(n not in (0, m) for n, m in zip(shape, axes, strict=False)):
        raise OutOfRangeError(f"A mask of shape {shape} does not match the axes {axes}.")


def _true_places(view: View, mask: View | Array) -> list[View]:
    if isinstance(mask, View):
        return nonzero(mask if rank_of(mask) else mask.with_layout(mask.layout.insert_axis(0)))
    places = np.atleast_1d(mask).nonzero()
    return [from_host(view.runtime, part.astype(np.int64, order="C")) for part in places]


def _as_array(indices: Any) -> Array:
    try:
        return np.asarray(indices)
    except ValueError:
        raise _not_an_index("lists of unequal lengths") from None


def device_indices(view: View, indices: Any, extent: int) -> View:
    """Indices that come from the host are checked here, where the caller's line is known."""
    if not isinstance(indices, View):
        values = _as_array(indices)
        if values.size and values.dtype.kind not in "iu":
            raise _not_an_index(f"values of {values.dtype.name}")
        if (bad := values[(values < -extent) | (values >= extent)]).size:
            raise _out_of_range(bad[0], extent)
        return from_host(view.runtime, values.astype(np.int64, order="C"))
    if indices.layout.dtype not in dtypes.INTEGERS:
        raise _not_an_index(f"a matrix of {indices.layout.dtype.name}")
    if indices.layout.dtype == dtypes.uint64:  # the largest must not count from the end
        return convert(apply("minimum", indices, 2**63 - 1), dtypes.int64)
    return indices


class IndexTypeError(DTypeError, OutOfRangeError):
    """NumPy raises an IndexError for an index of the wrong type."""


def _not_an_index(what: str) -> IndexTypeError:
    return IndexTypeError(
        f"An index holds integers, slices, None, ..., masks and integer matrices; got {what}."
    )


def _out_of_range(index: int, extent: int) -> OutOfRangeError:
    return OutOfRangeError(f"Index {index} is out of range for an axis of size {extent}.")


def _expand_ellipsis(index: tuple[Any, ...], layout: Layout) -> list[tuple[int, Any]]:
    used = [
        rank_of(item) if is_mask(item) else item is not None and item is not ... for item in index
    ]
    missing = len(layout.shape) - sum(used)
    if missing < 0:
        raise OutOfRangeError(f"Too many indices for a matrix of shape {layout.shape}.")
    if sum(item is ... for item in index) > 1:
        raise OutOfRangeError("An index can have only one ellipsis.")
    return [
        (place, part)
        for place, item in enumerate(index)
        for part in ([slice(None)] * missing if item is ... else [item])
    ]


def _slice(layout: Layout, axis: int, item: slice) -> Layout:
    try:
        chosen = range(layout.shape[axis])[item]
    except TypeError:
        raise _not_an_index(f"the slice {item}") from None
    except ValueError:
        raise ArgumentError("The step of a slice cannot be zero.") from None
    return layout.narrow(axis, chosen.start, len(chosen), chosen.step)


def _pick(layout: Layout, axis: int, item: Any) -> Layout:
    try:
        number, extent = operator.index(item), layout.shape[axis]
    except TypeError:
        raise _not_an_index(repr(item)) from None
    if not -extent <= number < extent:
        raise _out_of_range(number, extent)
    others = [other for other in range(len(layout.shape)) if other != axis]
    return layout.narrow(axis, number % extent, 1).select_axes(others)
