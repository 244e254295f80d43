"""Checks a product's arguments, and records it as a batch of A @ B.T.

It takes views of any rank, and gives a view of the result. The recorded `Product` always reads A as
[batch, M, K] and B as [batch, N, K]. Transposing and broadcasting only change layouts. An operand
is copied only if its leading axes cannot be merged into one.

For `x @ w` with shapes (8, 100, 64) and (64, 32), the whole batch shares `w`. So it is recorded as
one tall product of [1, 800, 64] and [1, 32, 64], whose result has the shape (8, 100, 32).
"""

from functools import cache, lru_cache
from math import prod
from typing import NamedTuple

from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.errors import ArgumentError, DTypeError, ShapeError
from cuelist.engine.ir.operation import Step, make_step
from cuelist.engine.layout import Layout, Shape, contiguous
from cuelist.engine.limits import MAX_PRODUCT_SIZE
from cuelist.engine.runtime.runtime import View
from cuelist.ops.arrange import as_shape, swap_last_axes
from cuelist.ops.checks import check_rank, check_writable, common_shape
from cuelist.ops.elementwise.record import apply, as_type, assign, convert, full
from cuelist.ops.gemm.complex_product import complex_product
from cuelist.ops.gemm.nest_shapes import complex_suits_a_nest
from cuelist.ops.gemm.operation import Product
from cuelist.ops.promotion import result_type
from cuelist.ops.reduce.operation import Reduction

ACTIVATIONS = ("relu", "gelu", "silu")

_product = cache(Product)


class Form(NamedTuple):
    """A as [..., M, K] and B as [..., N, K], with equal leading axes, and the result's shape."""

    a: Layout
    b: Layout
    shape: Shape


def product(
    a: View,
    b: View,
    b_is_transposed: bool,
    precision: str,
    out: View | None = None,
    dtype: DType | None = None,
) -> View:
    """Record the product of two views of one float or complex type, and return the result or `out`.

    B is [N, K] if `b_is_transposed`, and otherwise [..., K, N]. `out` may overlap the operands.
    `dtype` is the result's type, if that is to be wider than the operands'.
    """
    step = _step(a.layout, b.layout, b_is_transposed, precision, out and out.layout, dtype)
    if out is None:
        if step:
            return a.runtime.compute(step, (a, b))
    else:
        check_writable(out)
        if step and not out.overlaps(a) and not out.overlaps(b):
            a.runtime.record(step, (a, b, out))
        else:
            assign(out, product(a, b, b_is_transposed, precision))
        return out

    # There is no step yet, so the product is complex or empty, or an operand has to be copied.
    if a.layout.dtype in dtypes.COMPLEXES:
        return _complex_matmul(a, swap_last_axes(b) if b_is_transposed else b, precision)
    form = _form(a.layout, b.layout, b_is_transposed)
    result = contiguous(dtype or a.layout.dtype, form.shape)
    if form.a.size == 0 or form.b.size == 0:
        a.runtime.require_values(a, b)
        return full(a.runtime, result.shape, 0, result.dtype)
    a, b = _with_one_batch_axis(a.with_layout(form.a)), _with_one_batch_axis(b.with_layout(form.b))
    step = _canonical_step(a.layout, b.layout, result, precision)
    assert step is not None
    return a.runtime.compute(step, (a, b))


def matmul(a: View, b: View, precision: str, out: View | None = None) -> View:
    """Record `a @ b` for any types. Integers and bools become a reduction in a loop nest."""
    dtype = a.layout.dtype
    if dtype != b.layout.dtype:
        dtype = result_type([dtype, b.layout.dtype])
        if (
            dtype in dtypes.HALF_FLOATS
            and min(a.layout.dtype.itemsize, b.layout.dtype.itemsize) > 1
        ):
            return _matmul_in_float32(a, b, dtype, out)
        if dtype in dtypes.COMPLEXES:  # a real operand stays real, which halves the work
            part = dtypes.real_type(dtype)
            a, b = (as_type(x, dtype if x.layout.dtype.kind == "c" else part) for x in (a, b))
            return _stored(_complex_matmul(a, b, precision), out)
        a, b = as_type(a, dtype), as_type(b, dtype)
    if dtype in dtypes.INEXACT:
        return product(a, b, False, precision, out)
    return _stored(_as_reduction(a, b), out)


def _complex_matmul(a: View, b: View, precision: str) -> View:
    """Record `a @ b`, where one operand is complex, and the other may be real."""
    left, right, shape = _any_form(a.layout, b.layout, False)
    batch, (m, k), n = prod(left.shape[:-2]), left.shape[-2:], right.shape[-2]
    # A nest would convert a real operand, which is wasteful if that is the larger one.
    is_mostly_real = (left if m > n else right).dtype.kind != "c" and m * n > 1
    suits_nest = complex_suits_a_nest(m, n, k, a.runtime.device.target) and not is_mostly_real
    if suits_nest or not batch * m * n * k:
        dtype = result_type([left.dtype, right.dtype])
        return _as_reduction(as_type(a, dtype), as_type(b, dtype))

    def multiply(rows: View, columns: View) -> View:
        return product(rows, swap_last_axes(columns), False, precision)

    result = complex_product(
        a.with_layout(_without_repeats(left)), b.with_layout(_without_repeats(right)), multiply
    )
    whole = result.with_layout(result.layout.broadcast((*left.shape[:-2], m, n)))
    return as_shape(whole if whole.layout.size == result.layout.size else convert(whole), shape)


def _without_repeats(layout: Layout) -> Layout:
    """Shrink the leading axes along which an operand is broadcast, so that it is expanded once."""
    for axis, stride in enumerate(layout.strides[:-2]):
        if stride == 0:
            layout = layout.narrow(axis, 0, 1)
    return layout


def _as_reduction(a: View, b: View) -> View:
    """Record `a @ b`, for operands of any one type, as a sum in a loop nest."""
    dtype = a.layout.dtype
    left, right, shape = _any_form(a.layout, b.layout, False)
    if left.size and not shape:  # NumPy gives a scalar, so the result must not be a view
        step = make_step(Reduction("dot"), (a.layout, b.layout), (contiguous(dtype, ()),))
        result = a.runtime.compute(step, (a, b))
    elif left.size and right.size:
        grid = (*left.shape[:-1], right.shape[-2])
        reads = left.insert_axis(len(grid) - 1), right.insert_axis(len(grid) - 2)
        spread = tuple([layout.broadcast((*grid, left.shape[-1])) for layout in reads])
        step = make_step(Reduction("dot"), spread, (contiguous(dtype, grid),))
        result = a.runtime.compute(step, (a, b)).with_layout(contiguous(dtype, shape))
    else:
        a.runtime.require_values(a, b)
        result = full(a.runtime, shape, 0, dtype)
    return result


def _stored(result: View, out: View | None) -> View:
    if out:
        _check_out(out.layout, result.layout)
        assign(out, result)
    return out or result


def _matmul_in_float32(a: View, b: View, dtype: DType, out: View | None) -> View:
    """Multiply 16-bit floats by wide integers in float32, and round only the result to `dtype`.

    A 16-bit float cannot hold every integer of more than 8 bits.
    """
    result = product(as_type(a, dtypes.float32), as_type(b, dtypes.float32), False, "fp32")
    if out is None:
        return convert(result, dtype)
    _check_out(out.layout, contiguous(dtype, result.layout.shape))
    assign(out, result)
    return out


def linear(
    x: View,
    weight: View,
    bias: View | None,
    activation: str | None,
    precision: str,
    out: View | None,
) -> View:
    """Record `activation(x @ weight.T + bias)`.

    The bias and the activation fuse into the product's kernel, and the result is rounded once.
    """
    if activation is not None and str(activation) not in ACTIVATIONS:
        raise ArgumentError(f"Unknown activation {activation!r}. Use 'relu', 'gelu' or 'silu'.")
    if bias is None and activation is None:
        return product(x, weight, True, precision, out)
    dtype, shape = x.layout.dtype, _form(x.layout, weight.layout, True).shape
    if bias and bias.layout.shape not in (shape[-1:], (1, shape[-1])[-len(shape) :]):
        raise ShapeError(
            f"The weight {weight.layout.shape} needs a bias of shape {shape[-1:]}; "
            f"got {bias.layout.shape}."
        )
    if bias and bias.layout.dtype != dtype:
        raise DTypeError(f"The bias is {bias.layout.dtype}, but the product is {dtype}.")
    if out:
        _check_out(out.layout, contiguous(dtype, shape))
    result = product(x, weight, True, precision, dtype=dtypes.arithmetic_type(dtype))
    result = apply("add", result, bias) if bias else result
    result = apply(activation, result) if activation else result
    if out is None:
        return as_type(result, dtype)
    assign(out, result)
    return out


@lru_cache(maxsize=4096)
def _step(
    a: Layout,
    b: Layout,
    b_is_transposed: bool,
    precision: str,
    out: Layout | None,
    dtype: DType | None,
) -> Step | None:
    """Check the layouts. Return the step, or None for a complex or empty product, or for a copy."""
    form = _form(a, b, b_is_transposed)
    result = contiguous(dtype or a.dtype, form.shape)
    if out:
        _check_out(out, result)
    if form.a.size == 0 or form.b.size == 0 or a.dtype in dtypes.COMPLEXES:
        return None
    return _canonical_step(form.a, form.b, out or result, precision)


def _canonical_step(a: Layout, b: Layout, result: Layout, precision: str) -> Step | None:
    """Return the step with the leading axes merged into one, or None if the strides forbid that."""
    batch, (m, k), n = prod(a.shape[:-2]), a.shape[-2:], b.shape[-2]
    if max(batch, m, n, k) > MAX_PRODUCT_SIZE:
        raise ArgumentError(
            f"Each size of a product is at most {MAX_PRODUCT_SIZE}; "
            f"got batch {batch}, M {m}, N {n}, K {k}."
        )
    right = b.reshape((batch, n, k))
    if right is None:
        return None
    operation = _product(precision if a.dtype == dtypes.float32 else "fp32")
    # When the whole batch shares B, one tall product is better than many short ones.
    shares_b = right.strides[0] == 0 and batch * m <= MAX_PRODUCT_SIZE
    for count, rows in ((1, batch * m), (batch, m)) if shares_b else ((batch, m),):
        left = a.reshape((count, rows, k))
        if left and (result.is_contiguous or result.reshape((count, rows, n))):
            right = right if count == batch else right.narrow(0, 0, count)
            return make_step(operation, (left, right), (result,))
    return None


def _with_one_batch_axis(view: View) -> View:
    """Return the view, or a contiguous copy if its leading axes cannot be merged into one."""
    shape = view.layout.shape
    return view if view.layout.reshape((prod(shape[:-2]), *shape[-2:])) else convert(view)


def _check_out(out: Layout, result: Layout) -> None:
    if out.shape != result.shape:
        raise ShapeError(f"out has the shape {out.shape}, but the product has {result.shape}.")
    if out.dtype != result.dtype:
        raise DTypeError(f"out is {out.dtype}, but the product is {result.dtype}.")


def _form(a: Layout, b: Layout, b_is_transposed: bool) -> Form:
    if a.dtype != b.dtype or a.dtype not in dtypes.INEXACT:
        raise DTypeError(
            f"A product takes two matrices of one float type; got {a.dtype} and {b.dtype}. "
            "Convert with .astype()."
        )
    return _any_form(a, b, b_is_transposed)


def _any_form(a: Layout, b: Layout, b_is_transposed: bool) -> Form:
    """Apply NumPy's rules for `matmul`: a vector counts as one row, and leading axes broadcast."""
    _check_shapes(a.shape, b.shape, b_is_transposed)
    rows = a.shape[-2:-1]
    if len(b.shape) > 1 and not b_is_transposed:
        b = b.swap_last_axes()
    columns = b.shape[-2:-1]
    a, b = a if rows else a.insert_axis(0), b if columns else b.insert_axis(0)
    if len(a.shape) == len(b.shape) == 2:
        return Form(a, b, rows + columns)
    batch = common_shape(a.shape[:-2], b.shape[:-2])
    shape = check_rank(batch + rows + columns)
    return Form(a.broadcast(batch + a.shape[-2:]), b.broadcast(batch + b.shape[-2:]), shape)


def _check_shapes(a: Shape, b: Shape, b_is_transposed: bool) -> None:
    if not b_is_transposed:
        if not a or not b or a[-1] != b[-2:][0]:
            advice = (
                " For B as [N,K], use matmul_nt." if a and len(b) == 2 and a[-1] == b[1] else ""
            )
            raise ShapeError(
                f"matmul needs A as [...,M,K] and B as [...,K,N]; got A {a} and B {b}.{advice}"
            )
    elif not a or len(b) != 2 or a[-1] != b[1]:
        advice = ""
        if len(b) > 2:
            advice = " For a batch of B, use matmul(a, b.mT)."
        elif a and b and a[-1] == b[0]:
            advice = " For B as [K,N], use matmul."
        raise ShapeError(
            f"matmul_nt and linear need A as [...,K] and B as [N,K]; got A {a} and B {b}.{advice}"
        )
