"""What both devices must agree on to draw the same values."""

from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType

NAMES = ("rand", "randn", "randint")  # as in kernels_cu/random/philox.cu


@frozen
class Distribution:
    name: str
    dtype: DType

    @property
    def word_bytes(self) -> int:
        """How many random bytes one element takes."""
        return 8 if self.name == "randint" or self.dtype == dtypes.float64 else 4

    @property
    def uniform_bits(self) -> int:
        """A uniform value is a whole number of steps that the type holds, so never rounds to 1."""
        return dtypes.TYPES[self.dtype].significand_bits
