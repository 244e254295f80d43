"""Operators that make, copy, join, gather and scatter elements."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import torch

import cuelist as cl
from cuelist._torch.checks import checked_range
from cuelist._torch.editing import is_call
from cuelist._torch.pointwise import constant
from cuelist._torch.reductions import lines
from cuelist._torch.table import DECOMPOSITIONS, operator, register
from cuelist._torch.values import DeviceNumber, Expected, Unsupported
from cuelist.engine import dtypes

aten = torch.ops.aten


def _filled(out: Expected, number: Any) -> cl.Matrix:
    if isinstance(number, DeviceNumber):
        return cl.broadcast_to(number.load(), out.shape)
    return cl.full(
        out.shape, number, engine=out.engine, dtype=out.dtype if out.dtype != cl.bool else None
    )


register("empty.memory_format empty_permuted", lambda out, *_, **__: out.empty())
register("empty_strided new_empty_strided.default", lambda out, *_, **__: out.empty())
register("full full_like fill.Scalar", lambda out, like, number, **_: _filled(out, number))
register("scalar_tensor", lambda out, number, **_: _filled(out, number))
register("clone _to_copy lift_fresh_copy prims.convert_element_type", lambda out, x, *_, **__: x)
register("copy", lambda out, x, source, *_: cl.broadcast_to(source, out.shape))
register("flip", lambda out, x, dims: cl.flip(x, dims) if x.ndim else x)
register("repeat", lambda out, x, repeats: cl.tile(x, repeats))


@operator("arange.start_step")
def _arange(out: Expected, start: Any, end: Any, step: Any = 1, **_: Any) -> Any:
    exact = cl.float64 if out.dtype in dtypes.FLOATS else cl.int64
    start, step = (exact.type(number).item() for number in (start, step))
    counts = cl.arange(out.shape[0], dtype=exact, engine=out.engine)
    return counts if (start, step) == (0, 1) else counts * step + start


@operator("cat")
def _concatenate(out: Expected, parts: Sequence[cl.Matrix], dim: int = 0) -> Any:
    """An empty vector goes with any shape."""
    return cl.concat([part.astype(out.dtype, copy=False) for part in parts if part.size], dim)


@operator("constant_pad_nd")
def _pad(out: Expected, x: cl.Matrix, amounts: Sequence[int], value: Any = 0) -> Any:
    """The amounts start at the last axis, and a negative one cuts."""
    pairs = [(0, 0)] * (x.ndim - len(amounts) // 2) + list(
        zip(amounts[::2], amounts[1::2], strict=True)
    )[::-1]
    cuts = [slice(max(-a, 0), n + min(b, 0)) for (a, b), n in zip(pairs, x.shape, strict=True)]
    widths = [(max(before, 0), max(after, 0)) for before, after in pairs]
    return cl.pad(x[*cuts, ...], widths or 0, constant_values=value)


def _with_part(x: cl.Matrix, index: Any, source: Any) -> cl.Matrix:
    result = x.copy()
    result[index] = source
    return result


@operator("slice_scatter")
def _slice_scatter(
    out: Expected,
    x: Any,
    source: Any,
    dim: int = 0,
    start: Any = None,
    end: Any = None,
    step: int = 1,
) -> Any:
    """The gradient of a slice is scattered into zeros. As a concatenation, that needs no memory."""
    leading = [slice(None)] * (dim % x.ndim)
    if step == 1 and source.size and is_call(out.node.args[0], aten.full.default):
        first, stop, _ = slice(start, end).indices(x.shape[dim])
        return _concatenate(out, [x[*leading, :first], source, x[*leading, stop:]], dim)
    return _with_part(x, (*leading, slice(start, end, step)), source)


@operator("select_scatter")
def _select_scatter(out: Expected, x: Any, source: Any, dim: int, index: int) -> Any:
    return _with_part(x, (*[slice(None)] * (dim % x.ndim), index), source)


def _from_the_start(indices: cl.Matrix, extent: int) -> cl.Matrix:
    """For the operators that take no negative index."""
    return checked_range(indices, 0, extent - 1)


def _from_either_end(indices: cl.Matrix, extent: int) -> cl.Matrix:
    return checked_range(indices, -extent, extent - 1)


@operator("embedding")
def _embedding(out: Expected, table: cl.Matrix, indices: cl.Matrix, *_: Any) -> Any:
    return cl.take(table, _from_the_start(indices, len(table)), 0)


def _embedding_backward(
    gradient: Any, indices: Any, rows: int, padding_idx: int, scale_grad_by_freq: bool
) -> Any:
    """Unlike PyTorch's decomposition, it makes no float32 table for 16-bit gradients.

    Our scatter sums each row in float32 by itself. The forward pass has checked the indices.
    """
    indices, dtype = indices.long(), gradient.dtype
    if scale_grad_by_freq:
        ones = torch.ones_like(indices)
        counts = aten._unsafe_index_put(indices.new_zeros(rows), [indices], ones, True)
        gradient = (gradient / aten._unsafe_index(counts, [indices]).unsqueeze(-1)).to(dtype)
    if padding_idx >= 0:
        gradient = torch.where((indices == padding_idx).unsqueeze(-1), 0, gradient)
    zeros = gradient.new_zeros((rows, gradient.shape[-1]))
    return aten._unsafe_index_put(zeros, [indices], gradient, True)


DECOMPOSITIONS[aten.embedding_dense_backward.default] = _embedding_backward


@operator("index_select")
def _index_select(out: Expected, x: cl.Matrix, dim: int, indices: cl.Matrix) -> Any:
    return cl.take(lines(x), _from_the_start(indices, lines(x).shape[dim]), dim)


@operator("gather")
def _gather(out: Expected, x: cl.Matrix, dim: int, indices: cl.Matrix, **_: Any) -> Any:
    x, indices = lines(x), lines(indices)
    cuts = [slice(None if axis == dim % x.ndim else n) for axis, n in enumerate(indices.shape)]
    return cl.take_along_axis(x[*cuts], _from_the_start(indices, x.shape[dim]), dim)


def _scattering(x: cl.Matrix, dim: int, indices: cl.Matrix, source: Any) -> tuple[Any, Any]:
    """An index for every axis, and the part of `source` that goes there."""
    if not indices.size:
        return slice(0), 0
    indices = lines(indices)
    index = [
        cl.arange(n, engine=x.engine)[:, *[None] * (x.ndim - 1 - axis)]
        for axis, n in enumerate(indices.shape)
    ]
    index[dim] = _from_the_start(indices, x.shape[dim])
    is_matrix = isinstance(source, cl.Matrix)
    return tuple(index), lines(source)[*map(slice, indices.shape)] if is_matrix else source


@operator("scatter.src scatter.value")
def _scatter(out: Expected, x: cl.Matrix, dim: int, indices: cl.Matrix, source: Any) -> Any:
    return _with_part(lines(x), *_scattering(lines(x), dim, indices, source))


@operator("scatter_add")
def _scatter_add(out: Expected, x: cl.Matrix, dim: int, indices: cl.Matrix, source: Any) -> Any:
    result = lines(x).copy()
    cl.add_at(result, *_scattering(result, dim, indices, source))
    return result


def _along(x: cl.Matrix, dim: int, indices: cl.Matrix) -> tuple[Any, ...]:
    return *[slice(None)] * (dim % x.ndim), lines(indices)


@operator("index_copy.default")
def _index_copy(out: Expected, x: Any, dim: int, indices: Any, source: Any) -> Any:
    x = lines(x)
    return _with_part(x, _along(x, dim, _from_the_start(indices, x.shape[dim])), source)


@operator("index_fill.int_Scalar index_fill.int_Tensor")
def _index_fill(out: Expected, x: Any, dim: int, indices: Any, value: Any) -> Any:
    """PyTorch's decomposition goes through `index_copy`, which takes no negative index."""
    x, value = lines(x), value if isinstance(value, cl.Matrix) else constant(out, value, x.dtype)
    index = _along(x, dim, _from_either_end(indices, x.shape[dim]))
    return _with_part(x, index, value.astype(x.dtype, copy=False))


@operator("index_add.default")
def _index_add(
    out: Expected, x: Any, dim: int, indices: Any, source: Any, *, alpha: Any = 1
) -> Any:
    result = lines(x).copy()
    index = _along(result, dim, _from_the_start(indices, result.shape[dim]))
    cl.add_at(result, index, source if alpha == 1 else source * constant(out, alpha, x.dtype))
    return result


def _index_of(x: cl.Matrix, indices: Sequence[Any], is_checked: bool) -> tuple[Any, ...]:
    if any(index is not None and index.dtype == cl.uint8 for index in indices):
        raise Unsupported("PyTorch takes uint8 indices as a mask")
    parts: list[Any] = []
    axis = 0
    for index in indices:
        is_mask = index is not None and index.dtype == cl.bool
        if index is None:
            parts.append(slice(None))
        else:
            parts.append(
                index if is_mask or not is_checked else _from_either_end(index, x.shape[axis])
            )
        axis += index.ndim if is_mask else 1
    return tuple(parts)


def _index(is_checked: bool, out: Expected, x: cl.Matrix, indices: Sequence[Any]) -> Any:
    are_numbers = all(index is not None and index.dtype == cl.int64 for index in indices)
    if is_checked and are_numbers and len(indices) > 1 and x.size:
        return _at_offsets(x, indices)
    return x[_index_of(x, indices, is_checked)]


def _at_offsets(x: cl.Matrix, indices: Sequence[cl.Matrix]) -> cl.Matrix:
    """Pick along the leading axes through one offset in memory, as masks of attention do.

    Plain indexing would check each index again, and that long formula is slow to plan.
    """
    layout, count = x._view.layout, len(indices)
    axes = list(zip(indices, layout.shape, layout.strides, strict=False))
    steps = [checked_range(index, -n, n - 1, wraps=True) * stride for index, n, stride in axes]
    length = sum((n - 1) * stride for _, n, stride in axes) + 1
    flat = layout.select_axes(range(count, x.ndim)).insert_axis(0, length, 1)
    return cl.take(cl.Matrix(x._view.with_layout(flat)), reduce(cl.add, steps), 0)


def _index_put(
    is_checked: bool, out: Expected, x: Any, indices: Any, values: Any, accumulate: bool = False
) -> Any:
    if not accumulate:
        return _with_part(x, _index_of(x, indices, is_checked), values)
    cl.add_at(result := x.copy(), _index_of(x, indices, is_checked), values)
    return result


register("index.Tensor", partial(_index, True))
register("index_put", partial(_index_put, True))
# PyTorch's decompositions use these for indices that they know to be in range.
register("_unsafe_index.Tensor", partial(_index, False))
register("_unsafe_index_put", partial(_index_put, False))
