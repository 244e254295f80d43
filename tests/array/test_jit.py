"""`cl.jit`: a call means the same as calling the function."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cuelist as cl
from cuelist._jit import compiled
from tests.support.checks import assert_same, raises, whole_numbers


@cl.jit
def layer(x, weight, *, gain=1.0):
    return cl.relu(cl.linear(x, weight)) * gain


class Counter:
    def __init__(self):
        self.total = cl.zeros(2)

    @cl.jit
    def add(self, x):
        self.total += x
        return self.total


def test_one_plan_is_bound_to_each_call(engine, rng):
    a, w = whole_numbers(rng, (20, 8, 4)), whole_numbers(rng, (3, 4))
    x, weight = cl.asarray(a), cl.asarray(w)
    results = [layer(part, weight) for part in x]
    assert_same(cl.stack(results), np.maximum(a @ w.T, 0))
    assert (
        layer.plan(x[0], weight) is layer.plan(x[7], weight) is not layer.plan(x[0], weight, gain=2)
    )
    assert len(layer.plan(x[0], weight).launches) == 1
    assert_same(
        pickle.loads(pickle.dumps(layer))(a[0], weight, gain=-2), np.maximum(a[0] @ w.T, 0) * -2
    )


def test_trees_and_other_values(engine):
    traced = []

    @cl.jit
    def function(parts, number):
        traced.append(number)
        total = parts["a"] + parts["b"][0]
        return {"total": total, "both": [total[::-1], (total * number, "text")]}

    for number in (1, 1, 1.0, True, 0.0, -0.0, np.nan, float("nan")):
        result = function({"a": cl.arange(2), "b": [np.array([3, 3])]}, number)
    assert len(traced) == 6 and result["both"][1][1] == "text"
    result["total"][0] = 9
    assert result["both"][0].tolist() == [4, 9]
    with raises(cl.DTypeError, "number", "hashable"):
        function({}, {1})


def test_writes_take_effect_in_program_order_and_results_stay(engine):
    counter, x = Counter(), cl.ones(2)
    first = counter.add(x * 2)
    counter.total *= 10
    second = counter.add(x)
    assert [m.tolist() for m in (first, second, counter.total)] == [[2, 2], [21, 21], [21, 21]]
    assert counter.add(counter.total).tolist() == [42, 42]
    counter.total = cl.zeros(2)
    assert counter.add(x).tolist() == [1, 1]
    assert pickle.loads(pickle.dumps(counter.add))(x).tolist() == [2, 2]


@pytest.mark.parametrize("is_shared", [False, True])
def test_arguments_that_overlap(engine, is_shared):
    def shift(target, source):
        target += source
        return source * 1

    compiled, a, x = cl.jit(shift), np.arange(12), cl.arange(12)
    for parts in np.s_[:4, 8:], np.s_[:4, :4], np.s_[1:5, :4], np.s_[:4, 1:5], np.s_[3::-1, 2:6]:
        views = [cl.asarray(x[part], copy=False) if is_shared else x[part] for part in parts]
        assert_same(compiled(*views), shift(*(a[part] for part in parts)))
        assert_same(x, a)


@pytest.mark.parametrize("is_shared", [False, True])
def test_the_same_layouts_overlap_in_one_call_and_not_in_the_next(engine, is_shared):
    def bump(target, first, second):
        target += 1
        return first * 10 + second

    compiled, arrays = cl.jit(bump), [np.arange(4) * n for n in (1, 2, 3)]
    matrices = [cl.asarray(a) for a in arrays]
    if is_shared:
        matrices = [cl.asarray(x, copy=False) for x in matrices]
    for picks in np.ndindex(3, 3, 3):
        assert_same(compiled(*(matrices[n] for n in picks)), bump(*(arrays[n] for n in picks)))


def test_random_values_are_drawn_anew_and_calls_are_inlined(engine):
    draw = cl.jit(lambda: cl.rand(4))
    assert draw().tolist() != draw().tolist()
    double, x = cl.jit(lambda x: x * 2), cl.ones(3)
    plan = engine.capture(lambda: cl.jit(lambda x: double(double(x)))(x) + 1)
    engine.submit(plan)
    assert (plan.outputs.tolist(), len(plan.launches)) == ([5] * 3, 1)


def test_traces_are_bounded_share_their_scratch_and_warn_once(engine, monkeypatch):
    monkeypatch.setattr(compiled, "MAX_TRACES", 32)
    chain, x = cl.jit(lambda x, rows: (x[:rows] @ x @ x).sum()), cl.ones((256, 256))
    chain(x, 256)
    before = engine.memory().in_use
    with pytest.warns(RuntimeWarning, match="argument rows") as caught:
        for rows in range(216, 256):
            assert float(chain(x, rows)) == pytest.approx(rows * 256.0**3, rel=1e-5)
    assert len(caught) == 1 and len(chain._traces) == 32
    assert engine.memory().in_use < 2 * before


def test_sizes_that_vary_are_each_traced_once_and_draw_no_warning(engine):
    traced, x = [], cl.ones(100)
    total = cl.jit(lambda x: traced.append(len(x)) or x.sum())
    for length in [*range(1, 60)] * 2:
        assert float(total(x[:length])) == length
    assert traced == [*range(1, 60)]


def test_threads(engine):
    square = cl.jit(lambda x: (x * x).sum())
    inputs = [cl.full(1000, number) for number in range(40)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda x: int(square(x)), inputs)) == [1000 * n * n for n in range(40)]


def test_misuse_is_named(engine):
    kept = []
    cl.jit(lambda x: kept.append(x + 1))(cl.ones(1))
    with raises(cl.StateError, "cl.jit"):
        kept[0].numpy()
    with raises(cl.StateError, "read a matrix"):
        cl.jit(float)(cl.ones(1))
    with raises(cl.ArgumentError, "read-only"):
        cl.jit(lambda x: x.fill(0))(cl.broadcast_to(cl.ones(1), 3))
    with raises(cl.OutOfRangeError, 7):
        cl.jit(cl.take)(cl.ones(3), cl.asarray(7)).numpy()
