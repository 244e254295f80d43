"""Near sizes share their planning and kernels, and no schedule rests on what came first."""

import random
import sys
from functools import partial

import numpy as np
import pytest

import cuelist as cl
from cuelist.engine.ir.size_classes import rounded
from cuelist.engine.layout import contiguous
from cuelist.engine.passes.fusion import partial_group
from cuelist.ops.codegen import cuda_nest
from cuelist.ops.codegen.nest_operation import NestOperation
from cuelist.ops.codegen.schedules import resource_usage, search
from cuelist.ops.gemm import router
from cuelist.ops.gemm.problem import GemmProblem
from cuelist.ops.gemm.rates import rates_for
from tests.ops.test_schedules import PROGRAMS
from tests.support.checks import assert_same, open_engine, run_script, whole_numbers
from tests.support.offline import A100, H100, T4, TARGETS, launches_for, sources_for

F32 = cl.float32


def forget_everything():
    for name, module in list(sys.modules.items()):
        if name.startswith(("cuelist.ops.codegen", "cuelist.ops.gemm", "cuelist.engine.passes")):
            for value in vars(module).values():
                if hasattr(value, "cache_clear"):
                    value.cache_clear()


@pytest.fixture(autouse=True)
def cold_planner():
    forget_everything()
    yield
    forget_everything()


def count_calls(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a, **k: calls.append(a) or function(*a, **k))
    return calls


def classifier(x, first, bias, second):
    return cl.softmax(cl.linear(cl.relu(cl.linear(x, first, bias)), second))


def statistics(x, first, bias, second):
    rolled = cl.concat([x[1:], x[:1]])
    return x.T @ x, (x - x.mean(0)).argmax(1), (x[2:] - x[:-2]).sum(), (rolled * x).T.copy()


def on_rows(rows):
    return [(shape, F32) for shape in ((rows, 64), (128, 64), (128,), (10, 128))]


@pytest.mark.parametrize("width", [1, 4, 8])
@pytest.mark.parametrize("bits", [1, 4])
def test_a_representative_is_no_smaller_and_no_better_aligned(bits, width):
    for size in range(1, 3000):
        like = rounded(size, bits, width)
        assert size <= like < 2 * size and np.gcd(like, width) == np.gcd(size, width)
        assert rounded(like, bits, width) == like


@pytest.mark.parametrize("program", [classifier, statistics])
@pytest.mark.slow
def test_a_schedule_is_the_same_whatever_was_planned_before(program):
    def plan(rows):
        launches = launches_for(H100, program, *on_rows(rows))
        return [(x.work, x.schedule, x.reason, x.microseconds) for x in launches]

    sizes, alone = [33, 40, 47, 130, 131, 255, 256, 4000, 4001, 4090, 70_000, 70_004], {}
    for rows in sizes:
        forget_everything()
        alone[rows] = plan(rows)
    for order in (sizes, sizes[::-1]):
        forget_everything()
        assert {rows: plan(rows) for rows in order} == alone


@pytest.mark.slow
def test_a_sweep_over_sizes_needs_few_searches_and_kernels(monkeypatch):
    searches = count_calls(monkeypatch, search, "explore")
    texts = count_calls(monkeypatch, cuda_nest._NestWriter, "method")
    kernels = set()
    for rows in range(1, 401):
        kernels.update(sources_for(H100, classifier, *on_rows(rows)))
    assert len(kernels) <= 20 and len(searches) <= 25 and len(texts) <= 10
    assert router._shortlist.cache_info().misses <= 100  # for 800 products


def test_a_repeated_block_is_estimated_once(monkeypatch):
    def layers(count, x, w):
        for _ in range(count):
            x = cl.layer_norm(x + cl.linear(x, w), None, None)
        return x

    finished, counts = count_calls(monkeypatch, partial_group, "canonicalize"), []
    for count in (4, 14):
        launches_for(H100, partial(layers, count), ((300, 512), F32), ((512, 512), F32))
        counts.append(len(finished) - sum(counts))
    assert counts[1] - counts[0] == 10 * 2  # only the two nests that each layer ends up with


@pytest.mark.parametrize("target", [H100, T4], ids=lambda target: target.architecture)
def test_what_is_told_without_a_search_agrees_with_the_search(monkeypatch, target):
    nests, lower = [], NestOperation.lower_to_cuda

    def note(operation, group, lowering):
        nests.append((operation, group.fused.nest))
        lower(operation, group, lowering)

    monkeypatch.setattr(NestOperation, "lower_to_cuda", note)
    for rows in (1, 130, 70_001):
        for program in (classifier, statistics):
            launches_for(target, program, *on_rows(rows))
    assert nests
    for operation, nest in nests:
        estimate = operation.estimate(nest, target)
        assert estimate >= operation.least_estimate(target)
        assert operation.has_schedule(nest, target) == np.isfinite(estimate)


def test_the_cpu_neither_searches_nor_imports_the_search():
    source = """
        import sys, cuelist as cl
        x = cl.ones((300, 3))
        with cl.current_engine().capture(lambda: ((x[:, None] - x) ** 2).sum(-1).min(1)) as plan:
            print(len(plan.launches), any("codegen.schedules" in name for name in sys.modules))
    """
    assert run_script(source, "cpu") == ["1 False"]


def random_problems(chooser, count):
    for _ in range(count):
        batch, dtype = (
            chooser.choice([1, 1, 3]),
            chooser.choice([F32, F32, cl.bfloat16, cl.float64]),
        )
        m, n, k = (int(2 ** chooser.uniform(0, 12.5)) * chooser.choice([1, 8]) for _ in range(3))
        a, b = (
            contiguous(dtype, (batch, rows, k))
            if chooser.random() < 0.6
            else contiguous(dtype, (batch, k, rows)).select_axes([0, 2, 1])
            for rows in (m, n)
        )
        yield GemmProblem(
            a.shifted(chooser.choice([0, 0, 0, 8])),
            b,
            chooser.choice(["fp32", "fp32", "fast", "bf16"]),
            result_is_plain=chooser.random() < 0.5,
            result_suits_tma=n % 8 == 0,
            readers=(1, chooser.choice([1, 8])),
        )


@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.architecture)
def test_a_class_gives_a_product_a_legal_route(target):
    for problem in random_problems(random.Random(0), 80):
        choice, ranked = router.choose(problem, target), router.rank(problem, target)
        assert (choice.route, choice.swaps_ab) in [(c.route, c.swaps_ab) for c in ranked]


def test_a_class_costs_a_product_little_on_an_h100():
    losses = [
        router.choose(problem, H100).microseconds / router.rank(problem, H100)[0].microseconds
        for problem in random_problems(random.Random(0), 80)
    ]
    assert np.mean(losses) < 1.01 and max(losses) < 1.2


@pytest.mark.parametrize("target", [H100, A100], ids=lambda target: target.architecture)
def test_no_route_beats_its_lower_bound(target):
    rates = rates_for(target)
    for problem in random_problems(random.Random(1), 60):
        for tiling, seen in router._tilings(problem, target, router._GENERAL + router._HOPPER):
            bound = tiling.route.least_microseconds(seen, target, rates)
            if tiling.source in router._HOPPER:
                bound = max(bound, router.hopper_time.floor(rates))
            for route in tiling.route.variants(seen, target):
                assert router.estimate(route, seen, target, rates) >= bound, (route, seen)


@pytest.mark.parametrize("device", ["emulator", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_one_kernel_serves_the_whole_class(device, rng):
    def program(x):
        return (x - x.max(1, keepdims=True)).sum(0), x[1:] - x[:-1]

    with open_engine(device):
        for shape in ((256, 64), (129, 36), (200, 60), (129, 33), (255, 63), (131, 34)):
            x = whole_numbers(rng, shape, largest=3)
            plan = cl.current_engine().capture(partial(program, cl.asarray(x)))
            cl.current_engine().submit(plan)
            for got, expected in zip(plan.outputs, program(x), strict=True):
                assert_same(got, expected)


@pytest.mark.parametrize("name", ["rows", "columns", "several axes", "a total", "all pairs"])
def test_a_nest_without_room_in_the_registers_is_still_right(monkeypatch, rng, name):
    """The fuser is kept from asking, as its heuristics keep it."""
    (program, *shapes), found = (
        PROGRAMS[name],
        count_calls(monkeypatch, search.SearchSpace, "plainest"),
    )
    arrays = [whole_numbers(rng, shape, largest=3) for shape in shapes]

    def without_registers(nest, target):
        with monkeypatch.context() as patch:
            patch.setattr(resource_usage, "MAX_REGISTERS", 0)
            return search.search(nest, target)

    monkeypatch.setattr("cuelist.ops.codegen.nest_launches.best_schedule", without_registers)
    with open_engine("emulator") as engine:
        matrices = list(map(cl.asarray, arrays))
        plan = engine.capture(lambda: program(cl, *matrices))
        engine.submit(plan)
        assert_same(plan.outputs, program(np, *arrays))
    assert found


def test_nests_are_estimated_for_their_own_kind_of_gpu():
    def microseconds(target):
        (launch,) = launches_for(target, cl.negative, ((1 << 26,), F32))
        return launch.microseconds

    assert microseconds(T4) > 5 * microseconds(H100) and microseconds(A100) > 2 * microseconds(H100)
