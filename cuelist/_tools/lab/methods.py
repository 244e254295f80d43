"""The rows of the table: each method, where its operands live, and how to wait for it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from attrs import frozen

import cuelist as cl
from cuelist._tools.lab import cpu, gpu
from cuelist._tools.lab.problem import LabProblem, Part
from cuelist.engine.dtypes import Array

Run = Callable[[], None]


@frozen
class Method:
    """`bind(a, b, c)` gives a call that computes C and returns when it is there.

    A method `in_parts` does the same work for each line of C, one line after another, so that
    the time of some lines tells the time of all. A line is contiguous: a row, or else a column.
    """

    name: str
    bind: Callable[[Any, Any, Any], Run]
    engine: cl.Engine | None = None  # without one, the operands are NumPy arrays
    column_major: bool = False
    in_parts: bool = False

    @property
    def device(self) -> str:
        return self.engine.device if self.engine else "cpu"

    def lines_in(self, problem: LabProblem) -> int:
        return problem.shape[2 if self.column_major else 0]

    def part(self, first: int, end: int) -> Part:
        lines, across = slice(first, end), slice(None)
        return (across, lines) if self.column_major else (lines, across)

    def operands(self, problem: LabProblem) -> tuple[Any, Any, Any]:
        """A, B and room for C, on this method's device and in its order."""
        m, _, k = problem.shape
        if not self.column_major:
            return self._place(problem.a), self._place(problem.b), self._empty(m, k)
        a, b = problem.column_major
        return self._place(a.T).T, self._place(b.T).T, self._empty(k, m).T

    def _place(self, values: Array) -> Any:
        return cl.asarray(values, engine=self.engine) if self.engine else values

    def _empty(self, *shape: int) -> Any:
        return cl.empty(shape, cl.float64, engine=self.engine) if self.engine else np.empty(shape)


@contextmanager
def available(engine: cl.Engine) -> Iterator[list[Method]]:
    """The CPU's methods, those of the engine's GPU if it has one, and cuelist's own product."""
    on_cpu = [
        Method("naive", partial(_on_host, cpu.naive), in_parts=True),
        Method("ddot", partial(_on_host, cpu.ddot), column_major=True, in_parts=True),
        Method("daxpy", partial(_on_host, cpu.daxpy), column_major=True, in_parts=True),
        Method("dgemm", partial(_on_host, cpu.dgemm), column_major=True),
    ]
    ours = Method("cuelist", partial(_recorded, gpu.product), engine)
    if engine.device == "cpu":
        yield [*on_cpu, ours]
        return
    from cuelist._tools.lab import cublas

    with cublas.opened() as handle:

        def by_cublas(method: Callable[..., None], *, in_parts: bool) -> Method:
            bind = partial(cublas.bind, method, handle)
            return Method(method.__name__, bind, engine, column_major=True, in_parts=in_parts)

        yield [
            *on_cpu,
            Method("naive", partial(_recorded, gpu.naive), engine),
            by_cublas(cublas.ddot, in_parts=True),
            by_cublas(cublas.daxpy, in_parts=True),
            by_cublas(cublas.dgemm, in_parts=False),
            ours,
        ]


def _on_host(method: Callable[..., None], a: Array, b: Array, c: Array) -> Run:
    return partial(method, a, b, c)


def _recorded(method: Callable[..., None], a: cl.Matrix, b: cl.Matrix, c: cl.Matrix) -> Run:
    engine = c.engine
    engine.submit()  # whatever prepares the operands is no part of the method

    def run() -> None:
        method(a, b, c)
        engine.wait(engine.submit())

    return run
