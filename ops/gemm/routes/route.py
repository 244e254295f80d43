"""What every route is: one way to run a product, with an estimate of its time."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator

from attrs import frozen

from cuelist.engine import dtypes
from cuelist.engine.dtypes import DType
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import ceil_div, round_up
from cuelist.ops.gemm.job import Job
from cuelist.ops.gemm.problem import SPLIT_GRAIN, Problem
from cuelist.ops.gemm.rates import Rates

MAX_PARTIAL_BYTES = 128 << 20


@frozen(kw_only=True)
class Route(ABC):
    """A kernel's configuration for one problem. `splits` is its factor of split-K.

    Each module of routes has a function `tilings`. The legal routes are their `variants`.
    """

    splits: int = 1

    @abstractmethod
    def family(self, problem: Problem) -> str:
        """The name that users see."""

    @abstractmethod
    def variant(self) -> str:
        """What sets it apart within its family."""

    @abstractmethod
    def tiles(self, problem: Problem) -> int:
        """The parts of the work that go to one block each, those of every split counted."""

    @abstractmethod
    def microseconds(self, problem: Problem, target: Target, rates: Rates) -> float:
        """The estimated time of its own launches."""

    @abstractmethod
    def variants(self, problem: Problem, target: Target) -> Iterator[Route]:
        """The legal routes with this tiling. They differ in how they cut K, and in details."""

    @abstractmethod
    def least_microseconds(self, problem: Problem, target: Target, rates: Rates) -> float:
        """The router estimates no variant of this tiling at less, so it can skip hopeless ones."""

    @abstractmethod
    def emit(self, job: Job) -> None: ...


def arithmetic_name(dtype: DType, pieces: int) -> str:
    """What the tensor cores multiply: x6 and x3 count the products of pieces."""
    if dtype == dtypes.float32:
        return {3: "x6", 2: "x3", 1: "bf16"}[pieces]
    return {dtypes.float64: "f64", dtypes.float16: "f16", dtypes.bfloat16: "bf16"}[dtype]


def split_counts(problem: Problem, blocks: int, room: int, longest: int) -> Iterator[int]:
    """Ways to cut K for a kernel that has `blocks` blocks uncut, where `room` run at once.

    One float32 total keeps its promise over `longest` values of K, so longer sums are always cut.
    The exception is a large result: cuBLAS, whose error is the yardstick, does not cut those.
    """
    result_bytes = 4 * problem.count * problem.m * problem.n
    most = max(1, min(MAX_PARTIAL_BYTES // result_bytes, problem.k // (2 * SPLIT_GRAIN)))
    least = 1 if problem.dtype == dtypes.float64 else min(ceil_div(problem.k, longest), most)
    filling = (
        room * waves // (blocks * share) for waves, share in ((1, 4), (1, 2), (1, 1), (2, 1))
    )
    wanted = {least, *(min(count, most) for count in filling if count > least)}
    # Rounding the parts up to the grain can leave fewer of them.
    parts = {round_up(ceil_div(problem.k, count), SPLIT_GRAIN) for count in wanted}
    return iter(sorted({ceil_div(problem.k, part) for part in parts}))
