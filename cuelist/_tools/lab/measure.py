"""Checks a method and then times it: on all of C, or on its first lines if all would be slow."""

from time import perf_counter

import numpy as np
from rich.console import Console
from rich.progress import track

from cuelist._tools.lab.cell import Cell
from cuelist._tools.lab.methods import Method, Run
from cuelist._tools.lab.problem import TOLERANCE, LabProblem, Part
from cuelist._tools.tutorial.timing import Budget, alternate
from cuelist.engine.dtypes import Array

SLOW_SECONDS = 0.4
PREFIX_SECONDS = 0.15
BUDGET = Budget(seconds=0.05, min_samples=5, max_seconds=0.25)


class Trial:
    """One method with the full-size operands of one problem."""

    def __init__(self, method: Method, problem: LabProblem) -> None:
        self.method, self.problem = method, problem
        self.lines = method.lines_in(problem)
        self._a, self._b, self._c = method.operands(problem)

    def product(self) -> Array:
        """All of C."""
        whole = self.method.part(0, self.lines)
        self._prepare(whole)()
        return np.asarray(self._c)

    def measure(self, *, full: bool = False) -> Cell:
        lines = self._affordable_lines() if self.method.in_parts else self.lines
        prefix = self.method.part(0, lines)
        run = self._prepare(prefix)
        run()
        error, share = self._error_of(prefix), lines / self.lines
        if error > TOLERANCE:
            return self._cell(error, share, None)
        if full and share < 1:
            return self._measure_all(lines)
        (times,) = alternate([lambda count: [_timed(run) for _ in range(count)]], BUDGET)
        return self._cell(error, share, times.p50_ms / 1e3 / share)

    def _measure_all(self, step: int) -> Cell:
        """The clock stops between the parts, and only then is the bar drawn."""
        firsts = track(
            range(0, self.lines, step),
            f"{self.method.name} on {self.method.device}",
            auto_refresh=False,
            console=Console(stderr=True),
        )
        parts = (self.method.part(first, first + step) for first in firsts)
        seconds = sum(_timed(self._prepare(part)) for part in parts)
        error = self._error_of(self.method.part(0, self.lines))
        return self._cell(error, 1.0, seconds if error <= TOLERANCE else None)

    def _affordable_lines(self) -> int:
        self._prepare(self.method.part(0, 1))()  # a first call compiles or loads code
        lines = 1
        while lines < self.lines:
            seconds = _timed(self._prepare(self.method.part(0, lines)))
            each = seconds / lines
            if each * self.lines <= SLOW_SECONDS:
                break
            if seconds >= PREFIX_SECONDS / 8:  # long enough to hide the cost of starting
                return max(1, int(PREFIX_SECONDS / each))
            lines *= 4
        return self.lines

    def _prepare(self, part: Part) -> Run:
        rows, columns = part
        self._c[part] = 0
        return self.method.bind(self._a[rows], self._b[:, columns], self._c[part])

    def _error_of(self, part: Part) -> float:
        return self.problem.error_of(np.asarray(self._c[part]), part)

    def _cell(self, error: float, share: float, seconds: float | None) -> Cell:
        return Cell(self.method.name, self.method.device, self.problem.shape, error, share, seconds)


def _timed(run: Run) -> float:
    began = perf_counter()
    run()
    return perf_counter() - began
