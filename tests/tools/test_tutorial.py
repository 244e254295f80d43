"""The tutorial's checks can fail, and its figures are the statistics that they claim to be."""

import math

import numpy as np
import pytest

import cuelist as cl
from cuelist._tools.tutorial import report, sections, shapes, timing
from cuelist._tools.tutorial.accuracy import AccuracyCheck, Operands, check_case
from cuelist._tools.tutorial.agenda import agenda_for
from cuelist._tools.tutorial.sections import Timing, measure_case
from cuelist._tools.tutorial.shapes import Case
from cuelist._tools.tutorial.timing import Budget, Times

SMALL = Case("small", 12, 10, 8)
ONE_SAMPLE = Budget(seconds=0, min_samples=1, max_seconds=0)
matmul_nt = cl.matmul_nt


@pytest.mark.parametrize("case", shapes.CHECKED, ids=lambda case: case.name)
def test_the_checked_shapes_pass(engine, case):
    checks = check_case(engine, case, ("fp32", "fast", "bf16"))
    assert [(check.ok, bool(check.route)) for check in checks] == [(True, True)] * 3


@pytest.mark.parametrize(
    ("precision", "route", "ok"),
    [
        ("bf16", "wgmma-bf16", True),
        ("bf16", "wgmma-x3", False),
        ("bf16", "numpy", False),
        ("fast", "mma-bf16", False),
    ],
)
def test_the_wide_bound_needs_bf16_asked_for_and_taken(precision, route, ok):
    assert AccuracyCheck("case", precision, route, 1e-3).ok == ok


def skips_the_last_row(a, b, out, precision):
    out = cl.empty((len(a), len(b))) if out is None else out
    matmul_nt(a[:-1], b, out=out[:-1])
    return out


def ignores_signs(a, b, out, precision):
    return matmul_nt(abs(a), b, out=out)


def fails_on_positive_data(a, b, out, precision):
    return matmul_nt(cl.where(cl.min(a) >= 0, a * 1.001, a), b, out=out)


@pytest.mark.parametrize("product", [skips_the_last_row, ignores_signs, fails_on_positive_data])
def test_a_wrong_product_is_never_timed(engine, monkeypatch, product):
    monkeypatch.setattr(cl, "matmul_nt", product)
    assert not check_case(engine, SMALL, ["fp32"])[0].ok
    rows = list(measure_case(engine, SMALL, ["fp32"], sections.TUTORIAL_SECTIONS, ONE_SAMPLE))
    assert [type(row) is AccuracyCheck and not row.ok for row in rows] == [True] * 6


def test_a_sampled_check_sees_the_last_element_and_poison_anywhere(engine):
    operands = Operands.draw(engine, Case("large", 1030, 1100, 128), signed=True)
    assert operands.expected.shape == (148, 158)
    result = operands.multiply("fp32")
    assert operands.error_of(result) < 1e-5
    result[-1, -1] += 1
    assert 1e-3 < operands.error_of(result) < 1
    result[1, 1] = math.nan
    assert operands.error_of(result) == math.inf


def test_the_95th_percentile_needs_twenty_samples():
    seconds = (np.arange(1, 22) / 1e3).tolist()
    assert timing.summarise(seconds) == Times(21, pytest.approx(11), pytest.approx(20))
    assert timing.summarise(seconds[:20]).p95_ms is not None
    assert timing.summarise(seconds[:19]) == Times(19, pytest.approx(10), None)


@pytest.mark.parametrize(
    ("cost", "samples"), [(1e-6, 1000), (2**-7, 128), (0.25, 20), (1, 8), (9, 1)]
)
def test_samples_follow_the_budget(cost, samples):
    assert Budget(seconds=1, min_samples=20, max_seconds=8).samples(cost) == samples


def test_sides_take_turns_and_the_warm_up_is_dropped(monkeypatch):
    turns, now = [], [0]
    monkeypatch.setattr(timing, "perf_counter", lambda: now[0])

    def side(name, seconds):
        def sample(count):
            turns.append(name * count)
            now[0] += count
            return [seconds if count > 1 else 99] * count

        return sample

    ours, peer = timing.alternate([side("a", 1), side("b", 2)], Budget(16, 1, 100))
    assert (ours, peer) == (Times(8, 1000, None), Times(8, 2000, None))
    assert turns[-8:] == ["aa", "bb", "bb", "aa", "aa", "bb", "bb", "aa"]


def test_every_timed_call_does_its_work(engine):
    counter = cl.zeros(())
    plan = engine.capture(lambda: counter.__iadd__(1))
    assert len(timing.replays(engine, plan)(3) + timing.replays(engine, plan, 32)(2)) == 5
    assert counter.item() == 3 + 2 * 32

    a = cl.ones((300, 4))
    engine.wait(engine.submit())
    before = engine.memory().reserved
    timing.products(a, a, "fp32")(1)
    assert engine.memory().reserved >= before + 300 * 300 * 4


def timed(case, section, ours_ms, peer_ms):
    check = AccuracyCheck(case.name, "fp32", "fma", 0.0)
    return Timing(case, section, check, Times(1, ours_ms, None), Times(1, peer_ms, None))


def test_a_batch_counts_once_in_the_throughput():
    record = report.timing_record(timed(Case("cube", 100, 100, 100), sections.BATCHES[0], 2, 6))
    assert (record["gflops"], record["per_product_ms"], record["ratio"]) == (4, 0.5, 3)


def test_the_summary_takes_geometric_means_of_its_own_shapes():
    first, second = shapes.DENSE_EIGHT[:2]
    rows = [
        timed(first, sections.SUSTAINED, 1, 8),
        timed(second, sections.SUSTAINED, 1, 2),
        timed(second, sections.REPLAY, 1, 0.1),
        timed(shapes.GEMV, sections.SUSTAINED, 1, 0.5),
    ]
    dense, twelve, gemv = report.summary_records(rows, grid=False)
    assert (dense["ratio"], dense["worst_shape"]) == (pytest.approx(4), second.name)
    assert (twelve["ratio"], twelve["worst_ratio"]) == (pytest.approx(2), 0.5)
    assert gemv["ratio"] == pytest.approx(0.5)


def test_only_the_cpu_leaves_shapes_out_and_it_names_them():
    gpu, cpu = (agenda_for(name, grid=True, has_peer=False) for name in ("cuda:0", "cpu"))
    assert (len(gpu.cases), gpu.precisions, gpu.notes) == (36, ("fp32", "fast"), ())
    assert cpu.skipped and {*cpu.cases, *cpu.skipped} == set(gpu.cases)
    assert all(case.name in " ".join(cpu.notes) for case in cpu.skipped)
    assert len(agenda_for("cpu", grid=False, has_peer=False).cases) == 12
