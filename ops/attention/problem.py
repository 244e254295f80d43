"""One attention's operands and options, as its meaning and its routes see them."""

from math import prod

from attrs import frozen

from cuelist.engine.dtypes import DType
from cuelist.engine.ir.operation import Region
from cuelist.engine.layout import is_vector_aligned
from cuelist.ops.gemm.problem import piece_count


@frozen
class Problem:
    """`q`, `k`, `v` and `mask` are [batch, heads, tokens, ...], and `length` is [batch]."""

    q: Region
    k: Region
    v: Region
    length: Region | None
    mask: Region | None
    causal: bool
    window: int | None
    precision: str
    shortcut: tuple[Region, Region] | None = None  # see `record.Shortcut`

    @property
    def dtype(self) -> DType:
        return self.q.layout.dtype

    @property
    def rows(self) -> int:
        """The heads of all sequences."""
        return prod(self.q.layout.shape[:2])

    @property
    def heads_per_key_head(self) -> int:
        return self.q.layout.shape[1] // self.k.layout.shape[1]

    @property
    def queries(self) -> int:
        return self.q.layout.shape[2]

    @property
    def capacity(self) -> int:
        return self.k.layout.shape[2]

    @property
    def most_keys(self) -> int:
        """Of one query."""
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
        return 2 * self.rows * self.queries * self.capacity * (self.key_dim + self.value_dim)

    @property
    def has_vectors(self) -> bool:
        """Whether every token of q, k and v is whole, aligned runs of 16 bytes."""
        width = 16 // self.dtype.itemsize
        return all(
            layout.shape[3] % width == 0
            and is_vector_aligned(layout, layout.strides_in_use[:3], width)
            for _, layout in (self.q, self.k, self.v)
        )
