"""All that the choice of a route rests on, apart from the device."""

from functools import cached_property, lru_cache

from attrs import evolve, frozen

from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.layout import Layout, ceil_div, is_vector_aligned, round_up

PIECES = {"fp32": 3, "fast": 2, "bf16": 1}
MAX_NORM_BYTES = 24 << 10  # the longest row that a GEMV's threads can hold, to fuse its norm
SPLIT_GRAIN = 64  # values of K; every kernel's step divides it
ROWS, K = 1, 2  # the axes of an operand


@frozen(cache_hash=True, slots=False)
class Problem:
    """A is [batch, M, K] and B is [batch, N, K]. `products` such products share the launch."""

    a: Layout
    b: Layout
    precision: str
    products: int = 1
    has_norm: bool = False
    pairs_halves: bool = False  # the epilogue takes column j together with column j + N / 2
    result_is_plain: bool = False  # it is only stored
    result_suits_tma: bool = False
    fused_instructions: int = 0  # about how many the epilogue spends on each result
    swaps_ab: bool = False
    sharers: tuple[int, int] = (1, 1)  # about how many launches would share a packed A, and B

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
    def count(self) -> int:
        return self.products * self.batch

    @property
    def needs_gemv(self) -> bool:
        return self.has_norm or self.pairs_halves

    @property
    def flops(self) -> int:
        return 2 * self.count * self.m * self.n * self.k

    @cached_property
    def pieces(self) -> int:
        return piece_count(self.dtype, self.precision)

    @cached_property
    def operand_bytes(self) -> int:
        return self.products * (distinct(self.a).nbytes + distinct(self.b).nbytes)

    @cached_property
    def result_bytes(self) -> int:
        return self.count * self.m * self.n * self.dtype.itemsize

    def k_per_split(self, splits: int) -> int:
        return round_up(ceil_div(self.k, splits), SPLIT_GRAIN)

    def swapped(self) -> "Problem":
        """The product whose result is this one's transposed."""
        return evolve(
            self, a=self.b, b=self.a, sharers=self.sharers[::-1], swaps_ab=not self.swaps_ab
        )


def piece_count(dtype: DType, precision: str) -> int:
    """Into how many bfloat16 values the tensor cores need each element split."""
    return PIECES[precision] if dtype == dtypes.float32 else 1


@lru_cache(maxsize=64)
def distinct(operand: Layout) -> Layout:
    """With one matrix in place of a batch that repeats it."""
    return operand if operand.strides[0] else operand.narrow(0, 0, 1)


@lru_cache(maxsize=64)
def has_vectors(operand: Layout, axis: int) -> bool:
    """Whether `axis` is contiguous, in lines that all start on 16 bytes."""
    others = [s for n, s in enumerate(operand.strides) if n != axis and operand.shape[n] > 1]
    width = 16 // operand.dtype.itemsize
    return operand.strides[axis] == 1 and is_vector_aligned(operand, others, width)


def is_mn_major(operand: Layout) -> bool:
    """Whether rows lie closer in memory than values of K do."""
    _, rows, k = operand.shape
    return rows > 1 and (k == 1 or 0 < abs(operand.strides[ROWS]) < abs(operand.strides[K]))
