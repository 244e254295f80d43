"""What `grad`, `vjp` and their kin do with arguments, aliases, writes and other transforms."""

import dataclasses
import gc
import weakref
from typing import Any, NamedTuple

import attrs
import numpy as np
import pytest
from numpy.testing import assert_allclose

import cuelist as cl


def vector(*values):
    return cl.asarray([float(value) for value in values])


class Pair(NamedTuple):
    first: Any
    second: Any


@dataclasses.dataclass
class Layer:
    weight: Any
    width: int = 2
    rate: float = dataclasses.field(default=0.5, metadata={"static": True})


@attrs.frozen
class Model:
    layers: list
    bias: Any
    name: str = "model"


def model_loss(model, x):
    return cl.sum(model.layers[0].weight * x * model.layers[0].width + model.bias["b"].first ** 2)


def test_a_gradient_has_the_structure_and_types_of_its_argument(engine):
    model = Model([Layer(cl.ones(2, cl.float16))], {"b": Pair(3.0, np.ones((2, 0)))})
    value, gradient = cl.value_and_grad(model_loss)(model, vector(1, 2))
    (layer,), bias = gradient.layers, gradient.bias["b"]
    assert (float(value), type(gradient), gradient.name) == (24, Model, "model")
    assert (layer.weight.tolist(), layer.weight.dtype) == ([2, 4], cl.float16)
    assert (layer.width, layer.rate, type(bias)) == (2, 0.5, Pair)
    assert (float(bias.first), bias.second.shape, bias.second.dtype) == (12, (2, 0), cl.float64)


def test_argnums_keywords_and_aux(engine):
    def product(x, y, *, scale):
        return cl.sum(x * y) * scale, {"x": x + 1}

    (of_y, of_x), aux = cl.grad(product, (-1, 0), has_aux=True)(vector(1), vector(5), scale=2)
    assert (of_y.tolist(), of_x.tolist(), aux["x"].tolist()) == ([2], [10], [2])


def test_gradients_are_new_matrices_that_share_nothing(engine):
    x, y = cl.grad(lambda x, y: cl.sum(cl.sin(x + y)), (0, 1))(cl.zeros(2), cl.zeros(2))
    x += 1
    assert (x.tolist(), y.tolist()) == ([2, 2], [1, 1])
    cotangent = vector(1, 2)
    (back,) = cl.vjp(lambda x: x, cl.zeros(2))[1](cotangent)
    back += 1
    assert cotangent.tolist() == [1, 2]


def test_a_write_to_an_argument_takes_effect_and_the_gradient_is_of_its_old_value(engine):
    def cube(x):
        x *= x * x
        x[0] = 7
        return x.sum()

    x = vector(1, 2, 3)
    assert cl.grad(cube)(x).tolist() == [0, 12, 27]
    assert x.tolist() == [7, 8, 27]


def test_a_scalar_argument_is_rebound_and_not_written(engine):
    def doubled(x):
        x *= 2
        return x

    x = vector(3)[0]
    assert (float(cl.grad(doubled)(x)), float(x)) == (2, 3)


def test_an_argument_is_told_from_its_aliases(engine):
    x = vector(1, 2, 3)
    assert cl.grad(lambda a: cl.sum(a * x))(x).tolist() == [1, 2, 3]
    first, second = cl.grad(lambda a, b: cl.sum(a * b * b), (0, 1))(x[:2], x[1:])
    assert (first.tolist(), second.tolist()) == ([4, 9], [4, 12])
    assert cl.grad(lambda a: cl.sum(a * float(x[1])))(x).tolist() == [2, 2, 2]
    rows = cl.broadcast_to(x, (2, 3))
    assert cl.grad(lambda a: cl.sum(a[0] * a[0]))(rows).tolist() == [[2, 4, 6], [0, 0, 0]]


def test_a_write_through_one_alias_is_read_through_another(engine):
    x = vector(1, 2, 3)

    def through_both(a):
        a[1:] *= a[1:]
        return cl.sum(x * 10)

    assert cl.grad(through_both)(x).tolist() == [0, 40, 60]


def test_a_constant_that_is_overwritten_later_keeps_its_old_value(engine):
    scale = vector(1, 2)

    def scaled(x):
        y = x * scale
        scale[...] = 100
        return y.sum()

    assert cl.grad(scaled)(cl.ones(2)).tolist() == [1, 2]


def test_python_may_branch_loop_and_print(engine, capsys):
    def halved(x):
        while x.max() > 1:
            x = x / 2
        print(x, f"{x[0]:.2f}", int(x[1]))
        kept = x[x > 0.5]
        return cl.asarray([kept.sum(), 2.0]).prod() if x[0] else x.sum()

    assert cl.grad(halved)(vector(1, 8, 6)).tolist() == [0, 0.25, 0.25]
    assert capsys.readouterr().out.endswith("0.12 1\n")


def test_a_long_loop_over_elements(engine):
    def recurrence(x):
        y = cl.zeros(len(x))
        for i in range(1, len(x)):
            y[i : i + 1] = y[i - 1 : i] * x[i : i + 1] + x[i - 1]
        return y[-1]

    assert cl.grad(recurrence)(cl.ones(150)).tolist() == [1, *range(1, 149), 148]


def test_an_inner_gradient_does_not_confuse_the_outer_argument_with_its_own(engine):
    assert float(cl.grad(lambda x: x * cl.grad(lambda y: x + y)(x))(cl.asarray(3.0))) == 1
    assert float(cl.grad(cl.grad(cl.grad(lambda x: x**4)))(2.0)) == 48


@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_pullback_survives_writes_to_all_that_it_read(engine, is_compiled):
    def twice(x, scale):
        y, pullback = cl.vjp(lambda x: {"y": cl.exp(x * x * scale), "n": x.argmax()}, x)
        for matrix in (x, y["y"], scale):
            matrix[...] = 9
        return [pullback({"y": cl.full(2, size), "n": None})[0] for size in (1.0, 2.0)]

    first, second = (cl.jit(twice) if is_compiled else twice)(vector(0, 1), vector(1, 1))
    assert_allclose([first.numpy(), second.numpy()], [[0, 2 * np.e], [0, 4 * np.e]], rtol=1e-6)


def test_a_pullback_survives_a_replay_that_overwrites_its_input(engine):
    x = vector(1, 2)
    plan = engine.capture(lambda: cl.add(x, 1, out=x))
    _, pullback = cl.vjp(lambda x: cl.square(x + 0) * x, x)
    engine.submit(plan)
    assert pullback(np.ones(2))[0].tolist() == [3, 12]


def test_a_captured_gradient_follows_its_inputs_and_holds_no_temporary(engine):
    x, made = vector(1, 2), []

    def loss(x):
        made.append(weakref.ref((y := cl.exp(x))._view))
        return cl.sum(cl.checkpoint(cl.log)(y) * x)

    gc.disable()
    try:
        plan = engine.capture(lambda: cl.grad(loss)(x))
        assert made[0]() is None
    finally:
        gc.enable()
    for value in (3, 4):
        x[...] = value
        engine.submit(plan)
        assert_allclose(plan.outputs.numpy(), 2 * value, rtol=1e-6)


def test_jit_inside_and_outside_watches_the_differentiated_function(engine):
    settings = {"power": 2}
    inner = cl.jit(lambda x: cl.sum(x ** settings["power"]))
    inner(vector(2))
    step = cl.jit(cl.grad(inner))
    assert (cl.grad(inner)(vector(2)).tolist(), step(vector(2)).tolist()) == ([4], [4])
    settings["power"] = 3
    assert step(vector(2)).tolist() == [12]


def test_jit_takes_and_returns_records(engine):
    calls = []

    @cl.jit
    def step(model, x):
        calls.append(1)
        gradient = cl.grad(model_loss)(model, x)
        model.layers[0].weight -= gradient.layers[0].weight
        return gradient

    for _ in range(2):
        model = Model([Layer(cl.ones(2))], {"b": Pair(cl.ones(()), None)})
        assert float(step(model, vector(1, 2)).bias["b"].first) == 4
        assert model.layers[0].weight.tolist() == [-1, -3]
    assert len(calls) == 1
    with pytest.raises(cl.StateError, match=r"changes layer\.weight in its argument"):
        cl.jit(lambda layer: setattr(layer, "weight", layer.weight + 1))(Layer(cl.ones(2)))


def test_the_first_copy_of_a_record_is_no_change_of_its_class(engine):
    @dataclasses.dataclass
    class Fresh:
        weight: Any

    calls = []
    double = cl.jit(lambda record: calls.append(1) or Fresh(record.weight * 2).weight)
    assert [float(double(Fresh(cl.ones(())))) for _ in range(2)] == [2, 2]
    assert len(calls) == 1


def test_jit_keeps_the_identity_of_a_record_that_is_compared_by_it(engine):
    @dataclasses.dataclass(eq=False)
    class Counter:
        total: Any

    counter = Counter(cl.zeros(1))
    both = cl.jit(lambda given: (given, Counter(given.total + 1)))
    for _ in range(2):
        same, new = both(counter)
        assert same is counter and new.total.tolist() == [1]


def test_stop_gradient_gives_a_constant_copy(engine):
    def loss(x):
        kept = cl.stop_gradient({"x": x, "n": 1})["x"]
        x += 1
        return cl.sum(x * kept) + float(cl.stop_gradient(x.sum()))

    assert cl.grad(loss)(vector(1, 2)).tolist() == [1, 2]


SQUARE = cl.Kernel(
    """extern "C" __global__ void square(const float* x, float* y) {
        y[threadIdx.x] = x[threadIdx.x] * x[threadIdx.x];
    }""",
    "square",
    reference=lambda x, y: np.square(x, out=y),
)


def squared_by_kernel():
    @cl.custom_vjp
    def squared(x):
        SQUARE(1, x.size, x, y := cl.empty_like(x))
        return y

    # Not the true derivative, which shows that the rule is used.
    squared.defvjp(lambda x: (squared(x), x), lambda x, g: (g * x * x * 10,))
    return squared


@pytest.mark.parametrize(
    "around",
    [
        lambda f: f,
        cl.jit,
        cl.checkpoint,
        lambda f: lambda x: cl.scan(lambda c, _: (f(c), None), x, length=1)[0],
        lambda f: lambda x: cl.cond(x[0] > 0, cl.checkpoint(f), cl.sin, x),
    ],
)
def test_custom_vjp_gives_a_kernel_a_gradient_of_any_order(engine, around):
    function = around(squared_by_kernel())

    def loss(x):
        y = function(x)
        x[...] = 0
        return y.sum()

    value, gradient = cl.value_and_grad(loss)(vector(1, 2))
    assert (float(value), gradient.tolist()) == (5, [10, 40])
    assert cl.grad(lambda x: cl.grad(loss)(x).sum())(vector(1, 2)).tolist() == [20, 40]


def test_custom_vjp_takes_settings_trees_and_work_on_the_host(engine):
    def scaled(mode, pair, shift=0.0):
        return {"y": cl.asarray(np.sin(pair[0].numpy())) * pair[1] + shift, "unused": pair[1]}

    def backward(mode, residuals, cotangent):
        assert (mode, residuals[1], cotangent["unused"].tolist()) == ("exact", "kept", [0])
        cotangent["y"] *= np.cos(residuals[0].numpy())
        return (cotangent["y"], None), None

    function = cl.custom_vjp(scaled, nondiff_argnums=(0,))
    function.defvjp(lambda *given: (scaled(*given), (given[1][0], "kept")), backward)
    of_x, of_y = cl.grad(lambda *pair: function("exact", pair=pair)["y"].sum(), (0, 1))(
        vector(0), vector(5)
    )
    assert (of_x.tolist(), of_y.tolist()) == ([1], [0])


def test_a_checkpoint_repeats_draws_but_neither_python_nor_writes(engine):
    count, masks = cl.zeros(1), []

    @cl.checkpoint
    def dropout(x):
        count[...] += 1
        masks.append(cl.rand(x.shape) * count)
        return cl.sin(x * masks[-1]) if x[0] < 1 else x

    gradient = cl.grad(lambda x: cl.sum(dropout(x) + dropout(x)))(cl.zeros(50))
    assert (len(masks), count.tolist()) == (2, [2])
    assert_allclose(gradient.numpy(), (masks[0] + masks[1]).numpy(), rtol=1e-6)
