"""What a script is, and how its results are compared.

A script has two stages. Given `Inputs`, it makes its data on the host and returns a function.
That function takes an array library, does the work from the first upload on, and is what is timed.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Results: TypeAlias = tuple[Any, ...]
Run: TypeAlias = Callable[[Any], Results]

TOLERANCE = 1e-3


class Inputs:
    """Seeded data on the host, at full size or at a size that a CPU runs at once."""

    def __init__(self, *, tiny: bool) -> None:
        self.tiny = tiny
        self.rng = np.random.default_rng(0)

    def size(self, full: int, tiny: int) -> int:
        return tiny if self.tiny else full

    def normal(self, *shape: int, dtype: Any = np.float32) -> Array:
        values: Array = self.rng.standard_normal(shape, dtype)
        return values

    def uniform(self, low: float, high: float, *shape: int, dtype: Any = np.float32) -> Array:
        values: Array = low + (high - low) * self.rng.random(shape, dtype)
        return values

    def integers(self, low: int, high: int, *shape: int, dtype: Any = np.int64) -> Array:
        values: Array = self.rng.integers(low, high, shape, dtype)
        return values


Script: TypeAlias = Callable[[Inputs], Run]


def on_host(results: Results) -> list[Array]:
    """CuPy refuses `np.asarray`, and has `get` for this."""
    return [np.asarray(x.get() if hasattr(x, "get") else x) for x in results]


def largest_error(results: Sequence[Array], expected: Sequence[Array]) -> float:
    """Relative to the largest value of each expected result. Integers must be equal."""
    errors = []
    for got, want in zip(results, expected, strict=True):
        if got.shape != want.shape or not (np.isfinite(got).all() and np.isfinite(want).all()):
            errors.append(np.inf)
        elif want.dtype.kind == "f":
            errors.append(np.abs(got - want).max() / (np.abs(want).max() or 1))
        else:
            errors.append(0 if np.array_equal(got, want) else np.inf)
    return float(max(errors))
