"""Random chunks, each from a seed of its own, so that a chunk that is lost comes back the same."""

from typing import Any

import numpy as np

import cuelist as cl
from cuelist._dask.chunk import Chunk, as_chunk
from cuelist.engine.dtypes import DType, float64


class Generator(cl.random.Generator):
    """`cl.random`'s generator, giving chunks in the types that Dask expects of NumPy's."""

    @property
    def _default_float(self) -> DType:
        return float64

    def _result(self, values: cl.Matrix) -> Chunk:
        return as_chunk(values)

    def _standard(self, draw: Any, size: Any, dtype: Any, out: Any, *parameters: Any) -> cl.Matrix:
        if out is not None:
            raise cl.ArgumentError("A Dask array is drawn chunk by chunk, so it takes no out=.")
        return super()._standard(draw, size, dtype, out, *parameters)

    def choice(self, a: Any, *arguments: Any, **options: Any) -> Any:
        """Dask expects a sample from an array to have the same kind of chunks as that array."""
        if isinstance(a, np.ndarray):
            return a[super().choice(len(a), *arguments, **options).numpy()]
        return super().choice(a, *arguments, **options)

    def __getattr__(self, name: str) -> Any:
        raise MissingDistribution(
            f"cuelist has no {name} distribution. Draw it with NumPy's backend."
        )


class RandomState(Generator, cl.random.RandomState):
    """NumPy's older interface, which `dask.array.random.normal` and its kin call."""


class BitGenerator(np.random.PCG64):
    """Carries a chunk's seed, and draws nothing itself.

    Dask passes it to `random.default_rng` of the package that defines its class, which is ours.
    """

    generator_type = Generator


class MissingDistribution(cl.ArgumentError, AttributeError):
    """cuelist lacks this distribution. It is an AttributeError, so that `hasattr` works."""
