"""NumPy's inner and Kronecker products."""

from typing import Any

from cuelist._array.matrix import Matrix
from cuelist._functions.contractions import tensordot
from cuelist._functions.views import with_rank
from cuelist._functions.working_types import in_working_type
from cuelist.engine.errors import ShapeError


def inner(a: Any, b: Any, /) -> Matrix:
    """Multiply two operands and sum over the last axis of both. Neither is conjugated.

    Parameters
    ----------
    a, b : array_like
        Operands whose last axes have one size. If either is a number, they are just multiplied.

    Returns
    -------
    Matrix
        The sums, with the other axes of ``a`` and then those of ``b``.

    Examples
    --------
    >>> cl.inner([[1, 2], [3, 4]], [1, 10]).tolist()
    [21, 43]
    """
    (x, y), dtype = in_working_type(a, b, rounds_once=True)
    result = tensordot(x, y, ((-1,), (-1,))) if x.ndim and y.ndim else x * y
    return result.astype(dtype, copy=False)


def vdot(a: Any, b: Any, /) -> Matrix:
    """Return the dot product of two flattened operands, of which the first is conjugated.

    Parameters
    ----------
    a, b : array_like
        Operands with the same number of elements.

    Returns
    -------
    Matrix
        A 0-d matrix, in the common type of the operands.

    Examples
    --------
    >>> int(cl.vdot([[1, 2], [3, 4]], [1, 0, 0, 10]))
    41
    """
    (x, y), dtype = in_working_type(a, b, rounds_once=True)
    if x.size != y.size:
        raise ShapeError(f"vdot needs as many elements in both; got {x.shape} and {y.shape}.")
    return (x.conj().reshape(-1) @ y.reshape(-1)).astype(dtype, copy=False)


def kron(a: Any, b: Any) -> Matrix:
    """Return the Kronecker product: a block for each element of ``a``, which is that times ``b``.

    Parameters
    ----------
    a, b : array_like
        The operands. The one with fewer axes gets leading axes of size 1.

    Returns
    -------
    Matrix
        The blocks. The size of each axis is the product of the operands' sizes.

    Examples
    --------
    >>> cl.kron([1, 10], [[1, 2], [3, 4]]).tolist()
    [[1, 2, 10, 20], [3, 4, 30, 40]]
    """
    (x, y), dtype = in_working_type(a, b, rounds_once=True)
    x, y = with_rank(x, y.ndim), with_rank(y, x.ndim)
    # The axes of x and y alternate. Those of size 1 are left out, to stay within the most axes.
    pairs = [pair for i, j in zip(x.shape, y.shape, strict=True) for pair in ((i, 1), (1, j))]
    pairs = [pair for pair in pairs if pair != (1, 1)]
    blocks, within = x.reshape([i for i, _ in pairs]), y.reshape([j for _, j in pairs])
    shape = [outer * inner for outer, inner in zip(x.shape, y.shape, strict=True)]
    return (blocks * within).astype(dtype, copy=False).reshape(shape)
