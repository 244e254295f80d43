"""Operators that make, copy, join, gather and scatter elements."""

from collections.abc import Sequence
from typing import Any

import cuelist as cl
from cuelist._torch.reductions import lines
from cuelist._torch.table import operator, register
from cuelist._torch.values import Expected, Unsupported
from cuelist.engine import dtypes


def _filled(out: Expected, number: Any) -> cl.Matrix:
    return cl.full(
        out.shape, number, engine=out.engine, dtype=out.dtype if out.dtype != cl.bool else None
    )


register("empty.memory_format empty_strided empty_permuted", lambda out, *_, **__: out.empty())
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
    return cl.arange(out.shape[0], dtype=exact, engine=out.engine) * step + start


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
    return _with_part(x, (*[slice(None)] * (dim % x.ndim), slice(start, end, step)), source)


@operator("select_scatter")
def _select_scatter(out: Expected, x: Any, source: Any, dim: int, index: int) -> Any:
    return _with_part(x, (*[slice(None)] * (dim % x.ndim), index), source)


def _from_the_start(indices: cl.Matrix, extent: int) -> cl.Matrix:
    """Where PyTorch takes no negative index, one must be out of range for us too."""
    return cl.where(indices < 0, indices - extent, indices)


@operator("embedding")
def _embedding(out: Expected, table: cl.Matrix, indices: cl.Matrix, *_: Any) -> Any:
    return cl.take(table, _from_the_start(indices, len(table)))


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


def _index_of(indices: Sequence[Any]) -> tuple[Any, ...]:
    if any(index is not None and index.dtype == cl.uint8 for index in indices):
        raise Unsupported("PyTorch takes uint8 indices as a mask")
    return tuple([slice(None) if index is None else index for index in indices])


@operator("index.Tensor _unsafe_index.Tensor")
def _index(out: Expected, x: cl.Matrix, indices: Sequence[Any]) -> Any:
    return x[_index_of(indices)]


@operator("index_put _unsafe_index_put")
def _index_put(out: Expected, x: Any, indices: Any, values: Any, accumulate: bool = False) -> Any:
    if not accumulate:
        return _with_part(x, _index_of(indices), values)
    cl.add_at(result := x.copy(), _index_of(indices), values)
    return result
