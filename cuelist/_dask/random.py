"""Random chunks, each from a seed of its own, so that a chunk that is lost comes back the same."""

from typing import Any

import numpy as np

import cuelist as cl
from cuelist._array.operands import runtime_of
from cuelist._dask.chunk import Chunk, as_chunk
from cuelist.engine import dtypes
from cuelist.ops.checks import check_shape
from cuelist.ops.random import record


class BitGenerator(np.random.PCG64):
    """It only carries a seed. By its module, Dask finds `cuelist.random.default_rng`."""


class Generator:
    """The common distributions of NumPy's `Generator` and `RandomState`."""

    def __init__(self, seed: Any = None) -> None:
        self._runtime = runtime_of(None)
        key = np.random.default_rng(seed).integers(2**64, dtype=np.uint64)
        self._state = record.new_state(self._runtime, int(key))

    def random(self, size: Any = None, dtype: Any = float, out: None = None) -> Chunk:
        return self._floats("rand", size, dtype)

    def standard_normal(self, size: Any = None, dtype: Any = float) -> Chunk:
        return self._floats("randn", size, dtype)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Chunk:
        return as_chunk(self.random(size) * (high - low) + low)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Chunk:
        return as_chunk(self.standard_normal(size) * scale + loc)

    def integers(
        self, low: int, high: Any = None, size: Any = None, dtype: Any = int, endpoint: bool = False
    ) -> Chunk:
        low, high = (0, low) if high is None else (low, high)
        bounds, dtype = (int(low), int(high) + endpoint), dtypes.resolve(dtype)
        return Chunk(record.draw_integers(self._runtime, *bounds, _shape(size), dtype, self._state))

    random_sample, randint = random, integers

    def __getattr__(self, name: str) -> Any:
        raise MissingDistribution(
            f"cuelist has no {name} distribution. Draw it with NumPy's backend."
        )

    def _floats(self, name: str, size: Any, dtype: Any) -> Chunk:
        shape, dtype = _shape(size), dtypes.resolve(dtype)
        return Chunk(record.draw_floats(self._runtime, name, shape, dtype, self._state))


class MissingDistribution(cl.ArgumentError, AttributeError):
    """As an AttributeError, it lets `hasattr` say so."""


default_rng = Generator


def _shape(size: Any) -> tuple[int, ...]:
    return check_shape(() if size is None else size)
