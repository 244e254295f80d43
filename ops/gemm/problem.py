"""Describes a product to the router: all that decides its route, apart from the device.

A problem has layouts but no buffers, so it is hashable, and equal products share one answer. `a @
b` on contiguous matrices of 100 x 300 and 300 x 200 has M = 100, N = 200 and K = 300. Its A is
K-major. Its B, seen as [1, 200, 300], is MN-major.
"""

from functools import cached_property, lru_cache

from attrs import evolve, frozen

from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.layout import Layout, ceil_div, is_vector_aligned, round_up

PIECES = {"fp32": 3, "fast": 2, "bf16": 1}  # the bfloat16 pieces of a float32, by precision
MAX_NORM_BYTES = 24 << 10  # the longest row that a GEMV's threads can hold, to fuse its norm
SPLIT_GRAIN = 64  # each part of split-K is a multiple of this, and so of every kernel's step
ROWS, K = 1, 2  # the axes of an operand


@frozen(cache_hash=True, slots=False)
class GemmProblem:
    """A batch of A @ B.T, with A as [batch, M, K] and B as [batch, N, K]."""

    a: Layout
    b: Layout
    precision: str
    products: int = 1  # how many such products are fused horizontally
    has_norm: bool = False  # a norm of A's one row is fused in front
    pairs_halves: bool = False  # the epilogue takes column j together with column j + N / 2
    result_is_plain: bool = False  # the epilogue does nothing but store the result
    result_suits_tma: bool = False  # Hopper's TMA could store the result
    fused_instructions: int = 0  # about how many the epilogue spends on each result
    swaps_ab: bool = False  # `a` is the user's B, so the kernel computes the transposed result
    # About how many launches read A, and B. They would share the cost of packing it.
    readers: tuple[int, int] = (1, 1)

    @cached_property
    def dtype(self) -> DType:
        return self.a.dtype

    @property
    def batch(self) -> int:
        return self.a.shape[0]

    @cached_property
    def m(self) -> int:
        return self.a.shape[1]

    @cached_property
    def n(self) -> int:
        return self.b.shape[1]

    @cached_property
    def k(self) -> int:
        return self.a.shape[2]

    @cached_property
    def total_batch(self) -> int:
        """The number of matrix products in the launch."""
        return self.products * self.batch

    @property
    def needs_gemv(self) -> bool:
        """Whether it has fused work that only gemm/dot.cu can do."""
        return self.has_norm or self.pairs_halves

    @property
    def flops(self) -> int:
        return 2 * self.total_batch * self.m * self.n * self.k

    @cached_property
    def pieces(self) -> int:
        return piece_count(self.dtype, self.precision)

    @cached_property
    def operand_bytes(self) -> int:
        """The bytes of all operands. A matrix that is broadcast over the batch counts once."""
        return self.products * (unique_matrices(self.a).nbytes + unique_matrices(self.b).nbytes)

    @cached_property
    def result_bytes(self) -> int:
        return self.total_batch * self.m * self.n * self.dtype.itemsize

    def k_per_split(self, splits: int) -> int:
        """Return the length of each part of split-K. The last part may be shorter."""
        return round_up(ceil_div(self.k, splits), SPLIT_GRAIN)

    def swapped(self) -> "GemmProblem":
        """Return B @ A.T, whose result is the transpose of this one's.

        Kernels treat A and B differently, so the router tries a product both ways round.
        """
        return evolve(
            self, a=self.b, b=self.a, readers=self.readers[::-1], swaps_ab=not self.swaps_ab
        )


def piece_count(dtype: DType, precision: str) -> int:
    """Return how many 16-bit pieces the tensor cores take for each element."""
    return PIECES[precision] if dtype == dtypes.float32 else 1


@lru_cache(maxsize=64)
def unique_matrices(operand: Layout) -> Layout:
    """Return the operand with a batch of one, if its batch only repeats one matrix."""
    return operand if operand.strides[0] else operand.narrow(0, 0, 1)


@lru_cache(maxsize=64)
def has_vectors(operand: Layout, axis: int) -> bool:
    """Return whether the operand can be read in aligned vectors of 16 bytes along `axis`."""
    others = [s for n, s in enumerate(operand.strides) if n != axis and operand.shape[n] > 1]
    width = 16 // operand.dtype.itemsize
    return operand.strides[axis] == 1 and is_vector_aligned(operand, others, width)


def is_mn_major(operand: Layout) -> bool:
    """Return whether neighbouring rows lie closer in memory than neighbouring values of K."""
    _, rows, k = operand.shape
    return rows > 1 and (k == 1 or 0 < abs(operand.strides[ROWS]) < abs(operand.strides[K]))
