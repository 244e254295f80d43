"""Records a complex product as one real product, which then has the speed of the real routes.

It takes A as [..., M, K] and B as [..., N, K], and gives a contiguous A @ B.T. Complex numbers are
interleaved, so A is already a real matrix [M, 2K], and the result is a real [M, 2N]. Only B must
be expanded, to [2N, 2K], with a block of 2 x 2 for each of its elements:

    (a + bi)(c + di)  is  [a  b] @ [c  -d].T  =  [ac - bd   ad + bc]
                                   [d   c]

These are the same four multiplications as in a complex product, so rounding errors, infinities and
NaNs are the same too. Where expanding B would move more bytes than another arrangement, that one
is used instead: see `_complex_by_complex`.
"""

from collections.abc import Callable
from math import prod
from typing import TypeAlias

from cuelist.engine import dtypes
from cuelist.engine.ir.operation import make_step
from cuelist.engine.layout import Layout, contiguous
from cuelist.engine.runtime.runtime import View
from cuelist.ops.arrange import as_contiguous, swap_last_axes
from cuelist.ops.complex_parts import as_real_pairs, from_real_pairs, has_adjacent_elements
from cuelist.ops.elementwise.record import apply, convert
from cuelist.ops.gemm.expansion import Expand

# Records A @ B.T for real A as [..., M, K] and B as [..., N, K]. Their leading axes broadcast.
RealProduct: TypeAlias = Callable[[View, View], View]

# The rows of the block for c + di are (c, -d) and (d, c). Its columns are (c, d) and (-d, c).
BLOCK_ROWS, BLOCK_COLUMNS = Expand(("conj", "swap_parts")), Expand(("copy", "times_i"))


def complex_product(a: View, b: View, multiply: RealProduct) -> View:
    """Record A @ B.T. One operand may be real, with the type of the other's parts."""
    if a.layout.dtype not in dtypes.COMPLEXES:
        return _real_by_complex(a, b, multiply)
    if b.layout.dtype not in dtypes.COMPLEXES:
        return _transposed(_real_by_complex(b, a, multiply))
    return _complex_by_complex(a, b, multiply)


def _real_by_complex(a: View, b: View, multiply: RealProduct) -> View:
    """The real and the imaginary parts of B are just twice as many columns of the result."""
    return from_real_pairs(multiply(a, _parts_as_rows(b)))


def _complex_by_complex(a: View, b: View, multiply: RealProduct) -> View:
    """Take the arrangement that reads and writes the fewest elements besides the product's own."""
    left, right = a.layout, b.layout
    batch = max(prod(left.shape[:-2]), prod(right.shape[:-2]))
    result_size = batch * left.shape[-2] * right.shape[-2]
    # An expansion reads n elements and writes 2n, and the product then reads n more than it would.
    expanding_b = 4 * right.size + _copy_cost(left)
    expanding_a = 4 * left.size + _copy_cost(right) + 2 * result_size
    by_parts = sum(_copy_cost(x.swap_last_axes()) for x in (left, right)) + 4 * result_size
    if expanding_b <= min(expanding_a, by_parts):
        return _with_expanded_b(a, b, multiply)
    if expanding_a <= by_parts:
        return _transposed(_with_expanded_b(b, a, multiply))
    return _from_products_of_parts(a, b, multiply)


def _with_expanded_b(a: View, b: View, multiply: RealProduct) -> View:
    """B is expanded along whichever of its axes is contiguous, so that no transposing is needed."""
    if has_adjacent_elements(b.layout):
        expanded = _expanded(b, BLOCK_ROWS)
    else:
        expanded = swap_last_axes(_expanded(swap_last_axes(b), BLOCK_COLUMNS))
    return from_real_pairs(multiply(_interleaved(a), expanded))


def _from_products_of_parts(a: View, b: View, multiply: RealProduct) -> View:
    """Multiply each part of A by each part of B, as [2M, 2N], and then combine the four.

    This expands neither operand, and suits a result that is much smaller than they are.
    """
    products = multiply(_parts_as_rows(a), _parts_as_rows(b))
    rank, (rows, columns) = len(products.layout.shape), products.layout.shape[-2:]

    def of_parts(row: int, column: int) -> View:
        layout = products.layout.narrow(rank - 2, row, rows // 2, 2)
        return products.with_layout(layout.narrow(rank - 1, column, columns // 2, 2))

    real = apply("subtract", of_parts(0, 0), of_parts(1, 1))
    return apply("complex", real, apply("add", of_parts(0, 1), of_parts(1, 0)))


def _expanded(view: View, operation: Expand) -> View:
    """Return the real [..., 2 * rows, 2 * columns] for a complex [..., rows, columns]."""
    *batch, rows, columns = view.layout.shape
    repeated = view.layout.insert_axis(len(batch) + 1, 2)
    step = make_step(operation, (repeated,), (contiguous(repeated.dtype, repeated.shape),))
    real = contiguous(dtypes.real_type(repeated.dtype), (*batch, 2 * rows, 2 * columns))
    return view.runtime.compute(step, (view,)).with_layout(real)


def _interleaved(view: View) -> View:
    """Return complex [..., rows, K] as real [..., rows, 2K], by a copy if need be."""
    return as_real_pairs(view if has_adjacent_elements(view.layout) else convert(view))


def _parts_as_rows(view: View) -> View:
    """Return complex [..., rows, K] as real [..., 2 * rows, K], by a copy if need be."""
    return swap_last_axes(_interleaved(swap_last_axes(view)))


def _copy_cost(layout: Layout) -> int:
    """Return how many elements `_interleaved` would read and write."""
    return 0 if has_adjacent_elements(layout) else 2 * layout.size


def _transposed(result: View) -> View:
    return as_contiguous(swap_last_axes(result))
