"""Random operands, and the error of a result against their float64 product on the host."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from attrs import frozen

import cuelist as cl
from cuelist._tools.tutorial.shapes import Case
from cuelist.engine.dtypes import Array

TOLERANCE = 1e-4
BF16_TOLERANCE = 3e-2

# A larger product is compared on a lattice of at least SAMPLED rows by SAMPLED columns.
MAX_FULL_CHECK_FLOPS = 2 * 512**3
SAMPLED = 128


@frozen
class AccuracyCheck:
    """The error that one product had, in one precision."""

    name: str
    precision: str
    route: str
    error: float

    @property
    def tolerance(self) -> float:
        """Asking for "bf16" earns nothing: the wide bound needs a route that really rounds."""
        rounds = self.precision == "bf16" and self.route.endswith("bf16")
        return BF16_TOLERANCE if rounds else TOLERANCE

    @property
    def ok(self) -> bool:
        return self.error <= self.tolerance


class Operands:
    """The inputs of one product on the device, and what their product should be."""

    def __init__(self, case: Case, a: cl.Matrix, b: cl.Matrix, bias: cl.Matrix | None) -> None:
        self.case, self.a, self.b, self.bias = case, a, b, bias
        self.sample = rows, columns = _lattice(case, case.m), _lattice(case, case.n)
        self.expected = _on_host(a[rows]) @ _on_host(b[columns]).T
        if bias is not None:
            self.expected += _on_host(bias[columns])

    @classmethod
    def draw(cls, engine: cl.Engine, case: Case, *, signed: bool) -> Operands:
        """Standard normal values if `signed`, else uniform ones on [0, 1)."""
        draw = cl.randn if signed else cl.rand
        a, b = (draw((rows, case.k), engine=engine) for rows in (case.m, case.n))
        return cls(case, a, b, draw(case.n, engine=engine) if case.has_bias else None)

    def with_siblings(self, count: int) -> list[Operands]:
        """`count` different products that share no storage. Scaling is cheaper than drawing."""
        copies = ((self.a * scale, self.b.copy()) for scale in range(2, count + 1))
        return [self, *(Operands(self.case, a, b, self.bias) for a, b in copies)]

    def multiply(self, precision: str, out: cl.Matrix | None = None) -> cl.Matrix:
        if self.bias is None:
            return cl.matmul_nt(self.a, self.b, out=out, precision=precision)
        return cl.linear(self.a, self.b, self.bias, out=out, precision=precision)

    def poisoned_output(self) -> cl.Matrix:
        """NaN that is really in memory: left pending, the fill would be dropped as dead work."""
        engine = self.a.engine
        output = cl.full((self.case.m, self.case.n), math.nan, engine=engine)
        engine.wait(engine.submit())
        return output

    def error_of(self, result: cl.Matrix) -> float:
        """Infinite if any element, sampled or not, is still poison."""
        if not cl.all(cl.isfinite(result)):
            return math.inf
        return relative_error(result[self.sample].numpy(), self.expected)


class CheckedPlan:
    """One plan of independent products, and their worst error on its first run."""

    def __init__(self, products: Sequence[Operands], precision: str) -> None:
        engine = products[0].a.engine
        pairs = [(operands, operands.poisoned_output()) for operands in products]
        self.plan = engine.capture(lambda: [each.multiply(precision, out) for each, out in pairs])
        engine.wait(engine.submit(self.plan))
        self.error = max(operands.error_of(out) for operands, out in pairs)
        self.route = route_of(self.plan)


def check_case(engine: cl.Engine, case: Case, precisions: Sequence[str]) -> list[AccuracyCheck]:
    """One check for each precision, with the worse error of positive and signed data."""
    data = [Operands.draw(engine, case, signed=signed) for signed in (False, True)]
    checks = []
    for precision in precisions:
        worst = max((CheckedPlan([each], precision) for each in data), key=lambda run: run.error)
        checks.append(AccuracyCheck(case.name, precision, worst.route, worst.error))
    return checks


def relative_error(got: Array, expected: Array) -> float:
    error = float(np.max(np.abs(got - expected)) / max(np.max(np.abs(expected)), 1e-6))
    return math.inf if math.isnan(error) else error


def route_of(plan: cl.Plan) -> str:
    return "+".join(dict.fromkeys(launch.route for launch in plan.launches if launch.route))


def _lattice(case: Case, extent: int) -> slice:
    """Ends on the last index. The step is odd, so it meets every position within a tile."""
    is_whole = case.flops <= MAX_FULL_CHECK_FLOPS or extent <= SAMPLED
    step = 1 if is_whole else (extent // SAMPLED - 1) | 1
    return slice((extent - 1) % step, None, step)


def _on_host(matrix: cl.Matrix) -> Array:
    return matrix.numpy().astype(np.float64)
