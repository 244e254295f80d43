"""Products, norms and the derivative of GELU, each kept whole."""

from collections.abc import Sequence
from contextvars import ContextVar
from math import pi, prod, sqrt
from typing import Any

import cuelist as cl
from cuelist._array.coercion import widened
from cuelist._torch.table import operator
from cuelist._torch.values import Unsupported
from cuelist.engine import dtypes

precision: ContextVar[str] = ContextVar("precision")

# GELU's approximation is x * sigmoid(GELU_LINEAR * x + GELU_CUBIC * x ** 3).
GELU_LINEAR = 2 * sqrt(2 / pi)
GELU_CUBIC = 0.044715 * GELU_LINEAR


@operator("mm.default bmm.default")
def _product(out: Any, a: cl.Matrix, b: cl.Matrix) -> Any:
    return cl.matmul(a, b, precision=precision.get())


@operator("addmm.default")
def _add_product(out: Any, c: Any, a: Any, b: Any, *, beta: Any = 1, alpha: Any = 1) -> Any:
    if (beta, alpha, c.shape) == (1, 1, b.shape[1:]) and a.dtype in dtypes.FLOATS:
        return cl.linear(a, b.T, c, precision=precision.get())
    scaled = widened(_product(out, a, b)) * alpha
    return scaled + widened(c) * beta if beta else scaled


@operator("native_layer_norm")
def _layer_norm(out: Any, x: Any, shape: Sequence[int], weight: Any, bias: Any, eps: float) -> Any:
    rows = x.reshape(*x.shape[: x.ndim - len(shape)], prod(shape))
    weight, bias = (None if part is None else part.reshape(-1) for part in (weight, bias))
    if out[1] is None and out[2] is None:
        return cl.layer_norm(rows, weight, bias, eps), None, None
    mean = widened(rows).mean(-1, keepdims=True)
    centred = widened(rows) - mean
    scale = cl.rsqrt(cl.square(centred).mean(-1, keepdims=True) + eps)
    normed = centred * scale if weight is None else centred * scale * weight
    return normed if bias is None else normed + bias, mean, scale


@operator("rms_norm.default")
def _rms_norm(out: Any, x: Any, shape: Sequence[int], weight: Any = None, eps: Any = None) -> Any:
    """PyTorch takes its own calls apart, so this comes from `recognise_rms_norms`."""
    if len(shape) != 1 or weight is None or eps is None:
        raise Unsupported("cuelist takes it whole only along one axis, with a weight and an eps")
    return cl.rms_norm(x, weight, eps)


@operator("gelu_backward.default")
def _gelu_backward(out: Any, gradient: Any, x: Any, *, approximate: str = "none") -> Any:
    """It has fewer steps than PyTorch's decomposition, and so fits in a product's epilogue."""
    x = widened(x)
    square = cl.square(x)
    if approximate == "tanh":
        share = cl.sigmoid(x * (GELU_LINEAR + GELU_CUBIC * square))
        density = share * (1 - share) * (GELU_LINEAR + 3 * GELU_CUBIC * square)
    else:
        share = 0.5 + 0.5 * cl.erf(x * sqrt(0.5))
        density = cl.exp(-0.5 * square) * (1 / sqrt(2 * pi))
    return gradient * (share + x * density)
