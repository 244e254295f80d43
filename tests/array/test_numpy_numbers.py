"""NumPy's scalars, as results and as operands, and integers in arithmetic."""

import copy
import pickle

import numpy as np
import pytest

import cuelist as cl
from tests.support.checks import assert_same

SCALARS = {
    "element": lambda x: x[0],
    "element of a loop": lambda x: next(iter(x)),
    "element at an index on the device": lambda x: x[cl.asarray(0)],
    "element of a 0-d array": lambda x: x[0, ...][()],
    "sum": lambda x: x.sum(),
    "sum in a type": lambda x: cl.sum(x, dtype=cl.float64),
    "arithmetic on a 0-d array": lambda x: cl.zeros(()) + 1,
    "dot product": lambda x: x @ x,
    "dot product of integers": lambda x: cl.matmul(x.astype(int), [1]),
    "einsum": lambda x: cl.einsum("i,i", x, x),
    "result of jit": cl.jit(cl.sum),
    "result of jit, given twice": lambda x: cl.jit(lambda x: [x.sum()] * 2)(x)[1],
    "median": cl.median,
    "norm": cl.linalg.norm,
    "copy": lambda x: x[0].copy(),
    "conversion": lambda x: x[0].astype(cl.int32),
    "pickle": lambda x: pickle.loads(pickle.dumps(x[0])),
}
ARRAYS = {
    "zeros": lambda: cl.zeros(()),
    "empty": lambda: cl.empty(()),
    "full": lambda: cl.full((), cl.ones(1)[0]),
    "ones_like": lambda: cl.ones_like(cl.ones(1)[0]),
    "asarray of a number": lambda: cl.asarray(1.0),
    "asarray of a scalar": lambda: cl.asarray(cl.ones(1).sum()),
    "array of a scalar": lambda: cl.array(cl.ones(1).sum()),
    "rand": lambda: cl.rand(()),
    "randint": lambda: cl.randint(0, 2, ()),
    "result of jit": cl.jit(lambda: cl.zeros(())),
    "view": lambda: cl.ones(1)[0, ...],
    "copy": lambda: copy.copy(cl.zeros(())),
    "conversion": lambda: cl.zeros(()).astype(cl.int32),
    "pickle": lambda: pickle.loads(pickle.dumps(cl.zeros(()))),
}


@pytest.mark.parametrize("make", SCALARS.values(), ids=SCALARS)
def test_adding_to_a_scalar_rebinds_its_name(engine, make):
    t = dt = make(x := cl.ones(1))
    times = []
    for _ in range(3):
        t += dt
        times.append(t)
    assert [float(time) for time in times] == [2, 3, 4] and float(dt) == float(x[0]) == 1


@pytest.mark.parametrize("make", ARRAYS.values(), ids=ARRAYS)
def test_a_0d_array_changes_in_place(engine, make):
    alias = x = make()
    x[...] = 1
    alias += 2
    assert alias is x and float(x) == 3


def test_a_scalar_takes_the_type_and_the_shape_of_what_is_added(engine):
    total = cl.arange(3).sum()
    total += cl.asarray([0.5, 1.5])
    assert total.tolist() == [3.5, 4.5]


@pytest.mark.parametrize(
    "derive",
    [
        cl.asarray,
        cl.ravel,
        cl.transpose,
        cl.expand_dims,
        lambda s: s[...],
        lambda s: s[None],
        lambda s: s.T,
    ],
)
def test_nothing_that_is_made_from_a_scalar_changes_it(engine, derive):
    derived = derive(scalar := cl.ones(2).sum())
    derived += 1
    assert (float(scalar), derived.item()) == (2, 3)


def test_an_alias_of_a_scalar_does_not_change_it_in_a_capture(engine):
    dt = cl.ones(1)[0]

    def later():
        t = dt
        t += dt
        return t

    plan = engine.capture(later)
    engine.submit(plan, repeat=3)
    assert (float(plan.outputs), float(dt)) == (2, 1)


def test_jit_tells_a_scalar_argument_from_an_array(engine):
    @cl.jit
    def later(dt):
        t = dt
        t += dt
        return t

    scalar, array = cl.ones(1)[0], cl.ones(())
    assert [float(later(dt)) for dt in (scalar, array, scalar, array)] == [2, 2, 2, 4]


def test_a_capture_refuses_to_add_to_an_outer_scalar(engine):
    total = cl.ones(2).sum()

    def add():
        nonlocal total
        total += 1

    with pytest.raises(cl.StateError, match="rebinds total"):
        engine.capture(add)


def test_the_state_of_a_loop_keeps_its_scalars_and_its_arrays(engine):
    def body(count, dt, total):
        alias, t = count, dt
        alias += 1
        t += dt
        return count, dt, total + t

    state = cl.zeros(()), cl.ones(1)[0], cl.zeros(())
    state, _ = cl.while_loop(lambda count, *_: count < 3, body, state, max_steps=9)
    assert list(map(float, state)) == [3, 1, 6]


@pytest.mark.emulated(quick=True)
def test_numpy_integers_promote_by_their_type(engine):
    x = cl.asarray([200], cl.uint8)
    assert_same(x * np.int64(2), np.array([400]))
    assert_same(np.int8(-1) * x, np.array([-200], np.int16))
    assert_same(cl.clip(x, np.int16(-5), np.int16(300)), np.array([200], np.int16))
    assert_same(cl.add(100, np.uint8(1)), np.uint8(101))
    assert_same(cl.full(1, np.int16(3)), np.array([3], np.int16))
    assert (x * 2).dtype == cl.uint8 and cl.result_type(x, np.int64(2)) == cl.int64


def test_numpy_scalars_keep_the_type_of_a_float_matrix(engine):
    x = cl.asarray([2048], cl.float16)
    assert (x * np.float64(2)).dtype == (x * np.int64(2)).dtype == cl.float16
    assert (x < np.int64(2049)).item()


def test_a_signed_result_does_not_go_into_an_unsigned_matrix(engine):
    x = cl.asarray([200], cl.uint8)
    for signed in (np.int64(2), [2], cl.asarray([2], cl.int8)):
        with pytest.raises(cl.DTypeError, match="in a matrix of uint8"):
            x *= signed
    assert x.item() == 200


def test_a_list_keeps_its_digits_beside_a_float64_array_or_out(engine):
    assert cl.add([0.1], np.zeros(1)).item() == 0.1
    assert cl.add([0.1], 0, out=cl.empty(1, cl.float64)).item() == 0.1
    assert cl.divide(cl.asarray([1]), 10, out=cl.empty(1, cl.float64)).item() == 0.1
    assert cl.asarray([1, 0, 0]).mean(out=np.empty(())) == 1 / 3


@pytest.mark.emulated(quick=True)
def test_integers_are_not_rounded_before_16_bit_arithmetic(engine):
    half = cl.asarray([0.5], cl.float16)
    for large in ([100000], cl.asarray([100000], cl.int32), np.int64(100000)):
        assert_same(large * half, np.array([50000], np.float16))
    assert (cl.asarray([257]) - cl.asarray([256], cl.bfloat16)).item() == 1


def test_add_at_does_not_round_what_it_adds_to_16_bits(engine):
    for large in ([100000], np.int64(100000), 100000.0):
        x = cl.asarray([-60000], cl.float16)
        cl.add_at(x, [0], large)
        assert x.item() == 40000


@pytest.mark.parametrize("exponent", [-2, np.int8(-2), [1, -2], np.array([1, -2])], ids=repr)
def test_a_negative_power_from_the_host_is_refused_at_the_call(engine, exponent):
    x = cl.asarray([2, 3])
    for power in (cl.pow, cl.Matrix.__pow__, cl.Matrix.__ipow__):
        with pytest.raises(cl.ArgumentError, match="no negative powers; got -2"):
            power(x, exponent)
    assert x.tolist() == [2, 3]


@pytest.mark.parametrize("power", [cl.pow, cl.jit(cl.pow), lambda x, n: 2**n, cl.Matrix.__ipow__])
def test_a_negative_power_on_the_device_is_refused_at_the_wait(engine, power):
    x, exponents = cl.asarray([2, 3]), cl.asarray([-2, 3], cl.int8)[::-1]
    with pytest.raises(cl.ArgumentError, match="no negative powers; got -2"):
        power(x, exponents).numpy()
    assert x.tolist() == [2, 3]
    assert power(x, abs(exponents))[0].item() == 8
    assert cl.pow(cl.full(2, 2.0), exponents).tolist() == [8, 0.25]


def test_each_replay_checks_its_exponents(engine):
    exponent = cl.asarray(3)
    plan = engine.capture(lambda: 2**exponent)
    engine.submit(plan)
    assert int(plan.outputs) == 8
    exponent[...] = -1
    with pytest.raises(cl.ArgumentError, match="no negative powers; got -1"):
        engine.wait(engine.submit(plan))


def test_asarray_copies_a_matrix_only_if_it_must(engine):
    x = cl.zeros(2)
    assert cl.asarray(x) is cl.asarray(x, cl.float32, engine=engine) is x
    with cl.Engine("cpu") as other:
        elsewhere = cl.asarray(x, engine=other)
        for copied in (cl.asarray(x, copy=True), cl.asarray(x, int), cl.array(x), elsewhere):
            copied[0] = 1
    cl.from_dlpack(x, copy=True)[0] = 1
    cl.asarray(x)[1] = 2
    assert x.tolist() == [0, 2]


def test_take_asks_for_the_axis_of_a_table(engine):
    table = cl.arange(6).reshape(3, 2)
    with pytest.raises(cl.ArgumentError, match=r"axis=0 for its rows.*ravel"):
        cl.take(table, [1])
    assert cl.take(table, [1], 0).tolist() == [[2, 3]]
    assert cl.take(table.ravel(), [1]).tolist() == table.take([1]).tolist() == [1]


def test_the_standard_namespace_differs_only_where_the_standard_does():
    own = [name for name in cl.__all__ if getattr(cl.array_api, name) is not getattr(cl, name)]
    assert own == ["clip", "from_dlpack", "linalg"]


def test_the_standard_from_dlpack_copies_what_it_cannot_share(engine):
    unaligned = np.zeros(9, np.uint8)[1:].view(np.float32)
    unaligned[:] = 1, 2
    assert cl.array_api.from_dlpack(unaligned).tolist() == [1, 2]
    with pytest.raises(ValueError, match="asarray copies it"):
        cl.array_api.from_dlpack(unaligned, copy=False)
    x = cl.zeros(1)
    cl.array_api.from_dlpack(x)[0] = 1
    assert x.item() == 1
    for copies in (None, True, False):
        with pytest.raises(AttributeError, match="needs __dlpack__"):
            cl.array_api.from_dlpack([1], copy=copies)
