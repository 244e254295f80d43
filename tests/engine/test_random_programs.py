"""Laziness, fusion, shared scratch memory and replay never show in a program's values."""

import numpy as np
import pytest

import cuelist as cl
from cuelist.engine.ir.operation import Role
from cuelist.engine.passes import pipeline
from cuelist.engine.passes.fusion import fuser
from cuelist.engine.passes.fusion.partial_group import PartialGroup
from cuelist.engine.passes.hazards import Hazards
from cuelist.engine.passes.quick import trees
from tests.support.random_programs import check_program, generate

CASES = 10


def addresses(region):
    layout = region.layout
    steps = np.tensordot(np.array(layout.strides, int), np.indices(layout.shape), 1)
    return layout.offset + steps.ravel() * layout.dtype.itemsize


def assert_no_race(group):
    """No thread touches what another writes. The CPU loads all before it stores, so hides this."""
    bound = group.fused
    stores = [bound.region(access) for access, _ in bound.nest.stores if not access.table]
    loads = [
        bound.region(access) for access, _ in bound.nest.loads if bound.nest.is_updated(access)
    ]
    for region in stores:
        assert len(set(addresses(region))) == region.layout.size, f"{region} is stored repeatedly"
    for written in group.writes:
        others = [*group.reads, *group.writes]
        others.remove(written)
        for own in (load for load in loads if load.slot == written.slot and written in stores):
            if np.isin(addresses(own), addresses(written)).all():
                others.remove(own)  # each thread reads the element that it then writes
        for other in others:
            if other.slot == written.slot:
                assert not np.isin(addresses(written), addresses(other)).any(), (written, other)


def fuse_and_check(commands, *settings):
    groups = fuser.fuse(commands, *settings)
    for group in groups:
        if group.lead.operation.role is not Role.OPAQUE:
            assert_no_race(group)
    return groups


@pytest.fixture(autouse=True)
def checked_fusion(monkeypatch):
    monkeypatch.setattr(pipeline, "fuse", fuse_and_check)


@pytest.mark.emulated(quick=True)
@pytest.mark.parametrize("case", range(CASES))
def test_short_programs_equal_numpy(engine, device, case):
    count = {"cpu": 200, "cuda": 60, "emulator": 30}[device]  # each compiles kernels of its own
    for number in range(case, count, CASES):
        check_program(engine, number)


@pytest.mark.parametrize("case", range(CASES))
@pytest.mark.parametrize("plans_fully", [False, True])
@pytest.mark.slow
def test_long_programs_equal_numpy(case, plans_fully):
    with cl.Engine("cpu") as engine:
        engine._runtime.tiers.always_plans_fully = plans_fully
        for number in range(case, 60, CASES):
            check_program(engine, number, length=16)


@pytest.mark.parametrize(
    ("owner", "rule", "broken"),
    [
        (PartialGroup, "_checked", lambda self: self),
        (Hazards, "conflicts", lambda self, reads, writes: set()),
        (
            trees,
            "_live_steps",
            lambda *given, right=trees._live_steps: (right(*given)[0], [2] * 999),
        ),
    ],
)
def test_the_programs_notice_a_broken_rule(monkeypatch, owner, rule, broken):
    monkeypatch.setattr(owner, rule, broken)
    with cl.Engine("cpu") as engine, pytest.raises((AssertionError, cl.OutOfRangeError)):
        engine._runtime.tiers.always_plans_fully = owner is not trees
        for number in range(1000, 1100):
            source, _ = generate(number, length=16)
            # Out of order, a loop counts its steps from whatever its memory held, and may not end.
            if "while_loop" not in source:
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
