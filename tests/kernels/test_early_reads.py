"""A product may fetch its weights before the previous kernel ends only if nothing writes them.

The emulator reports any other early read, so these programs just have to run, and be right.
"""

import numpy as np
import pytest

import cuelist as cl
from tests.support.checks import assert_same, whole_numbers
from tests.support.routes import Route, each, exact

each_route = each(
    [
        Route("gemv", tile=(2, 64, 64)),
        Route("wgmma-bf16", cl.bfloat16, tile=(64, 64, 64)),
    ]
)


@pytest.fixture
def operands(forced, route, rng):
    """A and B on the host, and on the device."""
    m, n, k = route.tile
    hosts = [whole_numbers(rng, (rows, k), route.dtype, largest=1) for rows in (m, n)]
    return *hosts, *map(cl.asarray, hosts)


@each_route
@pytest.mark.parametrize("side", [0, 1])
def test_an_operand_that_an_earlier_launch_writes(forced, route, operands, side):
    a, b, *matrices = operands

    def program():
        matrices[side] *= 2
        return cl.matmul_nt(*matrices)

    assert_same(forced(program), (2 * exact(a, b)).astype(route.dtype))


@each_route
def test_an_input_of_the_epilogue_that_an_earlier_launch_writes(forced, route, operands):
    a, b, x, weights = operands

    def program():
        bias = cl.cumsum(weights[:, 0], 0)
        return cl.linear(x, weights, bias)

    assert_same(forced(program), (exact(a, b) + b[:, 0].astype(float).cumsum()).astype(route.dtype))


@each_route
def test_weights_that_the_previous_replay_writes(forced, route, operands):
    a, b, x, weights = operands

    def program():
        result = cl.matmul_nt(x, weights)
        weights[...] *= 2
        return result

    assert_same(forced(program, repeat=2), (2 * exact(a, b)).astype(route.dtype))


@each_route
def test_weights_that_are_written_just_before_a_loop(forced, route, operands, no_resident_loops):
    a, b, x, weights = operands

    def program():
        negated = -weights

        def step(y):
            return (cl.sign(cl.matmul_nt(y, negated)),)

        (last,), _ = cl.while_loop(lambda y: y[0, 0] < 2, step, (x,), max_steps=2)
        return last

    engine = cl.current_engine()
    plan = engine.capture(program)
    engine.submit(plan)
    expected = np.sign(exact(np.sign(exact(a, -b)), -b))
    assert_same(plan.outputs, expected.astype(route.dtype))


@each_route
def test_weights_that_plain_work_has_just_written(forced, route, operands):
    a, b, x, weights = operands
    assert_same(cl.matmul_nt(x * 2, weights * 2), (4 * exact(a, b)).astype(route.dtype))
