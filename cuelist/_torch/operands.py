"""The checks of types and shapes that PyTorch's kernels make, but that its tracing leaves out.

cuelist would promote or broadcast such operands, and return a value where eager raises. So an
operator that fails a check stays in PyTorch, which then raises its own error.
"""

from collections.abc import Callable
from math import isfinite
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.fx.node import map_arg

from cuelist._torch.table import DECOMPOSITIONS
from cuelist._torch.values import Unsupported

aten = torch.ops.aten

HALVES = torch.float16, torch.bfloat16
INDEX_TYPES = torch.int32, torch.int64


def check_operands(node: Node) -> None:
    rule = RULES.get(getattr(node.target, "overloadpacket", None))
    # The rules read the traced values, and add no guard on their sizes.
    if rule and all("val" in operand.meta for operand in node.all_input_nodes):
        arguments, options = map_arg((node.args, node.kwargs), lambda x: x.meta["val"])
        if not rule(*arguments, **options):
            raise Unsupported("PyTorch refuses operands of these types, shapes or values")


def _is_floating(x: Any, *_: Any, **__: Any) -> bool:
    return bool(x.is_floating_point())


def _is_numeric(x: Any, *_: Any, **__: Any) -> bool:
    return bool(x.dtype != torch.bool)


def _have_one_type(x: Any, *others: Any, **_: Any) -> bool:
    dtypes = {other.dtype for other in others if isinstance(other, torch.Tensor)}
    return _is_numeric(x) and dtypes <= {x.dtype}


def _fits(number: Any, dtype: torch.dtype) -> bool:
    if not isinstance(number, int | float) or dtype == torch.bool or dtype.is_complex:
        return True
    if dtype.is_floating_point:
        return not isfinite(number) or abs(number) <= torch.finfo(dtype).max
    return bool(torch.iinfo(dtype).min <= number <= torch.iinfo(dtype).max)


def _may_equal(shape: Any, other: Any) -> bool:
    return len(shape) == len(other) and not any(
        statically_known_true(a != b) for a, b in zip(shape, other, strict=True)
    )


def _resized(x: Any, dim: int, *sizes: Any) -> list[Any]:
    """The shape of `x`, with `sizes` in place of one axis. A 0-d tensor counts as a vector."""
    shape = list(x.shape) or [1]
    dim %= len(shape)
    return [*shape[:dim], *sizes, *shape[dim + 1 :]]


def _clamp(x: Any, *bounds: Any, **named: Any) -> bool:
    bounds = *bounds, *named.values()
    is_promoted = x.is_floating_point() or any(isinstance(bound, float) for bound in bounds)
    return is_promoted or all(_fits(bound, x.dtype) for bound in bounds)


def _index_select(x: Any, dim: int, index: Any) -> bool:
    return index.ndim <= 1 and index.dtype in INDEX_TYPES


def _index_add(x: Any, dim: int, index: Any, source: Any, **_: Any) -> bool:
    is_whole = _may_equal(source.shape or [1], _resized(x, dim, index.numel()))
    return _index_select(x, dim, index) and source.dtype == x.dtype and is_whole


def _index_copy(x: Any, dim: int, index: Any, source: Any) -> bool:
    return index.dtype == torch.int64 and _index_add(x, dim, index, source)


def _index_fill(x: Any, dim: int, index: Any, value: Any) -> bool:
    return index.dtype == torch.int64 and _fits(value, x.dtype)


def _index_put(x: Any, indices: Any, values: Any, accumulate: bool = False) -> bool:
    return bool(values.dtype == x.dtype)


def _select_scatter(x: Any, source: Any, dim: int, index: Any) -> bool:
    return _may_equal(source.shape, _resized(x, dim))


def _slice_scatter(
    x: Any, source: Any, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1
) -> bool:
    if source.ndim != x.ndim:
        return False
    extent, length = x.shape[dim], source.shape[dim]
    if not any(isinstance(n, torch.SymInt) for n in (extent, start, end, step)):
        length = len(range(extent)[start:end:step])
    return _may_equal(source.shape, _resized(x, dim, length))


def _layer_norm(x: Any, shape: Any, weight: Any, bias: Any, eps: Any) -> bool:
    allowed = {x.dtype, torch.float32} if x.dtype in HALVES else {x.dtype}
    return all(part is None or part.dtype in allowed for part in (weight, bias))


def _masked_fill(x: Any, mask: Any, value: Any) -> Any:
    """PyTorch's decomposition would make infinity of a number too large for the type."""
    if x.is_floating_point() and not _fits(value, x.dtype):
        return NotImplemented
    return decomposition_table[aten.masked_fill.Scalar](x, mask, value)


DECOMPOSITIONS[aten.masked_fill.Scalar] = _masked_fill

_BY_NAME: dict[str, Callable[..., bool]] = {
    "_softmax gelu silu var var_mean": _is_floating,
    "argmax argmin ceil floor relu round topk trunc": _is_numeric,
    "addmm binary_cross_entropy bmm mm": _have_one_type,
    "clamp clamp_max clamp_min": _clamp,
    "index_add": _index_add,
    "index_copy": _index_copy,
    "index_fill": _index_fill,
    "index_put": _index_put,
    "index_select": _index_select,
    "native_layer_norm": _layer_norm,
    "select_scatter": _select_scatter,
    "slice_scatter": _slice_scatter,
}
RULES = {getattr(aten, name): rule for names, rule in _BY_NAME.items() for name in names.split()}
