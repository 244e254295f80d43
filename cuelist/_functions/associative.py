"""Reductions, running totals and scatters for any associative element-wise function.

Sums and a few others have kernels of their own. The rest are built here from the function itself,
applied to halves of the data. That records a few operations for each doubling of the length, does
work in proportion to the length, and combines the values in the same order on every run.
"""

from collections.abc import Callable

from cuelist._array.matrix import Matrix
from cuelist._functions.create import empty_like, ones
from cuelist._functions.elementwise import Binary, minimum, where
from cuelist._functions.sorting import argsort
from cuelist.engine import dtypes
from cuelist.engine.runtime.runtime import View
from cuelist.ops.indexing.record import put


def reduce_rows(function: Binary, x: Matrix) -> Matrix:
    """Combine the entries along the first axis, which is not empty, by a commutative function."""
    while (length := len(x)) > 1:
        half = length // 2
        halved = function(x[:half], x[half : 2 * half])
        if length % 2:
            function(halved[:1], x[-1:], out=halved[:1])
        x = halved
    return x[0].copy()


def accumulate_rows(function: Binary, x: Matrix, keys: Matrix | None = None) -> Matrix:
    """Return the running totals along the first axis.

    Neighbours are combined in pairs, and the running totals of the pairs are those of the odd
    places. Each even place then needs one more step. For a maximum, [3, 1, 4, 1, 5] has the pairs
    [3, 4], and so the totals [3, 3, max(3, 4), 4, max(4, 5)].

    With `keys`, which are sorted and broadcast to `x`, a total starts again at each new key.
    """
    if (length := len(x)) < 2:
        return x.copy()

    def joined(totals: Matrix, at: slice, before: slice) -> Matrix:
        """Extend the totals that end at the places `before` by the values at the places `at`."""
        result = function(totals, x[at])
        return result if keys is None else where(keys[before] == keys[at], result, x[at])

    odd, before_odd = slice(1, None, 2), slice(0, length - 1, 2)
    even, before_even = slice(2, None, 2), slice(1, length - 1, 2)
    pairs = joined(x[before_odd], odd, before_odd)
    of_pairs = accumulate_rows(function, pairs, None if keys is None else keys[odd])
    totals = empty_like(x)
    totals[:1], totals[odd] = x[:1], of_pairs
    totals[even] = joined(of_pairs[: (length - 1) // 2], even, before_even)
    return totals


def row_updater(function: Binary) -> Callable[[View, View, View], None]:
    """Make the counterpart of `add_rows` in ops/scatter/record.py for another function.

    The values are sorted by their row, and the last running total of each row is applied to it.
    """

    def update(target: View, rows: View, values: View) -> None:
        extent, columns = target.layout.shape
        unsorted = Matrix(rows).reshape(-1)
        order = argsort(unsorted)
        keys = unsorted[order]
        totals = accumulate_rows(
            function, Matrix(values).reshape(-1, columns)[order], keys[:, None]
        )
        is_last = ones(keys.shape, dtypes.boolean, engine=keys.engine)
        is_last[:-1] = keys[:-1] != keys[1:]
        places = minimum(keys, extent - 1)  # the row `extent` stands for none
        updated = function(Matrix(target)[places], totals)
        put(target, places._view, 0, updated._view, (is_last & (keys < extent))._view)

    return update
