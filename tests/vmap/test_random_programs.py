"""The seeded random programs of the gradients' tests, mapped, and nested with gradients."""

import os

import numpy as np
import pytest

import cuelist as cl
from cuelist.ops.gradients import loops
from tests.gradients.test_random_programs import Writer
from tests.support.checks import open_engine
from tests.support.derivatives import loss_of, random_like
from tests.vmap.loop import assert_alike, by_loop, check_against_loop, on_host

PROGRAMS = 6 * int(os.environ.get("VMAP_TRIALS", "1"))
TURNS = np.array([2, 0, 1])


def batch_of(writer, axes):
    def stacked(x, axis):
        return np.stack([random_like(writer.rng, x) / 2 for _ in TURNS], axis)

    pairs = zip(writer.inputs, axes, strict=True)
    return [x if axis is None else stacked(x, axis) for x, axis in pairs]


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_writes_to_arguments_and_copies(device, seed):
    if device != "cpu" and seed >= 3:
        pytest.skip("each program compiles kernels of its own")
    writer = Writer(seed)
    program, axes = writer.block(2), [0, *[writer.pick(0, -1, None) for _ in range(3)]]

    def run(*given):
        matrices = [x.copy() if axis is None else x for x, axis in zip(given, axes, strict=True)]
        program(cl, matrices)
        return matrices

    with open_engine(device, default_float=cl.float64):
        wrap = cl.jit if seed % 2 else lambda function: function
        check_against_loop(run, *batch_of(writer, axes), axes=axes, wrap=wrap)


@pytest.mark.parametrize("seed", range(100, 100 + PROGRAMS))
def test_gradients_through_mapped_conditions(seed, monkeypatch):
    if seed % 4 == 1:  # too little room for the states, so that loops compute them again
        for name, value in {"COUNTED_BYTES": 0, "UNCOUNTED_BYTES": 0, "FEWEST_PLACES": 2}.items():
            monkeypatch.setattr(loops, name, value)
    writer = Writer(seed)
    first, body, other = writer.block(1), writer.block(seed % 2), writer.block(0)
    axes = [0, None, writer.pick(0, None), 0]

    def loss(given, turns):
        matrices = [x.copy() for x in given]
        first(cl, matrices)
        if seed % 3:
            count = lambda n: (body(cl, matrices), n + 1)[1:]  # noqa: E731
            cl.while_loop(lambda n: n < turns, count, (cl.asarray(0),), max_steps=100)
        else:
            cl.cond(turns, lambda: body(cl, matrices), lambda: other(cl, matrices))
        return loss_of(matrices)

    with open_engine("cpu", default_float=cl.float64):
        arrays = batch_of(writer, axes)
        each = by_loop(lambda *x: cl.grad(loss)(x[:-1], x[-1]), [*arrays, TURNS], [*axes, 0])[:4]
        matrices, turns = [cl.asarray(x) for x in arrays], cl.asarray(TURNS)
        assert_alike(on_host(cl.vmap(cl.grad(loss), (axes, 0))(matrices, turns)), each)
        summed = cl.grad(lambda x: cl.vmap(loss, (axes, 0))(x, turns).sum())(matrices)
        totals = [x.sum(0) if axis is None else x for x, axis in zip(each, axes, strict=True)]
        assert_alike(on_host(summed), totals)
