"""Matrix products."""

from typing import Any

from cuelist._array.matrix import Matrix
from cuelist._array.operands import as_destination, as_views
from cuelist.engine.engine import check_precision
from cuelist.ops.gemm import record


def matmul_nt(a: Any, b: Any, *, out: Matrix | None = None, precision: str | None = None) -> Matrix:
    """Multiply ``a`` by the transpose of ``b``, which is how a layer's weights are usually stored.

    Parameters
    ----------
    a : array_like
        Floats of shape ``[..., K]``.
    b : array_like
        A matrix of shape ``[N, K]``, in the same type. For a batch, use ``matmul(a, b.mT)``.
    out
        A matrix to write the result to. It needs the result's exact shape and type, and may
        overlap the operands.
    precision : {"fp32", "fast", "bf16"}, optional
        How accurately float32 operands are multiplied. The default is the engine's setting.

    Returns
    -------
    Matrix
        The product, of shape ``[..., N]``, or ``out``. 16-bit floats are summed in float32.

    Raises
    ------
    DTypeError
        If the operands do not have the same float type. Unlike ``matmul``, this does not promote.

    Examples
    --------
    >>> cl.matmul_nt([[1.0, 2.0]], [[1.0, 0.0], [0.0, 1.0], [1.0, 1.0]]).tolist()
    [[1.0, 2.0, 3.0]]
    """
    left, right = (a._view, b._view) if type(a) is type(b) is Matrix else as_views(a, b)
    precision = left.runtime.precision if precision is None else check_precision(precision)
    if out is None:
        return Matrix(record.product(left, right, True, precision))
    record.product(left, right, True, precision, as_destination(out, "out"))
    return out


def matmul(a: Any, b: Any, *, out: Matrix | None = None, precision: str | None = None) -> Matrix:
    """Return the matrix product ``a @ b``.

    Axes before the last two are a batch, and broadcast. A vector counts as a row on the left and
    as a column on the right, and the result lacks that added axis.

    Parameters
    ----------
    a : array_like
        Of shape ``[..., M, K]`` or ``[K]``.
    b : array_like
        Of shape ``[..., K, N]`` or ``[K]``.
    out
        A matrix to write the result to. It needs the result's exact shape and type, and may
        overlap the operands.
    precision : {"fp32", "fast", "bf16"}, optional
        How accurately float32 operands are multiplied. The default is the engine's setting.

    Returns
    -------
    Matrix
        The product, of shape ``[..., M, N]``, or ``out``. It has the type of ``a * b``, and
        16-bit floats are summed in float32.

    Examples
    --------
    >>> a = cl.asarray([[1.0, 2.0], [3.0, 4.0]])
    >>> cl.matmul(a, a).tolist()
    [[7.0, 10.0], [15.0, 22.0]]
    >>> cl.matmul(cl.ones((5, 3, 2)), a, precision="fast").shape
    (5, 3, 2)
    """
    left, right = (a._view, b._view) if type(a) is type(b) is Matrix else as_views(a, b)
    precision = left.runtime.precision if precision is None else check_precision(precision)
    target = None if out is None else as_destination(out, "out")
    result = record.matmul(left, right, precision, target)
    return Matrix(result) if out is None else out


def linear(
    x: Any,
    weight: Any,
    bias: Any = None,
    *,
    activation: str | None = None,
    out: Matrix | None = None,
    precision: str | None = None,
) -> Matrix:
    """Apply a dense layer: ``activation(x @ weight.T + bias)``.

    The bias and the activation can be fused into the product's kernel. With 16-bit floats, the
    result is rounded only once, after them.

    Parameters
    ----------
    x : array_like
        Floats of shape ``[..., K]``.
    weight : array_like
        A matrix of shape ``[N, K]``, in the same type.
    bias : array_like, optional
        A vector of shape ``[N]``, in the same type.
    activation : {"relu", "gelu", "silu"}, optional
        The function to apply last. ``"gelu"`` is the tanh form.
    out
        A matrix to write the result to. It needs the result's exact shape and type, and may
        overlap the operands.
    precision : {"fp32", "fast", "bf16"}, optional
        How accurately float32 operands are multiplied. The default is the engine's setting.

    Returns
    -------
    Matrix
        The result, of shape ``[..., N]``, or ``out``.

    Raises
    ------
    DTypeError
        If the operands do not all have the same float type.

    Examples
    --------
    >>> weight = cl.asarray([[1.0, 1.0], [1.0, -1.0]])
    >>> cl.linear([[1.0, 2.0]], weight, [0.5, 0.5], activation="relu").tolist()
    [[3.5, 0.0]]
    """
    left, right, *shift = as_views(x, weight, *([] if bias is None else [bias]))
    precision = left.runtime.precision if precision is None else check_precision(precision)
    target = None if out is None else as_destination(out, "out")
    result = record.linear(left, right, shift[0] if shift else None, activation, precision, target)
    return Matrix(result) if out is None else out
