"""Any tiling that the search can reach gives the right values, not only the one that it picks."""

import random
from math import inf

import numpy as np
import pytest

import cuelist as cl
from cuelist.ops.codegen import nest_launches
from cuelist.ops.codegen.schedules import peeling, search
from cuelist.ops.codegen.schedules.by_class import best_schedule
from cuelist.ops.codegen.schedules.structure import structures
from tests.support.checks import assert_same, open_engine, whole_numbers

SLOWEST_TRIED = 30  # times the best estimate; others have registers or code beyond reason


def updated(x, index, value):
    x[index] = value
    return x


def in_place(xp, x, total):
    x -= x.max(1, keepdims=True)
    total += x.sum()
    return x * total


def stencil(xp, u):
    u = u.copy()
    for _ in range(2):
        u[1:-1, 1:-1] = u[2:, 1:-1] - u[:-2, 1:-1] + u[1:-1, 2:] - u[1:-1, :-2]
    return u


def pairs(xp, a, b):
    gaps = a[:, None] - b
    return (gaps * (gaps * gaps).sum(-1)[:, :, None]).sum(1)


PROGRAMS = {
    "pointwise": (lambda xp, x, row: x * row + 1, (37, 12), (12,)),
    "transposes": (lambda xp, x, y: x.transpose(0, 2, 1) - y, (3, 44, 72), (3, 72, 44)),
    "rows": (lambda xp, x: (x - x.max(1, keepdims=True)) * x.sum(1, keepdims=True), (21, 1000)),
    "long rows": (lambda xp, x: x - (x - x.min(1, keepdims=True)).sum(1, keepdims=True), (3, 9001)),
    "columns": (lambda xp, x: x - x.argmax(0).astype(x.dtype), (300, 52)),
    "several axes": (lambda xp, x: x[:, 1:] * x[:, 1:].sum((0, 2), keepdims=True), (6, 9, 20)),
    "a total": (lambda xp, x: (x * x).argmin() + 1, (70, 900)),
    "rows, then columns": (lambda xp, x: (x * x.sum(1, keepdims=True)).sum(0), (3000, 20)),
    "in place": (in_place, (9, 40), ()),
    "all pairs": (pairs, (50, 3), (130, 3)),
    "nearest": (lambda xp, a, b: abs(a[:, None] - b).sum(-1).argmin(1), (40, 24), (300, 24)),
    "concatenation": (lambda xp, x: xp.concat([x[:, 5:], -x[:, :5]], 1).sum(0) + x, (33, 24)),
    "stencil": (stencil, (19, 70)),
    "gather": (lambda xp, x, y: x[(y[:, 0] % 5).astype(np.int64)].sum(1), (5, 64), (90, 2)),
    "scatter": (
        lambda xp, x, y: updated(x, (y[:, 0] % 5).astype(np.int64), y * 2),
        (5, 8),
        (40, 8),
    ),
    "small products": (lambda xp, a, b: a @ b, (300, 8, 5), (300, 5, 12)),
    "Gram matrix": (lambda xp, x: x.T @ x, (17_000, 8)),
}


def random_schedule(chooser, nest, target):
    slowest = SLOWEST_TRIED * best_schedule(nest, target).microseconds
    assert slowest < inf
    while True:
        space = search.SearchSpace(chooser.choice(list(structures(nest))), target)
        choice = chooser.choice(list(space.starts()))
        for _ in range(8):
            step = chooser.choice(chooser.choice(list(space.neighbours(choice))))
            choice = step if space.time(step) < slowest else choice
        if space.time(choice) < slowest:
            return space.schedule(choice)


@pytest.mark.parametrize("device", ["emulator", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", PROGRAMS)
def test_random_tilings(monkeypatch, device, rng, name):
    (program, *shapes), chooser = PROGRAMS[name], random.Random(name)
    monkeypatch.setattr(
        nest_launches, "best_schedule", lambda *given: random_schedule(chooser, *given)
    )
    for _ in range(6):
        arrays = [whole_numbers(rng, shape, largest=3) for shape in shapes]
        with open_engine(device):
            assert_same(program(cl, *map(cl.asarray, arrays)), program(np, *arrays))


def rolled_both_ways(xp, x):
    rows = x + xp.concat([x[1:], x[:1]]) - 2 * xp.concat([x[-3:], x[:-3]])
    return xp.concat([rows[:, 1:], rows[:, :1]], 1) - xp.concat([rows[:, -1:], rows[:, :-1]], 1)


def padded(xp, x):
    edge = xp.arange(len(x)).astype(x.dtype)[:, None]
    wide = xp.concat([edge, x[:, 2:] * 3, x[:, :1]], 1)
    return xp.concat([wide[2:], x[:2]]) + x


@pytest.mark.parametrize("device", ["emulator", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("shape", [(144, 160), (161, 149)], ids=str)
@pytest.mark.parametrize("program", [rolled_both_ways, padded])
def test_peeled_borders(monkeypatch, device, rng, program, shape):
    monkeypatch.setattr(peeling, "FEWEST_POINTS", 0)
    monkeypatch.setattr(nest_launches, "quickest_parts", lambda *given: (0, peeling._parts(*given)))
    values = whole_numbers(rng, shape)
    with open_engine(device) as engine:
        x = cl.asarray(values)
        plan = engine.capture(lambda: program(cl, x))
        engine.submit(plan)
        assert "schedule: border" in plan.explain()
        assert_same(plan.outputs, program(np, values))
