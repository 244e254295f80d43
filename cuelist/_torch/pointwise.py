"""Element-wise operators, with PyTorch's promotion."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

import cuelist as cl
from cuelist._array.coercion import widened
from cuelist._torch.checks import checked_division, checked_range
from cuelist._torch.table import operator, register
from cuelist._torch.values import DTYPES, TORCH_DTYPES, DeviceNumber, Expected, Unsupported
from cuelist.engine import dtypes

SAME_NAME = """abs acos acosh asin asinh atan atan2 atanh bitwise_and bitwise_or bitwise_xor ceil
    copysign cos cosh erf erfc exp expm1 floor hypot log log10 log1p log2 maximum minimum
    reciprocal relu rsqrt sigmoid silu sin sinh sqrt tan tanh trunc"""
OTHER_NAME = {"mul": "multiply", "neg": "negative", "bitwise_not": "bitwise_invert"}
OTHER_NAME |= {"round.default": "round", "clamp_min": "maximum", "clamp_max": "minimum"}
TESTS = {"eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater"}
TESTS |= {"ge": "greater_equal"}
ON_ANY_TYPE = "isinf isnan logical_and logical_not logical_or logical_xor"
MEAN, SUM = 1, 2  # PyTorch's numbers for the reductions of a loss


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
    if isinstance(number, DeviceNumber):
        return number.load().astype(dtype, copy=False)
    if isinstance(number, int) and dtype in dtypes.INTEGERS:
        return cl.full((), number, engine=out.engine).astype(dtype, copy=False)
    return cl.full((), number, dtype, engine=out.engine)


def _promoting(function: Callable[..., cl.Matrix], out: Expected, *operands: Any) -> cl.Matrix:
    return function(*in_type(out, out.dtype, *operands))


def _comparing(function: Callable[..., cl.Matrix], out: Expected, *operands: Any) -> cl.Matrix:
    likes = [
        torch.empty(x.shape, dtype=TORCH_DTYPES[x.dtype], device="meta")
        if isinstance(x, cl.Matrix)
        else (x.python_type() if isinstance(x, DeviceNumber) else x)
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
    if isinstance(alpha, int | float) and alpha == 1:
        return _promoting(function, out, x, y)
    x, y, alpha = in_type(out, out.dtype, x, y, alpha)
    return function(x, y * alpha)


register("add", partial(_scaled, cl.add))
register("sub", partial(_scaled, cl.subtract))


@operator("div true_divide.Tensor")
def _divide(out: Expected, x: Any, y: Any, *, rounding_mode: str | None = None) -> Any:
    x, y = in_type(out, out.dtype, x, y)
    if rounding_mode is None:
        return x / y
    if rounding_mode == "floor":
        return checked_division(x // y, y)
    if out.dtype in dtypes.FLOATS:
        return cl.trunc(x / y)
    return checked_division(x // y + ((x % y != 0) & ((x < 0) != (y < 0))), y)


@operator("remainder")
def _remainder(out: Expected, x: Any, y: Any) -> Any:
    x, y = in_type(out, out.dtype, x, y)
    return checked_division(x % y, y)


@operator("fmod")
def _truncated_remainder(out: Expected, x: Any, y: Any) -> Any:
    x, y = in_type(out, out.dtype, x, y)
    return checked_division(cl.fmod(x, y), y)


@operator("pow")
def _power(out: Expected, x: Any, y: Any) -> Any:
    if out.dtype in dtypes.INTEGERS:
        if isinstance(y, int) and y < 0:
            raise Unsupported("PyTorch refuses a negative number as the power of integers")
        return _integer_power(*in_type(out, out.dtype, x, y))
    if not isinstance(y, int | float) or out.dtype not in dtypes.FLOATS:
        return _promoting(cl.pow, out, x, y)
    x, _ = in_type(out, out.dtype, x, y)
    return cl.sqrt(x) if y == 0.5 else cl.rsqrt(x) if y == -0.5 else x**y


def _integer_power(x: cl.Matrix, y: cl.Matrix) -> cl.Matrix:
    """PyTorch truncates a negative power, which leaves 0 unless the base is 1 or -1."""
    power = x ** cl.where(y < 0, y & 1, y)
    return cl.where((y < 0) & (abs(x) != 1), 0, power)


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


@operator("binary_cross_entropy.default")
def _binary_cross_entropy(
    out: Expected, x: Any, target: Any, weight: Any = None, reduction: int = MEAN
) -> Any:
    """PyTorch's decomposition leaves out the checks. As in eager, logarithms stop at -100."""
    x, target = (widened(checked_range(part, 0, 1)) for part in (x, target.reshape(x.shape)))
    losses = (target - 1) * cl.maximum(cl.log1p(-x), -100) - target * cl.maximum(cl.log(x), -100)
    losses = losses if weight is None else losses * weight
    return losses.mean() if reduction == MEAN else losses.sum() if reduction == SUM else losses
