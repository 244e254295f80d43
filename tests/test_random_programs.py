"""Laziness, fusion, shared scratch memory and replay never show in a program's values."""

import pytest
from random_programs import check_program

import cuelist as cl
from cuelist.engine.passes.cluster import Cluster
from cuelist.engine.passes.hazards import Hazards

CASES = 10


@pytest.mark.parametrize("case", range(CASES))
def test_short_programs_equal_numpy(engine, case):
    count = 200 if engine.device == "cpu" else 60  # on a GPU, each compiles kernels of its own
    for number in range(case, count, CASES):
        check_program(engine, number)


@pytest.mark.parametrize("case", range(CASES))
def test_long_programs_equal_numpy(case):
    with cl.Engine("cpu") as engine:
        for number in range(case, 60, CASES):
            check_program(engine, number, length=16)


@pytest.mark.parametrize(
    ("owner", "rule", "broken"),
    [
        (Cluster, "races_with", lambda self, accesses: False),
        (Hazards, "conflicts", lambda self, reads, writes: set()),
    ],
)
def test_the_programs_notice_a_broken_rule(monkeypatch, owner, rule, broken):
    monkeypatch.setattr(owner, rule, broken)
    with cl.Engine("cpu") as engine, pytest.raises((AssertionError, cl.OutOfRangeError)):
        for number in range(1000, 1100):
            check_program(engine, number, length=16)


def test_each_writer_of_a_temporary_waits_until_its_memory_is_free(engine):
    a, b = cl.ones((4, 4)), cl.ones(5)

    def program():
        totals = cl.sum((a @ a)[:3], 0)
        return cl.sum(cl.concat([totals[:3], b]))  # the joined matrix takes the product's place

    plan = engine.capture(program)
    for _ in range(20):
        engine.submit(plan)
        assert float(plan.outputs) == 41
