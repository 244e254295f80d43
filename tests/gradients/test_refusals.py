"""A gradient that would be lost or wrong is an error, at the user's line."""

import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cuelist as cl
from tests.gradients.test_calls import SQUARE, vector


def in_a_loop(function):
    return lambda x: cl.scan(lambda c, _: (function(c), None), x, length=2)


def by_kernel(x):
    SQUARE(1, 2, x, y := cl.empty_like(x))
    return y


def to_another_engine(x):
    with cl.Engine("cpu") as other:
        return cl.asarray(x, engine=other)


def in_another_thread(function):
    def run(x):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(function, x).result()

    return run


INCREMENT = cl.jit(lambda x: x + 1)
# Each is called from a line of this file, which the error must name.
# ruff: noqa: PLW0108
ESCAPES = {
    "float": lambda x: float(x[0]),
    "complex": lambda x: complex(x[0]),
    "item": lambda x: x.item(0),
    "tolist": lambda x: x.tolist(),
    "numpy": lambda x: x[::-1].numpy(),
    "np.asarray": lambda x: np.asarray(x),
    "np.exp": lambda x: np.exp(x),
    "vectorize": lambda x: cl.vectorize(abs)(x),
    "dlpack": lambda x: x.__dlpack__(),
    "pickle": lambda x: pickle.dumps(x),
    "save": lambda x: cl.save(io.BytesIO(), x),
    "another engine": to_another_engine,
    "another thread": in_another_thread(lambda x: x + 1),
    "jit in another thread": in_another_thread(lambda x: INCREMENT(x)),
    "Kernel": by_kernel,
    "Kernel in a loop": in_a_loop(by_kernel),
    "Kernel in a checkpoint": cl.checkpoint(by_kernel),
    "eig": lambda x: cl.linalg.eig(cl.diag(x)),
    "eigvals": lambda x: cl.linalg.eigvals(cl.diag(x)),
    "gamma's shape": lambda x: cl.random.gamma(x),
    "standard_gamma": lambda x: cl.random.standard_gamma(x),
    "beta": lambda x: cl.random.beta(1, x),
    "dirichlet": lambda x: cl.random.dirichlet(x),
    "chisquare": lambda x: cl.random.chisquare(x),
    "standard_t": lambda x: cl.random.standard_t(x),
}


@pytest.mark.parametrize("escape", ESCAPES.values(), ids=ESCAPES)
def test_a_value_that_varies_cannot_leave(engine, escape):
    def loss(x, wrap):
        escape(wrap(x * 2))
        return x.sum()

    with pytest.raises(cl.StateError, match=r"test_refusals\.py:\d+: .*stop_gradient.*custom_vjp"):
        cl.grad(loss)(vector(1, 2), lambda x: x)
    assert cl.grad(loss)(vector(1, 2), cl.stop_gradient).tolist() == [1, 1]
    assert not engine._runtime.scopes


def test_a_value_that_no_longer_varies_may_leave(engine):
    def loss(x):
        y = x * 2
        y[...] = cl.floor(x)
        return x.sum() * float(y[1])

    assert cl.grad(loss)(vector(1, 2.5)).tolist() == [2, 2]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: cl.grad(3), cl.ArgumentError, "takes a function"),
        (lambda: cl.grad(cl.sum, 1)(cl.ones(2)), cl.ArgumentError, "1 positional"),
        (lambda: cl.grad(cl.dot, (0, -2))(1.0, 1.0), cl.ArgumentError, "twice"),
        (lambda: cl.grad(cl.sum)(cl.arange(2)), cl.DTypeError, "Argument 0 is int64"),
        (lambda: cl.grad(len)({"n": 3}), cl.DTypeError, r"Argument 0\['n'\] is int64"),
        (lambda: cl.grad(len)(object()), cl.DTypeError, "cannot be differentiated"),
        (lambda: cl.grad(cl.sin)(cl.ones(2)), cl.ShapeError, "0-d"),
        (lambda: cl.grad(lambda x: x * 1j)(1.0), cl.DTypeError, "real float"),
        (lambda: cl.grad(lambda x: 1.0)(1.0), cl.DTypeError, "must return a cl.Matrix"),
        (lambda: cl.grad(lambda x: (x, x))(1.0), cl.DTypeError, "has_aux"),
        (lambda: cl.grad(cl.sin, has_aux=True)(1.0), cl.ArgumentError, "a pair"),
        (lambda: cl.grad(lambda x: cl.sin(x, out=x)[0])(np.ones(2)), cl.StateError, "lost"),
        (lambda: cl.vjp(cl.sin, cl.ones(2))[1](cl.ones(3)), cl.ShapeError, "shape"),
        (lambda: cl.vjp(lambda x: (x, x), 1.0)[1](1.0), cl.ShapeError, "must be like"),
        (lambda: cl.grad(cl.custom_vjp(cl.sum))(1.0), cl.StateError, "defvjp"),
    ],
)
def test_bad_calls(engine, call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_plan_is_neither_captured_nor_replayed_under_a_gradient(engine):
    x = cl.ones(2)
    plan = engine.capture(lambda: x * 2)
    for use in (lambda: engine.submit(plan), lambda: engine.capture(lambda: x * 2)):
        with pytest.raises(cl.StateError, match=r"cl\.jit"):
            cl.grad(lambda x, use=use: (use(), x.sum())[1])(x)


@pytest.mark.parametrize(
    ("forward", "backward", "message"),
    [
        (lambda x, outer: (x * outer, None), None, "not one of its arguments"),
        (lambda x, outer: (cl.sin(x, out=x), None), None, "writes to a matrix"),
        (lambda x, outer: x, None, r"\(result, residuals\)"),
        (lambda x, outer: (x, None), lambda _, g: g, "a tuple of 1"),
        (lambda x, outer: (x, None), lambda _, g: (g[:1],), "shape"),
    ],
)
def test_a_custom_rule_that_cannot_be_right(engine, forward, backward, message):
    def loss(x):
        function, outer = cl.custom_vjp(lambda x: x), x + 1
        function.defvjp(lambda x: forward(x, outer), backward or print)
        return function(x * 1).sum()

    with pytest.raises(cl.Error, match=message):
        cl.grad(loss)(cl.ones(2))


def test_writes_through_aliases_that_cannot_be_followed(engine):
    x = cl.ones(2)

    def in_a_checkpoint(a):
        cl.checkpoint(lambda: cl.multiply(a, x, out=a))()
        return a.sum()

    with pytest.raises(cl.StateError, match="Pass a copy"):
        cl.grad(in_a_checkpoint)(x)
    with pytest.raises(cl.StateError, match="Pass a copy"):
        cl.grad(lambda a: (x.fill(2), a.sum())[1])(cl.broadcast_to(x, (2, 2)))


def test_memory_that_is_imported_twice_cannot_be_written():
    with cl.Engine("cpu"):
        values = np.ones(2)
        first, second = cl.from_dlpack(values), cl.from_dlpack(values)
        assert cl.grad(lambda a: cl.sum(a * second))(first).tolist() == [1, 1]
        with pytest.raises(cl.StateError, match="imported twice"):
            cl.grad(lambda a: cl.sum(cl.sin(a, out=a) * second))(first)


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda x: cl.linalg.svd(x)[0][:, 2].sum(), "extra vectors"),
        (lambda x: cl.linalg.qr(x, "complete")[0][:, 2].sum(), "extra vectors"),
        (lambda x: cl.linalg.eigh(x[1:] * (1 + 1j))[1].real.sum(), "phase"),
    ],
)
def test_arbitrary_parts_of_a_factorisation(loss, message, rng):
    with cl.Engine("cpu"), pytest.raises(cl.ArgumentError, match=message):
        cl.grad(loss)(cl.asarray(rng.normal(size=(3, 2)))).numpy()
