"""The launches and the memory of gradients, mostly as planned for an H100. Nothing runs."""

import pytest

import cuelist as cl
from cuelist.engine.ir.schedule import Repeat
from tests.support.offline import H100, launches_for, schedule_for

MIB = 1 << 20


def floats(*shapes):
    return [(shape, cl.float32) for shape in shapes]


def products_among(launches):
    return sum(launch.name.startswith("gemm") for launch in launches)


def test_an_mlp_takes_no_more_launches_than_by_hand():
    def loss(w1, b1, w2, b2, x, labels):
        logits = cl.linear(cl.linear(x, w1, b1, activation="relu"), w2, b2)
        return cl.sum(cl.log_softmax(logits) * labels) / -len(x)

    operands = floats((128, 784), 128, (10, 128), 10, (64, 784), (64, 10))
    launches = launches_for(H100, cl.value_and_grad(loss, (0, 1, 2, 3)), *operands)
    assert len(launches) <= 8
    assert products_among(launches) == 5  # the gradient of x is not among them


def test_slices_need_neither_zeros_nor_updates():
    def smoothness(x):
        return cl.sum(cl.square(x[1:] - x[:-1])) + cl.sum(x[5:9])

    schedule = schedule_for(H100, cl.grad(smoothness), *floats(10_000))
    assert (len(schedule.launches), schedule.arena_bytes) == (1, 0)


def test_copies_that_nothing_needs_are_removed():
    def pulled(x, w):
        y, pullback = cl.vjp(lambda x: x @ cl.stop_gradient(w), x)
        return pullback(y)

    names = [launch.name for launch in launches_for(H100, pulled, *floats((64, 64), (64, 64)))]
    assert len(names) == 2 and all(name.startswith("gemm") for name in names)


def test_a_sum_that_is_tested_for_ties_is_computed_once():
    """Two kernels might add in different orders, and then find no element equal to the minimum."""

    def chamfer(a, b):
        return cl.sum(cl.square(a[:, None] - b).sum(-1).min(1))

    launches = launches_for(H100, cl.grad(chamfer, (0, 1)), *floats((256, 16), (256, 16)))
    assert sum("square" in launch.name for launch in launches) == 1


def test_equal_products_do_not_undo_a_checkpoint():
    def deep(wrap):
        def loss(x, up, down):
            for _ in range(12):
                x = x + wrap(lambda x: cl.tanh(x @ up) @ down)(x)
            return x.sum()

        operands = floats((4096, 64), (64, 4096), (4096, 64))
        return schedule_for(H100, cl.value_and_grad(loss, (1, 2)), *operands).arena_bytes

    assert deep(lambda block: block) > 12 * 64 * MIB
    assert deep(cl.checkpoint) < 5 * 64 * MIB


def diffuse(u, rate):
    u[1:-1] += rate * (u[2:] + u[:-2] - u[1:-1] * u[1:-1])


def test_checkpoints_of_a_python_loop_that_writes_in_place(engine):
    def simulate(start, rate):
        @cl.checkpoint
        def some_steps():
            for _ in range(8):
                diffuse(u, rate)

        u = start.copy()
        for _ in range(16):
            some_steps()
        return u.sum()

    # A state for each checkpoint, two values for each step of one, and the arena's idle 64 MiB.
    plan = cl.jit(cl.grad(simulate)).plan(cl.empty((1024, 1024)), cl.empty(()))
    assert plan.memory_bytes < (16 + 2 * 8 + 8) * 4 * MIB + 64 * MIB


def by_scan(start, rate):
    step = cl.checkpoint(lambda u, _: (u, diffuse(u, rate)))
    return cl.scan(step, start, length=1000)[0]


def by_while_loop(start, rate):
    step = lambda u: (diffuse(u, rate), u)[1:]  # noqa: E731
    return cl.while_loop(lambda u: u[5, 5] < 9, step, (start,), max_steps=10**12)[0][0]


@pytest.mark.parametrize("simulate", [by_scan, by_while_loop])
def test_the_gradient_of_a_long_simulation_fits_in_half_a_gibibyte(simulate):
    gradient = cl.value_and_grad(lambda *x: cl.square(simulate(*x)).mean(), (0, 1))
    schedule = schedule_for(H100, gradient, *floats((1024, 1024), ()))
    assert schedule.arena_bytes < 512 * MIB


def test_a_scan_is_one_loop_and_its_gradient_one_more():
    def loss(weight, xs):
        return cl.scan(lambda h, x: (cl.tanh(h @ weight + x), h), xs[0], xs)[1].sum()

    for function, count in ((loss, 1), (cl.grad(loss), 2)):
        launches = launches_for(H100, function, *floats((512, 512), (100, 256, 512)))
        assert sum(isinstance(launch.work, Repeat) for launch in launches) == count
