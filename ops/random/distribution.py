"""What both devices must agree on to draw the same values."""

from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.ir.operation import Command

# The distributions that take a fixed number of bits for each value, in the order of
# kernels_cu/random/philox.cu, and their parameters. Those are numbers, passed as scalars.
PARAMETERS = {
    "rand": (),
    "randn": (),
    "randint": ("low", "span", "reciprocal of the span"),
    "uniform": ("low", "high"),
    "normal": ("loc", "scale"),
    "lognormal": ("mean", "sigma"),
    "exponential": ("scale",),
}


@frozen
class Distribution:
    name: str
    dtype: DType

    @property
    def parameter_type(self) -> DType:
        return dtypes.uint64 if self.name == "randint" else dtypes.arithmetic_type(self.dtype)

    def scalar_numbers(self, command: Command) -> range:
        """Return which of the program's scalars are the parameters of this draw."""
        return range(command.first_scalar, command.first_scalar + len(PARAMETERS[self.name]))

    @property
    def word_bytes(self) -> int:
        """How many random bytes one element takes."""
        return 8 if self.name == "randint" or self.dtype == dtypes.float64 else 4

    @property
    def uniform_bits(self) -> int:
        """A uniform value is a whole number of steps that the type holds, so never rounds to 1."""
        return dtypes.TYPES[self.dtype].significand_bits
