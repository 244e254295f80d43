"""Complex matrices: their types, the views of their parts, and every family of kernels."""

import pickle
import random

import numpy as np
import pytest

import cuelist as cl
from cuelist.engine.ir.launch import KernelCall
from tests.support.checks import COMPLEXES, assert_close, assert_same, raises, whole_numbers
from tests.support.offline import H100, launches_for

each_type = pytest.mark.parametrize("dtype", COMPLEXES, ids=str)


def whole(rng, shape, dtype=cl.complex64, largest=4):
    """Sums and products of these are exact in any order."""
    real, imaginary = (whole_numbers(rng, shape, cl.float64, largest) for _ in range(2))
    return (real + 1j * imaginary).astype(dtype)


@pytest.mark.parametrize(
    ("default", "expected"), [(cl.float32, cl.complex64), (cl.float64, cl.complex128)]
)
def test_a_python_complex_number_follows_the_default_float(device, default, expected):
    with cl.Engine(device, default_float=default):
        made = cl.asarray([1j]), cl.full(2, 1j), cl.arange(2) * 1j, cl.linspace(0, 1j, 3)
        assert {x.dtype for x in made} == {expected} == {cl.result_type(cl.int8, 1j)}
        assert (cl.ones(1, cl.float16) * 1j).dtype == cl.complex64
        assert (cl.ones(1, cl.float32) * np.complex128(1j)).dtype == cl.complex64
        assert (cl.ones(1, cl.float64) * (0.1 + 0.3j)).tolist() == [0.1 + 0.3j]


def put(target, index, value):
    target[index] = value


def test_nothing_drops_an_imaginary_part(engine):
    x, z = cl.zeros(2), cl.asarray([1j, 2])
    for misuse in (
        lambda: cl.full(2, z, cl.float32),
        lambda: cl.float32(1j),
        lambda: cl.asarray([1j], cl.int32),
        lambda: cl.full(2, 1j, cl.float32),
        lambda: put(x, ..., z),
        lambda: put(x, 0, 1j),
        lambda: put(x, [0, 1], z),
        lambda: put(x, x == 0, 1j),
        lambda: put(z.real, ..., z),
        lambda: x.__iadd__(1j),
        lambda: cl.exp(z, out=x),
        lambda: cl.add_at(x, [0], 1j),
        lambda: z.sum(out=np.zeros(())),
        lambda: z.cumsum(dtype=cl.float32),
        lambda: cl.blas.axpy(1j, x, x),
        lambda: float(z[0]),
    ):
        with raises(cl.DTypeError, "imaginary", ".real"):
            misuse()
    assert x.tolist() == [0, 0] and z.astype(bool).tolist() == [True, True]


def test_functions_of_real_numbers_refuse_by_name(engine):
    z = cl.ones((1, 2, 4), cl.complex64)
    for name in ("floor", "gelu", "sigmoid", "softmax", "logsumexp", "log_softmax", "isposinf"):
        with raises(cl.DTypeError, name, "complex64"):
            getattr(cl, name)(z)
    for misuse in (
        lambda: cl.rms_norm(z, None),
        lambda: cl.attention(z, z, z),
        lambda: cl.attention(z.real, z.real, z.real, mask=z[..., :2]),
        lambda: cl.linear(z, z[0], activation="relu"),
        lambda: z % 2,
    ):
        with raises(cl.DTypeError, "complex64"):
            misuse()


STATEMENTS = [
    "{z}[...] = {z} * {unit} + {z}",
    "{z}[...] -= {x}",
    "{x}[...] += {x}",
    "{x}[...] = ({z} * {unit}).{part} - {x}",
    "{x}[...] = ({z} - {x}).{part}[::-1]",
    "{z}[...] = {x} + 1j * {x}",
    "{z}[...] += ({z} + {z}).{part}.sum(0) % 2",
    "{z}[...] = cl.where({x} > {x}, {z}, cl.conj({z}))",
    "{name} = {name} * {unit}",
    "{name} = {name} - {name}.{part}",
    "{x}[1:] = {x}[:-1] + 1",
    "{x}[[2, 0]] = ({z} + 1).{part}[[1, 3]]",
    "{z}[...] = cl.concat([{z}[:1], {x}[1:]])",
    "{x}[...] = ({z} @ cl.sign({x})).{part} % 5",
    "t = {z} + 1; t.{part} = {x}; {z}[...] = t; del t",
]
WINDOWS = ["[:4, :4]", "[:4, :4]", "[4:, :4]", "[::2, ::2]", "[1:5, :4].T", "[:4, ::2]"]


class Blanks:
    """Fills each blank of a statement anew. `z` is a complex view, and `x` a view of parts."""

    def __init__(self, chooser):
        self.pick = chooser.choice

    def __getitem__(self, blank):
        if blank == "z":
            return self["name"] + self.pick(WINDOWS)
        if blank == "x":
            return f"{self['z']}.{self['part']}"
        choices = {"name": "aab", "part": ["real", "imag"], "unit": ["1j", "-1", "(0 - 1j)"]}
        return self.pick(choices[blank])


@pytest.mark.emulated
def test_programs_that_mix_numbers_and_their_parts_equal_numpy(engine, device, rng):
    for number in range({"cpu": 80, "cuda": 12, "emulator": 2}[device]):
        chooser = random.Random(number)
        source = "\n".join(s.format_map(Blanks(chooser)) for s in chooser.choices(STATEMENTS, k=4))
        expected = {name: whole(rng, (8, 8), COMPLEXES[number % 2]) for name in "ab"}
        found = {name: cl.asarray(values) for name, values in expected.items()}
        exec(source, {"cl": cl}, found)
        exec(source, {"cl": np}, expected)
        for name in "ab":
            np.testing.assert_array_equal(found[name].numpy(), expected[name], source)


@pytest.mark.emulated
def test_a_part_is_not_updated_in_place_from_other_numbers(engine, rng):
    """`z[::2]` and `z.real` have the same addresses, when each counts its own elements."""
    values = whole(rng, 4096)
    z = cl.asarray(values)
    z.real[:2048] = z[::2] == 0
    values.real[:2048] = values[::2] == 0
    assert_same(z, values)
    update = launches_for(
        H100, lambda z: put(z.real, slice(2048), z[::2] == 0), ((4096,), cl.complex64)
    )
    assert len(update) == 2


@pytest.mark.parametrize(
    "program",
    [
        lambda a, b: (a * b).real,
        lambda a, b: abs(a * b) ** 2,
        lambda a, b: (z := a * b).real ** 2 + z.imag**2,
        lambda a, b: a.real + 1j * b.imag,
        lambda a, b: (a * cl.exp(-0.5j * abs(b) ** 2)).T.imag.sum(0),
    ],
)
def test_work_on_parts_fuses_with_the_complex_work_before_it(program):
    def copied(a, b):
        return program(a, b) + 1

    assert len(launches_for(H100, copied, *[((2048, 2048), cl.complex64)] * 2)) == 1


def test_only_kernels_with_complex_values_include_their_header():
    for dtype, includes in ((cl.float32, False), (cl.complex64, True)):
        (launch,) = launches_for(H100, lambda x: x + 1, ((64,), dtype))
        assert isinstance(launch.work, KernelCall)
        assert ("complex" in launch.work.source.text) == includes


@pytest.mark.emulated(quick=True)
def test_reductions(engine, rng):
    values = whole(rng, (3, 700), cl.complex128)
    values[1, [5, 9]] = complex(0, np.nan)
    z = cl.asarray(values)
    results = {name: getattr(cl, name)(z, 1) for name in ("sum", "max", "argmin")}
    for name, result in results.items():
        assert_same(result, getattr(np, name)(values, 1))


@pytest.mark.emulated
@each_type
def test_a_scan_across_tiles(engine, rng, dtype):
    values = whole(rng, 9000, dtype)
    assert_same(cl.asarray(values).cumsum(), values.cumsum())


@pytest.mark.emulated
def test_selection_and_scatter_add(engine, rng):
    values, rows = whole(rng, 30, cl.complex128), rng.integers(0, 7, 30)
    z, totals, expected = cl.asarray(values), cl.zeros(7, cl.complex128), np.zeros(7, complex)
    cl.add_at(totals, rows, z)
    np.add.at(expected, rows, values)
    assert_same(totals, expected)
    assert_same(z[cl.asarray(rows > 2)], values[rows > 2])


@pytest.mark.emulated
def test_sorts_and_searches_are_lexicographic_with_nan_last(engine, rng):
    values = whole(rng, 60, largest=1)
    values.real[::7] = values.imag[::5] = np.nan
    z = cl.asarray(values)
    order = cl.argsort(z)
    assert_same(order, np.argsort(values, stable=True))
    assert_same(cl.searchsorted(z[order], z), np.searchsorted(np.sort(values), values))


# M, N, K, and whether A and B are stored transposed. They cover each arrangement of a product.
PRODUCTS = [
    (40, 24, 20, False, False),
    (40, 24, 20, False, True),
    (3, 70, 66, False, True),
    (3, 70, 66, False, False),
    (70, 3, 66, True, False),
    (1, 30, 20, False, False),
]


def stored(values, is_transposed):
    return cl.asarray(values.mT.copy()).mT if is_transposed else cl.asarray(values)


@pytest.mark.emulated(False)
@each_type
@pytest.mark.parametrize("case", PRODUCTS, ids=str)
def test_products(engine, rng, case, dtype):
    m, n, k, a_is_transposed, b_is_transposed = case
    a, b = whole(rng, (2, 1, m, k), dtype), whole(rng, (3, k, n), dtype)
    x, y = stored(a, a_is_transposed), stored(b, b_is_transposed)
    assert_same(x[0, 0] @ y[0], a[0, 0] @ b[0])
    assert_same(x @ y, a @ b)
    assert_same(x.real @ y, a.real @ b)
    assert_same(x @ y.imag, a @ b.imag)
    repeated = [cl.broadcast_to(each, (2, *each.shape)) for each in (x[0, 0], y[0])]
    assert_same(repeated[0] @ repeated[1], np.stack([a[0, 0] @ b[0]] * 2))


@pytest.mark.emulated(quick=True)
def test_a_product_keeps_float32_accuracy_and_confines_an_infinity(engine, rng):
    a, b = (rng.normal(size=(40, 2 * 48)).astype(np.float32).view(cl.complex64) for _ in range(2))
    exact = a.astype(complex) @ b.T.astype(complex)
    assert_close(cl.matmul_nt(a, b), exact, 5e-7)
    a[3, 5], b[7, 9] = np.inf, complex(0, np.nan)
    is_spoiled = (np.arange(40)[:, None] == 3) | (np.arange(40) == 7)
    np.testing.assert_array_equal(~np.isfinite(cl.matmul_nt(a, b).numpy()), is_spoiled)


@pytest.mark.parametrize("transposes", [False, True])
def test_a_large_product_expands_its_operand_in_one_launch(transposes):
    def multiply(a, b):
        return a @ (b.T if transposes else b)

    real = launches_for(H100, multiply, ((2048, 4096), cl.float32), ((4096, 4096), cl.float32))
    launches = launches_for(H100, multiply, *[((2048, 2048), cl.complex64)] * 2)
    assert [launch.name for launch in launches[1:]] == [launch.name for launch in real]


@pytest.mark.emulated(False)
def test_jit_and_loops_take_numbers_and_parts_of_one_buffer(engine, rng):
    @cl.jit
    def turn(z, real, factor):
        real += 1
        result = z * factor
        return result, result.imag

    for factor in (1j, 2 - 1j, 1j):
        z = cl.asarray(values := whole(rng, 6))
        result, part = turn(z, z.real, factor)
        part[...] = 0
        assert_same(result, ((values + 1) * factor).real + 0j)
        assert_same(z, values + 1)
    start = cl.asarray(1 + 0j, cl.complex128)
    (z,), steps = cl.while_loop(
        lambda z: z.real > -3, lambda z: (z * (1 + 1j),), (start,), max_steps=9
    )
    assert (complex(z), int(steps)) == (-4, 4)


@each_type
def test_pickles_and_dlpack_keep_both_parts(engine, rng, dtype):
    z = cl.asarray(values := whole(rng, (3, 4), dtype))
    assert_same(pickle.loads(pickle.dumps(z)), values)
    cl.from_dlpack(z.imag)[...] = 7
    assert_same(cl.from_dlpack(z.T), values.real.T + 7j)
    np.testing.assert_array_equal(np.from_dlpack(z, device="cpu"), values.real + 7j)
    assert "+7.j" in repr(z) and "+7j" in z._repr_html_()


def test_a_kernel_takes_complex_numbers_as_pairs(engine):
    source = """extern "C" __global__ void flip(float2* z, float factor) {
        z[threadIdx.x].y *= factor;
    }"""
    flip = cl.Kernel(source, "flip", reference=lambda z, by: np.multiply(z.imag, by, out=z.imag))
    flip(1, 2, z := cl.asarray([1 + 2j, 3j]), -1.0)
    assert z.tolist() == [1 - 2j, -3j]
    with raises(cl.DTypeError, "double2"):
        flip(1, 2, z.astype(cl.complex128), -1.0)
    with raises(cl.DTypeError, "real number"):
        flip(1, 2, z, 1j)
