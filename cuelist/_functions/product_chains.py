"""The product of a chain of matrices, in the order that needs the fewest multiplications."""

from typing import Any

from cuelist._array.matrix import Matrix
from cuelist._functions.contractions import dot, stored_safely
from cuelist._functions.matrix_batches import MatrixShapeError
from cuelist._functions.working_types import in_working_type
from cuelist.engine.errors import ArgumentError


def multi_dot(arrays: Any, /, *, out: Any = None) -> Matrix:
    """Multiply a chain of matrices, in the order that needs the fewest multiplications.

    Parameters
    ----------
    arrays : list or tuple of array_like
        At least two matrices. The first may be a vector, which counts as a row, and the last may
        be one, which counts as a column. If there are just two, they may be anything that ``dot``
        takes.
    out : Matrix, optional
        Where to store the result. It must have the result's shape.

    Returns
    -------
    Matrix
        The product, with one axis less for each vector among the operands. Every step is computed
        in the common type of all the operands, or in float32 if that type has 16 bits.

    Examples
    --------
    >>> int(cl.linalg.multi_dot([[1, 2], [[1, 0], [0, 10]], [3, 4]]))
    83
    """
    if not isinstance(arrays, list | tuple) or len(arrays) < 2:
        raise ArgumentError("multi_dot takes a list or a tuple of at least two matrices.")
    if len(arrays) == 2:
        return dot(arrays[0], arrays[1], out=out)
    chain, dtype = in_working_type(*arrays)
    first, *middle, last = chain
    if not {first.ndim, last.ndim} <= {1, 2} or any(x.ndim != 2 for x in middle):
        raise MatrixShapeError(
            "multi_dot takes matrices of two axes, or a vector at either end; "
            f"got the shapes {[x.shape for x in chain]}."
        )
    rows = len(first) if first.ndim == 2 else 1
    columns = last.shape[1] if last.ndim == 2 else 1
    splits = _cheapest_splits([rows, *[len(x) for x in chain[1:]], columns])

    def product(start: int, stop: int) -> Matrix:
        if stop - start == 1:
            return chain[start]
        split = splits[start, stop]
        return dot(product(start, split), product(split, stop))

    return stored_safely(product(0, len(chain)).astype(dtype, copy=False), out)


def _cheapest_splits(sizes: list[int]) -> dict[tuple[int, int], int]:
    """Return where to split each ``chain[start:stop]`` into the two sides of its last product.

    Matrix number n has ``sizes[n]`` rows and ``sizes[n + 1]`` columns. For example, the sizes
    ``[9, 9, 9, 1]`` are split at 1, because ``a @ (b @ v)`` never multiplies two square matrices.
    """
    count = len(sizes) - 1
    costs = {(start, start + 1): 0 for start in range(count)}
    splits: dict[tuple[int, int], int] = {}
    for length in range(2, count + 1):
        for start in range(count - length + 1):
            stop = start + length
            elements = sizes[start] * sizes[stop]
            costs[start, stop], splits[start, stop] = min(
                (costs[start, split] + costs[split, stop] + elements * sizes[split], split)
                for split in range(start + 1, stop)
            )
    return splits
