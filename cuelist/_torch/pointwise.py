"""Element-wise operators, with PyTorch's promotion."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

import cuelist as cl
from cuelist._torch.table import operator, register
from cuelist._torch.values import DTYPES, TORCH_DTYPES, Expected
from cuelist.engine import dtypes

SAME_NAME = """abs acos acosh asin asinh atan atan2 atanh bitwise_and bitwise_or bitwise_xor ceil
    copysign cos cosh erf erfc exp expm1 floor hypot log log10 log1p log2 maximum minimum
    reciprocal relu remainder rsqrt sigmoid silu sin sinh sqrt tan tanh trunc"""
OTHER_NAME = {"mul": "multiply", "neg": "negative", "bitwise_not": "bitwise_invert"}
OTHER_NAME |= {"round.default": "round", "clamp_min": "maximum", "clamp_max": "minimum"}
TESTS = {"eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater"}
TESTS |= {"ge": "greater_equal"}
ON_ANY_TYPE = "isinf isnan logical_and logical_not logical_or logical_xor"


def in_type(out: Expected, dtype: dtypes.DType, *operands: Any) -> list[Any]:
    """A number beside 16-bit floats keeps the precision of float32."""
    has_number = not all(isinstance(x, cl.Matrix) for x in operands)
    wide = dtypes.arithmetic_type(dtype) if has_number else dtype
    return [
        x.astype(dtype if x.ndim else wide, copy=False).astype(wide, copy=False)
        if isinstance(x, cl.Matrix)
        else constant(out, x, wide)
        for x in operands
    ]


def constant(out: Expected, number: Any, dtype: dtypes.DType) -> cl.Matrix:
    """As in PyTorch, an integer that does not fit wraps."""
    if isinstance(number, int) and dtype in dtypes.INTEGERS:
        return cl.full((), number, engine=out.engine).astype(dtype, copy=False)
    return cl.full((), number, dtype, engine=out.engine)


def _promoting(function: Callable[..., cl.Matrix], out: Expected, *operands: Any) -> cl.Matrix:
    return function(*in_type(out, out.dtype, *operands))


def _comparing(function: Callable[..., cl.Matrix], out: Expected, *operands: Any) -> cl.Matrix:
    likes = [
        torch.empty(x.shape, dtype=TORCH_DTYPES[x.dtype], device="meta")
        if isinstance(x, cl.Matrix)
        else x
        for x in operands
    ]
    dtype = DTYPES[torch.result_type(*likes)]
    return function(*[x.astype(dtype, copy=False) for x in in_type(out, dtype, *operands)])


def _as_given(function: Callable[..., cl.Matrix], out: Expected, *operands: Any) -> cl.Matrix:
    return function(*operands)


for _theirs, _ours in ({name: name for name in SAME_NAME.split()} | OTHER_NAME).items():
    register(_theirs, partial(_promoting, getattr(cl, _ours)))
for _theirs, _ours in TESTS.items():
    register(_theirs, partial(_comparing, getattr(cl, _ours)))
for _name in ON_ANY_TYPE.split():
    register(_name, partial(_as_given, getattr(cl, _name)))


def _scaled(
    function: Callable[..., cl.Matrix], out: Expected, x: Any, y: Any, alpha: Any = 1
) -> Any:
    if alpha == 1:
        return _promoting(function, out, x, y)
    x, y, alpha = in_type(out, out.dtype, x, y, alpha)
    return function(x, y * alpha)


register("add", partial(_scaled, cl.add))
register("sub", partial(_scaled, cl.subtract))


@operator("div")
def _divide(out: Expected, x: Any, y: Any, *, rounding_mode: str | None = None) -> Any:
    x, y = in_type(out, out.dtype, x, y)
    if rounding_mode is None:
        return x / y
    if rounding_mode == "floor":
        return x // y
    if out.dtype in dtypes.FLOATS:
        return cl.trunc(x / y)
    return x // y + ((x % y != 0) & ((x < 0) != (y < 0)))


@operator("pow")
def _power(out: Expected, x: Any, y: Any) -> Any:
    if isinstance(y, cl.Matrix) or out.dtype not in dtypes.FLOATS:
        return _promoting(cl.pow, out, x, y)
    x, _ = in_type(out, out.dtype, x, y)
    return cl.sqrt(x) if y == 0.5 else cl.rsqrt(x) if y == -0.5 else x**y


@operator("sign")
def _sign(out: Expected, x: cl.Matrix) -> Any:
    return x if x.dtype == cl.bool else cl.where(cl.isnan(x), 0, cl.sign(x))


@operator("clamp")
def _clamp(out: Expected, x: Any, min: Any = None, max: Any = None) -> Any:
    x = x if min is None else _promoting(cl.maximum, out, x, min)
    return x if max is None else _promoting(cl.minimum, out, x, max)


@operator("where.self")
def _where(out: Expected, condition: cl.Matrix, x: cl.Matrix, y: cl.Matrix) -> Any:
    return cl.where(condition, x.astype(out.dtype, copy=False), y.astype(out.dtype, copy=False))


@operator("gelu")
def _gelu(out: Expected, x: cl.Matrix, *, approximate: str = "none") -> Any:
    return cl.gelu(x, approximate)
