"""The benchmark's training step is right, and a step holds no large temporary needlessly."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cuelist as cl
from benchmarks.gradients import gpt2
from benchmarks.gradients.comparison import Settings
from cuelist._tools.tutorial.timing import Budget
from cuelist.engine.passes import hoisting
from tests.support.offline import H100, schedule_for


def test_sums_that_are_needed_late_do_not_keep_all_their_operands():
    def program(x, w):
        layers = [x]
        for _ in range(12):
            layers.append(layers[-1] @ w)
        return [cl.sort(layer.sum(0)) for layer in layers[1:]]

    schedule = schedule_for(H100, program, ((65536, 512), cl.bfloat16), ((512, 512), cl.bfloat16))
    one_layer = 65536 * 512 * 2
    assert schedule.arena_bytes < 5 * one_layer


def test_a_launch_moves_up_no_further_than_a_write_that_it_reads(rng, monkeypatch):
    def program(x, w, weights):
        first = x @ w
        second = first @ w
        cl.matmul(second[0], w, out=weights)
        last = second @ w @ w
        return last, cl.sort((first * weights).sum(0))

    monkeypatch.setattr(hoisting, "MIN_FREED_BYTES", 0)
    x, w = rng.normal(size=(64, 16)), rng.normal(size=(16, 16))
    with cl.Engine("cpu") as engine:
        plan = engine.capture(partial(program, *map(cl.asarray, (x, w, w[0]))))
        engine.submit(plan)
        names = " ".join(launch.name for launch in plan.launches)
        assert names.index("sum") < names.rindex("gemm")
        assert_allclose(plan.outputs[1].numpy(), np.sort((x @ w).sum(0) * (x[0] @ w @ w @ w)))


def test_the_step_of_gpt2_agrees_with_pytorch(monkeypatch, capsys):
    pytest.importorskip("torch")
    monkeypatch.setenv("CUELIST_DEVICE", "cpu")
    monkeypatch.setattr(gpt2, "BUDGET", Budget(0, 1, 0))
    gpt2.measure(Settings(False, False, True, frozenset()))  # raises if they differ
    assert "our gradients differ by" in capsys.readouterr().out
