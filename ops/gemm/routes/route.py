"""The interface between the router and the routes, and the choice of factors for split-K.

Each module of routes has a function `tilings(problem, target)`, which yields a `Route` for each
tile size that applies. The router calls `variants` on those to get the legal routes, compares their
`microseconds`, and the winner's `emit` produces the launches.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator

from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import ceil_div
from cuelist.ops.gemm.emitter import ProductEmitter
from cuelist.ops.gemm.problem import SPLIT_GRAIN, GemmProblem
from cuelist.ops.gemm.rates import GemmRates

MAX_PARTIAL_BYTES = 128 << 20  # of scratch memory, for the partial results of split-K


@frozen(kw_only=True)
class Route(ABC):
    """A kernel with one configuration. `splits` is its factor of split-K."""

    splits: int = 1

    @abstractmethod
    def family(self, problem: GemmProblem) -> str:
        """Return the name that users see as a launch's route, such as "wgmma-bf16"."""

    @abstractmethod
    def description(self) -> str:
        """Return what sets it apart within its family, such as "tiles 128x256x64"."""

    @abstractmethod
    def tiles(self, problem: GemmProblem) -> int:
        """Return the number of work items that one block takes whole, over all parts of K."""

    @abstractmethod
    def microseconds(self, problem: GemmProblem, target: Target, rates: GemmRates) -> float:
        """Estimate the time of packing and of the main kernel. `router.estimate` adds the rest."""

    @abstractmethod
    def variants(self, problem: GemmProblem, target: Target) -> Iterator[Route]:
        """Yield the legal routes with this tiling. They differ in split-K, and in details."""

    @abstractmethod
    def least_microseconds(self, problem: GemmProblem, target: Target, rates: GemmRates) -> float:
        """Return a cheap lower bound on the router's estimate for any variant of this tiling."""

    @abstractmethod
    def emit(self, emitter: ProductEmitter) -> None:
        """Emit the launch that prepares the operands, if any, and then the main kernel."""


def arithmetic_name(dtype: DType, pieces: int) -> str:
    """Return the suffix of a tensor-core family. "x6" and "x3" count the products of pieces."""
    if dtype == dtypes.float32:
        return {3: "x6", 2: "x3", 1: "bf16"}[pieces]
    return {dtypes.float64: "f64", dtypes.float16: "f16", dtypes.bfloat16: "bf16"}[dtype]


def split_counts(problem: GemmProblem, blocks: int, room: int, longest: int) -> list[int]:
    """Return the factors of split-K that are worth estimating, in ascending order.

    The kernel has `blocks` blocks without split-K, and the GPU runs `room` at once. The factors
    are those that fill a quarter, a half, one or two such waves, and the least that is accurate.

    One float32 total is accurate enough over `longest` values of K, so a longer K is always split.
    The exception is a large result: cuBLAS, whose error is the yardstick, does not split K there.
    """
    result_bytes = 4 * problem.total_batch * problem.m * problem.n
    most = max(1, min(MAX_PARTIAL_BYTES // result_bytes, problem.k // (2 * SPLIT_GRAIN)))
    least = 1 if problem.dtype == dtypes.float64 else min(ceil_div(problem.k, longest), most)
    filling = (room * quarters // (4 * blocks) for quarters in (1, 2, 4, 8))
    wanted = {least, *(min(count, most) for count in filling if count > least)}
    # Rounding the parts up to the grain can leave fewer of them.
    lengths = {problem.k_per_split(count) for count in wanted}
    return sorted({ceil_div(problem.k, length) for length in lengths})
