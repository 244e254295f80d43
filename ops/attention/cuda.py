"""Picks attention's route on a GPU."""

import re
from collections.abc import Iterator

from cuelist.engine.ir.group import Group
from cuelist.engine.ir.target import Target
from cuelist.engine.passes.lowering import Lowering
from cuelist.ops.attention.job import Job, Route
from cuelist.ops.attention.problem import Problem
from cuelist.ops.attention.routes import decode, fma, tensor_cores

FEW_QUERIES = 8


def emit_attention(group: Group, lowering: Lowering, problem: Problem) -> None:
    route = choose(problem, lowering.target)
    route.emit(Job(group, lowering, problem, route))


def choose(problem: Problem, target: Target) -> Route:
    routes = list(candidates(problem, target))
    names = (f"{route.family(problem)} {route.variant()}" for route in routes)
    forced = (
        r for r, name in zip(routes, names, strict=True) if re.match(target.forced_route, name)
    )
    return next(forced, routes[0])


def candidates(problem: Problem, target: Target) -> Iterator[Route]:
    """The best first. Only decoding splits the keys, and it alone fits heads of any size."""
    leaves_sms_idle = problem.queries <= FEW_QUERIES and 2 * problem.rows < target.sm_count
    if problem.queries == 1 or leaves_sms_idle:
        yield from decode.candidates(problem, target)
    yield from tensor_cores.candidates(problem, target)
    yield from fma.candidates(problem, target)
    yield from decode.candidates(problem, target)
