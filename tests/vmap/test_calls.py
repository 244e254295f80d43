"""Axes, writes, nesting, control flow, draws and refusals of `vmap`."""

from dataclasses import dataclass

import numpy as np
import pytest

import cuelist as cl
from cuelist.ops.attention.backward import attention_backward
from cuelist.ops.attention.record import attention_with_log_sum_exp
from tests.support.checks import open_engine
from tests.vmap.loop import assert_alike, by_loop, check_against_loop, on_host

pytestmark = pytest.mark.usefixtures("in_double_precision")


@pytest.fixture
def in_double_precision(device):
    with open_engine(device, default_float=cl.float64):
        yield


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


def test_axes_nest_as_arguments_and_results_do():
    @dataclass
    class Layer:
        w: object
        width: int

    def apply(layer, data, name, *, shift):
        assert (layer.width, name) == (2, "name")
        return {"y": layer.w @ data["x"] + shift, "shared": data["b"] * 2, "constant": 1.5}

    w, x, b, shift = normal(2, 4, 3), normal(3, 4), normal(2), normal(3)
    in_axes = Layer(-1, 2), {"x": 0, "b": None}, None
    mapped = cl.vmap(apply, in_axes, {"y": 1, "shared": None, "constant": 0})
    found = mapped(Layer(cl.asarray(w), 2), {"x": x, "b": cl.asarray(b)}, "name", shift=shift)
    expected = [np.einsum("ijn,nj->in", w, x) + shift, b * 2, np.full(3, 1.5)]
    assert_alike(on_host(list(found.values())), expected)


@pytest.mark.parametrize("size", [0, 1])
def test_the_smallest_batches(size):
    def f(x):
        return cl.cond(x[0] > 0, cl.sort, cl.cumsum, x) + cl.log_softmax(x) * cl.linalg.det(
            cl.diag(x)
        )

    x = cl.asarray(normal(size, 3))
    expected = np.array([f(row).numpy() for row in x]).reshape(size, 3)
    assert_alike(on_host(cl.vmap(f)(x)), [expected])


@pytest.mark.parametrize("axis", [0, 1])
def test_writes_in_place(axis):
    def f(x, index):
        local, uploaded = cl.zeros((2, 4)), cl.asarray([1.0, 2.0, 3.0, 4.0])
        alias, before = local[1], local + 1
        x[1:] += x[:-1]
        local[1, index] = x[:2]
        uploaded[index[0]] *= x[index[1]]
        cl.add.at(x, index, 1.0)
        return alias, before, uploaded

    x, indices = np.moveaxis(normal(3, 4), 0, axis), np.array([[0, 0], [3, -1], [1, 2]])
    check_against_loop(f, x, indices, axes=[axis, 0])


def test_results_do_not_alias_arguments_but_a_repeated_argument_does():
    x = cl.ones((2, 3))
    cl.vmap(lambda x: x)(x)[...] = 5
    assert cl.vmap(lambda a, b: (a.__iadd__(1), b.sum())[1])(x, x).tolist() == [6, 6]


def test_nesting_with_itself_and_jit():
    a, b = normal(3, 4), normal(5, 4)
    inner = cl.vmap(cl.jit(lambda x, y: cl.sort(x * y) @ y), (None, 0))
    for wrap in (lambda f: f, cl.jit):
        found = wrap(cl.vmap(inner, (0, None)))(cl.asarray(a), cl.asarray(b))
        assert_alike(on_host(found), [(np.sort(a[:, None] * b) * b).sum(-1)])


def test_inside_a_loop_and_a_capture():
    x = cl.ones((2, 3))
    twice = lambda carry, _: (cl.vmap(cl.cumsum)(carry), None)  # noqa: E731
    plan = cl.current_engine().capture(lambda: cl.scan(twice, x, length=2)[0])
    x *= 2
    cl.current_engine().submit(plan).wait()
    assert plan.outputs.tolist() == [[2, 6, 12]] * 2


def test_a_jacobian_from_a_pullback():
    x = normal(4)
    _, pullback = cl.vjp(cl.checkpoint(lambda x: cl.sin(x[::-1])), cl.asarray(x))
    assert_alike(on_host(cl.vmap(pullback)(cl.eye(4))), [np.diag(np.cos(x))[::-1]])


def test_examples_that_are_done_raise_no_errors():
    def f(table, index):
        step = lambda n, total: (n + 1, total + table[n])  # noqa: E731
        found = cl.while_loop(lambda n, _: n < 4, step, (index, cl.zeros(())), max_steps=9)
        return found, cl.cond(index < 4, lambda: table[index], lambda: -1.0)

    check_against_loop(f, normal(3, 4), np.array([100, 0, 3]))
    with pytest.raises(IndexError):
        cl.vmap(f)(cl.ones((2, 4)), cl.asarray([0, -9]))[1].tolist()


def test_a_branch_that_is_not_taken_does_not_spoil_the_gradient():
    def f(w, x):
        return cl.cond(x[0] > 0, lambda: cl.sqrt(x) @ w @ x, lambda: x @ w @ x)

    w, x = normal(2, 2), np.array([[-1.0, 0.0], [1.0, 4.0], [-2.0, -3.0]])
    check_gradients(f, [w, x], [None, 0])


def check_gradients(loss, arrays, axes):
    """Check both orders of `vmap` and `grad`."""
    every = tuple(range(len(arrays)))
    check_against_loop(cl.grad(loss, every), *arrays, axes=axes)
    each = by_loop(cl.grad(loss, every), arrays, axes)
    found = cl.grad(lambda *x: cl.vmap(loss, tuple(axes))(*x).sum(), every)(
        *map(cl.asarray, arrays)
    )
    totals = [x.sum(0) if axis is None else x for x, axis in zip(each, axes, strict=False)]
    assert_alike(on_host(found), totals)


def with_own_rule(w, x):
    scaled = cl.custom_vjp(lambda w, x: w * x)
    scaled.defvjp(lambda w, x: (w * x, (w, x)), lambda r, g: (cl.clip(g * r[1], -1, 1), g * r[0]))
    return scaled(w, x)


def heads(x):
    return x.reshape(2, 2, 4)


PROGRAMS = {
    "attention": lambda w, x: cl.attention(heads(x), heads(w), heads(w * x), causal=True),
    "correlate": lambda w, x: cl.convolve(x[0], w[0, :3]),
    "custom_vjp": with_own_rule,
    "fourier": lambda w, x: cl.fft.irfft2(cl.fft.rfft2(x) * cl.fft.fft(w)[:, :3]),
    "interpolate": lambda w, x: cl.interp(cl.concat([w[0], x[0]]), cl.sort(x[0]), x[1]),
    "linalg": lambda w, x: cl.linalg.solve(w, x) * cl.linalg.slogdet(x)[1] + cl.linalg.pinv(x),
    "norms": lambda w, x: cl.log_softmax(cl.layer_norm(w, x[0], w[0]), 0) + cl.softmax(x),
    "scan": lambda w, x: cl.scan(lambda h, row: (cl.tanh(w @ h + row), h), cl.zeros(4), x)[1],
    "take": lambda w, x: w[cl.argsort(x[0])] + w[x.argmax(0), x.argmin(1)] + x[x.argmax() // 4],
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_gradients_in_either_order(name):
    loss = lambda w, x: cl.sin(PROGRAMS[name](w, x)).sum()  # noqa: E731
    check_gradients(loss, [normal(4, 4), normal(3, 4, 4)], [None, 0])


def test_the_fused_backward_pass_of_attention():
    def both_passes(q, k, length, mask):
        options = {"causal": False, "scale": None, "window": None, "precision": "fp32"}
        options |= {"length": length._view, "mask": mask._view}
        operands = q._view, k._view, (k * 2)._view
        forward = attention_with_log_sum_exp(*operands, **options)
        gradients = attention_backward(*operands, *forward, cl.sin(q)._view, **options)
        return [cl.Matrix(view) for view in (*forward, *gradients[:3])]

    lengths = np.array([[5, 2], [1, 4], [3, 3]])
    arrays = normal(3, 2, 2, 3, 4), normal(2, 1, 5, 4), lengths, normal(3, 3, 5)
    check_against_loop(both_passes, *arrays, axes=[0, None, 0, 0])


def test_an_outer_gradient_keeps_the_values_from_before_a_matrix_was_mapped():
    def loss(w, x):
        local = w * 2
        first = cl.sin(local)
        local[0] = x[0]
        return first @ cl.sin(local)

    check_gradients(loss, [normal(4), normal(3, 4)], [None, 0])


def test_a_kernel_runs_for_each_example():
    double = cl.Kernel(
        'extern "C" __global__ void twice(const double* x, double* y) {'
        "  y[threadIdx.x] += 2 * x[threadIdx.x]; }",
        "twice",
        reference=lambda x, y: np.add(y, 2 * x, out=y),
    )

    def f(x):
        y = cl.ones(3)
        double(1, 3, x, y)
        return y

    check_against_loop(f, normal(4, 3))


DRAWS = {
    "randn": lambda x: cl.randn(8),
    "gamma": lambda x: cl.random.gamma(x + 1, size=8),
    "poisson": lambda x: cl.random.poisson(1000.0, size=8),
    "permutation": lambda x: cl.random.permutation(100_000)[:8],
    "choice": lambda x: cl.random.choice(10**9, 8, replace=False),
    "in a scan": lambda x: cl.scan(lambda c, _: (c, cl.rand(())), 0, length=8)[1],
    "in a cond": lambda x: cl.cond(x > 0, lambda: cl.rand(8), lambda: cl.zeros(8)),
}


@pytest.mark.parametrize("name", DRAWS)
def test_each_example_of_each_call_draws_its_own_values(name):
    draw = cl.vmap(cl.vmap(DRAWS[name]))
    rows = np.concatenate([draw(cl.ones((2, 3))).numpy().reshape(6, 8) for _ in range(2)])
    assert len(np.unique(rows, axis=0)) == 12


def test_a_generator_that_is_seeded_inside_is_the_same_for_all():
    check_against_loop(lambda x: x + cl.random.default_rng(1).random(4), normal(3, 4))


def test_a_gradient_repeats_the_same_draws():
    noisy = cl.checkpoint(lambda x: x * cl.rand(4))
    ones = cl.ones((3, 4))
    values, gradients = cl.vmap(cl.value_and_grad(lambda x: noisy(x).sum()))(ones)
    assert_alike(on_host(gradients.sum(1)), on_host(values))
    assert len(set(values.tolist())) == 3
    y, pullback = cl.vjp(noisy, ones[0])
    assert cl.vmap(pullback)(ones)[0].tolist() == [y.tolist()] * 3


def promoted(x):
    local = cl.zeros(3)
    local[0] = x[0]
    return local


def draws_in_a_branch(x):
    return cl.cond(x[0] > 0, lambda: x @ cl.rand(3), lambda: 0.0)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x, outer: outer.__setitem__(0, x[0]), "all its examples share"),
        (lambda x, outer: outer.__iadd__(1), "all its examples share"),
        (lambda x, outer: cl.cond(x[0], lambda: outer.fill(1), lambda: None), "examples share"),
        (lambda x, outer: float(x[0]), "on the host"),
        (lambda x, outer: 1 if x[0] > 0 else 2, "on the host"),
        (lambda x, outer: int(promoted(x)[:1].reshape(())), "on the host"),
        (lambda x, outer: x[x > 0], "nor a shape"),
        (lambda x, outer: np.from_dlpack(x), "if it is mapped"),
        (lambda x, outer: cl.grad(draws_in_a_branch)(x), "cannot repeat a random draw"),
    ],
)
def test_refusals_name_the_line_and_the_cause(function, cause):
    outer = cl.zeros(3)
    with pytest.raises(cl.StateError, match=rf"test_calls.py:\d+: .*{cause}"):
        cl.vmap(function, (0, None))(cl.ones((2, 3)), outer)
    assert outer.tolist() == [0, 0, 0]


def test_a_written_argument_has_no_aliases():
    x = cl.ones((2, 3))
    with pytest.raises(cl.StateError, match="another name"):
        cl.vmap(lambda row: row.__iadd__(x[0]))(x)
    with pytest.raises(cl.StateError, match="another argument"):
        cl.vmap(lambda a, b: a.__iadd__(b))(x, x[::-1])
    with pytest.raises(cl.StateError, match="would be lost"):
        cl.vmap(lambda row: row.__iadd__(1))(np.ones((2, 3)))


def test_an_example_does_not_outlive_the_call():
    kept = []
    cl.vmap(lambda x: kept.extend([x, promoted(x)]))(cl.ones((2, 3)))
    for matrix in kept:
        with pytest.raises(cl.StateError, match="held one example"):
            matrix.tolist()


@pytest.mark.parametrize(
    ("in_axes", "out_axes", "message"),
    [
        ((0, 1), 0, "has 2 examples, but args.1. has 3"),
        ((0,), 0, "in_axes has"),
        (None, 0, "at least one mapped"),
        (2, 0, "along axis 2"),
        (0, -3, "along axis -3"),
        (0, None, "depends on the example"),
        ("0", 0, "in_axes is an integer"),
    ],
)
def test_bad_axes(in_axes, out_axes, message):
    with pytest.raises(cl.Error, match=message):
        cl.vmap(cl.add, in_axes, out_axes)(cl.ones((2, 3)), cl.ones((2, 3)))
