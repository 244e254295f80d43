"""What a plan launches, and the scratch memory that it takes."""

import numpy as np
import pytest

import cuelist as cl
from cuelist.engine.passes.fusion.partial_group import MAX_CODE_SIZE
from tests.support.checks import assert_close, assert_same, whole_numbers


def replayed(engine, function):
    plan = engine.capture(function)
    engine.submit(plan)
    return plan


def test_a_chain_with_several_outputs_is_one_launch(engine, rng):
    a, b = whole_numbers(rng, (2, 300, 400))
    x, y, row = cl.asarray(a), cl.asarray(b), cl.asarray(b[0])

    def step():
        shared = x * y + row
        return cl.relu(shared) * 2, shared > 0, abs(shared - x)

    plan, shared = replayed(engine, step), a * b + b[0]
    assert (len(plan.launches), plan.memory_bytes) == (1, 0)
    expected = np.maximum(shared, 0) * 2, shared > 0, abs(shared - a)
    for got, values in zip(plan.outputs, expected, strict=True):
        assert_same(got, values)


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_element_wise_work_runs_inside_the_reduction_that_reads_it(engine, rng, axis):
    a, b = whole_numbers(rng, (2, 60, 50))
    x, y = cl.asarray(a), cl.asarray(b)
    plan = replayed(engine, lambda: ((gap := x - y), cl.sum(gap * gap, axis)))
    assert len(plan.launches) == len(engine.capture(lambda: cl.sum(x, axis)).launches) == 1
    assert_same(plan.outputs[0], a - b)
    assert_same(plan.outputs[1], ((a - b) ** 2).sum(axis))


@pytest.mark.parametrize(
    "sizes", [(4, 5, 3), (1, 512, 512), (64, 128, 784), (512, 512, 512)], ids=str
)
def test_an_epilogue_adds_no_launch_to_a_product(engine, rng, sizes):
    m, n, k = sizes
    hosts = [whole_numbers(rng, shape) for shape in ((m, k), (n, k), n, (), (m, n))]
    x, w, b, s, r = map(cl.asarray, hosts)
    plan = replayed(engine, lambda: cl.relu(cl.linear(x, w, b)) * s + r)
    assert len(plan.launches) <= len(engine.capture(lambda: cl.matmul_nt(x, w)).launches)
    assert plan.launches[-1].route and plan.launches[-1].name.endswith("_add_relu_multiply")
    x, w, b, s, r = hosts
    assert_same(plan.outputs, np.maximum(x @ w.T + b, 0) * s + r)


def test_launches_are_listed_in_order(engine):
    x = cl.asarray(np.ones((256, 256), np.float32))
    plan = engine.capture(lambda: cl.argmax(cl.tanh(x) @ x, axis=1))
    first, *_, product, last = [launch.name for launch in plan.launches]
    assert "tanh" in first and product.startswith(("gemm", "matmul")) and "argmax" in last


def test_dead_work_is_dropped(engine):
    x = cl.asarray(np.ones((64, 64), np.float32))

    def step():
        cl.sum(cl.exp(x @ x))
        cl.while_loop(lambda v: v[0, 0] > 0, lambda v: (v @ v,), (x,), max_steps=10**12)
        return x + 1

    plan = replayed(engine, step)
    assert (len(plan.launches), plan.memory_bytes) == (1, 0)
    assert (plan.outputs.numpy() == 2).all()


def test_a_submission_or_a_plan_of_dead_work_alone_is_no_error(engine):
    x = cl.asarray([1.0])
    x + 1
    engine.wait(engine.submit())
    plan = engine.capture(lambda: (x + 1).shape)
    assert engine.submit(plan, repeat=3, timed=True).elapsed_ms >= 0
    assert not plan.launches and x.item() == 1


def test_a_fused_kernel_is_bounded(engine):
    x = cl.asarray(np.zeros(8, np.float32))
    plan = replayed(engine, lambda: sum([1.0] * (10 * MAX_CODE_SIZE), x))
    assert len(plan.launches) == 10
    assert_same(plan.outputs, [10 * MAX_CODE_SIZE] * 8)


def test_a_long_chain_of_products_reuses_its_scratch(engine):
    x = cl.asarray(np.zeros((2048, 2048), np.float32))

    def chain(length):
        result = x
        for _ in range(length):
            result = cl.matmul_nt(result, x)
        return result

    short, long = (engine.capture(lambda n=n: chain(n)) for n in (5, 50))
    assert x.nbytes <= long.memory_bytes <= 2 * short.memory_bytes


def test_independent_work_has_no_edges_and_gives_the_right_values(engine, rng):
    hosts = [rng.standard_normal((20 + n, 64 + n), np.float32) for n in range(6)]
    inputs = [cl.asarray(host) for host in hosts]
    plan = replayed(engine, lambda: [cl.sum(cl.rms_norm(x, None, 0), axis=0) for x in inputs])
    schedule = plan._replay.schedule
    given = [launch for launch in schedule.launches if "rms_norm" in launch.name]
    assert len(given) > 1
    assert sum(not earlier for earlier in schedule.follows) == len(given)
    for got, host in zip(plan.outputs, hosts, strict=True):
        assert_close(got, (host / np.sqrt((host**2).mean(1, keepdims=True))).sum(0), 1e-5)


def test_products_that_share_a_launch_keep_their_own_results(engine, rng):
    x, *weights = whole_numbers(rng, (4, 128, 128))
    shared, matrices = cl.asarray(x), [cl.asarray(weight) for weight in weights]
    results = [cl.matmul_nt(shared, w) * scale for scale, w in enumerate(matrices, 2)]
    for scale, (got, weight) in enumerate(zip(results, weights, strict=True), 2):
        assert_same(got, x @ weight.T * scale)


def test_products_that_share_a_residual_keep_their_own_epilogues(engine, rng):
    hosts = whole_numbers(rng, (3, 300, 300))
    a, b, residual = map(cl.asarray, hosts)
    plan = replayed(engine, lambda: (cl.relu(a @ b + residual), abs(b @ a - residual)))
    for epilogue in ("_add_relu", "_subtract_abs"):
        assert sum(launch.name.endswith(epilogue) for launch in plan.launches) == 1
    assert all(launch.route for launch in plan.launches)
    assert_same(plan.outputs[0], np.maximum(hosts[0] @ hosts[1] + hosts[2], 0))
    assert_same(plan.outputs[1], abs(hosts[1] @ hosts[0] - hosts[2]))
