"""Matrices and changes that a transform could overlook are followed, or refused."""

import collections
import dataclasses
import types
from types import SimpleNamespace
from typing import Any

import numpy as np
import pytest

import cuelist as cl

pytestmark = pytest.mark.usefixtures("engine")


class Model:
    def __init__(self, weight):
        self.layers = [types.SimpleNamespace(weight=weight)]


def with_rule(forward, backward, **options):
    function = cl.custom_vjp(lambda *arguments: forward(*arguments)[0], **options)
    function.defvjp(forward, backward)
    return function


@pytest.mark.parametrize("wrap", [Model, lambda x: collections.deque([x])])
@pytest.mark.parametrize(
    "call",
    [
        lambda x, wrap: cl.grad(lambda pair: pair[0].sum())((x, wrap(x))),
        lambda x, wrap: cl.vjp(wrap, x),
        lambda x, wrap: cl.vmap(lambda a, b: a)(x, wrap(x)),
        lambda x, wrap: cl.scan(lambda c, _: (c, None), 0, (x, wrap(x))),
        lambda x, wrap: cl.stop_gradient(wrap(x)),
        lambda x, wrap: cl.grad(with_rule(lambda a: (wrap(a), None), lambda _, g: (g,)))(x),
    ],
)
def test_a_matrix_in_an_unknown_object_is_refused(call, wrap):
    with pytest.raises(cl.DTypeError, match="holds a matrix"):
        call(cl.ones(2), wrap)


def test_functions_generators_and_shared_objects_may_hold_matrices():
    @dataclasses.dataclass
    class Layer:
        weight: Any
        activation: Any
        generator: Any

    x = cl.ones(2)
    layer = Layer(x, lambda a: a * (x + 1), cl.random.default_rng(0))
    assert cl.grad(lambda p: p.activation(p.weight).sum())(layer).weight.tolist() == [2, 2]
    scale = cl.vmap(lambda a, model: a * model.layers[0].weight, (0, None))
    assert scale(x, Model(x)).shape == (2, 2)


@pytest.mark.parametrize("transform", [cl.grad, cl.vmap])
def test_an_assignment_to_a_copied_container_is_not_lost(transform):
    def doubled(state):
        state["w"] = state["w"] * 2
        return state["w"].sum()

    with pytest.raises(cl.StateError, match=r"changes args\[0\]\['w'\]"):
        transform(doubled)({"w": cl.ones((2, 2))})


def test_a_changed_container_may_be_returned():
    def step(state):
        state["w"] = state["w"] * 2
        return state["w"].sum(), state

    state = {"w": cl.ones(2)}
    assert cl.vmap(step)(state)[1]["w"].tolist() == [2, 2]
    assert cl.grad(step, has_aux=True)(state)[0]["w"].tolist() == [2, 2]


def test_a_float_from_a_forward_half_has_a_gradient():
    square = with_rule(lambda a: (float(a) ** 2, a), lambda a, g: (2 * a * g,))
    assert cl.grad(lambda x: square(x[1]) * x[0])(cl.asarray([1.0, 2.0])).tolist() == [4, 4]


@pytest.mark.parametrize("library", [cl, np])
@pytest.mark.parametrize("is_setting", [False, True])
def test_a_backward_half_gets_arrays_as_they_were(library, is_setting):
    if is_setting:
        scale = with_rule(lambda k, a: (a * k, None), lambda k, _, g: (g * k,), nondiff_argnums=[0])
    else:
        scale = with_rule(lambda k, a: (a * k, k), lambda k, g: (None, g * k))

    def loss(x):
        factor = library.full(2, 2.0)
        y = scale(factor, x)
        factor *= 5
        return y.sum()

    assert cl.grad(loss)(cl.ones(2)).tolist() == [2, 2]


def test_what_a_custom_function_stores_is_not_a_silent_constant():
    stored = cl.zeros(2)

    def forward(a):
        stored[...] = a * 2
        return stored, None

    double = with_rule(forward, lambda _, g: (2 * g,))
    with pytest.raises(cl.StateError, match="custom_vjp function stored"):
        cl.grad(lambda x: (double(x) + stored).sum())(cl.ones(2))
    twice = cl.grad(lambda x: (double(double(x)) * cl.stop_gradient(stored)).sum())
    assert twice(cl.ones(2)).tolist() == [16, 16]


def test_a_custom_function_may_store_a_constant():
    largest = cl.zeros(())

    def forward(a):
        largest[...] = cl.stop_gradient(a).max()
        return a, None

    observe = with_rule(forward, lambda _, g: (g,))
    gradient = cl.grad(lambda x: (observe(x) * largest).sum())(cl.asarray([1.0, 3.0]))
    assert gradient.tolist() == [3, 3]


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda v: cl.linspace(v[0], v[1], 3), [1, 2, 3]),
        (lambda v: cl.pad(v, 1, constant_values=(v[1], v[0])), [3, 1, 3, 1]),
    ],
)
def test_a_bound_or_a_fill_value_may_be_a_matrix(function, expected):
    x = cl.asarray([1, 3], "float64")
    assert cl.vmap(function)(x[None]).tolist() == [expected]
    assert cl.grad(lambda v: function(v).sum())(x).tolist() == [len(expected) / 2] * 2


def test_a_change_to_a_container_with_several_axes_is_refused():
    def scale(parameters):
        parameters["w"] = parameters["w"] * 2
        return parameters["w"].sum()

    with pytest.raises(cl.StateError, match="in a copy of its argument"):
        cl.vmap(scale, ({"w": 0, "b": None},))({"w": cl.ones((2, 3)), "b": cl.ones(3)})


@pytest.mark.parametrize("hide", [lambda x: SimpleNamespace(x=x), lambda x: lambda: x])
def test_a_residual_that_could_not_be_saved_is_refused(hide):
    square = with_rule(lambda x: (x * x, hide(x)), lambda _, g: (g,))
    with pytest.raises(cl.DTypeError, match="residual"):
        cl.grad(lambda x: square(x).sum())(cl.ones(2))


def test_a_pullback_may_be_a_residual():
    square = with_rule(lambda x: cl.vjp(cl.square, x), lambda pullback, g: pullback(g))

    def overwrites(x):
        y = x * 1
        result = square(y)
        y *= 10
        return result.sum()

    assert cl.grad(overwrites)(cl.asarray([1.0, 2.0])).tolist() == [2, 4]


def test_what_a_custom_function_stores_in_a_loop_is_no_constant():
    stored = cl.zeros(2)

    def forward(x):
        stored[...] = x * 3
        return x * 1, None

    observe = with_rule(forward, lambda _, g: (g,))

    def total(x):
        last, _ = cl.scan(lambda carry, _: (observe(carry), None), x, length=2)
        return last.sum() + stored.sum()

    with pytest.raises(cl.StateError, match="stop_gradient"):
        cl.grad(total)(cl.ones(2))
