"""What an index between brackets selects."""

import operator
from typing import Any, NamedTuple

import numpy as np

from cuelist.engine import dtypes
from cuelist.engine.errors import ArgumentError, DTypeError, OutOfRangeError
from cuelist.engine.layout import Layout
from cuelist.engine.runtime.runtime import View
from cuelist.ops.checks import check_rank
from cuelist.ops.creation.record import from_host
from cuelist.ops.elementwise.record import Operand, assign, convert
from cuelist.ops.indexing import record as lookup


class Selection(NamedTuple):
    """A view, and the device indices (if any) that pick along its `axis`."""

    view: View
    indices: View | None
    axis: int


def read(view: View, index: tuple[Any, ...]) -> View:
    part, indices, axis = select(view, index)
    if indices is not None:
        return lookup.take(part, indices, axis)
    # As in NumPy, one element is a value and no view, so `x[0], x[1] = x[1], x[0]` swaps.
    is_element = not part.layout.shape and not any(item is ... for item in index)
    return convert(part) if is_element else part


def write(view: View, index: tuple[Any, ...], value: Operand) -> None:
    part, indices, axis = select(view, index)
    if indices is None:
        assign(part, value)
    else:
        lookup.put(part, indices, axis, value)


def select(view: View, index: tuple[Any, ...]) -> Selection:
    layout, axis = view.layout, 0
    indices, indexed_axis, picks = None, 0, []
    for place, item in _expand_ellipsis(index, layout):
        if item is None:
            layout = layout.insert_axis(axis)
        elif isinstance(item, slice):
            layout = _slice(layout, axis, item)
        elif isinstance(item, View | list | tuple | range) or getattr(item, "ndim", 0) > 0:
            if indices is not None:
                raise ArgumentError("An index may hold one matrix, array or list; this has more.")
            indices, indexed_axis = device_indices(view, item, layout.shape[axis]), axis
            picks.append(place)
        else:
            layout = _pick(layout, axis, item)
            picks.append(place)
            continue
        axis += 1
    check_rank(layout.shape)
    if indices is not None and picks[-1] - picks[0] >= len(picks):
        # As in NumPy, picks with a slice between them put the indices' axes first.
        others = [other for other in range(len(layout.shape)) if other != indexed_axis]
        layout, indexed_axis = layout.select_axes([indexed_axis, *others]), 0
    return Selection(view.with_layout(layout), indices, indexed_axis)


def device_indices(view: View, indices: Any, extent: int) -> View:
    """Indices that come from the host are checked here, where the caller's line is known."""
    if not isinstance(indices, View):
        try:
            values = np.asarray(indices)
        except ValueError:
            raise _not_an_index("lists of unequal lengths") from None
        if values.size and values.dtype.kind not in "iu":
            raise _not_an_index(f"values of {values.dtype.name}")
        if (bad := values[(values < -extent) | (values >= extent)]).size:
            raise _out_of_range(bad[0], extent)
        return from_host(view.runtime, values.astype(np.int64, order="C"))
    if indices.layout.dtype not in dtypes.INTEGERS:
        raise _not_an_index(f"a matrix of {indices.layout.dtype.name}")
    return indices


class IndexTypeError(DTypeError, OutOfRangeError):
    """NumPy raises an IndexError for an index of the wrong type."""


def _not_an_index(what: str) -> IndexTypeError:
    return IndexTypeError(
        f"An index holds integers, slices, None, ... or an integer matrix; got {what}. "
        "To select by a mask, use cl.where."
    )


def _out_of_range(index: int, extent: int) -> OutOfRangeError:
    return OutOfRangeError(f"Index {index} is out of range for an axis of size {extent}.")


def _expand_ellipsis(index: tuple[Any, ...], layout: Layout) -> list[tuple[int, Any]]:
    missing = len(layout.shape) - sum(item is not None and item is not ... for item in index)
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
    if isinstance(item, bool | np.bool_):
        raise _not_an_index(repr(item))
    try:
        number, extent = operator.index(item), layout.shape[axis]
    except TypeError:
        raise _not_an_index(repr(item)) from None
    if not -extent <= number < extent:
        raise _out_of_range(number, extent)
    others = [other for other in range(len(layout.shape)) if other != axis]
    return layout.narrow(axis, number % extent, 1).select_axes(others)
