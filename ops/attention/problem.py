"""Names the operands, options and sizes of one attention, for NumPy and for the routes."""

from math import prod

from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.ir.operation import Region
from cuelist.engine.layout import Layout, is_vector_aligned
from cuelist.ops.gemm.problem import piece_count


@frozen
class AttentionProblem:
    """One attention, whose `q`, `k` and `v` are [batch, heads, tokens, dim].

    `mask` is [batch, heads, queries, keys]. `length` is [batch], and says how many of its keys each
    sequence uses.
    """

    q: Region
    k: Region
    v: Region
    length: Region | None
    mask: Region | None
    causal: bool
    window: int | None
    precision: str
    shortcut: tuple[Region, Region] | None  # see `record.Shortcut`
    dropout: float  # the probability
    seed: Region | None  # of the dropout, if there is any

    @property
    def dtype(self) -> DType:
        return self.q.layout.dtype

    @property
    def total_heads(self) -> int:
        """The number of query heads in all sequences together."""
        return prod(self.q.layout.shape[:2])

    @property
    def heads_per_key_head(self) -> int:
        return self.q.layout.shape[1] // self.k.layout.shape[1]

    @property
    def queries(self) -> int:
        return self.q.layout.shape[2]

    @property
    def capacity(self) -> int:
        """The number of tokens in k and v, of which `length` may leave some unused."""
        return self.k.layout.shape[2]

    @property
    def most_keys(self) -> int:
        """The most keys that one query can see."""
        return self.window or self.capacity

    @property
    def key_dim(self) -> int:
        return self.k.layout.shape[3]

    @property
    def value_dim(self) -> int:
        return self.v.layout.shape[3]

    @property
    def widest_dim(self) -> int:
        return max(self.key_dim, self.value_dim)

    @property
    def pieces(self) -> int:
        return piece_count(self.dtype, self.precision)

    @property
    def flops(self) -> int:
        return 2 * self.total_heads * self.queries * self.capacity * (self.key_dim + self.value_dim)

    @property
    def has_vectors(self) -> bool:
        """Whether every token of q, k and v is a whole number of aligned vectors of 16 bytes."""
        return all(has_vectors(layout) for _, layout in (self.q, self.k, self.v))


@frozen
class BackwardProblem:
    """The backward pass of `forward`. `gradient` is the gradient of its `result`."""

    forward: AttentionProblem
    result: Region
    log_sum_exp: Region
    gradient: Region

    @property
    def flops(self) -> int:
        """The work of five products, where the forward pass has two."""
        forward = self.forward
        scores = forward.total_heads * forward.queries * forward.capacity
        return 2 * scores * (3 * forward.key_dim + 2 * forward.value_dim)


def has_vectors(operand: Layout) -> bool:
    """Return whether each token is a whole number of contiguous, aligned vectors of 16 bytes."""
    width = 16 // operand.dtype.itemsize
    is_aligned = is_vector_aligned(operand, operand.strides_in_use[:3], width)
    return operand.shape[3] % width == 0 and is_aligned


def suits_tma(operand: Layout) -> bool:
    """Return whether TMA can copy tiles of an operand just as the tensor cores read them."""
    return (
        operand.dtype in dtypes.HALF_FLOATS
        and has_vectors(operand)
        and bool(operand.strides[2] or operand.shape[2] == 1)
        and all(0 <= stride < 2**39 for stride in operand.strides_in_use)
    )
