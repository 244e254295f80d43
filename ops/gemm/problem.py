"""All that the choice of a route rests on, apart from the device."""

from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.layout import Layout

PIECES = {"fp32": 3, "fast": 2, "bf16": 1}


@frozen(cache_hash=True)
class Problem:
    """A is [batch, M, K] and B is [batch, N, K]. `siblings` such products share the launch."""

    a: Layout
    b: Layout
    precision: str
    siblings: int = 1

    @property
    def dtype(self) -> DType:
        return self.a.dtype

    @property
    def batch(self) -> int:
        return self.a.shape[0]

    @property
    def m(self) -> int:
        return self.a.shape[1]

    @property
    def n(self) -> int:
        return self.b.shape[1]

    @property
    def k(self) -> int:
        return self.a.shape[2]

    @property
    def count(self) -> int:
        return self.siblings * self.batch

    @property
    def flops(self) -> int:
        return 2 * self.count * self.m * self.n * self.k

    @property
    def pieces(self) -> int:
        """Into how many bfloat16 values the tensor cores need each element split."""
        return PIECES[self.precision] if self.dtype == dtypes.float32 else 1
