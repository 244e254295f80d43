"""Which recordings share one compiled program."""

import numpy as np
import pytest

import cuelist as cl
from tests.support.checks import assert_same, whole_numbers

pytestmark = pytest.mark.emulated


@pytest.fixture
def compiled(engine, monkeypatch):
    """The schedules and the chains that the device has been given to load."""
    device, loaded = engine._runtime.device, []
    for name in ("load", "load_chain"):
        load = getattr(device, name)
        monkeypatch.setattr(device, name, lambda work, load=load: loaded.append(work) or load(work))
    return loaded


def test_new_scalars_and_addresses(engine, compiled):
    inputs = [cl.asarray([float(value)]) for value in range(20)]
    assert [(x * n + 0.5).item() for n, x in enumerate(inputs)] == [n * n + 0.5 for n in range(20)]
    assert len(compiled) == 1


@pytest.mark.parametrize(
    "function",
    [
        pytest.param(lambda x, i: x[i] * 2, id="one row"),
        pytest.param(lambda x, i: x[i] - x[(i + 7) % 21], id="two rows"),
        pytest.param(lambda x, i: x[i].__iadd__(x[i - 1]) + 1, id="in place"),
        pytest.param(lambda x, i: x @ x[i], id="a row and the whole"),
    ],
)
def test_rows_of_one_alignment(engine, planner, compiled, rng, function):
    values = whole_numbers(rng, (21, 12))
    x = cl.asarray(values)
    for i in range(1, 21):
        assert_same(function(x, i), function(values, i))
    assert len(compiled) <= 1 + (planner == "tiers")  # the quick planner tells row 0 from others


def test_rows_of_each_alignment(engine, compiled, rng):
    values = whole_numbers(rng, (20, 9))
    x = cl.asarray(values)
    for i in range(1, 20):
        assert_same(x[i, :8] * 2, values[i, :8] * 2)
    assert len(compiled) == 4


def test_rows_in_a_loop(engine, compiled, rng):
    values = whole_numbers(rng, (20, 8))
    x, zero = cl.asarray(values), cl.asarray(np.int64(0))
    for row in x:
        cl.while_loop(
            lambda n: n < 3, lambda n, r=row: (r.__iadd__(1), n + 1)[1:], (zero,), max_steps=9
        )
        engine.submit()
    assert_same(x, values + 3)
    assert len(compiled) == 1


def test_imports_of_one_shape(engine, compiled):
    with cl.Engine(engine.device) as other:
        tensors = [cl.asarray(np.full((4, 8), n, np.float32), engine=other) for n in range(20)]
        for n, tensor in enumerate(tensors):
            assert cl.from_dlpack(tensor, engine=engine).sum().item() == 32 * n
    assert len(compiled) == 1


@pytest.mark.parametrize("in_a_loop", [False, True])
def test_imports_that_overlap_otherwise_share_no_program(engine, in_a_loop):
    def change(a, b, c):
        b += a
        c[...] = b * 2 + c
        a -= c[::-1]

    for starts in ((0, 16, 32), (0, 4, 32), (0, 12, 24), (8, 8, 8), (25, 13, 1), (0, 16, 32)):
        expected = np.arange(48, dtype=np.float32)
        with cl.Engine(engine.device) as other:
            whole = cl.asarray(expected, engine=other)
            parts = [cl.from_dlpack(whole[at : at + 16], engine=engine) for at in starts]
            if in_a_loop:
                state = (cl.zeros((), engine=engine),)
                cl.while_loop(
                    lambda n: n < 9, lambda n, p=parts: change(*p) or (n,), state, max_steps=1
                )
            else:
                change(*parts)
            parts[2] += parts[0]
            engine.wait(engine.submit())
            views = [expected[at : at + 16] for at in starts]
            change(*views)
            views[2] += views[0]
            assert_same(whole, expected)
